"""Queries as integers: what goes from a request to the models and the ranker."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from hoplight.data.arrays import Bools, Floats, Ints
from hoplight.data.kinds import Kind, shows_interest
from hoplight.data.policy import AFTER_ALL
from hoplight.data.ragged import Ragged, spans
from hoplight.data.tasks import TASKS, TaskSpec

EVENT = np.dtype(
    [
        ("item", np.int64),
        ("time", np.int64),
        ("kind", np.int8),
        ("name", np.int16),
        ("quantity", np.float64),
        ("rating", np.float64),
        ("session", np.int32),
    ],
    align=True,
)
"""`name` and `session` are codes, or -1. A missing rating is NaN."""


def event_records(items: Ints, **fields: np.ndarray | float) -> np.ndarray:
    """By default, conversions that came with the request."""
    records = np.empty(len(items), EVENT)
    defaults = {"time": AFTER_ALL, "kind": Kind.CONVERSION, "name": -1, "quantity": 1, "rating": np.nan, "session": -1}
    for name, values in {"item": items, **defaults, **fields}.items():
        records[name] = values
    return records


@dataclass(frozen=True)
class EventLists:
    """Some events of each query's user, oldest first. Row `i` is `records[offsets[i]:offsets[i + 1]]`."""

    offsets: Ints
    records: np.ndarray

    @classmethod
    def empty(cls, size: int) -> Self:
        return cls(np.zeros(size + 1, np.int64), np.zeros(0, EVENT))

    @classmethod
    def of(cls, items: Ragged, **fields: np.ndarray | float) -> Self:
        return cls(items.offsets, event_records(items.values, **fields))

    @classmethod
    def stacked(cls, rows: Sequence[np.ndarray]) -> Self:
        return cls(np.cumsum([0, *map(len, rows)]), np.concatenate([np.zeros(0, EVENT), *rows]))

    @cached_property
    def items(self) -> Ragged:
        return Ragged(self.offsets, np.ascontiguousarray(self.records["item"]))

    @property
    def times(self) -> Ints:
        return self.records["time"]

    @property
    def kinds(self) -> Ints:
        return self.records["kind"]

    @property
    def ratings(self) -> Floats:
        return self.records["rating"]

    def take(self, rows: Ints) -> Self:
        lengths = self.items.lengths[rows]
        return type(self)(np.append(0, lengths.cumsum()), self.records[spans(self.offsets[rows], lengths)])

    def filter(self, keep: Bools) -> Self:
        kept = np.flatnonzero(keep)
        return type(self)(kept.searchsorted(self.offsets), self.records[kept])

    def merged_with(self, other: Self) -> Self:
        """Each row with the same row of `other`, in time order."""
        if not len(other.records):
            return self
        if not len(self.records):
            return other
        records = np.concatenate([self.records, other.records])
        order = np.lexsort((records["time"], np.append(self.items.rows, other.items.rows)))
        return type(self)(self.offsets + other.offsets, records[order])


@dataclass(frozen=True, eq=False)
class LiveLikes:
    """Everyone's latest likes that a model's data lacks: each one's item, interest, and microseconds of age."""

    items: Ints
    interest: Floats
    ages: Ints
    end: int


@dataclass(frozen=True)
class Moment:
    """When a batch is asked. `at` is the caller's "now", in microseconds. By default that is the latest event known."""

    at: int | None = None
    live: LiveLikes | None = None


@dataclass(frozen=True)
class QueryBatch:
    """Queries, one in each row. -1 is an unknown or absent user or context.

    Attributes:
        tasks: Each query's place in `TASKS`. Models and features get batches of one task.
        users: The users, as the data set numbers them.
        items: What each query starts from, oldest first: the distinct likes of a feed, the clicks of a session, the
            items of a basket, or the one item whose related items are wanted.
        contexts: Nodes of the graph.
        request_events: The user's events that the model's data lacks, whether live or part of the request.
        excluded: The items that the list must not hold.
        traits: The attributes of whoever asks, as the data set's `people` number them.
        allowed: The only items that each list may hold, if there is such a limit.
    """

    tasks: Ints
    users: Ints
    items: Ragged
    contexts: Ints
    request_events: EventLists
    excluded: Ragged
    traits: Ragged
    allowed: Ragged | None = None
    moment: Moment = Moment()

    @classmethod
    def of(cls, task: TaskSpec, items: Ragged, users: Ints | None = None) -> Self:
        """Queries of one task that start from `items` and exclude nothing."""
        size = len(items)
        absent, nothing = np.full(size, -1), Ragged.empty(size)
        tasks = np.full(size, TASKS.index(task))
        return cls(tasks, absent if users is None else users, items, absent, EventLists.empty(size), nothing, nothing)

    def __len__(self) -> int:
        return len(self.users)

    @property
    def task(self) -> TaskSpec:
        """The task of a batch that has only one."""
        return TASKS[self.tasks.item(0) if len(self.tasks) else 0]

    @property
    def has_contexts(self) -> bool:
        # For one query, a list is several times as quick as an array.
        return bool(self.contexts.tolist().count(-1) < len(self.contexts))

    @property
    def names_anyone(self) -> bool:
        return len(self.request_events.records) > 0 or bool((self.users >= 0).any())

    @cached_property
    def request_history(self) -> EventLists:
        """Those of the `request_events` that show interest or have a rating."""
        events = self.request_events
        return events.filter(shows_interest(events.kinds) | ~np.isnan(events.ratings))

    @cached_property
    def known(self) -> dict[Any, Any]:
        """What generators, members and features have worked out about this very batch, for each other to use."""
        return {}

    def as_task(self, task: TaskSpec) -> Self:
        return replace(self, tasks=np.full(len(self), TASKS.index(task)))

    def by_task(self) -> list[tuple[Ints, Self]]:
        """For each task, its rows and their batch."""
        tasks = set(self.tasks.tolist())
        if len(tasks) == 1:
            return [(np.arange(len(self.tasks)), self)]
        groups = [np.flatnonzero(self.tasks == task) for task in tasks]
        return [(rows, self.take(rows)) for rows in groups]

    def subset(self, rows: Ints) -> Self:
        """`take` for sorted, distinct rows, which costs nothing if they are all."""
        return self if len(rows) == len(self) else self.take(rows)

    def take(self, rows: Ints) -> Self:
        return type(self)(
            self.tasks[rows],
            self.users[rows],
            self.items.take(rows),
            self.contexts[rows],
            self.request_events.take(rows),
            self.excluded.take(rows),
            self.traits.take(rows),
            None if self.allowed is None else self.allowed.take(rows),
            self.moment,
        )


@dataclass(frozen=True)
class Pairs:
    """Items to score, each for the query in that row. An unknown item is -1."""

    queries: QueryBatch
    rows: Ints
    items: Ints

    def filter(self, keep: Bools | Ints) -> Self:
        return replace(self, rows=self.rows[keep], items=self.items[keep])
