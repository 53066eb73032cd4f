"""The loops that fill lists place by place, under caps and diversity."""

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
SparseRows: TypeAlias = tuple[Ints, Ints, Floats]
"""Offsets, sorted columns and values."""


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
def _cosine(first: int, second: int, vectors: SparseRows) -> float:
    offsets, columns, values = vectors
    left = offsets[first]
    right = offsets[second]
    total = 0.0
    while left < offsets[first + 1] and right < offsets[second + 1]:
        if columns[left] < columns[right]:
            left += 1
        elif columns[left] > columns[right]:
            right += 1
        else:
            total += values[left] * values[right]
            left += 1
            right += 1
    return total


@kernel
def fill_places(
    candidates: Ints,
    log_odds: Floats,
    caps: CapArrays,
    diversity: float,
    vectors: SparseRows,
    lists: Ints,
    taken: Ints,
    causes: Ints,
) -> None:
    """Gives each empty place of `lists` in turn the best candidate left. Candidates are sorted, and end with -1s.

    A candidate is worth `(1 - d) · log odds + 4 d · log(1 - likeness to the most alike item listed)`. `taken` gets its
    column, and `causes` the rules that made a better candidate give way to it.
    """
    width = candidates.shape[1]
    counts = np.zeros(len(caps[2]), np.int64)
    is_listed = np.zeros(len(caps[0]) - 1, np.bool_)
    listed = np.empty(lists.shape[1], np.int64)
    likeness = np.empty(width)
    compared = np.empty(width, np.int64)
    for row in range(len(lists)):
        length = 0
        for item in lists[row]:
            if item >= 0:
                _count(item, 1, caps, counts, is_listed)
                listed[length] = item
                length += 1
        likeness[:] = 0
        compared[:] = 0
        first = 0
        earlier_caps = 0
        for place in range(lists.shape[1]):
            if lists[row, place] >= 0:
                continue
            best = -1
            best_worth = -np.inf
            met_caps = earlier_caps
            for column in range(first, width):
                item = candidates[row, column]
                worth = (1 - diversity) * log_odds[row, column]
                if item < 0 or (best >= 0 and worth <= best_worth):
                    break
                barring = 0 if is_listed[item] else _barring_caps(item, caps, counts)
                met_caps |= barring
                if is_listed[item] or barring:
                    if column == first:
                        first += 1
                        earlier_caps = met_caps
                    continue
                if diversity > 0:
                    for other in listed[compared[column] : length]:
                        likeness[column] = max(likeness[column], _cosine(item, other, vectors))
                    compared[column] = length
                    worth += _DIVERSITY_SCALE * diversity * np.log1p(-min(likeness[column], _MOST_LIKENESS))
                if best < 0 or worth > best_worth:
                    causes[row, place] = met_caps if best < 0 else met_caps | BY_DIVERSITY
                    best = column
                    best_worth = worth
            if best < 0:
                break
            item = candidates[row, best]
            _count(item, 1, caps, counts, is_listed)
            lists[row, place] = item
            taken[row, place] = best
            listed[length] = item
            length += 1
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
                item = on_trial[np.searchsorted(totals, draws[row, place] / share * total, side="right")]
                lists[row, place] = item
                chances[row, place] = share * claims[item] / total
            elif total > 0:
                chances[row, place] = 1 - share
            _count(lists[row, place], 1, caps, counts, is_listed)
        for item in lists[row]:
            _count(item, -1, caps, counts, is_listed)
        for item in excluded_items[offsets[row] : offsets[row + 1]]:
            is_excluded[item] = False
