"""The few items of a large table that can be among a query's best, from scores that are rounded to bytes.

Bytes take a quarter of the memory's time, and can be counted where floats would have to be sorted.
"""

import numpy as np

from hoplight.data.arrays import Bools, Ints
from hoplight.data.kernels import kernel
from hoplight.data.ragged import Ragged
from hoplight.nn.grades import SLACK, Grades

_LANES_PER_ITEM = 32
_SPARE = 20


def contenders(grades: Grades, excluded: Ragged, k: int) -> tuple[Ints, Bools]:
    """Each row's items that are at most `SLACK` grades below its best `k`, in no order and filled up with -1.

    Also gives the rows that it could not list: too many items are close, or too few are above grade 0.
    `grades` is overwritten.
    """
    grades[excluded.rows, excluded.values] = 0
    items = np.full((len(grades), 2 * k + _SPARE), -1)
    is_unclear = np.zeros(len(grades), np.bool_)
    _list_close_items(grades, k, SLACK, items, is_unclear)
    return items, is_unclear


@kernel
def _list_close_items(grades: Grades, k: int, slack: int, items: Ints, is_unclear: Bools) -> None:
    width = grades.shape[1]
    peaks = np.empty(min(width, _LANES_PER_ITEM * k), np.uint8)
    for row in range(len(grades)):
        row_grades = grades[row]
        _lane_peaks(row_grades, peaks)
        floor = _kth_highest(peaks, k) - slack
        count = 0
        for lane in range(len(peaks)):
            if peaks[lane] >= floor:
                for item in range(lane, width, len(peaks)):
                    if row_grades[item] >= floor:
                        items[row, min(count, items.shape[1] - 1)] = item
                        count += 1
        is_unclear[row] = floor < 1 or count > items.shape[1]


@kernel
def _lane_peaks(grades: Grades, peaks: Grades) -> None:
    """The highest of every `len(peaks)`-th grade. It runs on vector instructions."""
    peaks[:] = 0
    for start in range(0, len(grades), len(peaks)):
        part = grades[start : start + len(peaks)]
        for lane in range(len(part)):
            peaks[lane] = np.maximum(peaks[lane], part[lane])


@kernel
def _kth_highest(grades: Grades, k: int) -> int:
    counts = np.zeros(256, np.int64)
    for grade in grades:
        counts[grade] += 1
    for grade in range(255, 0, -1):
        k -= counts[grade]
        if k <= 0:
            return grade
    return 0
