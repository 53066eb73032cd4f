"""QueryBatch as integers: what goes from a request to the models and the ranker."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from hoplight.data.arrays import Bools, Floats, Ints
from hoplight.data.ragged import Ragged, spans
from hoplight.data.tasks import TASKS, TaskSpec

AFTER_ALL = 2**62
"""The time of an event that came with the request, and so follows all others."""


@dataclass(frozen=True)
class EventLists:
    """Some events of each query's user, oldest first. The arrays lie beside `items.values`. No rating is NaN."""

    items: Ragged
    times: Ints
    ratings: Floats

    @classmethod
    def empty(cls, size: int) -> Self:
        return cls(Ragged.empty(size), np.zeros(0, np.int64), np.zeros(0))

    @classmethod
    def of(cls, items: Ragged) -> Self:
        """Plain likes that came with the request."""
        return cls(items, np.full(len(items.values), AFTER_ALL), np.full(len(items.values), np.nan))

    def take(self, rows: Ints) -> Self:
        items = self.items.take(rows)
        return self._at(items.offsets, spans(self.items.offsets[rows], items.lengths))

    def filter(self, keep: Bools) -> Self:
        return self._at(self.items.filter(keep).offsets, np.flatnonzero(keep))

    def merged_with(self, other: "EventLists") -> Self:
        """Each row with the same row of `other`, in time order."""
        if not len(other.times):
            return self
        both = type(self)(
            Ragged(self.items.offsets + other.items.offsets, np.append(self.items.values, other.items.values)),
            np.append(self.times, other.times),
            np.append(self.ratings, other.ratings),
        )
        return both._at(both.items.offsets, np.lexsort((both.times, np.append(self.items.rows, other.items.rows))))

    def _at(self, offsets: Ints, places: Ints) -> Self:
        return type(self)(Ragged(offsets, self.items.values[places]), self.times[places], self.ratings[places])


@dataclass(frozen=True)
class QueryBatch:
    """QueryBatch, one in each row. -1 is an unknown or absent user or context.

    Attributes:
        tasks: Each query's place in `TASKS`. Models and features get batches of one task.
        users: The users, as the data set numbers them.
        items: What each query starts from, oldest first: the distinct likes of a feed, the clicks of a session, or the
            one item whose related items are wanted.
        contexts: Nodes of the graph.
        request_history: The user's events that the model's data lacks, whether live or part of the request.
        excluded: The items that the list must not hold.
    """

    tasks: Ints
    users: Ints
    items: Ragged
    contexts: Ints
    request_history: EventLists
    excluded: Ragged

    @classmethod
    def of(cls, task: TaskSpec, items: Ragged, users: Ints | None = None) -> Self:
        """Queries of one task that start from `items` and exclude nothing."""
        size = len(items)
        absent = np.full(size, -1)
        tasks = np.full(size, TASKS.index(task))
        return cls(tasks, absent if users is None else users, items, absent, EventLists.empty(size), Ragged.empty(size))

    def __len__(self) -> int:
        return len(self.users)

    @property
    def task(self) -> TaskSpec:
        """The task of a batch that has only one."""
        return TASKS[self.tasks[0] if len(self.tasks) else 0]

    def as_task(self, task: TaskSpec) -> Self:
        return replace(self, tasks=np.full(len(self), TASKS.index(task)))

    def by_task(self) -> Iterator[tuple[Ints, Self]]:
        """For each task, its rows and their batch."""
        for task in set(self.tasks.tolist()):
            rows = np.flatnonzero(self.tasks == task)
            yield rows, self.subset(rows)

    def subset(self, rows: Ints) -> Self:
        """`take` for sorted, distinct rows, which costs nothing if they are all."""
        return self if len(rows) == len(self) else self.take(rows)

    def take(self, rows: Ints) -> Self:
        return type(self)(
            self.tasks[rows],
            self.users[rows],
            self.items.take(rows),
            self.contexts[rows],
            self.request_history.take(rows),
            self.excluded.take(rows),
        )


@dataclass(frozen=True)
class Pairs:
    """Items to score, each for the query in that row. An unknown item is -1."""

    queries: QueryBatch
    rows: Ints
    items: Ints

    def filter(self, keep: Bools | Ints) -> Self:
        return replace(self, rows=self.rows[keep], items=self.items[keep])
