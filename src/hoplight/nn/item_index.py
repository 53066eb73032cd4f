"""An approximate index of item vectors, on Faiss."""

import copy
from typing import Self

import numpy as np

from hoplight.data.arrays import Floats, Ints
from hoplight.errors import missing_extra

_LEVELS = 16
_TRAINING_ROWS = 4096
_ROWS_AT_ONCE = 65_536
# Codes are looked up in tables of bytes, whose precision one far-off offset would use up.
_OFFSET_RANGE = 15.0


class ItemIndex:
    """Product quantisation, with 4 bits for every two numbers: a quarter of the bytes of a scan, and no multiplying.

    Unlike a graph or a tree of clusters, it is built in seconds, and its recall does not depend on where queries lie.
    """

    def __init__(self, vectors: Floats, offsets: Floats) -> None:
        try:
            import faiss
        except ImportError:
            raise missing_extra("Approximate search", "ann") from None
        rng = np.random.default_rng(0)
        dim = vectors.shape[1]
        # A rotation gives every code an equal share of the variance, and makes the width even.
        self._rotation = np.linalg.qr(rng.standard_normal((dim + dim % 2, dim)))[0].T.astype(np.float32)
        # 16 levels are too few for an offset, so it takes two codes: a coarse digit, and the rest.
        offsets = np.maximum(offsets - offsets.max(), -_OFFSET_RANGE)
        # The widest code sets the scale of them all, so equal offsets must have no width.
        step = float(-offsets.min()) / (_LEVELS - 1)
        coarse = np.round(offsets / (step or 1.0)) * step
        digits = np.column_stack([coarse, coarse, offsets - coarse, offsets - coarse]) / 2

        def rows(places: Ints | slice) -> Floats:
            return np.hstack([digits[places], vectors[places] @ self._rotation])

        width = self._rotation.shape[1] + digits.shape[1]
        plain = faiss.IndexPQ(width, width // 2, 4, faiss.METRIC_INNER_PRODUCT)
        plain.train(rows(rng.integers(len(vectors), size=_TRAINING_ROWS)))
        # The few items with the highest offsets matter most, and a sample would miss their levels.
        centroids = faiss.vector_to_array(plain.pq.centroids)
        centroids[: 2 * _LEVELS] = np.arange(_LEVELS).repeat(2) * -step / 2
        faiss.copy_array_to_vector(centroids, plain.pq.centroids)
        for start in range(0, len(vectors), _ROWS_AT_ONCE):
            plain.add(rows(slice(start, start + _ROWS_AT_ONCE)))
        self._plain = plain
        self._added = np.zeros(0, np.int64)
        self._index = faiss.IndexPQFastScan(plain)  # type: ignore[arg-type]

    def with_items(self, count: int) -> Self:
        """For a table that has grown to this many. The added items are not indexed, and count as near every query."""
        index = copy.copy(self)
        index._added = np.arange(self._plain.ntotal, count)
        return index

    def nearest(self, queries: Floats, count: int) -> Ints:
        """For each query, `count` indexed items and the added ones. Nearly all of its best are among them."""
        probes = np.hstack([np.ones((len(queries), 4), np.float32), queries @ self._rotation])
        return np.hstack([self._index.search(probes, count)[1], np.tile(self._added, (len(queries), 1))])
