"""Item-to-item nearest neighbours."""

import numpy as np
from scipy.sparse import csr_array, vstack

from hoplight.data.arrays import Arrays, Floats, Ints
from hoplight.data.ragged import Ragged
from hoplight.models.baselines.config import ItemKNN
from hoplight.models.baselines.history import HistoryModel, like_matrix

_BLOCK_PRODUCTS = 4_000_000


class ItemKNNModel(HistoryModel[ItemKNN]):
    """`similarity(j, c) = x_j · x_c / (‖x_j‖ ‖x_c‖ + shrink)`, kept for the nearest `neighbours` of each `j`."""

    def compute(self) -> None:
        likes = like_matrix(self.data.events)
        by_item = likes.T.tocsr()
        norms = np.sqrt((by_item * by_item).sum(axis=1))
        # Blocks of about equal work keep the full item-by-item matrix from ever existing.
        work = np.minimum((by_item != 0) @ np.diff(likes.indptr), likes.shape[1]).cumsum()
        cuts = [0, *np.flatnonzero(np.diff(work // _BLOCK_PRODUCTS)) + 1, len(work)]
        blocks = [
            self._nearest(by_item[start:end] @ likes, norms, start) for start, end in zip(cuts, cuts[1:], strict=False)
        ]
        self._similar = csr_array(vstack(blocks))

    def _nearest(self, counts: csr_array, norms: Floats, first_item: int) -> csr_array:
        pairs, most = Ragged(counts.indptr, counts.indices), self.settings.neighbours
        items = pairs.rows + first_item
        counts.data *= (items != pairs.values) / (norms[items] * norms[pairs.values] + self.settings.shrink)
        for row in np.flatnonzero(pairs.lengths > most):
            cosines = counts.data[pairs.offsets[row] : pairs.offsets[row + 1]]
            cosines[np.argpartition(cosines, -most)[:-most]] = 0
        counts.eliminate_zeros()
        return counts.copy()

    def similarity(self, weights: csr_array, candidates: Ints) -> Floats:
        sums = weights @ self._similar
        if len(candidates) == 1:
            return np.asarray(sums[:, candidates[0]].toarray())
        return np.asarray(sums[np.arange(len(candidates))[:, None], candidates].toarray())

    def state(self) -> Arrays:
        return {"values": self._similar.data, "columns": self._similar.indices, "offsets": self._similar.indptr}

    def restore(self, state: Arrays) -> None:
        size = len(self.data.catalogue)
        self._similar = csr_array((state["values"], state["columns"], state["offsets"]), shape=(size, size))
