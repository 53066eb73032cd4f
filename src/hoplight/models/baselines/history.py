"""What the baselines that add up a similarity over the history share."""

from abc import abstractmethod
from typing import TypeVar

import numpy as np
from scipy.sparse import csr_array

from hoplight.data.arrays import Bools, Floats, Ints
from hoplight.data.dataset import Dataset
from hoplight.data.queries import QueryBatch
from hoplight.data.ragged import Ragged
from hoplight.features.evidence import Evidence, strongest_by_column
from hoplight.models.baselines.base import Baseline, Grid
from hoplight.models.baselines.config import HistorySettings
from hoplight.nn.matrices import add_to_rows, decayed_averages, sparse_rows

H = TypeVar("H", bound=HistorySettings)


class HistoryModel(Baseline[H]):
    """`score(c) = Σ_j w_j · similarity(j, c) + popularity · log(1 + likes of c)`, with `w_j ∝ decay ** age_j`."""

    _signal: tuple[Dataset, Bools] | None = None

    @abstractmethod
    def similarity(self, weights: csr_array, candidates: Ints) -> Floats:
        """`Σ_j weights[b, j] · similarity(j, c)`, shaped as `score` is."""

    def has_signal(self) -> Bools:
        """The items that have a similarity to any other."""
        return self.data.events.like_counts > 0

    def evidence(self, source: int, item: int, weight: float) -> Evidence:
        return Evidence(source, weight, key="in_basket_with" if self.task.starts_from_basket else "goes_with")

    def grids(self) -> dict[str, Grid]:
        decays = (0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.98, 1.0)
        is_ordered = self.data.events.ordered and not self.task.starts_from_basket
        return {
            "decay": (decays, 4) if is_ordered else ((1.0,), 0),
            "popularity": ((1e-6, 1e-4, 1e-3, 3e-3, 1e-2, 3e-2, 0.1), 2),
        }

    def react_to(self, option: str) -> None:
        if option not in HistorySettings.model_fields:
            self.compute()

    def can_answer(self, queries: QueryBatch) -> Bools:
        return queries.items.has_any(self._items_with_signal())

    def score(self, queries: QueryBatch, candidates: Ints) -> Floats:
        scores = self.similarity(self._weights(queries.items), candidates)
        if popularity := self.option("popularity"):
            logs = self.data.events.log_like_counts
            if candidates is self.data.catalogue.everything:
                add_to_rows(scores, np.float32(popularity), logs)
            else:
                scores += popularity * logs[candidates]
        return scores

    def explain(self, query: QueryBatch, items: Ints) -> list[list[Evidence]]:
        weights = self._weights(query.items)
        weights.sum_duplicates()
        sources = weights.indices
        one_each = sparse_rows(Ragged.singles(sources), weights.shape[1], weights.data)
        shares = self.similarity(one_each, items[None])
        if not query.task.allows_repeats:
            shares[sources[:, None] == items] = 0
        return [
            [self.evidence(sources.item(row), items.item(column), shares.item(row, column)) for row in rows]
            for column, rows in enumerate(strongest_by_column(shares))
        ]

    def _items_with_signal(self) -> Bools:
        if self._signal is None or self._signal[0] is not self.data:
            self._signal = self.data, self.has_signal()
        return self._signal[1]

    def _weights(self, items: Ragged) -> csr_array:
        return decayed_averages(items, len(self.data.catalogue), self.option("decay"))
