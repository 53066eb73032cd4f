"""Features of how an item sells: its trend, how often it is bought again or returned, and how its views convert.

Each statistic ends with one more value, which is that of an item with no events.
"""

from dataclasses import replace

import numpy as np

from hoplight.data.arrays import Bools, Floats, Ints
from hoplight.data.blocks import slices, sums_by_key
from hoplight.data.dataset import Dataset
from hoplight.data.events import Events
from hoplight.data.kinds import Kind
from hoplight.data.tasks import TaskSpec
from hoplight.features.base import Feature, FeatureBatch, Statistics, item_feature
from hoplight.features.repeats import lists_own_items, own_item_places, own_items
from hoplight.features.user import has_dates

_HALF_LIVES = (0.1, 0.33, 1.0, 4.0)
"""In horizons."""
_PRIOR_EVENTS = 10
_SOON = 0.01
_PERIODS_IN_A_HORIZON = 3
_PERIOD_COUNT = 27
_PRIOR_SALES = 2


def _by_item(events: Events, chosen: Bools) -> Floats:
    return sums_by_key(events.rows["item"].to_numpy(), chosen, events.item_count + 1)


def _chosen(events: Events, kinds: str) -> Bools:
    return events.converted if kinds == "purchases" else events.liked & ~events.converted


def _pairs(events: Events, chosen: Ints) -> tuple[Ints, Ints, Ints]:
    """The distinct owners and items of these rows, and how many rows each such pair has."""
    keys = events.rows["owner"].to_numpy()[chosen].astype(np.int64) << 32 | events.rows["item"].to_numpy()[chosen]
    keys, counts = np.unique(keys, return_counts=True)
    return keys >> 32, keys & 0xFFFFFFFF, counts


def _people(events: Events, chosen: Bools) -> Floats:
    """For each item, the distinct owners of these rows."""
    people = np.zeros(events.item_count + 1)
    for block in events.by_owner.blocks():
        np.add.at(people, events.items_of(block.filter(chosen[block.values])).distinct().values, 1.0)
    return people


def _rate(hits: Floats, tries: Floats) -> Floats:
    """The log of a ratio, drawn towards that of all items where there is little to go by."""
    overall = (hits.sum() + 1) / (tries.sum() + 1)
    return np.asarray(np.log((hits + _PRIOR_EVENTS * overall) / (tries + _PRIOR_EVENTS)), np.float32)


def recent_share(statistics: Statistics, kinds: str, half_life: float) -> Floats:
    """A share and not a count, so that it means the same in a busy season as in a quiet one."""
    events = statistics.data.events
    counts = events.decayed_counts(_chosen(events, kinds), lambda elapsed: np.exp2(-elapsed / half_life))
    return np.asarray(np.log((np.append(counts, 0) + 0.2) / (counts.sum() + 1)), np.float32)


def trend(statistics: Statistics, short: float, long: float) -> Floats:
    return recent_share(statistics, "purchases", short) - recent_share(statistics, "purchases", long)


def _periods(elapsed: Floats) -> Ints:
    """Counted back from the log's end. The last holds all that is older."""
    return np.clip(elapsed * _PERIODS_IN_A_HORIZON, 0, _PERIOD_COUNT - 1).astype(np.int64)


def sales_lifts(statistics: Statistics) -> Floats:
    """`items × periods`: for one who bought the item then, the log of its other sales over what is usual for it."""
    events = statistics.data.events
    items = events.rows["item"].to_numpy()[events.converted]
    sales = np.zeros((len(statistics.data.catalogue), _PERIOD_COUNT), np.float32)
    np.add.at(sales, (items, _periods(events.elapsed[events.converted])), np.float32(1))
    usual = np.outer(sales.sum(axis=1), sales.sum(axis=0)) / max(len(items), 1)
    return np.asarray(np.log((np.maximum(sales - 1, 0) + _PRIOR_SALES) / (usual + _PRIOR_SALES)), np.float32)


def _lift_at_own_purchases(batch: FeatureBatch) -> Floats:
    """What was bought while everyone bought it, as in a promotion, is less of a habit."""
    past, events = batch.shared(own_items), batch.data.events
    periods = _periods(events.horizons_since(past.lists.times, events.end, events.end))
    lifts = batch.statistics.get(sales_lifts)[past.lists.items.values, periods]
    weights = past.is_purchase * past.decays(_HALF_LIVES[-1])
    totals = past.pair_sums(weights)
    means = past.pair_sums(weights * lifts) / np.where(totals > 0, totals, np.nan)
    return np.asarray(np.append(means, np.nan)[batch.shared(own_item_places)])


def time_since_purchase(statistics: Statistics) -> Floats:
    events = statistics.data.events
    least = np.full(events.item_count + 1, events.policy.span / events.policy.horizon)
    items = events.rows["item"].to_numpy()
    for block in slices(len(events)):
        rows = np.flatnonzero(events.converted[block])
        np.minimum.at(least, items[block][rows], events.elapsed[block][rows])
    return np.asarray(np.log(least + _SOON), np.float32)


def repeat_rate(statistics: Statistics) -> Floats:
    """Repeat purchases, beside those that its buyers' habits with other items would lead one to expect."""
    events = statistics.data.events
    rows = events.baskets.values[events.with_id("user")[events.baskets.values]]
    users, items, counts = _pairs(events, rows)
    repeats_per_item = np.bincount(users, counts - 1) / np.maximum(np.bincount(users), 1)
    repeats = np.bincount(items, counts - 1, events.item_count + 1)
    expected = np.bincount(items, repeats_per_item[users], events.item_count + 1)
    return _rate(repeats.astype(np.float64), expected.astype(np.float64))


def purchases_per_buyer(statistics: Statistics) -> Floats:
    events = statistics.data.events
    by_users = events.converted & events.with_id("user")
    return _rate(_by_item(events, by_users), _people(events, by_users))


def buyers(statistics: Statistics) -> Floats:
    events = statistics.data.events
    return np.asarray(np.log1p(_people(events, events.converted)), np.float32)


def conversion_rate(statistics: Statistics) -> Floats:
    events = statistics.data.events
    return _rate(_people(events, events.converted), _people(events, events.liked))


def intent_rate(statistics: Statistics) -> Floats:
    events = statistics.data.events
    return _rate(_people(events, events.kinds == Kind.INTENT), _people(events, events.liked))


def conversion_rate_after_interest(statistics: Statistics) -> Floats:
    events = statistics.data.events
    interested = _people(events, _chosen(events, "interest"))
    return _rate(interested + _people(events, events.converted) - _people(events, events.liked), interested)


def return_rate(statistics: Statistics) -> Floats:
    events = statistics.data.events
    return _rate(
        _by_item(events, events.kinds == Kind.REFUSAL), _by_item(events, events.given_kinds == Kind.CONVERSION)
    )


def _has_repeats(data: Dataset, task: TaskSpec) -> bool:
    return lists_own_items(data, task) and data.events.policy.allows_repeats


def _has_repeats_and_is_small(data: Dataset, task: TaskSpec) -> bool:
    """Finding a large log's baskets takes more memory than the rest of its features."""
    return _has_repeats(data, task) and not data.is_large


def _has_dated_repeats_and_is_small(data: Dataset, task: TaskSpec) -> bool:
    return has_dates(data, task) and _has_repeats_and_is_small(data, task)


def _has_funnel(data: Dataset, task: TaskSpec) -> bool:
    return data.events.has_weaker_kinds


def _has_dated_funnel(data: Dataset, task: TaskSpec) -> bool:
    return has_dates(data, task) and _has_funnel(data, task)


def _has_returns(data: Dataset, task: TaskSpec) -> bool:
    return any((data.events.given_kinds == kind).any() for kind in (Kind.UNDO, Kind.REFUSAL))


_DATED = [
    *(
        item_feature(f"share of {kinds}, half-life {half_life:g}", recent_share, kinds, half_life, applies=applies)
        for kinds, applies in (("purchases", has_dates), ("interest", _has_dated_funnel))
        for half_life in _HALF_LIVES
    ),
    item_feature("trend", trend, 0.33, 1.0, applies=has_dates),
    item_feature("long trend", trend, 1.0, 4.0, applies=has_dates),
    item_feature("time since anyone's purchase", time_since_purchase, applies=has_dates),
    Feature("its sales at own purchases", _lift_at_own_purchases, _has_dated_repeats_and_is_small, reads_items=False),
]
FEATURES = [
    *(replace(one, needs_cut=True) for one in _DATED),
    item_feature("repeat rate", repeat_rate, applies=_has_repeats_and_is_small),
    item_feature("purchases per buyer", purchases_per_buyer, applies=_has_repeats),
    item_feature("buyers", buyers, applies=_has_funnel),
    item_feature("conversion rate", conversion_rate, applies=_has_funnel),
    item_feature("intent rate", intent_rate, applies=_has_funnel),
    item_feature("conversion rate after interest", conversion_rate_after_interest, applies=_has_funnel),
    item_feature("return rate", return_rate, applies=_has_returns),
]
