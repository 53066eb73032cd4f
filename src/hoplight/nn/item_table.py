"""Items as vectors and offsets, and the fastest ways to take a query's dot product with many of them."""

from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from hoplight.data.arrays import Ints
from hoplight.data.ragged import Ragged
from hoplight.nn.contenders import contenders
from hoplight.nn.grades import Grader, can_grade
from hoplight.nn.item_index import ItemIndex
from hoplight.nn.layers import pick
from hoplight.nn.products import Int8Table, linear
from hoplight.nn.sparse import dots
from hoplight.nn.top_k import select

_FEW_QUERIES = 3
_GRADES_AT_ONCE = 3_000_000
_LEAST_QUERIES_AT_ONCE = 32
# Copying out a row costs about as much as scanning this many.
_ROWS_PER_COPY = 12


class ItemTable:
    """`score(q, i) = q · vectors[i] + offsets[i]`. `everything` is the catalogue's own array of that name.

    A large table is rounded to bytes. Every route multiplies those same rounded values, and so gives the same scores.
    """

    def __init__(self, vectors: Tensor, offsets: Tensor, everything: Ints) -> None:
        vectors = vectors.detach()
        self.offsets = offsets.detach()
        self._everything = everything
        self._int8 = Int8Table(vectors) if Int8Table.suits(vectors) else None
        self.vectors = vectors if self._int8 is None else self._int8.as_floats()

    def scores(self, queries: Tensor, candidates: Ints) -> Tensor:
        """`B × C`."""
        if len(candidates) > 1 and self._int8 is not None:
            return self._int8.scores_of(queries, self.offsets, candidates)
        if len(candidates) > 1:
            products = dots(Ragged.from_rectangle(candidates), queries, self.vectors).view(candidates.shape)
            return products + pick(self.offsets, candidates)
        if not self._is_scanned(candidates):
            return linear(queries, pick(self.vectors, candidates[0]), pick(self.offsets, candidates[0]))
        if self._int8 is not None and queries.shape[0] <= _FEW_QUERIES:
            scores = self._int8.scores(queries, self.offsets)
        else:
            scores = linear(queries, self.vectors, self.offsets)
        return scores if candidates is self._everything else scores[:, candidates[0].copy()]

    def can_find_contenders(self, candidates: Ints, k: int) -> bool:
        is_short = k * _ROWS_PER_COPY < candidates.size
        return self._int8 is not None and self._is_scanned(candidates) and is_short and can_grade()

    def contenders(self, queries: Tensor, candidates: Ints, excluded: Ragged, k: int) -> Ints:
        """Each query's best `k` of the shared `candidates`, and those that come close. -1 is padding."""
        grading = self._grader.for_queries(queries.numpy(), self.offsets.numpy(), candidates[0])

        def listed(rows: Ints) -> Ints:
            items, is_unclear = contenders(grading.of(rows), excluded.take(rows), k)
            if len(unclear := rows[is_unclear]):
                scores = self.scores(pick(queries, unclear), candidates).numpy()
                best, _ = select(scores, candidates, excluded.take(unclear), len(self.vectors), k)
                items[is_unclear] = np.pad(best, ((0, 0), (0, items.shape[1] - k)), constant_values=-1)
            return items

        step = max(_LEAST_QUERIES_AT_ONCE, _GRADES_AT_ONCE // len(self.vectors) // 8 * 8)
        blocks = np.split(np.arange(len(queries)), range(step, len(queries), step))
        with ThreadPoolExecutor(torch.get_num_threads()) as threads:
            items = np.vstack(list(threads.map(listed, blocks)))
        return items[:, : max(k, np.count_nonzero(items.max(axis=0) >= 0))]

    @cached_property
    def _grader(self) -> Grader:
        return Grader(self.vectors.numpy())

    @cached_property
    def index(self) -> ItemIndex:
        return ItemIndex(self.vectors.cpu().numpy(), self.offsets.cpu().numpy())

    def _is_scanned(self, candidates: Ints) -> bool:
        return len(candidates) == 1 and candidates.size * _ROWS_PER_COPY >= self._everything.size
