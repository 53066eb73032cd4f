"""What the sequence models share: the sequences that they learn from, and scoring by an item table.

On a CPU they answer from arrays. One that was loaded builds its network, and imports PyTorch, only to learn.
"""

from abc import abstractmethod
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Self, TypeVar

import numpy as np

from hoplight.data.arrays import Arrays, Bools, Floats, Ints
from hoplight.data.dataset import Dataset
from hoplight.data.queries import QueryBatch
from hoplight.data.ragged import Ragged
from hoplight.features.evidence import Evidence, strongest
from hoplight.features.paths import connect
from hoplight.models.base.neural import N, NeuralModel
from hoplight.models.base.settings import SequenceSettings
from hoplight.nn.backend import Values, as_array, backend_of
from hoplight.nn.item_table import ItemTable
from hoplight.training.samplers import Negatives

Q = TypeVar("Q", bound=SequenceSettings)

_UNTRAINED_OFFSET = -100.0
_NO_BONUS = np.zeros(0, np.float32)


@dataclass(frozen=True)
class QueryVectors:
    """`vectors` is `B × d`. `bonuses`, if any, lie beside `items.values` and are added to those items' scores."""

    vectors: Values
    items: Ragged
    bonuses: Values | None = None


class SequenceModel(NeuralModel[Q, N]):
    """`score(query, i) = encode(query) · vector(i) + offset(i)`. An item that nobody has liked goes last."""

    has_index = True

    @abstractmethod
    def index(self) -> None:
        """Works out from `self.data` what the network's equations need beside its weights."""

    @abstractmethod
    def encode(self, queries: QueryBatch) -> QueryVectors:
        """The network's reading of each query."""

    @abstractmethod
    def vectors_and_offsets(self) -> tuple[Values, Values]:
        """Of every item: `I × d` and `I`."""

    @cached_property
    def network(self) -> N:  # type: ignore[override]
        super().take_weights(self._stored_weights)
        return self.network

    def weights(self) -> Arrays:
        return super().weights() if "network" in vars(self) else self._stored_weights

    def take_weights(self, weights: Arrays) -> None:
        if self.device != "cpu":
            return super().take_weights(weights)
        vars(self).pop("network", None)
        self._stored_weights = weights
        self.index()
        return self.forget()

    def answering_weights(self) -> Mapping[str, Values]:
        return self.weights() if self.device == "cpu" else self.network.state_dict()

    @property
    def table(self) -> ItemTable:
        return self.cached(self._table)

    @property
    def is_trained(self) -> Bools:
        return self.cached(self._liked_items)

    def with_items(self, data: Dataset) -> Self:
        table = self.table
        vectors = self.added_vectors(data)
        offsets = backend_of(vectors).constant(np.full(len(vectors), _UNTRAINED_OFFSET), vectors)
        grown = self.successor(data)
        grown.remember(grown._table, table.followed_by(vectors, offsets, data.catalogue.everything))
        return grown

    def added_vectors(self, data: Dataset) -> Values:
        """Of the items that `data` appends. By default zeros."""
        one = self.table.vectors_of(np.zeros(1, np.int64))
        return backend_of(one).constant(np.zeros((len(data.catalogue) - len(self.data.catalogue), one.shape[1])), one)

    def sequence_rows(self) -> Ragged:
        """The events of each session, or for a feed of each whole history."""
        events = self.data.events
        return events.likes if self.task.starts_from_user else events.session_rows(self.settings.session_gap)

    def known_items(self, queries: QueryBatch) -> Ragged:
        """What each query starts from, without the items that training never saw."""
        is_known = self.is_trained[queries.items.values]
        return queries.items if is_known.all() else queries.items.filter(is_known)

    def negative_sampler(self, sequences: Ragged) -> Negatives | None:
        """None where the full softmax is asked for, or costs about as little."""
        if not 0 < 2 * self.settings.negatives < self.is_trained.sum():
            return None
        return Negatives(np.bincount(sequences.values, minlength=len(self.data.catalogue)), 0.5)

    def scores(self, queries: QueryBatch, candidates: Ints) -> Values:
        encoded = self.encode(queries)
        scores = self.table.scores(encoded.vectors, candidates)
        if encoded.bonuses is None:
            return scores
        backend = backend_of(scores)
        rows, columns, bonuses = encoded.items.rows, encoded.items.values, encoded.bonuses
        if candidates is not self.data.catalogue.everything:
            places, columns = _matching(encoded.items, candidates)
            rows, bonuses = rows[places], backend.pick(bonuses, places)
        backend.add_at(scores, rows, columns, bonuses)
        return scores

    def score(self, queries: QueryBatch, candidates: Ints) -> Floats:
        return as_array(self.scores(queries, candidates))

    def search(self, queries: QueryBatch, candidates: Ints, k: int) -> tuple[Ints, Floats] | None:
        table = self.table
        if not table.can_search(candidates, k):
            return None
        encoded = self.encode(queries)
        favoured, bonuses = Ragged.empty(len(queries)), _NO_BONUS
        if encoded.bonuses is not None:
            favoured, bonuses = encoded.items, encoded.bonuses
        return table.best(encoded.vectors, candidates, queries.excluded, k, favoured, bonuses)

    def nearby(self, queries: QueryBatch, count: int) -> Ints:
        encoded = self.encode(queries)
        return np.hstack([self.table.index.nearest(as_array(encoded.vectors), count), encoded.items.padded()])

    def item_vectors(self) -> Floats:
        return as_array(self.table.vectors)

    def can_answer(self, queries: QueryBatch) -> Bools:
        return queries.items.has_any(self.is_trained)

    def evidence(self, sources: Ints, items: Ints, weights: Floats) -> list[list[Evidence]]:
        """For each item, the sources with the largest `weights` (`sources × items`)."""
        return [
            [self._evidence(int(sources[at]), int(item), float(column[at])) for at in strongest(column)]
            for item, column in zip(items, weights.T, strict=True)
        ]

    def _evidence(self, source: int, item: int, weight: float) -> Evidence:
        if source == item:
            return Evidence(source, weight, key="viewed")
        edges = self.data.catalogue.graph.edges
        path, _ = connect(edges, source, item)
        return Evidence(source, weight, edges.steps(path), "follows")

    def _liked_items(self) -> Bools:
        return self.data.events.like_counts > 0

    def _table(self) -> ItemTable:
        vectors, offsets = self.vectors_and_offsets()
        offsets = np.where(self.is_trained, as_array(offsets), np.float32(_UNTRAINED_OFFSET))
        return ItemTable(vectors, backend_of(vectors).constant(offsets, vectors), self.data.catalogue.everything)

    def _without_gradients(self) -> AbstractContextManager[None]:
        return nullcontext()


def _matching(items: Ragged, candidates: Ints) -> tuple[Ints, Ints]:
    """Each time that a query's item is among its candidates: its place in `items.values`, and its column."""
    if len(candidates) > 1:
        return np.divmod(np.flatnonzero(candidates[items.rows] == items.values[:, None]), candidates.shape[1])
    columns = np.flatnonzero(np.isin(candidates[0], items.values))
    places, at = np.nonzero(candidates[:, columns] == items.values[:, None])
    return places, columns[at]
