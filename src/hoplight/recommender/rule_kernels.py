"""The loops that fill lists place by place, under caps and diversity."""

import heapq
from typing import TypeAlias

import numpy as np

from hoplight.data.arrays import Bools, Floats, Ints
from hoplight.data.kernels import kernel

BY_DIVERSITY = 1 << 62
"""In `causes`, beside a bit for each cap."""
_DIVERSITY_SCALE = 4.0
_MOST_LIKENESS = 0.99

CapArrays: TypeAlias = tuple[Ints, Ints, Ints, Ints]
"""The offsets and values of each item's groups, and each group's limit and origin."""
SparseRows: TypeAlias = tuple[Ints, Ints, Floats, Floats]
"""Offsets, columns and values, and a row of zeros to work in."""


@kernel
def _count(item: int, step: int, caps: CapArrays, counts: Ints, is_listed: Bools) -> None:
    """Notes that an item enters a list (`step` 1) or leaves it (-1)."""
    if item >= 0:
        offsets, groups, _, _ = caps
        is_listed[item] = step > 0
        for at in range(offsets[item], offsets[item + 1]):
            counts[groups[at]] += step


@kernel
def _barring_caps(item: int, caps: CapArrays, counts: Ints) -> int:
    """A bit for each cap that has no room for the item."""
    offsets, groups, limits, origins = caps
    bits = 0
    for at in range(offsets[item], offsets[item + 1]):
        if counts[groups[at]] >= limits[groups[at]]:
            bits |= 1 << origins[groups[at]]
    return bits


@kernel
def _highest_cosine(item: int, others: Ints, vectors: SparseRows) -> float:
    offsets, columns, values, dense = vectors
    for at in range(offsets[item], offsets[item + 1]):
        dense[columns[at]] = values[at]
    highest = 0.0
    for other in others:
        total = 0.0
        for at in range(offsets[other], offsets[other + 1]):
            total += dense[columns[at]] * values[at]
        highest = max(highest, total)
    for at in range(offsets[item], offsets[item + 1]):
        dense[columns[at]] = 0
    return highest


@kernel
def sink(candidates: Ints, log_odds: Floats, rows: Ints, offsets: Ints, items: Ints, factors: Floats) -> None:
    """Multiplies the odds of each row's own `items` by their `factors`."""
    for at, row in enumerate(rows):
        for entry in range(offsets[row], offsets[row + 1]):
            for column in range(candidates.shape[1]):
                if candidates[at, column] == items[entry]:
                    log_odds[at, column] += np.log(factors[entry])
                    break


@kernel
def _holds_better(queue: list[tuple[float, int]], log_odds: Floats, level: float) -> bool:
    for _, column in queue:  # noqa: SIM110  numba has no generator expressions.
        if log_odds[column] > level:
            return True
    return False


@kernel
def fill_places(
    candidates: Ints,
    log_odds: Floats,
    scores: Floats,
    caps: CapArrays,
    diversity: float,
    vectors: SparseRows,
    lists: Ints,
    listed_scores: Floats,
    causes: Ints,
) -> None:
    """Gives each empty place of `lists` in turn the best candidate left. A candidate of -1 is none.

    A candidate is worth `(1 - d) · log odds + 4 d · log(1 - likeness to the most alike item listed)`. That only falls
    as the list grows, so only the one that seems best is looked at again. `causes` gets the rules that made a better
    candidate give way.
    """
    counts = np.zeros(len(caps[2]), np.int64)
    is_listed = np.zeros(len(caps[0]) - 1, np.bool_)
    listed = np.empty(lists.shape[1], np.int64)
    likeness = np.empty(candidates.shape[1])
    compared = np.empty(candidates.shape[1], np.int64)
    for row in range(len(lists)):
        length = 0
        for item in lists[row]:
            if item >= 0:
                _count(item, 1, caps, counts, is_listed)
                listed[length] = item
                length += 1
        likeness[:] = 0
        compared[:] = 0
        odds = log_odds[row]
        queue = [(-(1 - diversity) * odds[column], column) for column in np.flatnonzero(candidates[row] >= 0)]
        heapq.heapify(queue)
        met_caps = 0
        for place in range(lists.shape[1]):
            while lists[row, place] < 0 and queue:
                _, column = heapq.heappop(queue)
                item = candidates[row, column]
                barring = 0 if is_listed[item] else _barring_caps(item, caps, counts)
                met_caps |= barring
                if is_listed[item] or barring:
                    continue
                if diversity > 0 and compared[column] < length:
                    newly_listed = listed[compared[column] : length]
                    likeness[column] = max(likeness[column], _highest_cosine(item, newly_listed, vectors))
                    compared[column] = length
                    unlikeness = np.log1p(-min(likeness[column], _MOST_LIKENESS))
                    entry = -(1 - diversity) * odds[column] - _DIVERSITY_SCALE * diversity * unlikeness, column
                    if queue and queue[0] < entry:
                        heapq.heappush(queue, entry)
                        continue
                _count(item, 1, caps, counts, is_listed)
                lists[row, place] = item
                listed_scores[row, place] = scores[row, column]
                causes[row, place] = met_caps
                listed[length] = item
                length += 1
                if diversity > 0 and _holds_better(queue, odds, odds[column]):
                    causes[row, place] |= BY_DIVERSITY
        for item in listed[:length]:
            _count(item, -1, caps, counts, is_listed)


@kernel
def give_trials(
    on_trial: Ints,
    claims: Floats,
    share: float,
    draws: Floats,
    is_open: Bools,
    excluded: tuple[Ints, Ints],
    caps: CapArrays,
    lists: Ints,
    chances: Floats,
) -> None:
    """Gives each open place whose draw is below `share` to an item on trial, picked in proportion to its claim.

    `chances` gets the probability of what then stands there, given the places before it.
    """
    counts = np.zeros(len(caps[2]), np.int64)
    is_listed = np.zeros(len(caps[0]) - 1, np.bool_)
    is_excluded = np.zeros(len(is_listed), np.bool_)
    totals = np.empty(len(on_trial))
    offsets, excluded_items = excluded
    for row in range(len(lists)):
        for item in excluded_items[offsets[row] : offsets[row + 1]]:
            is_excluded[item] = True
        for item in lists[row]:
            _count(item, 1, caps, counts, is_listed)
        for place in range(lists.shape[1]):
            if not is_open[row, place]:
                continue
            ranked = lists[row, place]
            explores = draws[row, place] < share
            _count(ranked, -1, caps, counts, is_listed)
            total = 0.0
            for at, item in enumerate(on_trial):
                if not (item == ranked or is_listed[item] or is_excluded[item] or _barring_caps(item, caps, counts)):
                    total += claims[item]
                    if not explores:
                        break
                totals[at] = total
            if total > 0 and explores:
                point = min(draws[row, place] / share * total, np.nextafter(total, 0))
                item = on_trial[np.searchsorted(totals, point, side="right")]
                lists[row, place] = item
                chances[row, place] = share * claims[item] / total
            elif total > 0:
                chances[row, place] = 1 - share
            _count(lists[row, place], 1, caps, counts, is_listed)
        for item in lists[row]:
            _count(item, -1, caps, counts, is_listed)
        for item in excluded_items[offsets[row] : offsets[row + 1]]:
            is_excluded[item] = False
