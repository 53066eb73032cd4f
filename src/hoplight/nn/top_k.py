"""Filtering and top-k. One quick pass finds the few lanes of a row that can hold its best, and only those are read."""

import numpy as np

from hoplight.data.arrays import Bools, Floats, Ints
from hoplight.data.kernels import as_ints, kernel
from hoplight.data.ragged import Ragged
from hoplight.nn.scratch import borrowed_zeros

_LEAST_GROUPS = 96
_LANES_PER_GROUP = 16


def select(scores: Floats, candidates: Ints, excluded: Ragged, item_count: int, k: int) -> tuple[Ints, Floats]:
    """Each row's best `k` candidates that are not excluded for it, best first and filled up with -1.

    Candidates are shared (`1 × C`) or each row's own, where -1 is padding. Ties go by a hash of the item, so that
    equal scores favour neither old ids nor new.
    """
    items, best = np.empty((len(scores), k), np.int64), np.empty((len(scores), k), np.float32)
    scores = np.ascontiguousarray(scores, np.float32)
    scores = scores if scores.flags.writeable else scores.copy()
    is_excluded = borrowed_zeros(item_count, np.bool_)
    select_into(scores, as_ints(candidates), excluded.offsets, as_ints(excluded.values), is_excluded, items, best)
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
        items[at], scores[at] = items[child], scores[child]
        at = child
    items[at], scores[at] = item, score


@kernel
def offer(items: Ints, scores: Floats, item: int, score: float) -> None:
    """Keeps an entry if it is better than the worst of a heap, which stands first."""
    if _is_worse(scores[0], items[0], score, item):
        _sink(items, scores, len(items), item, score)


@kernel
def sort_heap(items: Ints, scores: Floats) -> None:
    """Puts the best first."""
    for size in range(len(items) - 1, 0, -1):
        item, score = items[size], scores[size]
        items[size], scores[size] = items[0], scores[0]
        _sink(items, scores, size, item, score)


@kernel
def _lane_peaks(scores: Floats, peaks: Floats) -> None:
    """The highest of every `len(peaks)`-th score. It runs on vector instructions."""
    peaks[:] = -np.inf
    for start in range(0, len(scores), len(peaks)):
        part = scores[start : start + len(peaks)]
        for lane in range(len(part)):
            peaks[lane] = np.fmax(peaks[lane], part[lane])  # `max` compiles to a masked store, which AMD's are slow at.


@kernel
def select_into(
    scores: Floats, candidates: Ints, starts: Ints, excluded: Ints, is_excluded: Bools, chosen: Ints, best: Floats
) -> None:
    """`select`, for other kernels."""
    chosen[:] = -1
    best[:] = -np.inf
    k, width = chosen.shape[1], scores.shape[1]
    tops = np.empty(min(width, max(_LEAST_GROUPS, 3 * k)), np.float32)
    peaks = np.empty(min(width, _LANES_PER_GROUP * len(tops)), np.float32)
    for row in range(len(scores)):
        row_candidates = candidates[row % len(candidates)]
        row_scores = scores[row]
        items, heap = chosen[row], best[row]
        for at in range(starts[row], starts[row + 1]):
            is_excluded[excluded[at]] = True
        _lane_peaks(row_scores, peaks)
        _lane_peaks(peaks, tops)
        # Enough scores reach this floor to fill the list, unless they are padding. Only then is a second round needed.
        spare = len(tops) - k - (starts[row + 1] - starts[row])
        floor = np.partition(tops, spare)[spare] if spare > 0 else np.float32(-np.inf)
        for is_first in (True, False):
            if not is_first and heap[0] >= floor:
                break
            for lane in range(len(peaks)):
                least = max(floor, heap[0]) if is_first else heap[0]
                if peaks[lane] < least:
                    continue
                for at in range(lane, width, len(peaks)):
                    score = row_scores[at]
                    if score >= least and (is_first or score < floor):
                        item = row_candidates[at]
                        if item >= 0 and not is_excluded[item]:
                            offer(items, heap, item, score)
        sort_heap(items, heap)
        for at in range(starts[row], starts[row + 1]):
            is_excluded[excluded[at]] = False
