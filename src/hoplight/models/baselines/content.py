"""Similarity of what items are, rather than of who liked them."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from hoplight.data.arrays import Arrays, Bools, Floats, Ints
from hoplight.data.ragged import Ragged
from hoplight.models.baselines.config import Content
from hoplight.models.baselines.history import HistoryModel
from hoplight.models.contract import Evidence, Queries
from hoplight.models.features import tf_idf, words_of


class ContentModel(HistoryModel[Content]):
    """`similarity` is the cosine of TF-IDF vectors over graph neighbours and words.

    Under a context, the items that have it gain 1, and so come first.
    """

    general_reason = "Shares nothing with the items asked about"

    def compute(self) -> None:
        catalogue = self.data.catalogue
        self._node_count = len(catalogue.graph.nodes)
        words, self._words = words_of(catalogue.texts)
        neighbours = catalogue.graph.edges.neighbours.take(np.arange(len(catalogue)))
        features = neighbours.followed_by(replace(words, values=words.values + self._node_count))
        self._vectors = tf_idf(features, self._node_count + len(self._words))
        self._has_features = np.diff(self._vectors.indptr) > 0

    def has_signal(self) -> Bools:
        return self._has_features

    def score(self, queries: Queries, candidates: Ints) -> Floats:
        scores = super().score(queries, candidates)
        for row in np.flatnonzero(queries.contexts >= 0):
            holders = self.data.catalogue.graph.edges.neighbours[queries.contexts[row]]
            scores[row] += np.isin(np.broadcast_to(candidates, scores.shape)[row], holders)
        return scores

    def similarity(self, weights: csr_array, candidates: Ints) -> Floats:
        profiles = weights @ self._vectors
        if len(candidates) == 1:
            return np.asarray((profiles @ self._vectors[candidates[0]].T).toarray())
        wanted = self._vectors[candidates.ravel()]
        pairs = Ragged(wanted.indptr, wanted.indices).rows
        products = profiles[pairs // candidates.shape[1], wanted.indices] * wanted.data if wanted.nnz else wanted.data
        return np.bincount(pairs, products, candidates.size).reshape(candidates.shape).astype(np.float32)

    def evidence(self, source: int, item: int, weight: float) -> Evidence:
        shared = self._vectors[[source]] * self._vectors[[item]]
        feature = int(shared.indices[shared.data.argmax()])
        if feature >= self._node_count:
            return Evidence(
                source, weight, link=f'shares the word "{self._words.ids[feature - self._node_count]}" with'
            )
        return Evidence(source, weight, self.data.catalogue.graph.edges.steps([source, feature, item]))

    def state(self) -> Arrays:
        return {}

    def restore(self, state: Arrays) -> None:
        self.compute()
