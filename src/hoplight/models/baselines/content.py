"""Similarity of what items are, rather than of who liked them."""

import numpy as np
from scipy.sparse import csr_array

from hoplight.data.arrays import Arrays, Bools, Floats, Ints
from hoplight.data.queries import QueryBatch
from hoplight.features.evidence import Evidence
from hoplight.features.item_content import ItemContent
from hoplight.models.baselines.base import Grid
from hoplight.models.baselines.config import Content
from hoplight.models.baselines.history import HistoryModel
from hoplight.nn.matrices import dense_profile_dots, profile_dots


class ContentModel(HistoryModel[Content]):
    """`similarity` sums three cosines: of TF-IDF over graph neighbours, of TF-IDF over words, and of vectors.

    Under a context, the items that have it gain 1, and so come first.
    """

    def grids(self) -> dict[str, Grid]:
        return super().grids() | {"words": ((0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0), 3)}

    def react_to(self, option: str) -> None:
        """No option changes the features."""

    def compute(self) -> None:
        self._features = ItemContent.of(self.data.catalogue)
        self._has_features = self._features.has_any

    def has_signal(self) -> Bools:
        return self._has_features

    def score(self, queries: QueryBatch, candidates: Ints) -> Floats:
        scores = super().score(queries, candidates)
        for row in np.flatnonzero(queries.contexts >= 0):
            holders = self.data.catalogue.graph.edges.neighbours[queries.contexts[row]]
            scores[row] += np.isin(np.broadcast_to(candidates, scores.shape)[row], holders)
        return scores

    def similarity(self, weights: csr_array, candidates: Ints) -> Floats:
        features = self._features
        total = profile_dots(weights, features.nodes, candidates)
        total += self.option("words") * profile_dots(weights, features.words, candidates)
        return total if features.vectors is None else total + dense_profile_dots(weights, features.vectors, candidates)

    def evidence(self, source: int, item: int, weight: float) -> Evidence:
        return self._features.evidence(source, item, weight)

    def state(self) -> Arrays:
        return {}

    def restore(self, state: Arrays) -> None:
        self.compute()
