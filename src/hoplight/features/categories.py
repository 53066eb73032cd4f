"""Features of the candidate's category, brand and so on: how they sell, and the user's past with them."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from hoplight.data.arrays import Floats, Ints
from hoplight.data.dataset import Dataset
from hoplight.data.policy import Timing
from hoplight.data.tasks import TaskSpec
from hoplight.features.base import Feature, FeatureBatch, Statistics
from hoplight.features.repeats import lists_own_items, own_item_places, own_items
from hoplight.features.trends import purchases_per_buyer, recent_share
from hoplight.features.user import has_dates

_MOST_GROUPINGS = 4
_LEAST_ITEMS_IN_A_GROUP = 3
_HALF_LIVES = (0.5, 4.0)
"""In horizons."""
_HALF_LIVES_OF_A_TREND = (0.33, 4.0)
_FAINT = 1e-9


def _groupings(data: Dataset) -> list[Ints]:
    """The groups by the first value of each attribute that sorts items into groups, the finest first."""
    catalogue = data.catalogue
    found = []
    for name in [name for name, kind in catalogue.table.schema.items() if kind == pl.List(pl.String)]:
        groups = catalogue.values(name).groups
        sizes = np.bincount(groups)
        if 1 < (count := np.count_nonzero(sizes)) <= sizes[1:].sum() / _LEAST_ITEMS_IN_A_GROUP:
            found.append((count, groups))
    return [groups for _, groups in sorted(found, key=lambda one: -one[0])]


def item_groups(statistics: Statistics, fineness: int) -> Ints:
    """0 for an item that is in none."""
    groupings = _groupings(statistics.data)
    if fineness >= len(groupings):
        return np.zeros(len(statistics.data.catalogue), np.int64)
    return groupings[fineness]


def _group_sums(statistics: Statistics, fineness: int, values: Floats) -> Floats:
    """Of a value for each item. A last sum, of nothing, is for groups that come with added items."""
    groups = statistics.get(item_groups, fineness)
    return np.append(np.bincount(groups, values[: len(groups)]), 0)


def group_purchases_per_buyer(statistics: Statistics, fineness: int) -> Floats:
    """Its items' mean. An item with few buyers says little about itself."""
    likes = statistics.data.events.like_counts + _FAINT
    rates = statistics.get(purchases_per_buyer)[: len(likes)]
    return _group_sums(statistics, fineness, likes * rates) / (_group_sums(statistics, fineness, likes) + _FAINT)


def group_trend(statistics: Statistics, fineness: int) -> Floats:
    """Seasons and promotions move whole groups."""
    shares = (np.exp(statistics.get(recent_share, "purchases", one)) for one in _HALF_LIVES_OF_A_TREND)
    lately, usually = (_group_sums(statistics, fineness, one / one.sum()) + _FAINT for one in shares)
    return np.asarray(np.log(lately / usually))


def _of_group(compute: Callable[[Statistics, int], Floats], fineness: int, batch: FeatureBatch) -> Floats:
    by_group = batch.statistics.indexed.get(compute, fineness)
    groups = batch.statistics.get(item_groups, fineness)[batch.candidates]
    return np.asarray(by_group.take(groups, mode="clip"))


def _places(batch: FeatureBatch, fineness: int) -> tuple[Ints, Ints, int]:
    """Numbers each pair of a query and a group: for each event, and for each candidate or else -1. Also counts them."""
    past, groups = batch.shared(own_items), batch.statistics.get(item_groups, fineness)
    keys, of_events = np.unique(past.rows * len(groups) + groups[past.lists.items.values], return_inverse=True)
    wanted = np.arange(past.query_count)[:, None] * len(groups) + groups[batch.candidates]
    found = np.searchsorted(keys, wanted)
    is_found = (np.append(keys, -1)[found] == wanted) & (groups[batch.candidates] > 0)
    return of_events, np.where(is_found, found, -1), len(keys)


def _interest(fineness: int, half_life: float, batch: FeatureBatch) -> Floats:
    """The user's decayed events on the other items of the candidate's group."""
    past = batch.shared(own_items)
    of_events, of_candidates, count = batch.shared(_places, fineness)
    weights = past.is_interest * past.decays(half_life)
    in_group = np.append(np.bincount(of_events, weights, count), 0)[of_candidates]
    on_item = np.append(past.pair_sums(weights), 0)[batch.shared(own_item_places)]
    return np.asarray(np.log1p(np.maximum(in_group - on_item, 0)))


class _Choices:
    """The occasions on which a user bought from a group, such as milk, and which of its items they chose each time.

    Each method gives `B × C` values.
    """

    def __init__(self, batch: FeatureBatch, fineness: int) -> None:
        self._past = past = batch.shared(own_items)
        self._pairs = batch.shared(own_item_places)
        self._of_events, self._of_candidates, self._count = batch.shared(_places, fineness)
        self._weights = past.is_purchase * np.exp2(-past.ages / _HALF_LIVES[-1])
        purchases = np.flatnonzero(past.is_purchase)
        # Sorted, each group's occasions lie together, the latest first.
        keys = self._of_events[purchases] << 32 | past.later_baskets[purchases].astype(np.int64)
        keys, firsts, occasions = np.unique(keys, return_index=True, return_inverse=True)
        groups = keys >> 32
        self._later_occasions = np.zeros(len(past.rows))
        self._later_occasions[purchases] = occasions - np.searchsorted(groups, groups)[occasions]
        counts = np.bincount(groups, self._weights[purchases[firsts]], self._count)
        self._occasion_counts = self._by_group(counts.astype(np.float64))

    def occasions(self) -> Floats:
        return np.asarray(np.log1p(self._occasion_counts))

    def share(self) -> Floats:
        chosen = self._by_pair(self._past.pair_sums(self._weights), absent=0)
        return np.asarray(chosen / (self._occasion_counts + 0.5))

    def passed_over(self) -> Floats:
        """How often they have chosen another since. A switch of brands shows here long before it does in the counts."""
        later = self._past.pair_least(self._later_occasions, self._past.is_purchase)
        return np.asarray(np.log1p(self._by_pair(later, absent=np.nan)))

    def loyalty(self) -> Floats:
        """The log of their purchases for each distinct item of the group."""
        past = self._past
        of_items = np.maximum(past.pair_sums(past.is_purchase), 1)[past.pairs]
        purchases = np.bincount(self._of_events, past.is_purchase, self._count)
        items = np.bincount(self._of_events, past.is_purchase / of_items, self._count)
        return self._by_group(np.log(np.maximum(purchases, 1) / np.maximum(items, 1)))

    def _by_group(self, values: Floats) -> Floats:
        return np.asarray(np.append(values, 0)[self._of_candidates])

    def _by_pair(self, values: Floats, absent: float) -> Floats:
        return np.asarray(np.append(values, absent)[np.where(self._of_candidates >= 0, self._pairs, -1)])


def _of_choices(compute: Callable[[_Choices], Floats], fineness: int, batch: FeatureBatch) -> Floats:
    return compute(batch.shared(_Choices, fineness))


def _applies(fineness: int, data: Dataset, task: TaskSpec) -> bool:
    return lists_own_items(data, task) and fineness < len(_groupings(data))


def _has_choices(fineness: int, data: Dataset, task: TaskSpec) -> bool:
    policy = data.events.policy
    return policy.allows_repeats and policy.timing is not Timing.NONE and _applies(fineness, data, task)


def _has_trend(fineness: int, data: Dataset, task: TaskSpec) -> bool:
    return has_dates(data, task) and _applies(fineness, data, task)


def _for_grouping(fineness: int) -> list[Feature]:
    group = f"its group {fineness + 1}"
    applies, has_choices = partial(_applies, fineness), partial(_has_choices, fineness)
    choices = {
        f"own baskets with {group}": _Choices.occasions,
        f"share of own baskets with {group}": _Choices.share,
        f"times passed over in {group}": _Choices.passed_over,
        f"loyalty in {group}": _Choices.loyalty,
    }
    return [
        *(
            Feature(f"own events in {group}, half-life {one:g}", partial(_interest, fineness, one), applies)
            for one in _HALF_LIVES
        ),
        *(Feature(name, partial(_of_choices, compute, fineness), has_choices) for name, compute in choices.items()),
        Feature(
            f"purchases per buyer in {group}", partial(_of_group, group_purchases_per_buyer, fineness), has_choices
        ),
        Feature(
            f"trend of {group}",
            partial(_of_group, group_trend, fineness),
            partial(_has_trend, fineness),
            needs_cut=True,
        ),
    ]


FEATURES = [replace(one, reads_items=False) for fineness in range(_MOST_GROUPINGS) for one in _for_grouping(fineness)]
