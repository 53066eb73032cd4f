"""Each query's best few items of a large table, gathered a piece of the table at a time.

A piece's scores stay in the processor's cache. Writing those of the whole table and reading them back takes longer
than the product does.
"""

from collections.abc import Iterable

import numpy as np

from hoplight.data.arrays import Floats, Ints
from hoplight.data.kernels import kernel
from hoplight.data.ragged import Ragged
from hoplight.nn.top_k import sink

_LANES = 16


def contenders(pieces: Iterable[Floats], excluded: Ragged, count: int) -> Ints:
    """`B × count` items in no order, filled up with -1, from the scores of successive stretches of the items.

    An item that scores minus infinity is never listed. The pieces are overwritten.
    """
    items = np.full((len(excluded), count), -1)
    best = np.full(items.shape, -np.inf, np.float32)
    order = np.argsort(excluded.values)
    rows = excluded.rows[order]
    columns = excluded.values[order]
    first = 0
    for scores in pieces:
        start, end = columns.searchsorted([first, first + scores.shape[1]])
        scores[rows[start:end], columns[start:end] - first] = -np.inf
        _admit(scores, first, items, best)
        first += scores.shape[1]
    return items


@kernel
def _admit(scores: Floats, first: int, items: Ints, best: Floats) -> None:
    """Each row of `best` is a heap whose root is its lowest."""
    width = scores.shape[1]
    for row in range(len(scores)):
        heap = best[row]
        listed = items[row]
        for start in range(0, width, _LANES):
            least = heap[0]
            has_better = start + _LANES > width
            if not has_better:
                # With a fixed length, no branch and an unsigned index, this runs on vector instructions.
                for lane in range(_LANES):
                    has_better |= scores[row, np.uint64(start + lane)] > least
            if has_better:
                for at in range(start, min(width, start + _LANES)):
                    if scores[row, at] > least:
                        sink(listed, heap, len(heap), first + at, scores[row, at])
                        least = heap[0]
