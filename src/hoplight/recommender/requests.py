"""Queries in raw ids, turned into the integers that models know."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Self

import numpy as np
import polars as pl

from hoplight.data.arrays import Bools, Floats, Ints
from hoplight.data.dataset import Dataset
from hoplight.data.ragged import Ragged
from hoplight.data.tasks import TASKS
from hoplight.data.vocabulary import Vocabulary
from hoplight.errors import HoplightError, unknown_name
from hoplight.models.contract import Queries
from hoplight.tables import as_id

FIELDS = ("user", "history", "ratings", "session", "item", "context", "exclude")
LONGEST_LIST = 1_000_000

Columns = Mapping[str, Sequence[Any]]
"""Some of `FIELDS`, each with one value or None for every query. Ids are text."""

_FEED, _NEXT, _RELATED = (TASKS.index(task) for task in ("feed", "next", "related"))


@dataclass(frozen=True)
class Requests:
    """Queries of mixed kinds. `tasks` holds places in `TASKS`, and `skipped` the unknown ids of some rows."""

    tasks: Ints
    queries: Queries
    banned: Ragged
    skipped: Mapping[int, list[str]]

    def __len__(self) -> int:
        return len(self.tasks)

    def of_task(self, task: int) -> tuple[Ints, Queries]:
        rows = np.flatnonzero(self.tasks == task)
        return rows, replace(self.queries if len(rows) == len(self) else self.queries.take(rows), task=TASKS[task])

    def take(self, rows: Ints) -> Self:
        return type(self)(self.tasks[rows], self.queries.take(rows), self.banned.take(rows), {})


def columns_of(queries: Sequence[Mapping[str, Any]]) -> Columns:
    """From one mapping for each query, whose ids may be numbers."""
    names = {name for query in queries for name, value in query.items() if value is not None}
    for name in names.difference(FIELDS):
        raise unknown_name("query field", name, FIELDS)
    return {name: [_field(name, query.get(name)) for query in queries] for name in names}


def _field(name: str, value: Any) -> Any:
    if value is None:
        return None
    if name in ("user", "item", "context"):
        return as_id(value)
    values = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    return values if name == "ratings" else [as_id(one) for one in values if one is not None]


def encode(columns: Columns, size: int, data: Dataset, include_seen: bool | None = None) -> Requests:
    """A row with an `item` asks for related items, one with a `session` for the next click, any other for a feed."""
    reader = _Reader(columns, size)
    items, events = data.catalogue.items, data.events
    users = reader.singles("user", data.users)
    anchors, sessions, excluded = (
        reader.anchors(items),
        reader.lists("session", items)[0],
        reader.lists("exclude", items)[0],
    )
    brought, is_known = reader.lists("history", items)
    ratings = reader.ratings()[is_known]
    is_related, is_next = reader.is_given("item"), reader.is_given("session")
    if (is_related & is_next).any():
        raise HoplightError(
            f"Query {(is_related & is_next).argmax()} has both an item and a session. Give one of them."
        )
    tasks = np.where(is_related, _RELATED, np.where(is_next, _NEXT, _FEED))

    start, banned = sessions.followed_by(anchors), excluded
    if "user" in columns or "history" in columns:
        disliked = ratings < sum(events.scale) / 2 if events.scale else np.zeros(len(ratings), np.bool_)
        liked = events.histories.take(users)
        if len(brought.values):
            # The latest word on an item counts, so a low rating takes back an earlier like.
            both, flags = liked.followed_by(brought), replace(liked, values=np.ones_like(liked.values))
            is_liked = flags.followed_by(replace(brought, values=~disliked * 1)).values > 0
            liked = both.filter(both.lasts() & is_liked)
        start = start.followed_by(_only(liked, tasks == _FEED))
        seen = events.seen.take(users).followed_by(brought)
        banned = banned.followed_by(_only(seen, (tasks == _FEED) & (include_seen is None) | (include_seen is False)))
    if include_seen is False:
        banned = banned.followed_by(sessions)
    if not include_seen:
        banned = banned.followed_by(anchors)
    queries = Queries("feed", users, start, reader.contexts(data), brought, ratings)
    return Requests(tasks, queries, banned, reader.skipped)


def _only(lists: Ragged, rows: Bools) -> Ragged:
    return lists if rows.all() else lists.filter(rows[lists.rows])


class _Reader:
    """Looks columns up, and notes each id that is unknown."""

    def __init__(self, columns: Columns, size: int) -> None:
        self._columns, self._size = columns, size
        self._nothing = Ragged.empty(size)
        self.skipped: dict[int, list[str]] = {}

    def is_given(self, name: str) -> Bools:
        if name not in self._columns:
            return np.zeros(self._size, np.bool_)
        return np.array([bool(value) for value in self._columns[name]], np.bool_)

    def singles(self, name: str, vocabulary: Vocabulary) -> Ints:
        if name not in self._columns:
            return np.full(self._size, -1)
        return self._noted(vocabulary.look_up(self._columns[name]), self._columns[name])

    def anchors(self, items: Vocabulary) -> Ragged:
        if "item" not in self._columns:
            return self._nothing
        codes = self.singles("item", items)
        return Ragged.from_lengths((codes >= 0) * 1, codes[codes >= 0])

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
    return {name: frame[name].to_list() for name in FIELDS if name in frame.columns}
