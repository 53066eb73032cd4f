"""The loops that fill lists place by place. A server's batches are small, and each call into NumPy would tell."""

import heapq
from enum import IntEnum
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
Parts: TypeAlias = tuple[Ints, Ints, Floats]
"""For each sorted part of the candidates: its end, the count at which there may be more, and its largest log boost."""
Adjustments: TypeAlias = tuple[Floats, Floats, Ints, Ints, Floats]
"""Each item's log boost and log appeal, and the offsets, items and factors of what has sunk for each query."""
PageArrays: TypeAlias = tuple[Ints, Floats, Ints, Ints, Floats]
"""The fields of a `Page`."""


class Placed(IntEnum):
    """How an item came to its place."""

    BY_RANK = 0
    BY_PIN = 1
    ON_TRIAL = 2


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
def _ceiling(candidates: Ints, log_odds: Floats, parts: Parts) -> float:
    """The most boosted log odds that an item could have which is not among one query's candidates."""
    ends, counts_of_more, largest_boosts = parts
    ceiling = -np.inf
    start = 0
    for part, end in enumerate(ends):
        last = end - 1
        while last >= start and candidates[last] < 0:
            last -= 1
        if last + 1 - start >= counts_of_more[part]:
            ceiling = max(ceiling, log_odds[last] + largest_boosts[part])
        start = end
    return ceiling


@kernel
def _adjust(candidates: Ints, log_odds: Floats, ceiling: float, query: int, adjustments: Adjustments) -> None:
    """Applies every factor to one query's candidates, and drops those that an unseen item might be boosted past."""
    boosts, appeals, offsets, sunk, factors = adjustments
    for column, item in enumerate(candidates):
        if item < 0 or log_odds[column] + boosts[item] < ceiling:
            candidates[column] = -1
            continue
        log_odds[column] += boosts[item] + (appeals[item] if len(appeals) else 0.0)
        for entry in range(offsets[query], offsets[query + 1]):
            if sunk[entry] == item:
                log_odds[column] += np.log(factors[entry])


@kernel
def _lend_scores(items: Ints, scores: Floats, placed: Ints) -> None:
    """A pinned item takes the score of the one below it, or at the end above it. Its own would need another pass."""
    lent = 0.0
    for place in range(len(items)):
        if items[place] >= 0 and placed[place] == Placed.BY_RANK:
            lent = scores[place]
    for place in range(len(items) - 1, -1, -1):
        if placed[place] == Placed.BY_PIN:
            scores[place] = lent
        elif items[place] >= 0:
            lent = scores[place]


@kernel
def _holds_better(queue: list[tuple[float, np.intp]], log_odds: Floats, level: float) -> bool:
    for _, column in queue:  # noqa: SIM110  numba has no generator expressions.
        if log_odds[column] > level:
            return True
    return False


@kernel
def _fill(
    found: tuple[Ints, Floats, Floats],
    caps: CapArrays,
    counts: Ints,
    is_listed: Bools,
    diversity: float,
    vectors: SparseRows,
    page: tuple[Ints, Floats, Ints],
) -> None:
    """Gives each empty place of one list in turn the best candidate left.

    A candidate is worth `(1 - d) · log odds + 4 d · log(1 - likeness to the most alike item listed)`. That only falls
    as the list grows, so only the one that seems best is looked at again.
    """
    candidates, scores, log_odds = found
    items, listed_scores, causes = page
    listed = np.empty(len(items), np.int64)
    length = 0
    for item in items:
        if item >= 0:
            _count(item, 1, caps, counts, is_listed)
            listed[length] = item
            length += 1
    likeness = np.zeros(len(candidates))
    compared = np.zeros(len(candidates), np.int64)
    queue = [(-(1 - diversity) * log_odds[column], column) for column in np.flatnonzero(candidates >= 0)]
    heapq.heapify(queue)
    met_caps = 0
    for place in range(len(items)):
        while items[place] < 0 and queue:
            _, column = heapq.heappop(queue)
            item = candidates[column]
            barring = 0 if is_listed[item] else _barring_caps(item, caps, counts)
            met_caps |= barring
            if is_listed[item] or barring:
                continue
            if diversity > 0 and compared[column] < length:
                newly_listed = listed[compared[column] : length]
                likeness[column] = max(likeness[column], _highest_cosine(item, newly_listed, vectors))
                compared[column] = length
                unlikeness = np.log1p(-min(likeness[column], _MOST_LIKENESS))
                entry = -(1 - diversity) * log_odds[column] - _DIVERSITY_SCALE * diversity * unlikeness, column
                if queue and queue[0] < entry:
                    heapq.heappush(queue, entry)
                    continue
            _count(item, 1, caps, counts, is_listed)
            items[place] = item
            listed_scores[place] = scores[column]
            causes[place] = met_caps
            if diversity > 0 and _holds_better(queue, log_odds, log_odds[column]):
                causes[place] |= BY_DIVERSITY
            listed[length] = item
            length += 1
    for item in listed[:length]:
        _count(item, -1, caps, counts, is_listed)


@kernel
def fill_places(
    found: tuple[Ints, Floats, Floats],
    parts: Parts,
    queries: Ints,
    adjustments: Adjustments,
    caps: CapArrays,
    diversity: float,
    vectors: SparseRows,
    rows: Ints,
    page: PageArrays,
) -> Ints:
    """Fills further places of these `rows` of the page. Gives those that a wider search could fill further still.

    `found` has their candidates, with -1 for none, and those candidates' scores and log odds. `queries` are their
    numbers in the request.
    """
    candidates, scores, log_odds = found
    items, listed_scores, placed, causes, _ = page
    counts = np.zeros(len(caps[2]), np.int64)
    is_listed = np.zeros(len(caps[0]) - 1, np.bool_)
    is_unfilled = np.zeros(len(rows), np.bool_)
    for at, row in enumerate(rows):
        ceiling = _ceiling(candidates[at], log_odds[at], parts)
        _adjust(candidates[at], log_odds[at], ceiling, queries[at], adjustments)
        pool = candidates[at], scores[at], log_odds[at]
        _fill(pool, caps, counts, is_listed, diversity, vectors, (items[row], listed_scores[row], causes[row]))
        _lend_scores(items[row], listed_scores[row], placed[row])
        is_unfilled[at] = ceiling > -np.inf and items[row].min() < 0
    return rows[is_unfilled]


@kernel
def give_trials(
    on_trial: Ints,
    claims: Floats,
    share: float,
    draws: Floats,
    first_place: int,
    excluded: tuple[Ints, Ints],
    caps: CapArrays,
    page: PageArrays,
) -> None:
    """Gives each ranked place whose draw is below `share` to an item on trial, picked in proportion to its claim.

    `chances` gets the probability of what then stands there, given the places before it.
    """
    lists, _, placed, _, chances = page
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
        for place in range(first_place, lists.shape[1]):
            if lists[row, place] < 0 or placed[row, place] == Placed.BY_PIN:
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
                placed[row, place] = Placed.ON_TRIAL
                chances[row, place] = share * claims[item] / total
            elif total > 0:
                chances[row, place] = 1 - share
            _count(lists[row, place], 1, caps, counts, is_listed)
        for item in lists[row]:
            _count(item, -1, caps, counts, is_listed)
        for item in excluded_items[offsets[row] : offsets[row + 1]]:
            is_excluded[item] = False
