"""Items' vectors rounded to 8 bits for each number. No PyTorch.

One query's time is the time to read the table from memory, so a quarter of the size is four times the speed.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from hoplight.data.arrays import Floats, Ints
from hoplight.data.kernels import as_ints, float_kernel

_LARGEST = 127
_ROWS_AT_ONCE = 1024


class ByteTable(NamedTuple):
    """Item `i` has the vector `numbers[i] * steps[i]`."""

    numbers: Ints
    steps: Floats

    @classmethod
    def of(cls, vectors: Floats) -> Self:
        table = cls(np.empty(vectors.shape, np.int8), np.empty(len(vectors), np.float32))
        for start in range(0, len(vectors), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            table.steps[rows] = np.abs(vectors[rows]).max(axis=1, initial=1e-12) / _LARGEST
            table.numbers[rows] = np.rint(vectors[rows] / table.steps[rows, None])
        return table

    def vectors(self, items: Ints | slice = slice(None)) -> Floats:
        return np.asarray(self.numbers[items] * self.steps[items][..., None])

    def scores(self, queries: Floats, offsets: Floats) -> Floats:
        scores = np.empty((len(queries), len(self.steps)), np.float32)
        scan(self.numbers, self.steps, offsets, np.ascontiguousarray(queries), scores)
        return scores

    def scores_of(self, queries: Floats, offsets: Floats, items: Ints) -> Floats:
        """Of each query's own row of `items`."""
        scores = np.empty(items.shape, np.float32)
        _score_rows(self.numbers, self.steps, offsets, np.ascontiguousarray(queries), as_ints(items), scores)
        return scores


@float_kernel
def scan(table: Any, steps: Floats | None, offsets: Floats | None, queries: Floats, scores: Floats) -> None:
    """`queries @ table.T * steps + offsets`, for a few queries.

    It reads the table's four quarters side by side, so that the processor fetches from four places at once.
    """
    quarter, last = (len(table) + 3) // 4, len(table) - 1
    for row in range(len(queries)):
        query = queries[row]
        for first in range(quarter):
            second = min(first + quarter, last)
            third = min(second + quarter, last)
            fourth = min(third + quarter, last)
            of_first = of_second = of_third = of_fourth = np.float32(0)
            for column in range(table.shape[1]):
                of_first += np.float32(table[first, column]) * query[column]
                of_second += np.float32(table[second, column]) * query[column]
                of_third += np.float32(table[third, column]) * query[column]
                of_fourth += np.float32(table[fourth, column]) * query[column]
            scores[row, first], scores[row, second] = of_first, of_second
            scores[row, third], scores[row, fourth] = of_third, of_fourth
        if steps is not None:
            for item in range(len(table)):
                scores[row, item] *= steps[item]
        if offsets is not None:
            for item in range(len(table)):
                scores[row, item] += offsets[item]


@float_kernel
def _score_rows(table: Ints, steps: Floats, offsets: Floats, queries: Floats, items: Ints, scores: Floats) -> None:
    for row in range(len(queries)):
        score_listed(table, steps, offsets, queries[row], items[row], scores[row])


@float_kernel
def score_listed(table: Ints, steps: Floats, offsets: Floats, query: Floats, items: Ints, scores: Floats) -> None:
    # Touching each item's lines of the cache first lets those reads overlap.
    for at in range(len(items)):
        item = items[at]
        scores[at] = table[item, 0] + table[item, table.shape[1] // 2] + table[item, -1] + steps[item] + offsets[item]
    for at in range(len(items)):
        item = items[at]
        total = np.float32(0)
        for column in range(table.shape[1]):
            total += np.float32(table[item, column]) * query[column]
        scores[at] = total * steps[item] + offsets[item]
