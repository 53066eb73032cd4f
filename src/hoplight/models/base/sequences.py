"""What the sequence models share: the sequences that they learn from, their schedule, and scoring by an item table."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self, TypeVar

import numpy as np
import torch
from torch import Tensor

from hoplight.data.arrays import Bools, Floats, Ints
from hoplight.data.queries import QueryBatch
from hoplight.data.ragged import Ragged, spans
from hoplight.features.evidence import Evidence, strongest
from hoplight.features.paths import connect
from hoplight.models.base.model import Block
from hoplight.models.base.neural import N, NeuralModel
from hoplight.models.base.settings import SequenceSettings
from hoplight.nn.item_table import ItemTable
from hoplight.nn.layers import pick, tensor
from hoplight.training.loop import Batch, Stage, rise_and_fall, train
from hoplight.training.optimisers import Optimiser
from hoplight.training.run import Run
from hoplight.training.samplers import Negatives

Q = TypeVar("Q", bound=SequenceSettings)

REPLAY = 3
_UNTRAINED_OFFSET = -100.0


@dataclass(frozen=True)
class QueryVectors:
    """`vectors` is `B × d`. `bonuses`, if any, lie beside `items.values` and are added to those items' scores."""

    vectors: Tensor
    items: Ragged
    bonuses: Tensor | None = None

    def take(self, rows: Ints) -> Self:
        items = self.items.take(rows)
        bonuses = None if self.bonuses is None else pick(self.bonuses, spans(self.items.offsets[rows], items.lengths))
        return type(self)(pick(self.vectors, rows), items, bonuses)


class SequenceModel(NeuralModel[Q, N]):
    """`score(query, i) = encode(query) · vector(i) + offset(i)`. An item that nobody has liked goes last."""

    has_index = True

    @abstractmethod
    def encode(self, queries: QueryBatch) -> QueryVectors:
        """The network's reading of each query."""

    @abstractmethod
    def vectors_and_offsets(self) -> tuple[Tensor, Tensor]:
        """Of every item: `I × d` and `I`."""

    @property
    def table(self) -> ItemTable:
        return self.cached(self._table)

    @property
    def is_trained(self) -> Bools:
        return self.cached(self._liked_items)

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

    def train_onwards(
        self,
        name: str,
        batches: Callable[[np.random.Generator], Sequence[Batch]],
        loss: Callable[[Batch], Tensor],
        optimiser: Optimiser,
        run: Run,
        lr_scale: float = 1.0,
        epochs: int | None = None,
    ) -> None:
        """An update. By default it has half the fit's epochs, and later updates replay its examples for the rest."""

        def schedule(progress: float) -> float:
            return lr_scale * rise_and_fall(progress)

        epochs = epochs or math.ceil(self.epochs_kept / 2)
        train(self.network, Stage(f"{name} update", batches, loss, optimiser, epochs, schedule=schedule), run)

    def scores(self, queries: QueryBatch, candidates: Ints) -> Tensor:
        return self._scores_of(self.encode(queries), candidates)

    @torch.inference_mode()
    def score_blocks(self, queries: QueryBatch, candidates: Ints, blocks: Sequence[Ints], k: int) -> Iterator[Block]:
        encoded = self.encode(queries)
        if not self.table.can_find_contenders(candidates, k):
            for rows in blocks:
                wanted = candidates if len(candidates) == 1 else candidates[rows]
                yield Block(self._scores_of(encoded.take(rows), wanted).cpu().numpy())
            return
        # The table knows nothing of bonuses, so the items that have one are always listed.
        own = Ragged.empty(len(queries)) if encoded.bonuses is None else encoded.items
        others = self.table.contenders(encoded.vectors, candidates, queries.excluded.followed_by(own), k)
        items = np.hstack([others, own.filter(np.isin(own.values, candidates)).padded()])
        scores = self._scores_of(encoded, np.maximum(items, 0)).numpy()
        for rows in blocks:
            yield Block(scores[rows], items[rows])

    @torch.inference_mode()
    def nearby(self, queries: QueryBatch, count: int) -> Ints:
        encoded = self.encode(queries)
        return np.hstack([self.table.index.nearest(encoded.vectors.cpu().numpy(), count), encoded.items.padded()])

    def item_vectors(self) -> Floats:
        return self.table.vectors.cpu().numpy()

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
        offsets = offsets.masked_fill(~tensor(self.is_trained, offsets), _UNTRAINED_OFFSET)
        return ItemTable(vectors, offsets, self.data.catalogue.everything)

    def _scores_of(self, encoded: QueryVectors, candidates: Ints) -> Tensor:
        scores = self.table.scores(encoded.vectors, candidates)
        bonuses = encoded.bonuses
        if bonuses is None:
            return scores
        rows = encoded.items.rows
        columns = encoded.items.values
        if candidates is not self.data.catalogue.everything:
            places, columns = _matching(encoded.items, candidates)
            rows = rows[places]
            bonuses = pick(bonuses, places)
        scores.view(-1).index_add_(0, tensor(rows * scores.shape[1] + columns, scores), bonuses)
        return scores


def _matching(items: Ragged, candidates: Ints) -> tuple[Ints, Ints]:
    """Each time that a query's item is among its candidates: its place in `items.values`, and its column."""
    if len(candidates) > 1:
        return np.divmod(np.flatnonzero(candidates[items.rows] == items.values[:, None]), candidates.shape[1])
    columns = np.flatnonzero(np.isin(candidates[0], items.values))
    places, at = np.nonzero(candidates[:, columns] == items.values[:, None])
    return places, columns[at]
