"""What a feature is. Its one definition serves the ranker's training and its answers alike."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Self, TypeAlias, TypeVar

import numpy as np
from scipy.sparse import csr_array

from hoplight.data.arrays import Arrays, Floats, Ints
from hoplight.data.dataset import Dataset
from hoplight.data.queries import QueryBatch
from hoplight.data.ragged import Ragged
from hoplight.data.tasks import TaskSpec
from hoplight.features.item_content import ItemContent
from hoplight.nn.matrices import averages

Statistic = TypeVar("Statistic", np.ndarray, csr_array)
T = TypeVar("T")
Condition: TypeAlias = Callable[[Dataset, TaskSpec], bool]

_LONGEST_HISTORY = 300
_MOST_COMPARED = 20
_SPARSE_PARTS = ("values", "columns", "offsets", "shape")


@lru_cache(None, typed=True)
def name_of(function: str, *arguments: str | float) -> str:
    return " ".join([function, *map(str, arguments)])


class Statistics:
    """What features compute from a whole log, such as a count for each item. It is computed once, and saved.

    `data` ends where the features' knowledge must: for a training example, at the moment of its query.
    """

    def __init__(self, data: Dataset, task: TaskSpec, known: Mapping[str, Any] | None = None) -> None:
        self.data = data
        self.task = task
        self._known = dict(known or {})

    @cached_property
    def content(self) -> ItemContent:
        return ItemContent.of(self.data.catalogue)

    @property
    def indexed(self) -> "Statistics":
        """Those from before any item was added."""
        return self

    def get(self, compute: Callable[..., Statistic], *arguments: str | float) -> Statistic:
        """`compute(self, *arguments)`, which is known by the function's name and the arguments."""
        name = name_of(compute.__name__, *arguments)
        if name not in self._known:
            self._known[name] = compute(self, *arguments)
        statistic: Statistic = self._known[name]
        return statistic

    def items(self) -> list[tuple[str, Any]]:
        """Each that has been computed, with the name of its function first in its own."""
        return list(self._known.items())

    def state(self) -> Arrays:
        arrays: Arrays = {}
        for name, value in self._known.items():
            if isinstance(value, csr_array):
                parts = value.data, value.indices, value.indptr, np.array(value.shape)
                arrays |= {f"{name}/{label}": part for label, part in zip(_SPARSE_PARTS, parts, strict=True)}
            else:
                arrays[name] = value
        return arrays

    @classmethod
    def restored(cls, data: Dataset, task: TaskSpec, state: Arrays) -> Self:
        statistics = cls(data, task)
        statistics.adopt(state)
        return statistics

    def adopt(self, state: Arrays) -> None:
        """Takes on what was computed elsewhere."""
        self._known |= {name: array for name, array in state.items() if "/" not in name}
        for name in {name.partition("/")[0] for name in state if "/" in name}:
            *parts, shape = (state[f"{name}/{label}"] for label in _SPARSE_PARTS)
            self._known[name] = csr_array(tuple(parts), shape=tuple(shape))


class FeatureBatch:
    """`B` queries and their `B × C` candidates, for features to describe."""

    def __init__(self, statistics: Statistics, queries: QueryBatch, candidates: Ints) -> None:
        self.statistics = statistics
        self.queries = queries
        self.candidates = candidates
        self._shared: dict[tuple[Any, ...], Any] = {}

    @property
    def data(self) -> Dataset:
        return self.statistics.data

    @cached_property
    def histories(self) -> Ragged:
        """The latest items that each query starts from."""
        return self.queries.items.latest(_LONGEST_HISTORY)

    def of_items(self, compute: Callable[..., np.ndarray], *arguments: str | float) -> Floats:
        """A statistic with a value for each item, at the candidates."""
        return np.asarray(self.statistics.get(compute, *arguments).take(self.candidates, axis=0))

    def closest(self, similarity: Callable[[csr_array, Ints], Floats]) -> Floats:
        """The highest `similarity(weights, candidates)` that any one of a query's latest items gives."""
        sources = self.histories.latest(_MOST_COMPARED)
        best = np.zeros(self.candidates.shape, np.float32)
        rows = np.flatnonzero(sources.lengths)
        if len(rows):
            one_each = averages(Ragged.singles(sources.values), len(self.data.catalogue))
            best[rows] = np.maximum.reduceat(similarity(one_each, self.candidates[sources.rows]), sources.offsets[rows])
        return best

    def shared(self, compute: Callable[..., T], *arguments: Any) -> T:
        """`compute(self, *arguments)`, once for all the features that need it."""
        key = compute, *arguments
        if key not in self._shared:
            self._shared[key] = compute(self, *arguments)
        result: T = self._shared[key]
        return result


def always(data: Dataset, task: TaskSpec) -> bool:
    return True


@dataclass(frozen=True)
class Feature:
    """One input of the ranker.

    Attributes:
        name: What a saved ranker knows it by.
        compute: Its values, in any shape that broadcasts to the candidates' `B × C`. NaN is a missing value.
        applies: Whether a new ranker for this data and task should have it.
        needs_cut: Whether it can be learned only from questions that all follow one moment.
        reads_items: Whether it may follow the items that a query starts from. If not, reasons compute it only once.
    """

    name: str
    compute: Callable[[FeatureBatch], Floats]
    applies: Condition = always
    needs_cut: bool = False
    reads_items: bool = True


def feature(name: str, applies: Condition = always) -> Callable[[Callable[[FeatureBatch], Floats]], Feature]:
    """Turns a function into a `Feature`.

    Args:
        name: What a saved ranker knows it by, and what `fit` prints.
        applies: Whether it suits a data set and a task. By default it always does.
    """
    return lambda compute: Feature(name, compute, applies)


def item_feature(
    name: str, compute: Callable[..., np.ndarray], *arguments: str | float, applies: Condition = always
) -> Feature:
    """The feature that is a statistic's value for each candidate."""
    return Feature(name, lambda batch: batch.of_items(compute, *arguments), applies, reads_items=False)
