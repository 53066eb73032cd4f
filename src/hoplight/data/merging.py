"""Adding later data to a data set, and taking deleted users and cancelled orders out of one."""

from collections.abc import Collection

import numpy as np
import polars as pl

from hoplight.data.arrays import Bools
from hoplight.data.dataset import Dataset
from hoplight.data.event_rows import GROUPS, Origin, with_every_column
from hoplight.data.events import Events
from hoplight.data.extending import extended
from hoplight.data.kinds import Kind
from hoplight.data.matching import match_events, possible_matches
from hoplight.data.vocabulary import digest

_IS_FRESH = "is_fresh"


def merged(data: Dataset, later: Dataset, fresh: Bools | None = None) -> tuple[Dataset, Bools]:
    """`data` with the events, users and pairs of `later`, and which of its events are fresh.

    Those of `data` that were `fresh` stay so. Old items and users keep their numbers, and new items come bare.
    """
    bare_items = later.catalogue.table.select("item")
    catalogue = extended(data.catalogue, bare_items, bare_items, {})
    users = data.users.extended(later.users.ids)
    items = catalogue.items.encode(later.catalogue.items.ids)
    new = _with_raw_groups(later.events).with_columns(
        item=pl.Series(items[later.events.ints("item")], dtype=pl.Int32),
        user=pl.Series(np.append(users.encode(later.users.ids), -1)[later.events.ints("user")], dtype=pl.Int32),
    )
    is_from_files = bool((new["origin"] == Origin.FILE).all())
    was_fresh = np.zeros(len(data.events), np.bool_) if fresh is None else fresh
    known, new = _counted_once(data.events, was_fresh, new, (later if is_from_files else data).events.file_time_step)
    group_ids = {}
    for name in GROUPS:
        numbers, group_ids[name] = _continued(data.events, new, name)
        new = new.with_columns(numbers)
    rows = pl.concat([known, new], how="diagonal")
    if not new["time"].null_count():
        rows = rows.sort(pl.col("time").forward_fill(), maintain_order=True)
    if new["rating"].count():
        is_rated = pl.col("rating").is_not_null() & (pl.col("user") >= 0) & (pl.col("session") < 0)
        rows = rows.filter(~is_rated | pl.struct("user", "item", is_rated=is_rated).is_last_distinct())
    events = Events.of(
        rows.drop(_IS_FRESH), len(catalogue), len(users), data.events.ordered, group_ids, data.events.policy
    )
    pairs = pl.concat([data.pairs, pl.DataFrame({side.name: items[side.to_numpy()] for side in later.pairs})])
    people = data.people.extended(later.people)
    both = Dataset.from_parts(catalogue, users, events, pairs.unique(maintain_order=True), people)
    return both, rows[_IS_FRESH].to_numpy()


def _with_raw_groups(events: Events) -> pl.DataFrame:
    return events.rows.with_columns(events.raw_ids(name) for name in GROUPS)


def _counted_once(
    events: Events, was_fresh: Bools, new: pl.DataFrame, file_time_step: int
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The known rows and the new ones that are to stay. Of an event that came by both routes, the file's row stays."""
    near = possible_matches(events.rows, new, file_time_step)
    known = events.rows.with_columns(pl.Series(_IS_FRESH, was_fresh))
    if not len(near):
        return known, new.with_columns(pl.lit(True).alias(_IS_FRESH))
    places = match_events(_with_raw_groups(events.filter(near)), new, file_time_step)
    is_known = places >= 0
    partners = near[places[is_known]]
    known_origins, new_origins = (rows["origin"].to_numpy().copy() for rows in (events.rows, new))
    differs = known_origins[partners] != new_origins[is_known]
    replaces = np.zeros(len(new), np.bool_)
    replaces[is_known] = differs & (new_origins[is_known] == Origin.FILE) & (known_origins[partners] != Origin.BOTH)
    known_origins[partners[differs]] = Origin.BOTH
    new_origins[replaces] = Origin.BOTH
    stays = np.ones(len(events), np.bool_)
    stays[near[places[replaces]]] = False
    known = known.with_columns(origin=known_origins).filter(stays)
    return known, new.with_columns(pl.Series(_IS_FRESH, ~is_known), origin=new_origins).filter(~is_known | replaces)


def _continued(events: Events, new: pl.DataFrame, name: str) -> tuple[pl.Series, pl.Series]:
    """The numbers of the new rows' sessions or impressions, and the id of every number. A known one goes on."""
    ids = events.group_ids[name]
    if not new[name].count():
        return pl.Series(name, np.full(len(new), -1, np.int32)), ids
    is_named_again = np.append(ids.is_in(new[name].unique().implode()).fill_null(False).to_numpy(), False)
    again = events.filter(is_named_again[events.ints(name)])
    known = again.rows.select("user", again.raw_ids(name), number=name).unique()
    keys = ["user", name]
    added = new.select(keys).drop_nulls().unique(maintain_order=True).join(known, keys, "anti", maintain_order="left")
    added = added.with_columns(number=pl.int_range(len(ids), len(ids) + len(added), dtype=pl.Int32))
    numbers = new.select(keys).join(pl.concat([known, added]), keys, "left", maintain_order="left")["number"]
    return numbers.fill_null(-1).alias(name), pl.concat([ids, added[name]])


def without_orders(data: Dataset, lines: pl.DataFrame) -> Dataset:
    """Without the conversions that are the same events as these lines of a file, which have raw ids."""
    events = data.events
    lines = with_every_column(lines)
    users = data.users.encode(lines["user"])
    is_stranger = (users < 0) & lines["user"].is_not_null().to_numpy()
    lines = lines.with_columns(
        item=data.catalogue.items.encode(lines["item"]), user=users, origin=pl.lit(int(Origin.FILE), pl.Int8)
    ).filter(~is_stranger)
    near = np.flatnonzero((events.given_kinds == Kind.CONVERSION) & np.isin(events.ints("item"), lines["item"]))
    places = match_events(_with_raw_groups(events.filter(near)), lines, events.file_time_step)
    stays = np.ones(len(events), np.bool_)
    stays[near[places[places >= 0]]] = False
    return data if stays.all() else data.with_events(stays)


def sessions_of(data: Dataset, users: Collection[str]) -> list[str]:
    """The ids of the sessions in which these users have events."""
    rows = data.events.by_owner.take(data.users.encode(pl.Series(list(users), dtype=pl.String))).values
    return data.events.filter(rows).raw_ids("session").drop_nulls().unique().to_list()


def without_users(data: Dataset, users: Collection[str], session_digests: Collection[str] = ()) -> Dataset:
    """Without these users' events, and the logged-out clicks of their sessions and of those with these digests."""
    if not users and not session_digests:
        return data
    events, ids = data.events, data.events.group_ids["session"]
    is_anonymous = events.ints("user") < 0
    sessions = sessions_of(data, users)
    if digests := set(session_digests):
        anonymous = events.filter(is_anonymous).raw_ids("session").drop_nulls().unique()
        sessions += [session for session in anonymous if digest(session) in digests]
    is_erased = np.append(ids.is_in(sessions).fill_null(False).to_numpy(), False)
    codes = data.users.encode(pl.Series(list(users), dtype=pl.String))
    dropped = np.isin(events.ints("user"), codes[codes >= 0]) | (is_anonymous & is_erased[events.ints("session")])
    people = data.people.without(users)
    if not dropped.any() and people is data.people:
        return data
    return data.replaced(events=events.filter(~dropped), people=people)
