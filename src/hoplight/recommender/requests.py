"""Queries in raw ids, turned into the integers that models know."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from hoplight.data.arrays import Bools, Floats, Ints
from hoplight.data.dataset import Dataset
from hoplight.data.histories import completed, known_users
from hoplight.data.queries import AFTER_ALL, EventLists, Pairs, QueryBatch
from hoplight.data.ragged import Ragged
from hoplight.data.tasks import FEED, NEXT, RELATED, TASKS, TaskSpec
from hoplight.data.vocabulary import Vocabulary
from hoplight.errors import HoplightError, unknown_name
from hoplight.query import QUERY_FIELDS, FieldKind
from hoplight.tables import as_id

LONGEST_LIST = 1_000_000

Columns: TypeAlias = Mapping[str, Sequence[Any]]
"""Some of the query's fields, each with one value or None for every query. Ids are text."""
Skipped: TypeAlias = Mapping[int, list[str]]
"""The unknown ids of some queries."""

_FEED, _NEXT, _RELATED = (TASKS.index(task) for task in (FEED, NEXT, RELATED))


@dataclass(frozen=True)
class LiveHistory:
    """A user's events that the model's data lacks, oldest first. Of a deleted user, these alone count."""

    items: Ints
    times: Ints
    ratings: Floats
    is_refusal: Bools
    unknown_items: list[str]
    is_deleted: bool
    stored_count: int
    """With those that the model has from files."""


@dataclass(frozen=True)
class LiveUsers:
    """What has become of users since the model's data was collected."""

    deleted: Collection[str] = frozenset()
    histories: Mapping[str, LiveHistory] = field(default_factory=dict)


_NO_NEWS = LiveUsers()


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
    values = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    return values if kind is FieldKind.NUMBERS else [as_id(one) for one in values if one is not None]


def encode(
    columns: Columns, size: int, data: Dataset, include_seen: bool | None = None, live: LiveUsers = _NO_NEWS
) -> tuple[QueryBatch, Skipped]:
    """A row with an `item` asks for related items, one with a `session` for the next click, any other for a feed."""
    reader = _ColumnReader(columns, size)
    items = data.catalogue.items
    users = reader.users(data, live)
    anchors = reader.anchors(items)
    sessions, _ = reader.lists("session", items)
    excluded, _ = reader.lists("exclude", items)
    given, is_known = reader.lists("history", items)
    history = EventLists(given, np.full(len(given.values), AFTER_ALL), reader.ratings()[is_known])
    is_related, is_next = reader.is_given("item"), reader.is_given("session")
    if (is_related & is_next).any():
        raise HoplightError(
            f"Query {(is_related & is_next).argmax()} has both an item and a session. Give one of them."
        )
    tasks = np.where(is_related, _RELATED, np.where(is_next, _NEXT, _FEED))

    refused = None
    if live.histories and "user" in columns:
        live_events, is_refusal = _live_events(columns["user"], live)
        history = live_events.filter(~is_refusal).merged_with(history)
        refused = live_events.items.filter(is_refusal)
    queries = QueryBatch(tasks, users, sessions.followed_by(anchors), reader.contexts(data), history, excluded)
    return completed(queries, data.events, include_seen, refused), reader.skipped


def encode_pairs(rows: pl.DataFrame, data: Dataset, task: TaskSpec, live: LiveUsers = _NO_NEWS) -> Pairs:
    """`rows` has `item`, and `user` or `history`. Rows that ask for the same person share a query."""
    askers = rows.select(name for name in ("user", "history", "ratings") if name in rows.columns)
    firsts = askers.with_row_index("row").select(pl.col("row").min().over(askers.columns)).to_series().to_numpy()
    distinct, places = np.unique(firsts, return_inverse=True)
    queries, _ = encode(frame_columns(askers[distinct]), len(distinct), data, include_seen=True, live=live)
    return Pairs(queries.as_task(task), places, data.catalogue.items.encode(rows["item"]))


def _live_events(users: Sequence[str | None], live: LiveUsers) -> tuple[EventLists, Bools]:
    """Each query's live events, and which of them are refusals."""
    found = [live.histories.get(user or "") for user in users]
    histories = [history for history in found if history is not None]
    if not histories:
        return EventLists.empty(len(users)), np.zeros(0, np.bool_)
    lengths = np.array([0 if history is None else len(history.items) for history in found])
    items = Ragged.from_lengths(lengths, np.concatenate([history.items for history in histories]))
    times = np.concatenate([history.times for history in histories])
    ratings = np.concatenate([history.ratings for history in histories])
    return EventLists(items, times, ratings), np.concatenate([history.is_refusal for history in histories])


class _ColumnReader:
    """Looks columns up, and notes each id that is unknown."""

    def __init__(self, columns: Columns, size: int) -> None:
        self._columns, self._size = columns, size
        self._nothing = Ragged.empty(size)
        self.skipped: dict[int, list[str]] = {}

    def is_given(self, name: str) -> Bools:
        if name not in self._columns:
            return np.zeros(self._size, np.bool_)
        return np.array([bool(value) for value in self._columns[name]], np.bool_)

    def users(self, data: Dataset, live: LiveUsers) -> Ints:
        """The events that the model holds of a deleted user do not count."""
        if "user" not in self._columns:
            return np.full(self._size, -1)
        ids = self._columns["user"]
        users = known_users(data.events, data.users.look_up(ids))
        unknown = list(ids)
        for row, user in enumerate(ids if live.deleted or live.histories else ()):
            history = live.histories.get(user)
            if user in live.deleted or (history is not None and history.is_deleted):
                users[row] = -1
            if history is not None and (len(history.items) or history.unknown_items):
                unknown[row] = None
                self.skipped.setdefault(row, []).extend(history.unknown_items)
        return self._noted(users, unknown)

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
        for place in np.flatnonzero(codes < 0).tolist():
            if (unknown := ids[place]) is not None:
                self.skipped.setdefault(place if rows is None else int(rows[place]), []).append(unknown)
        return codes


def frame_columns(frame: pl.DataFrame) -> Columns:
    return {name: frame[name].to_list() for name in QUERY_FIELDS if name in frame.columns}
