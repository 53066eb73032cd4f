"""A store's events in the forms that a model takes: a data set to learn, or live histories to answer with."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np
import polars as pl

from hoplight.data.arrays import Bools, Ints
from hoplight.data.catalogue import Catalogue
from hoplight.data.dataset import Dataset
from hoplight.data.event_rows import GROUPS, Origin
from hoplight.data.events import Events
from hoplight.data.kinds import Kind, given_kinds, is_low, quantities_of
from hoplight.data.matching import SERVER_TIME_SLACK, match_events
from hoplight.data.people import People
from hoplight.data.policy import DAY, EARLIEST_CLOCK, NO_TIME, SECOND, Timing
from hoplight.data.queries import event_records
from hoplight.data.ragged import Ragged
from hoplight.data.vocabulary import Vocabulary
from hoplight.recommender.recommender import Recommender
from hoplight.recommender.requests import LiveHistory
from hoplight.store.contract import Event, Store, UserEvents, in_time_order
from hoplight.tables import Tables
from hoplight.tables.people import ATTRIBUTE

_ROWS_AT_ONCE = 100_000
_MOST_ATTRIBUTES = 20
_SCHEMA = pl.Schema(
    {
        "item": pl.String(),
        "time": pl.Int64(),
        "user": pl.String(),
        "session": pl.String(),
        "rating": pl.Float64(),
        "label": pl.Boolean(),
        "weight": pl.Float64(),
        "event_id": pl.String(),
        "has_client_time": pl.Boolean(),
        "event": pl.String(),
        "meaning": pl.Int8(),
    }
)


def as_dataset(events: Iterable[Event], like: Events) -> Dataset | None:
    """The events in time order, to be merged with those that they are `like`."""
    source = iter(events)
    parts = [as_rows(part) for part in iter(lambda: list(islice(source, _ROWS_AT_ONCE)), [])]
    if not parts:
        return None
    rows = _in_the_manner_of(pl.concat(parts, how="diagonal").sort("time", maintain_order=True), like)
    tables = Tables(rows.drop(name for name in ("event_id", "event", "meaning") if not rows[name].count()))
    catalogue = Catalogue.build(tables)
    users = Vocabulary.of(rows["user"])
    built = Events.build(tables, catalogue.items, users)
    built = replace(built, rows=built.rows.with_columns(rows["origin"]))
    no_pairs = pl.DataFrame(schema={"item": pl.Int64, "related": pl.Int64})
    return Dataset.from_parts(catalogue, users, built, no_pairs, People.build(None, built.rows))


def as_rows(events: Sequence[Event]) -> pl.DataFrame:
    origin = pl.when("has_client_time").then(int(Origin.STORE_CLIENT_TIME)).otherwise(int(Origin.STORE_SERVER_TIME))
    rows = pl.DataFrame([event[: len(_SCHEMA)] for event in events], _SCHEMA, orient="row")
    names = Counter(name for event in events for name in event.attributes or ())
    attributes = [
        pl.Series(ATTRIBUTE + name, [(event.attributes or {}).get(name) for event in events], pl.String)
        for name, _ in names.most_common(_MOST_ATTRIBUTES)
    ]
    return rows.cast({"time": pl.Datetime("us")}).with_columns(*attributes, origin=origin.cast(pl.Int8))


def as_records(events: Sequence[Event], items: Ints, known: Events) -> np.ndarray:
    """The events as queries hold them, understood as the `known` ones are."""
    ratings = np.array([event.rating for event in events], np.float64)
    weights = np.array([event.weight for event in events], np.float64)
    names = np.array([known.policy.code_of(event.event) for event in events], np.int64)
    meanings = np.array([Kind.CONVERSION if event.meaning is None else event.meaning for event in events], np.int64)
    is_declined = np.array([event.label is False for event in events], np.bool_)
    kinds = given_kinds(meanings, names, is_declined, weights, known.policy)
    kinds[is_low(ratings, known.scale)] = Kind.REFUSAL
    times = np.array([event.time for event in events], np.int64)
    return event_records(items, time=times, kind=kinds, name=names, quantity=quantities_of(weights), rating=ratings)


def _in_the_manner_of(rows: pl.DataFrame, events: Events) -> pl.DataFrame:
    """A log without times has no use for an event's date. In one whose times are counts, it gets the next."""
    if not events.has("time"):
        rows = rows.with_columns(time=pl.lit(None, pl.Datetime("us")))
    elif events.policy.timing is not Timing.CLOCK:
        next_count = pl.lit(events.end + SECOND).cast(pl.Datetime("us"))
        is_dated = pl.col("time").to_physical() >= EARLIEST_CLOCK
        rows = rows.with_columns(time=pl.when(is_dated).then(next_count).otherwise("time"))
    return rows.with_columns(pl.col("label").fill_null(True)) if rows["label"].count() else rows


def prepare_for_live_events(events: Events) -> None:
    """Indexes the log and loads the matching kernel, which the first request would otherwise wait for."""
    sample = events.filter(events.by_owner.values[:1])
    rows = sample.rows.with_columns(pl.col("user").clip(0), *(sample.raw_ids(name) for name in GROUPS))
    match_events(rows, rows, events.file_time_step)


def read_live_histories(store: Store, model: Recommender, users: Sequence[str]) -> dict[str, LiveHistory]:
    """Of those among these distinct users who have any news: the stored events that the model's data lacks."""
    offset = model.metadata.event_offsets.get(store.identity, 0)
    deleted = model.live_users().deleted
    found = store.latest_of_users([(user, 0 if user in deleted else offset) for user in users])
    applied = model.metadata.change_offsets.get(store.identity, 0)
    news = {user: one for user, one in zip(users, found, strict=True) if one.events or one.deleted_at > applied}
    if not news:
        return {}
    return _histories(model.data, news, [user in deleted or one.deleted_at > applied for user, one in news.items()])


def _histories(data: Dataset, news: Mapping[str, UserEvents], are_deleted: Sequence[bool]) -> dict[str, LiveHistory]:
    events = [event for one in news.values() for event in in_time_order(one.events)]
    lengths = np.array([len(one.events) for one in news.values()])
    items = Ragged.from_lengths(lengths, data.catalogue.items.look_up([event.item for event in events]))
    records = as_records(events, items.values, data.events)
    users = np.where(are_deleted, -1, data.users.look_up(list(news)))
    is_news = ~_is_outdated(data.events, users, events, items, records["time"])
    histories = {}
    for row, user in enumerate(news):
        places = np.arange(items.offsets[row], items.offsets[row + 1])
        unknown = [events[place].item for place in places[items.values[places] < 0].tolist()]
        kept = places[is_news[places] & (items.values[places] >= 0)]
        histories[user] = LiveHistory(records[kept], unknown, are_deleted[row], len(places))
    return histories


def _is_outdated(known: Events, users: Ints, events: Sequence[Event], items: Ragged, times: Ints) -> Bools:
    """Which live events a file has brought already, or has overruled with a later rating."""
    is_outdated = np.zeros(len(events), np.bool_)
    rows = known.by_owner.take(users)
    known_times = known.times[rows.values]
    # Most live events are later than all that the model holds of their user, and need no closer look.
    earliest = times.min(initial=-NO_TIME) - SERVER_TIME_SLACK - min(DAY, known.file_time_step)
    rows = rows.filter((known_times >= earliest) | (known_times == NO_TIME))
    suspects = np.flatnonzero(items.among(known.items_of(rows))) if len(rows.values) else np.zeros(0, np.int64)
    if not len(suspects):
        return is_outdated
    near = known.filter(rows.values)
    near_rows = near.rows.with_columns(near.raw_ids(name) for name in GROUPS)
    new = _in_the_manner_of(as_rows([events[place] for place in suspects.tolist()]), known)
    new = new.with_columns(item=items.values[suspects], user=users[items.rows[suspects]]).cast(
        {"item": pl.Int32, "user": pl.Int32}
    )
    rated = near_rows.drop_nulls("rating").group_by("user", "item").agg(rated_at=pl.col("time").max())
    is_overruled = new.join(rated, ["user", "item"], "left", maintain_order="left").select(
        (pl.col("time") < pl.col("rated_at")).fill_null(False) & pl.col("rating").is_not_null()
    )
    is_known = match_events(near_rows, new, known.file_time_step) >= 0
    is_outdated[suspects] = is_known | is_overruled.to_series().to_numpy()
    return is_outdated
