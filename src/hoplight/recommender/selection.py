"""Filtering and top-k in one pass over a block of scores."""

import numpy as np

from hoplight.data.arrays import Bools, Floats, Ints
from hoplight.data.ragged import Ragged
from hoplight.kernels import as_ints, kernel

_STRIDE = 64


def select(scores: Floats, candidates: Ints, banned: Ragged, item_count: int, k: int) -> tuple[Ints, Floats]:
    """Each row's best `k` candidates that are not banned for it, best first and filled up with -1.

    Candidates are shared (`1 × C`) or each row's own, where -1 is padding. Ties go by a hash of the item, so that
    equal scores favour neither old ids nor new.
    """
    items, best = np.full((len(scores), k), -1), np.full((len(scores), k), -np.inf, np.float32)
    scores, is_banned = np.require(scores, np.float32, ["C", "W"]), np.zeros(item_count, np.bool_)
    _select(scores, as_ints(candidates), banned.offsets, as_ints(banned.values), is_banned, items, best)
    return items, best


@kernel
def _is_worse(score: float, item: int, other_score: float, other_item: int) -> bool:
    if score != other_score:
        return score < other_score
    return ((item + 1) * 2654435761) & 0xFFFFFFFF < ((other_item + 1) * 2654435761) & 0xFFFFFFFF


@kernel
def _sink(items: Ints, scores: Floats, size: int, item: int, score: float) -> None:
    """Puts an entry in place of the root of a heap whose root is its worst."""
    at = 0
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size and _is_worse(scores[child + 1], items[child + 1], scores[child], items[child]):
            child += 1
        if not _is_worse(scores[child], items[child], score, item):
            break
        items[at], scores[at], at = items[child], scores[child], child
    items[at], scores[at] = item, score


@kernel
def _select(
    scores: Floats, candidates: Ints, starts: Ints, banned: Ints, is_banned: Bools, chosen: Ints, best: Floats
) -> None:
    k, width = chosen.shape[1], scores.shape[1]
    for row in range(len(scores)):
        own, row_scores, items, heap = candidates[row % len(candidates)], scores[row], chosen[row], best[row]
        for at in range(starts[row], starts[row + 1]):
            is_banned[banned[at]] = True
        for start in range(0, width, _STRIDE):
            # This count compiles to vector instructions, and nearly every stride ends with it.
            stride, floor, hopeful = row_scores[start : start + _STRIDE], heap[0], False
            for at in range(len(stride)):
                hopeful |= stride[at] >= floor
            for at in range(len(stride) if hopeful else 0):
                if stride[at] >= heap[0]:
                    item = own[start + at]
                    if item >= 0 and not is_banned[item] and _is_worse(heap[0], items[0], stride[at], item):
                        _sink(items, heap, k, item, stride[at])
        for size in range(k - 1, 0, -1):
            item, score = items[size], heap[size]
            items[size], heap[size] = items[0], heap[0]
            _sink(items, heap, size, item, score)
        for at in range(starts[row], starts[row + 1]):
            is_banned[banned[at]] = False
