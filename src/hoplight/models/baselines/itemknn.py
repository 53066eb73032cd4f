"""Item-to-item nearest neighbours."""

from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array, vstack

from hoplight.data.arrays import Arrays, Floats, Ints
from hoplight.data.ragged import Ragged
from hoplight.kernels import as_ints, kernel
from hoplight.models.baselines.config import ItemKNN
from hoplight.models.baselines.history import H, HistoryModel, like_matrix
from hoplight.models.contract import Evidence

_BLOCK_PRODUCTS = 4_000_000


class NeighbourModel(HistoryModel[H]):
    """`similarity` is a sparse matrix."""

    _similar: csr_array

    def similarity(self, weights: csr_array, candidates: Ints) -> Floats:
        return sums_at(weights, self._similar, candidates)

    def state(self) -> Arrays:
        return {"values": self._similar.data, "columns": self._similar.indices, "offsets": self._similar.indptr}

    def restore(self, state: Arrays) -> None:
        size = len(self.data.catalogue)
        self._similar = csr_array((state["values"], state["columns"], state["offsets"]), shape=(size, size))


class ItemKNNModel(NeighbourModel[ItemKNN]):
    """`similarity(j, c) = x_j · x_c / (‖x_j‖ ‖x_c‖ + shrink)`, kept for the nearest `neighbours` of each `j`."""

    def compute(self) -> None:
        self._similar = nearest_columns(like_matrix(self.data.events), self.settings.neighbours, self.settings.shrink)

    def evidence(self, source: int, item: int, weight: float) -> Evidence:
        return Evidence(source, weight, link="liked by the same people as")


def nearest_columns(likes: csr_array, most: int, shrink: float) -> csr_array:
    by_item = likes.T.tocsr()
    norms = np.sqrt((by_item * by_item).sum(axis=1))
    # Blocks of about equal work keep the full item-by-item matrix from ever existing.
    work = np.minimum(by_item.sign() @ np.diff(likes.indptr), likes.shape[1]).cumsum()
    blocks = []
    for start, end in pairwise([0, *np.flatnonzero(np.diff(work // _BLOCK_PRODUCTS)) + 1, len(work)]):
        counts = by_item[start:end] @ likes
        items = Ragged(counts.indptr, counts.indices).rows + start
        counts.data *= (items != counts.indices) / (norms[items] * norms[counts.indices] + shrink)
        keep_largest(counts, most)
        blocks.append(counts.copy())
    return csr_array(vstack(blocks))


def keep_largest(matrix: csr_array, most: int) -> None:
    for row in np.flatnonzero(np.diff(matrix.indptr) > most):
        values = matrix.data[matrix.indptr[row] : matrix.indptr[row + 1]]
        values[np.argpartition(values, -most)[:-most]] = 0
    matrix.eliminate_zeros()


def sums_at(weights: csr_array, matrix: csr_array, candidates: Ints) -> Floats:
    """`weights @ matrix` at the candidates' columns, shaped as a model's scores are."""
    sums = np.empty((weights.shape[0], candidates.shape[1]), np.float32)
    parts = (weights.indptr.astype(np.int64), weights.indices.astype(np.int64), weights.data.astype(np.float32))
    rows = matrix.indptr, matrix.indices, matrix.data
    _sums_at(*parts, *rows, as_ints(candidates), np.zeros(matrix.shape[1], np.float32), sums)
    return sums


@kernel
def _sums_at(
    starts: Ints, sources: Ints, weights: Floats, offsets: Ints, columns: Ints, values: Floats,
    candidates: Ints, totals: Floats, sums: Floats,
) -> None:  # fmt: skip
    for row in range(len(sums)):
        for at in range(starts[row], starts[row + 1]):
            for entry in range(offsets[sources[at]], offsets[sources[at] + 1]):
                totals[columns[entry]] += weights[at] * values[entry]
        wanted = candidates[row % len(candidates)]
        for at in range(len(wanted)):
            sums[row, at] = totals[wanted[at]]
        for at in range(starts[row], starts[row + 1]):
            for entry in range(offsets[sources[at]], offsets[sources[at] + 1]):
                totals[columns[entry]] = 0
