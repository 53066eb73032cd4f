"""Similarity of what items are, rather than of who liked them."""

import numpy as np
from scipy.sparse import csr_array

from hoplight.data.arrays import Arrays, Bools, Floats, Ints
from hoplight.models.baselines.config import Content
from hoplight.models.baselines.history import HistoryModel
from hoplight.models.contract import Evidence, Queries
from hoplight.models.features import ItemFeatures, dense_profile_dots, profile_dots


class ContentModel(HistoryModel[Content]):
    """`similarity` sums three cosines: of TF-IDF over graph neighbours, of TF-IDF over words, and of the items' vectors.

    Under a context, the items that have it gain 1, and so come first.
    """

    general_reason = "Shares nothing with the items asked about"

    def compute(self) -> None:
        self._features = features = ItemFeatures(self.data.catalogue)
        self._sparse, self._dense = [features.nodes, features.words], features.vectors
        self._has_features = features.has_any

    def has_signal(self) -> Bools:
        return self._has_features

    def score(self, queries: Queries, candidates: Ints) -> Floats:
        scores = super().score(queries, candidates)
        for row in np.flatnonzero(queries.contexts >= 0):
            holders = self.data.catalogue.graph.edges.neighbours[queries.contexts[row]]
            scores[row] += np.isin(np.broadcast_to(candidates, scores.shape)[row], holders)
        return scores

    def similarity(self, weights: csr_array, candidates: Ints) -> Floats:
        parts = [profile_dots(weights, vectors, candidates) for vectors in self._sparse]
        if self._dense is not None:
            parts.append(dense_profile_dots(weights, self._dense, candidates))
        return sum(parts[1:], parts[0])

    def evidence(self, source: int, item: int, weight: float) -> Evidence:
        return self._features.evidence(source, item, weight)

    def state(self) -> Arrays:
        return {}

    def restore(self, state: Arrays) -> None:
        self.compute()
