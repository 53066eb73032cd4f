"""Items as vectors and offsets, and the fastest ways to take a query's dot product with many of them."""

import copy
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Self

import numpy as np

from hoplight.data.appending import followed_by
from hoplight.data.arrays import Floats, Ints
from hoplight.data.kernels import as_ints
from hoplight.data.ragged import Ragged
from hoplight.machine import thread_count
from hoplight.nn.backend import Values, as_array, backend_of
from hoplight.nn.bounds import Bounds
from hoplight.nn.byte_products import can_multiply_bytes
from hoplight.nn.byte_table import ByteTable
from hoplight.nn.item_index import ItemIndex
from hoplight.nn.scratch import borrowed_zeros
from hoplight.nn.search import Questions, search

_LEAST_ROUNDED_NUMBERS = 2_000_000
_FEW_QUERIES = 3
# Copying out a row costs about as much as scanning this many.
_ROWS_PER_COPY = 12
# Rounding loosens the bounds of wider vectors so much, and a longer list leaves so many items, that a scan is quicker.
_WIDEST_SEARCHED = 256
_ITEMS_PER_SEARCHED = 128
_QUERIES_IN_A_JOB = 32
# A search scores every item that came after its bounds.
_MOST_UNBOUNDED_SHARE = 1 / 64


class ItemTable:
    """`score(q, i) = q · vectors[i] + offsets[i]`, for arrays or tensors. `everything` is the catalogue's own array.

    A large table is rounded to bytes. Every route multiplies those same rounded values, and so gives the same scores.
    """

    def __init__(self, vectors: Values, offsets: Values, everything: Ints) -> None:
        self._backend = backend = backend_of(vectors)
        self.offsets = backend.contiguous(backend.detached(offsets))
        self._everything = everything
        self._bytes = None
        if backend.is_on_cpu(vectors) and len(vectors) * vectors.shape[1] >= _LEAST_ROUNDED_NUMBERS:
            self._bytes = ByteTable.of(as_array(vectors))
        if self._bytes is None:
            self.vectors = backend.detached(vectors)
        elif not isinstance(vectors, np.ndarray):
            # Now, since training cannot use a tensor that was made while answering.
            self.vectors = backend.constant(self._bytes.vectors(), vectors)

    @cached_property
    def vectors(self) -> Values:
        assert self._bytes is not None
        return self._bytes.vectors()

    def followed_by(self, vectors: Values, offsets: Values, everything: Ints) -> Self:
        """With further items. It keeps its bounds and its index, and puts those items before every query."""
        table = copy.copy(self)
        table._everything = everything
        table.offsets = _with_rows(self.offsets, offsets)
        if self._bytes is not None:
            later = ByteTable.of(as_array(vectors))
            numbers, steps = self._bytes
            table._bytes = ByteTable(followed_by(numbers, later.numbers), followed_by(steps, later.steps))
            vectors = self._backend.constant(later.vectors(), vectors)
        if "vectors" in vars(self):
            table.vectors = _with_rows(self.vectors, vectors)
        if "index" in vars(self):
            table.index = self.index.with_items(everything.size)
        if "_bounds" in vars(self) and self._bounds.item_count < (1 - _MOST_UNBOUNDED_SHARE) * everything.size:
            del table._bounds
        return table

    def vectors_of(self, items: Ints) -> Values:
        if self._bytes is None:
            return self._backend.pick(self.vectors, items)
        return self._backend.constant(self._bytes.vectors(items), self.offsets)

    def scores(self, queries: Values, candidates: Ints) -> Values:
        """`B × C`."""
        backend, offsets = self._backend, self.offsets
        if len(candidates) > 1 and self._bytes is not None:
            arrays = as_array(queries), as_array(offsets)
            return backend.constant(self._bytes.scores_of(*arrays, candidates), offsets)
        if len(candidates) > 1:
            return backend.dots(queries, self.vectors, candidates) + backend.pick(offsets, candidates)
        if candidates.size * _ROWS_PER_COPY < self._everything.size:
            return backend.linear(queries, self.vectors_of(candidates[0]), backend.pick(offsets, candidates[0]))
        if self._bytes is not None and len(queries) <= _FEW_QUERIES:
            scores = backend.constant(self._bytes.scores(as_array(queries), as_array(offsets)), offsets)
        else:
            scores = backend.linear(queries, self.vectors, offsets)
        return scores if candidates is self._everything else backend.pick(scores, candidates[0], 1)

    def can_search(self, candidates: Ints, k: int) -> bool:
        """Whether `best` takes these, and is quicker than their `scores`."""
        is_most = len(candidates) == 1 and 2 * candidates.size >= self._everything.size
        is_narrow = self._bytes is not None and self._bytes.numbers.shape[1] <= _WIDEST_SEARCHED
        return is_narrow and is_most and k * _ITEMS_PER_SEARCHED <= candidates.size and can_multiply_bytes()

    def best(
        self, queries: Floats, candidates: Ints, excluded: Ragged, k: int, favoured: Ragged, bonuses: Floats
    ) -> tuple[Ints, Floats]:
        """Each query's best `k` candidates, best first and filled up with -1, and their scores.

        `bonuses` lie beside the `favoured` items, and are added to their scores.
        """
        assert self._bytes is not None
        table = *self._bytes, self.offsets
        bounds = self._bounds
        questions = Questions(np.ascontiguousarray(queries), *_parts(excluded), *_parts(favoured), bonuses)
        items, scores = np.empty((len(queries), k), np.int64), np.empty((len(queries), k), np.float32)
        barred = None
        if candidates is not self._everything:
            barred = np.ones(self._everything.size, np.int32)
            barred[candidates[candidates >= 0]] = 0

        def fill(start: int) -> None:
            bars = borrowed_zeros(self._everything.size, np.int32) if barred is None else barred.copy()
            rows = np.arange(start, min(start + _QUERIES_IN_A_JOB, len(queries)))
            search(table, bounds, bars, questions, rows, items, scores)

        if len(queries) <= _QUERIES_IN_A_JOB:
            fill(0)
        else:
            with ThreadPoolExecutor(thread_count()) as threads:
                list(threads.map(fill, range(0, len(queries), _QUERIES_IN_A_JOB)))
        return items, scores

    @cached_property
    def _bounds(self) -> Bounds:
        assert self._bytes is not None
        return Bounds.of(self._bytes, self.offsets)

    @cached_property
    def index(self) -> ItemIndex:
        return ItemIndex(as_array(self.vectors), as_array(self.offsets))


def _parts(lists: Ragged) -> tuple[Ints, Ints]:
    return as_ints(lists.offsets), as_ints(lists.values)


def _with_rows(table: Values, later: Values) -> Values:
    if isinstance(table, np.ndarray):
        return followed_by(table, later)
    from hoplight.nn.layers import with_rows

    return with_rows(table, later)
