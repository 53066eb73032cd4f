"""Queries in raw ids, turned into the integers that models know."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from hoplight.data.arrays import Bools, Floats, Ints
from hoplight.data.dataset import Dataset
from hoplight.data.histories import completed, known_users, stored_feeds
from hoplight.data.kinds import Kind, is_low
from hoplight.data.queries import EVENT, EventLists, LiveLikes, Moment, Pairs, QueryBatch
from hoplight.data.ragged import Ragged
from hoplight.data.tasks import BASKET, FEED, NEXT, RELATED, TASKS, TaskSpec
from hoplight.data.vocabulary import Vocabulary
from hoplight.ensemble.scoring import QUERIES_AT_ONCE
from hoplight.errors import HoplightError, unknown_name
from hoplight.query import QUERY_FIELDS, SUBJECTS, FieldKind, ListOptions
from hoplight.tables import ReadOptions, as_id, read_table
from hoplight.tables.raw import RawTable
from hoplight.tables.times import to_times

LONGEST_LIST = 1_000_000
_MOST_TRAITS = 100

Columns: TypeAlias = Mapping[str, Sequence[Any]]
"""Some of the query's fields, each with one value or None for every query. Ids are text."""
Skipped: TypeAlias = Mapping[int, list[str]]
"""The unknown ids of some queries."""

_FEED, _NEXT, _BASKET, _RELATED = (TASKS.index(task) for task in (FEED, NEXT, BASKET, RELATED))
_REFUSAL_OR_LIKE = (int(Kind.REFUSAL), int(Kind.CONVERSION))
_NO_RECORDS = np.zeros(0, EVENT)


@dataclass(frozen=True)
class LiveHistory:
    """A user's events that the model's data lacks, oldest first. Of a deleted user, these alone count."""

    records: np.ndarray
    """See `EVENT`."""
    unknown_items: list[str]
    is_deleted: bool
    stored_count: int
    """With those that the model has from files."""


@dataclass(frozen=True)
class LiveUsers:
    """What has become of users since the model's data was collected."""

    deleted: Collection[str] = frozenset()
    histories: Mapping[str, LiveHistory] = field(default_factory=dict)
    likes: LiveLikes | None = None

    def is_deleted(self, user: str) -> bool:
        return user in self.deleted or (user in self.histories and self.histories[user].is_deleted)


_NO_NEWS = LiveUsers()


def query_columns(queries: Any, query: dict[str, Any]) -> tuple[Columns, int]:
    """From the fields of one `query`, or from many `queries`, which share that one's `exclude`. Also counts them."""
    if queries is None:
        if query.keys().isdisjoint(SUBJECTS):
            raise HoplightError(
                "Say what to recommend for: a user, a history, a session, a basket, an item, or queries."
            )
        return {name: [_field(name, value)] for name, value in query.items()}, 1
    for name in query.keys() - {"exclude"}:
        raise HoplightError(f"Give either queries or a {name}. Make `{name}` a column of the queries.")
    if isinstance(queries, list | tuple):
        columns, size = columns_of(queries), len(queries)
    else:
        frame = read_table("queries", queries)[0]
        columns, size = frame_columns(frame), len(frame)
    for shared in columns_of([query]).get("exclude", ()):
        columns = {**columns, "exclude": [[*(ids or ()), *shared] for ids in columns.get("exclude", [None] * size)]}
    return columns, size


def columns_of(queries: Sequence[Mapping[str, Any]]) -> Columns:
    """From one mapping for each query, whose ids may be numbers."""
    names = {name for query in queries for name, value in query.items() if value is not None}
    for name in names.difference(QUERY_FIELDS):
        raise unknown_name("query field", name, QUERY_FIELDS)
    return {name: [_field(name, query.get(name)) for query in queries] for name in names}


def _field(name: str, value: Any) -> Any:
    if value is None:
        return None
    kind = QUERY_FIELDS[name].kind
    if kind is FieldKind.ID:
        return as_id(value)
    if kind is FieldKind.ATTRIBUTES:
        return attribute_texts(value)
    values = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    return values if kind is FieldKind.NUMBERS else [as_id(one) for one in values if one is not None]


def attribute_texts(value: Any) -> list[str]:
    """As `name=value`, from those or from a mapping."""
    if not isinstance(value, Mapping):
        return [str(one) for one in ([value] if isinstance(value, str) else value)]
    listed = {name: one if isinstance(one, list | tuple | set) else [one] for name, one in value.items()}
    return [f"{name}={one}" for name, values in listed.items() for one in values if one is not None]


def time_of(value: object) -> int | None:
    """In microseconds since 1970, from whatever a file's time may be."""
    if value is None:
        return None
    raw = RawTable("queries", "at", ReadOptions())
    raw.fill(pl.DataFrame({"at": [str(value)]}), 1)
    try:
        found: int | None = to_times(raw, raw.frame["at"]).dt.epoch("us")[0]
    except HoplightError:
        found = None
    if found is None:
        raise HoplightError(
            f"Cannot read the time {str(value)[:80]!r}. Write it like 2024-05-24 or 2024-05-24T13:45:00Z."
        )
    return found


def encode(
    columns: Columns,
    size: int,
    data: Dataset,
    options: ListOptions,
    live: LiveUsers = _NO_NEWS,
    repeats_clicks: bool = True,
) -> tuple[QueryBatch, Skipped]:
    """A row asks about its `item`, or else its `basket`, or else its `session`. Any other asks for a feed.

    Whatever else it holds tells who is asking. Without `repeats_clicks`, a session's items are by default left out.
    """
    if options.get("only_seen") and options.get("include_seen") is False:
        raise HoplightError("A list cannot hold only what was seen, and exclude it. Give one of the two.")
    reader = _ColumnReader(columns, size)
    users = reader.users(data, live)
    moment = Moment(time_of(options.get("at")), live.likes)
    include_seen, only_seen = options.get("include_seen"), bool(options.get("only_seen"))
    has_defaults = moment.at is None and include_seen is None and not only_seen
    if has_defaults and columns.keys() == {"user"} and not live.histories and size <= QUERIES_AT_ONCE:
        # The commonest request has nothing more to read.
        return stored_feeds(data.events, users, reader.traits(data, users, live), moment), reader.skipped
    items = data.catalogue.items
    anchors = reader.anchors(items)
    sessions, _ = reader.lists("session", items)
    baskets, _ = reader.lists("basket", items)
    excluded, _ = reader.lists("exclude", items)
    events = reader.history(data)
    if live.histories and "user" in columns:
        found = [live.histories.get(user or "") for user in columns["user"]]
        events = EventLists.stacked([_NO_RECORDS if one is None else one.records for one in found]).merged_with(events)

    tasks = np.full(size, _FEED)
    for name, task in (("session", _NEXT), ("basket", _BASKET), ("item", _RELATED)):
        if name in columns:
            tasks[reader.is_given(name)] = task
    starts = anchors
    for lists, task, kind in ((sessions, _NEXT, Kind.VIEW), (baskets, _BASKET, Kind.INTENT)):
        if len(lists.values):
            is_subject = tasks[lists.rows] == task
            starts = starts.followed_by(lists.filter(is_subject))
            events = events.merged_with(EventLists.of(lists.filter(~is_subject), kind=kind))
    traits = reader.traits(data, users, live)
    excluded = excluded.followed_by(baskets)
    if len(sessions.values) and not repeats_clicks and include_seen is None and not only_seen:
        excluded = excluded.followed_by(sessions.filter(tasks[sessions.rows] == _NEXT))
    queries = QueryBatch(tasks, users, starts, reader.contexts(data), events, excluded, traits, moment=moment)
    return completed(queries, data.events, include_seen, only_seen), reader.skipped


@lru_cache(64)
def _empty_lists(size: int) -> Ragged:
    return Ragged.empty(size)


def encode_pairs(rows: pl.DataFrame, data: Dataset, task: TaskSpec, live: LiveUsers = _NO_NEWS) -> Pairs:
    """`rows` has `item`, and `user` or `history`. Rows that ask for the same person share a query."""
    askers = rows.select(name for name in ("user", "history", "ratings") if name in rows.columns)
    firsts = askers.with_row_index("row").select(pl.col("row").min().over(askers.columns)).to_series().to_numpy()
    distinct, places = np.unique(firsts, return_inverse=True)
    queries, _ = encode(frame_columns(askers[distinct]), len(distinct), data, {"include_seen": True}, live)
    return Pairs(queries.as_task(task), places, data.catalogue.items.encode(rows["item"]))


class _ColumnReader:
    """Looks columns up, and notes each id that is unknown."""

    def __init__(self, columns: Columns, size: int) -> None:
        self._columns, self._size = columns, size
        self.skipped: dict[int, list[str]] = {}

    @property
    def _nothing(self) -> Ragged:
        return _empty_lists(self._size) if self._size <= QUERIES_AT_ONCE else Ragged.empty(self._size)

    def is_given(self, name: str) -> Bools:
        return np.array([bool(value) for value in self._columns[name]], np.bool_)

    def users(self, data: Dataset, live: LiveUsers) -> Ints:
        """The events that the model holds of a deleted user do not count."""
        if "user" not in self._columns:
            return np.full(self._size, -1)
        ids = self._columns["user"]
        ids = [user if user is None or not user.endswith(".0") else _as_read(user, data.users, live) for user in ids]
        users = known_users(data.events, data.users.look_up(ids))
        unknown = list(ids)
        for row, user in enumerate(ids if live.deleted or live.histories else ()):
            history = live.histories.get(user)
            if live.is_deleted(user):
                users[row] = -1
            if history is not None and (len(history.records) or history.unknown_items):
                unknown[row] = None
                self.skipped.setdefault(row, []).extend(history.unknown_items)
        return self._noted(users, unknown)

    def traits(self, data: Dataset, users: Ints, live: LiveUsers) -> Ragged:
        """A known user's, or what the users table says of someone with no events; under those of the request."""
        people = data.people
        known = self._nothing
        if len(people) and "user" in self._columns:
            strangers = [
                None if user >= 0 or live.is_deleted(name) else name
                for user, name in zip(users.tolist(), self._columns["user"], strict=True)
            ]
            known = data.owner_traits.take(users)
            if len(people.facts) and any(strangers):
                known = known.followed_by(people.of_users(strangers))
        if "user_attributes" not in self._columns:
            return known
        rows = [row or () for row in self._columns["user_attributes"]]
        texts = list(chain.from_iterable(rows))
        for text in texts:
            if "=" not in text:
                raise HoplightError(f"Cannot read the user attribute {text[:80]!r}. Write it as NAME=VALUE.")
        codes = np.array([people.code_of(*text.split("=", 1)) for text in texts], np.int64)
        given = Ragged.from_lengths(np.array([len(row) for row in rows], np.int64), codes)
        self._noted(codes, texts, given.rows)
        return people.overridden(known, given.filter(codes >= 0)).distinct().latest(_MOST_TRAITS)

    def history(self, data: Dataset) -> EventLists:
        if "history" not in self._columns and "ratings" not in self._columns:
            return EventLists.empty(self._size)
        given, is_known = self.lists("history", data.catalogue.items)
        ratings = self.ratings()[is_known]
        return EventLists.of(
            given, rating=ratings, kind=np.where(is_low(ratings, data.events.scale), *_REFUSAL_OR_LIKE)
        )

    def anchors(self, items: Vocabulary) -> Ragged:
        if "item" not in self._columns:
            return self._nothing
        codes = self._noted(items.look_up(self._columns["item"]), self._columns["item"])
        return Ragged(np.arange(self._size + 1), codes).filter(codes >= 0)

    def contexts(self, data: Dataset) -> Ints:
        if "context" not in self._columns:
            return np.full(self._size, -1)
        names = self._columns["context"]
        nodes = {name: -1 if name is None else data.catalogue.graph.find(name) for name in set(names)}
        return self._noted(np.array([nodes[name] for name in names], np.int64), names)

    def lists(self, name: str, items: Vocabulary) -> tuple[Ragged, Bools]:
        """The known items of each row's list, and which of all the given ones those are."""
        if name not in self._columns:
            return self._nothing, np.zeros(0, np.bool_)
        rows = [row or () for row in self._columns[name]]
        lengths = np.array([len(row) for row in rows], np.int64)
        if lengths.max(initial=0) > LONGEST_LIST:
            raise HoplightError(f"A query's {name} holds {lengths.max():,} items. Give at most {LONGEST_LIST:,}.")
        ids = list(chain.from_iterable(rows))
        lists = Ragged.from_lengths(lengths, items.look_up(ids))
        is_known = lists.values >= 0
        if is_known.all():
            return lists, is_known
        self._noted(lists.values, ids, lists.rows)
        return lists.filter(is_known), is_known

    def ratings(self) -> Floats:
        """One for each item of each history."""
        if "ratings" not in self._columns:
            return np.full(sum(len(history or ()) for history in self._columns.get("history", ())), np.nan)
        histories = self._columns.get("history", [None] * self._size)
        values: list[Any] = []
        for row, history in enumerate(histories):
            count, given = len(history or ()), self._columns["ratings"][row]
            if given and len(given) != count:
                raise HoplightError(
                    f"Query {row} has {len(given)} ratings for {count} history items. Give one for each."
                )
            values += given or [None] * count
        try:
            ratings = np.array(values, np.float64)
        except (TypeError, ValueError):
            raise HoplightError("A query's ratings must be numbers.") from None
        if np.isinf(ratings).any() or ratings.ndim != 1:
            raise HoplightError("A query's ratings must be finite numbers.")
        return ratings

    def _noted(self, codes: Ints, ids: Sequence[str | None], rows: Ints | None = None) -> Ints:
        for place, code in enumerate(codes.tolist()):
            if code < 0 and (unknown := ids[place]) is not None:
                self.skipped.setdefault(place if rows is None else int(rows[place]), []).append(unknown)
        return codes


def _as_read(user: str, known: Vocabulary, live: LiveUsers) -> str:
    """A file's `17850.0` was read as `17850`."""
    as_given, shortened = known.look_up([user, user.removesuffix(".0")])
    return user.removesuffix(".0") if as_given < 0 <= shortened and user not in live.histories else user


def frame_columns(frame: pl.DataFrame) -> Columns:
    return {name: frame[name].to_list() for name in QUERY_FIELDS if name in frame.columns}
