"""The default's global kernel, which convolves what the auto-encoder missed over related items, not adjacent ones."""

import copy
from typing import Self

import numpy as np
import torch
from scipy.sparse import csr_array

from hoplight.data.arrays import Floats, Ints
from hoplight.data.ragged import Ragged, spans
from hoplight.models.base.ratings import Factors
from hoplight.nn.layers import unit
from hoplight.nn.matrices import sums_at, thinned, widened
from hoplight.nn.neighbours import nearest_columns
from hoplight.nn.sparse import dots

_NEIGHBOURS = 200
_POWER = 3
_SHRINKAGE = 0.2
# A user's pairs of items grow with the square of their ratings.
_MOST_RATINGS = 2000


def co_rating(matrix: csr_array) -> csr_array:
    """For each item, the cosines of its raters with those of its nearest items."""
    return nearest_columns(thinned(_pattern(matrix), _MOST_RATINGS), _NEIGHBOURS, 0.0)


class ResidualKernel:
    """For a user who rated the items `J`, where `E = R - AE(R)`:

        GK[i, j]    ∝ cos(raters of i, raters of j)³ · exp(-locality · ‖c_i - c_j‖²)      each row sums to 1
        (GK ∗ E)[i] = Σ_J GK[i, j] E[j] / (Σ_J GK[i, j] + 0.2)

    `c` are the items' codes, centred and of length 1. `GK` is zero on its diagonal and beyond an item's nearest.
    """

    def __init__(self, cosines: csr_array, matrix: csr_array, factors: Factors) -> None:
        self._cosines = cosines
        self._matrix = matrix
        codes = unit(torch.from_numpy(factors.codes - factors.codes.mean(axis=0))).numpy()
        self._distances = 2 - 2 * _dots_at(cosines, codes, codes)
        self._residuals = matrix.data - _dots_at(matrix, factors.users[:-1], factors.items)
        self._by_locality: dict[float, csr_array] = {}

    def with_items(self, count: int) -> Self:
        """For `count` items. Those that it lacks have no raters, and so no taps."""
        grown = copy.copy(self)
        grown._cosines = widened(self._cosines, (count, count))
        grown._matrix = widened(self._matrix, (self._matrix.shape[0], count))
        grown._by_locality = {key: widened(kernel, (count, count)) for key, kernel in self._by_locality.items()}
        return grown

    def residuals_of(self, users: Ints) -> csr_array:
        """These users' rows of `E`. That of user -1 is empty."""
        rated = Ragged(self._matrix.indptr, self._matrix.indices).take(users)
        entries = spans(self._matrix.indptr[users], rated.lengths)
        return csr_array((self._residuals[entries], rated.values, rated.offsets), (len(users), self._matrix.shape[1]))

    def convolve(self, residuals: csr_array, candidates: Ints, locality: float) -> Floats:
        """`GK ∗ E` for some users' rows of `E`, shaped as a model's scores are."""
        kernel = self._transposed_kernel(locality)
        coverage = sums_at(_pattern(residuals), kernel, candidates)
        return np.asarray(sums_at(residuals, kernel, candidates) / (coverage + _SHRINKAGE))

    def _transposed_kernel(self, locality: float) -> csr_array:
        kernel = self._by_locality.get(locality)
        if kernel is None:
            cosines = self._cosines
            rows = Ragged(cosines.indptr, cosines.indices).rows
            taps = cosines.data.astype(np.float64) ** _POWER * np.exp(-locality * self._distances.astype(np.float64))
            taps /= np.bincount(rows, taps)[rows]
            kernel = csr_array((taps.astype(np.float32), cosines.indices, cosines.indptr), cosines.shape).T.tocsr()
            self._by_locality = {locality: kernel}
        return kernel


def _pattern(matrix: csr_array) -> csr_array:
    """1 at each stored entry, which may itself be 0."""
    return csr_array((np.ones(matrix.nnz, np.float32), matrix.indices, matrix.indptr), matrix.shape)


def _dots_at(cells: csr_array, rows: Floats, columns: Floats) -> Floats:
    """`rows @ columns.T` at the stored entries of `cells`."""
    groups = Ragged(cells.indptr.astype(np.int64), cells.indices.astype(np.int64))
    return dots(groups, torch.from_numpy(rows), torch.from_numpy(columns)).numpy()
