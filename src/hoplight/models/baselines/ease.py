"""EASE."""

import numpy as np
from scipy.linalg import LinAlgError, inv
from scipy.sparse import csr_array

from hoplight.data.arrays import Arrays, Floats, Ints
from hoplight.errors import HoplightError
from hoplight.features.cooccurrence import interaction_matrix
from hoplight.models.baselines.base import Grid
from hoplight.models.baselines.config import EASE
from hoplight.models.baselines.history import HistoryModel
from hoplight.nn.matrices import dense_sums_at
from hoplight.training.run import Run

_BLOCK_ROWS = 1024


class EASEModel(HistoryModel[EASE]):
    """`similarity = -P / diag(P)` with a zero diagonal, where `P = (XᵀX + l2 · I)⁻¹` over the liked items."""

    _gram: Floats | None = None

    def grids(self) -> dict[str, Grid]:
        history = super().grids()
        return {"decay": history["decay"], "l2": ((10.0, 30.0, 100.0, 300.0, 1e3, 3e3, 1e4, 3e4), 3)} | history

    def fit(self, run: Run) -> None:
        self._gram = self._co_occurrences()
        super().fit(run)
        self._gram = None

    def take_items(self) -> None:
        self._columns = np.full(len(self.data.catalogue), -1)
        self._columns[self._items] = np.arange(len(self._items))

    def compute(self) -> None:
        self._items = np.flatnonzero(self.has_signal())
        gram = self._co_occurrences() if self._gram is None else self._gram.copy()
        gram[np.diag_indices_from(gram)] += self.option("l2")
        try:
            # The matrix is symmetric, and LAPACK works in place on its transpose.
            weights = inv(gram.T, overwrite_a=True, check_finite=False, assume_a="pos").T
        except LinAlgError:
            raise HoplightError("EASE's system cannot be solved with so small a penalty. Raise `l2`.") from None
        weights /= -np.diag(weights)
        np.fill_diagonal(weights, 0)
        self._similarities = np.ascontiguousarray(weights)
        self.take_items()

    def _co_occurrences(self) -> Floats:
        likes = interaction_matrix(self.data.events, self.task)[:, np.flatnonzero(self.has_signal())]
        by_item = likes.T.tocsr()
        size = likes.shape[1]
        gram = np.zeros((size, size), np.float32)
        for start in range(0, size, _BLOCK_ROWS):
            (by_item[start : start + _BLOCK_ROWS] @ likes).toarray(out=gram[start : start + _BLOCK_ROWS])
        return gram

    def similarity(self, weights: csr_array, candidates: Ints) -> Floats:
        return dense_sums_at(weights, self._similarities, self._columns, candidates)

    def state(self) -> Arrays:
        return {"items": self._items, "weights": self._similarities}

    def restore(self, state: Arrays) -> None:
        self._items = state["items"]
        self._similarities = state["weights"]
        self.take_items()
