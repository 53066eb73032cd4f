"""Each query's best items of a large table, found exactly with few of them scored. No PyTorch.

The items with the highest bounds are scored first. No item whose bound is under the k-th of those scores can be among
the best. Bounds are tightened until so few items are left that scoring them costs less than another stage.
"""

from typing import NamedTuple, TypeAlias

import numpy as np

from hoplight.data.arrays import Floats, Ints
from hoplight.data.kernels import kernel
from hoplight.nn.bounds import Bounds, add_stage, round_queries
from hoplight.nn.byte_products import LANES, TILE
from hoplight.nn.byte_table import score_listed
from hoplight.nn.top_k import offer, sort_heap

Table: TypeAlias = tuple[Ints, Floats, Floats]
"""A `ByteTable`'s parts, and the offsets."""
Sums: TypeAlias = tuple[Ints, Ints, Ints]
"""One query's sums, the peaks of their lanes, and the tops of groups of those."""
Heap: TypeAlias = tuple[Ints, Floats]
"""One query's best items so far and their scores, the worst first."""

_QUERIES_AT_ONCE = 16
_GROUP_SIZE = 16
# Finding and scoring one item costs about as much as taking this many through a stage.
_BOUNDS_PER_SCORE = 32
_LOWEST, _HIGHEST = -(2**15), 2**15 - 1


class Questions(NamedTuple):
    """Queries' `vectors`, the items that each leaves out, and those whose scores gain `bonuses`, as in a `Ragged`."""

    vectors: Floats
    excluded_starts: Ints
    excluded: Ints
    favoured_starts: Ints
    favoured: Ints
    bonuses: Floats


@kernel
def search(
    table: Table, bounds: Bounds, bars: Ints, questions: Questions, rows: Ints, items: Ints, scores: Floats
) -> None:
    """Fills some `rows` with their best items, best first, or with -1. `bars` is 0 for an item that is permitted."""
    width = bounds.tiles.shape[1] * TILE
    sums = np.empty((min(_QUERIES_AT_ONCE, len(rows)), width), np.int16)
    peaks = np.empty((len(sums), width // TILE * LANES), np.int16)
    tops = np.empty(peaks.shape[1] // _GROUP_SIZE, np.int16)
    for start in range(0, len(rows), len(sums)):
        block = rows[start : start + len(sums)]
        numbers, units, margins = round_queries(bounds, questions.vectors[block])
        places = np.arange(len(block))
        stage = 0
        while len(places):
            add_stage(bounds, stage, numbers, places, sums, peaks)
            open_count = 0
            for place in places:
                row = block[place]
                heap = items[row], scores[row]
                own = sums[place], peaks[place], tops
                _group_tops(peaks[place], tops)
                if not stage:
                    _seed(table, bounds.item_count, bars, questions, row, own, heap)
                needed = (scores[row, 0] - bounds.base) / units[place] - margins[place, stage]
                level = int(min(needed, _HIGHEST)) - 1 if needed > _LOWEST + 1 else _LOWEST
                if stage + 1 == len(bounds.errors) or _count_from(peaks[place], level) * _BOUNDS_PER_SCORE < width:
                    _offer_all(table, bars, questions, row, _reaching(own, level, bounds.item_count), heap)
                    sort_heap(*heap)
                else:
                    places[open_count] = place
                    open_count += 1
            places = places[:open_count]
            stage += 1


@kernel
def _seed(table: Table, bounded: int, bars: Ints, questions: Questions, row: int, sums: Sums, heap: Heap) -> None:
    """Fills the heap from the query's favoured items, those after the `bounded`, and those with the highest bounds."""
    items, best = heap
    items[:] = -1
    best[:] = -np.inf
    start, end = questions.favoured_starts[row], questions.favoured_starts[row + 1]
    favoured, scores = questions.favoured[start:end], np.empty(end - start, np.float32)
    score_listed(*table, questions.vectors[row], favoured, scores)
    excluded = questions.excluded[questions.excluded_starts[row] : questions.excluded_starts[row + 1]]
    _bar(bars, excluded, 1)
    for at in range(len(favoured)):
        if not bars[favoured[at]]:
            offer(items, best, favoured[at], scores[at] + questions.bonuses[start + at])
    _bar(bars, excluded, -1)
    if bounded < len(bars):
        _offer_all(table, bars, questions, row, np.arange(bounded, len(bars)), heap)
    _, peaks, tops = sums
    wanted, floor = len(items), _HIGHEST
    while floor == _HIGHEST or (items[0] < 0 and floor > _LOWEST):
        wanted *= 2
        floor = _floor_for(tops if 4 * wanted < len(tops) else peaks, wanted)
        _offer_all(table, bars, questions, row, _reaching(sums, floor, bounded), heap)


@kernel
def _offer_all(table: Table, bars: Ints, questions: Questions, row: int, listed: Ints, heap: Heap) -> None:
    """Scores the `listed` items, and offers the heap those that are new to it."""
    items, best = heap
    scores = np.empty(len(listed), np.float32)
    score_listed(*table, questions.vectors[row], listed, scores)
    passed_over = (
        questions.excluded[questions.excluded_starts[row] : questions.excluded_starts[row + 1]],
        questions.favoured[questions.favoured_starts[row] : questions.favoured_starts[row + 1]],
        items.copy(),
    )
    for some in passed_over:
        _bar(bars, some, 1)
    for at in range(len(listed)):
        if scores[at] >= best[0] and not bars[listed[at]]:
            offer(items, best, listed[at], scores[at])
    for some in passed_over:
        _bar(bars, some, -1)


@kernel
def _bar(bars: Ints, items: Ints, change: int) -> None:
    for item in items:
        if item >= 0:
            bars[item] += change


@kernel
def _group_tops(peaks: Ints, tops: Ints) -> None:
    """The highest of every `len(tops)`-th peak. It runs on vector instructions."""
    for group in range(len(tops)):
        top = peaks[group]
        for at in range(1, _GROUP_SIZE):
            top = max(top, peaks[np.uint64(group + at * len(tops))])
        tops[group] = top


@kernel
def _count_from(peaks: Ints, level: int) -> int:
    count, least = np.int32(0), np.int16(level)
    for at in range(len(peaks)):
        count += peaks[at] >= least
    return int(np.int32(count))


@kernel
def _floor_for(peaks: Ints, wanted: int) -> int:
    """A level that at least `wanted` peaks reach, and not many more."""
    low, high = _LOWEST, _HIGHEST
    while low + 1 < high and wanted < len(peaks):
        middle = (low + high) // 2
        count = _count_from(peaks, middle)
        if count < wanted:
            high = middle
        elif 2 * count < 3 * wanted:
            return middle
        else:
            low = middle
    return low


@kernel
def _reaching(sums: Sums, level: int, item_count: int) -> Ints:
    """The items whose sums reach `level`."""
    of_items, peaks, tops = sums
    groups = _places_from(tops, level, np.zeros(1, np.int64), len(tops), 1, len(tops))
    lanes = _places_from(peaks, level, groups, _GROUP_SIZE, len(tops), len(peaks))
    return _places_from(of_items, level, lanes // LANES * TILE + lanes % LANES, TILE // LANES, LANES, item_count)


@kernel
def _places_from(values: Ints, level: int, starts: Ints, size: int, stride: int, end: int) -> Ints:
    """Of `size` places from each start on, those short of `end` that reach `level`. A branch would be mispredicted."""
    listed = np.empty(len(starts) * size + 1, np.int64)
    count = 0
    for number in range(len(starts)):
        for at in range(size):
            place = starts[number] + at * stride
            listed[np.uint64(count)] = place
            count += (values[np.uint64(place)] >= level) & (place < end)
    return listed[:count]
