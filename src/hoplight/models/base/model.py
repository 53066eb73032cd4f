"""What a model must do: score these candidates for this batch of queries."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, Generic, Self, TypeVar

import numpy as np

from hoplight.data.arrays import Arrays, Bools, Floats, Ints
from hoplight.data.dataset import Dataset
from hoplight.data.queries import QueryBatch
from hoplight.data.ragged import Ragged
from hoplight.data.tasks import TaskSpec
from hoplight.features.evidence import Evidence
from hoplight.models.base.settings import Settings
from hoplight.training.run import Run

S = TypeVar("S", bound=Settings)


Scorer = Callable[[QueryBatch, Ints], Floats]


class Model(ABC, Generic[S]):
    """Scores items for queries. It is built empty, and then filled by `fit` or `restore`."""

    settings_type: ClassVar[type[Settings]]
    """Its settings, for a model that another package registers."""
    has_index: ClassVar[bool] = False
    """Whether it offers `nearby`."""
    general_reason = "general"
    """The key in `recommender/wording.toml` of what to say where `explain` has no evidence."""

    def __init__(self, settings: S, data: Dataset, task: TaskSpec, device: str = "cpu") -> None:
        self.settings = settings
        self.data = data
        self.task = task
        self.device = device

    @abstractmethod
    def fit(self, run: Run) -> None:
        """Learns from `self.data`, and makes its choices by `run.validate`."""

    def update(self, data: Dataset, fresh: Bools, run: Run) -> None:
        """Moves on to `data`, whose `fresh` events it has not learned yet. By default it is fitted again."""
        self.data = data
        self.fit(run)

    def reindex(self, data: Dataset) -> None:
        """Moves on to `data`, which may have more items and users, or fewer events. By default it is fitted again."""
        self.update(data, np.zeros(len(data.events), np.bool_), Run(np.random.default_rng(0)))

    def with_items(self, data: Dataset) -> Self | None:
        """One that shares its weights, and scores the items that `data` appends too. It is never trained or saved.

        By default None, and a copy is reindexed.
        """
        return None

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

    def retrievers(self, task: TaskSpec) -> list[tuple[Scorer, int]]:
        """Where `score` is too dear for a whole catalogue: cheaper scorers, and how many items each puts forward."""
        return []

    def shortlist(self, queries: QueryBatch, count: int) -> Ragged | None:
        """Items among which each query's best `count` are sure to be, if it can name them without scoring them all."""
        return None

    def best_at_once(self, items: Ints, excluded: Ints, k: int) -> tuple[Ints, Floats] | None:
        """For a query from these `items`: the best `k`, filled up with -1, and their scores, if one call gives them."""
        return None

    def nearby(self, queries: QueryBatch, count: int) -> Ints:
        """From its approximate index: about `count` items for each query, filled up with -1."""
        raise NotImplementedError

    def search(self, queries: QueryBatch, candidates: Ints, k: int) -> tuple[Ints, Floats] | None:
        """What `top_k` of its scores would give, if it has a quicker way than scoring every candidate."""
        return None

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
