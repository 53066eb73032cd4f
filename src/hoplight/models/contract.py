"""What a model must do: score these candidates for this batch of queries."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from hoplight.data.arrays import Arrays, Bools, Floats, Ints
from hoplight.data.dataset import Dataset
from hoplight.data.queries import QueryBatch
from hoplight.data.tasks import Task
from hoplight.models.settings import Settings
from hoplight.training.run import Run

S = TypeVar("S", bound=Settings)

MOST_REASONS = 3


@dataclass(frozen=True)
class Evidence:
    """One of the query's items, and what it adds to a candidate's score.

    `path` leads from `source` to the candidate as (relation, node) steps. Without one, `link` says how they are tied.
    """

    source: int
    weight: float
    path: tuple[tuple[int, int], ...] = ()
    link: str = ""


@dataclass(frozen=True)
class Block:
    """Some queries' scores. If they are only close, `exact` gives the true ones for each query's own few candidates."""

    scores: Floats
    exact: Callable[[Ints], Floats] | None = None


Scorer = Callable[[QueryBatch, Ints], Floats]


class Model(ABC, Generic[S]):
    """Built empty, then filled by `fit` or `restore`."""

    general_reason = "No one item accounts for it"
    """What to say where `explain` has no evidence."""

    def __init__(self, settings: S, data: Dataset, task: Task, device: str = "cpu") -> None:
        self.settings, self.data, self.task, self.device = settings, data, task, device

    @abstractmethod
    def fit(self, run: Run) -> None:
        """Learns from `self.data`, and makes its choices by `run.validate`."""

    @abstractmethod
    def update(self, data: Dataset, fresh: Bools, run: Run) -> None:
        """Moves on to `data`, whose `fresh` events it has not learned yet, and keeps the choices that it made."""

    @abstractmethod
    def adopt(self, data: Dataset) -> None:
        """Moves on to `data`, which extends its own, without training. New items are scored from what they are."""

    @abstractmethod
    def score(self, queries: QueryBatch, candidates: Ints) -> Floats:
        """`B × C` scores, for candidates that are shared (`1 × C`) or each query's own (`B × C`).

        A score depends on its query and its candidate alone, never on the rest of the batch.
        """

    @abstractmethod
    def state(self) -> Arrays:
        """What was learned. The settings and the data are stored beside it."""

    @abstractmethod
    def restore(self, state: Arrays) -> None:
        """The inverse of `state`."""

    @property
    def pair_task(self) -> Task:
        """What `predict` asks of it."""
        return "rating" if self.task == "rating" else "click"

    def retrievers(self, task: Task) -> list[tuple[Scorer, int]]:
        """Where `score` is too dear for a whole catalogue: cheaper scorers, and how many items each puts forward."""
        return []

    def nearby(self, queries: QueryBatch, count: int) -> Ints | None:
        """From an approximate index, if it has one: about `count` items for each query, filled up with -1."""
        return None

    def score_blocks(self, queries: QueryBatch, candidates: Ints, blocks: Sequence[Ints]) -> Iterator[Block]:
        """`score` for each block of rows in turn, so that a model can share work between them."""
        return scored_in_turn(self.score, queries, candidates, blocks)

    def item_vectors(self) -> Floats | None:
        """A vector for each item, if the model has them."""
        return None

    def main_contexts(self, item: int) -> Ints:
        """The nodes that an item can best be seen from, best first. By default its neighbours that others share."""
        edges = self.data.catalogue.graph.edges
        nodes = edges.neighbours[item]
        nodes = nodes[(edges.degrees[nodes] > 2) & (nodes >= len(self.data.catalogue))]
        return nodes[np.argsort(edges.degrees[nodes], kind="stable")]

    def can_answer(self, queries: QueryBatch) -> Bools:
        """The queries that the model knows something about. The others go to the fallback."""
        return queries.items.lengths > 0

    def explain(self, query: QueryBatch, items: Ints) -> list[list[Evidence]]:
        """For a batch of one query, up to `MOST_REASONS` pieces of evidence for each item, best first."""
        return [[] for _ in items]


def scored_in_turn(score: Scorer, queries: QueryBatch, candidates: Ints, blocks: Sequence[Ints]) -> Iterator[Block]:
    for rows in blocks:
        yield Block(score(queries.take(rows), candidates if len(candidates) == 1 else candidates[rows]))


def strongest(weights: Floats, count: int = MOST_REASONS) -> Ints:
    """The positions of the largest positive weights, largest first."""
    order = np.argsort(-weights, kind="stable")[:count]
    return order[weights[order] > 0]
