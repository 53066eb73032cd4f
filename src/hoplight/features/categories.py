"""Features of a user's past with the candidate's category, brand and so on."""

from functools import partial

import numpy as np
import polars as pl

from hoplight.data.arrays import Floats, Ints
from hoplight.data.dataset import Dataset
from hoplight.data.tasks import TaskSpec
from hoplight.features.base import Feature, FeatureBatch, Statistics
from hoplight.features.repeats import lists_own_items, own_item_places, own_items

_MOST_GROUPINGS = 4
_LEAST_ITEMS_IN_A_GROUP = 3
_HALF_LIVES = (0.5, 4.0)
"""In horizons."""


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


def _applies(fineness: int, data: Dataset, task: TaskSpec) -> bool:
    return lists_own_items(data, task) and fineness < len(_groupings(data))


FEATURES = [
    Feature(
        f"own events in its group {fineness + 1}, half-life {half_life:g}",
        partial(_interest, fineness, half_life),
        partial(_applies, fineness),
    )
    for fineness in range(_MOST_GROUPINGS)
    for half_life in _HALF_LIVES
]
