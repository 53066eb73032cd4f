"""Features of a user's own past with an item: how often and how lately they viewed it, wanted it and bought it."""

from collections.abc import Callable
from functools import partial

import numpy as np

from hoplight.data.arrays import Floats, Ints
from hoplight.data.dataset import Dataset
from hoplight.data.kinds import Kind
from hoplight.data.policy import Timing
from hoplight.data.tasks import TaskSpec
from hoplight.features.base import Condition, Feature, FeatureBatch
from hoplight.features.own_items import OwnItems, firsts_of_runs

_HALF_LIVES = (0.1, 0.5, 2.0, 8.0)
"""In horizons."""
_BASKET_DECAYS = (0.6, 0.9)
_PERIOD = 0.5
_PERIOD_HALF_LIFE = 6.0
_SOON = 0.01
_NOUNS = {Kind.VIEW: "views", Kind.INTENT: "intents", Kind.CONVERSION: "purchases"}


def lists_own_items(data: Dataset, task: TaskSpec) -> bool:
    """Whether a user's own items compete for a place in their list."""
    events = data.events
    asks_users = (task.ranks_items and task.starts_from_user) or (task.starts_from_basket and events.has_users)
    return asks_users and (events.policy.allows_repeats or events.has_weaker_kinds)


def _of_kind(kind: Kind, needs_time: bool = False) -> Condition:
    def applies(data: Dataset, task: TaskSpec) -> bool:
        events = data.events
        if not lists_own_items(data, task) or (needs_time and events.policy.timing is Timing.NONE):
            return False
        return events.policy.allows_repeats if kind is Kind.CONVERSION else bool((events.kinds == kind).any())

    return applies


def _timed(data: Dataset, task: TaskSpec) -> bool:
    return lists_own_items(data, task) and data.events.policy.timing is not Timing.NONE


def _funnel(data: Dataset, task: TaskSpec) -> bool:
    return lists_own_items(data, task) and data.events.has_weaker_kinds


def own_items(batch: FeatureBatch) -> OwnItems:
    return OwnItems.of(batch.data.events, batch.queries)


def own_item_places(batch: FeatureBatch) -> Ints:
    return batch.shared(own_items).places(batch.candidates)


def _pair_feature(name: str, compute: Callable[[OwnItems], Floats], applies: Condition, absent: float = 0.0) -> Feature:
    """`compute` gives a value for each pair. An item that the user never met gets `absent`."""
    last = np.array([absent], np.float32)

    def at_candidates(batch: FeatureBatch) -> Floats:
        values = np.concatenate((compute(batch.shared(own_items)), last), dtype=np.float32)
        return values.take(batch.shared(own_item_places))

    return Feature(name, at_candidates, applies, reads_items=False)


def _user_feature(name: str, compute: Callable[[OwnItems], Floats], applies: Condition) -> Feature:
    return Feature(name, lambda batch: compute(batch.shared(own_items))[:, None], applies, reads_items=False)


def _log_time(horizons: Floats) -> Floats:
    return np.asarray(np.log(horizons + _SOON))


def _decayed(kind: Kind, half_life: float, past: OwnItems) -> Floats:
    return np.asarray(past.is_kind(kind) * past.decays(half_life))


def _count(kind: Kind, half_life: float, past: OwnItems) -> Floats:
    return np.log1p(past.pair_sums(_decayed(kind, half_life, past)))


def _user_count(kind: Kind, half_life: float, past: OwnItems) -> Floats:
    return np.log1p(past.query_sums(_decayed(kind, half_life, past)))


def _since_latest(kind: Kind, past: OwnItems) -> Floats:
    return _log_time(past.pair_least(past.ages, past.is_kind(kind)))


def _since_first(past: OwnItems) -> Floats:
    return _log_time(past.pair_most(past.ages, past.is_interest))


def _events_since(past: OwnItems) -> Floats:
    return np.log1p(past.pair_least(past.lists.items.ages, past.is_interest))


def _before_latest_event(past: OwnItems) -> Floats:
    """The time from the user's latest event on the item to their latest of all."""
    user_ages = past.query_least(past.ages, past.is_interest)[past.pair_rows]
    return _log_time(past.pair_least(past.ages, past.is_interest) - user_ages)


def _share_of_promise(past: OwnItems) -> Floats:
    promise = past.promise(2.0)
    return np.asarray(promise / (np.bincount(past.pair_rows, promise)[past.pair_rows] + 1e-9))


def _overdue(past: OwnItems) -> Floats:
    return _log_time(past.pair_least(past.ages, past.is_purchase)) - _log_time(past.usual_gaps)


def _basket_share(past: OwnItems) -> Floats:
    return np.asarray(past.purchase_counts / (past.basket_counts[past.pair_rows] + 1))


def _basket_share_since_first(past: OwnItems) -> Floats:
    return np.asarray(past.purchase_counts / (past.pair_most(past.later_baskets, past.is_purchase) + 2))


def _recent_basket_share(decay: float, past: OwnItems) -> Floats:
    weights = np.exp2(past.later_baskets * np.log2(decay))
    return np.asarray(
        past.pair_sums(past.is_purchase * weights)
        / (past.query_sums(past.opens_basket * weights)[past.pair_rows] + 0.5)
    )


def _period_share(past: OwnItems) -> Floats:
    """Of the periods in which the user bought anything, the share with the item. Three purchases in one count once."""
    periods = np.trunc(past.ages / _PERIOD)
    weights = np.exp2(-periods * _PERIOD / _PERIOD_HALF_LIFE)
    of_user = past.query_sums(weights * firsts_of_runs(past.rows, past.query_count, periods, past.is_purchase))
    of_pair = past.pair_sums(weights * firsts_of_runs(past.pairs, len(past.pair_rows), periods, past.is_purchase))
    return np.asarray(of_pair / (of_user[past.pair_rows] + 0.5))


def _baskets_since(past: OwnItems) -> Floats:
    return np.log1p(past.pair_least(past.later_baskets, past.is_purchase))


def _relative_quantity(past: OwnItems) -> Floats:
    """The log of the user's usual quantity of the item, beside their usual quantity of anything."""
    logs = np.log(np.maximum(past.lists.records["quantity"], 1e-3)) * past.is_purchase
    of_user = past.query_sums(logs) / np.maximum(past.query_sums(past.is_purchase), 1)
    return np.asarray(past.pair_sums(logs) / np.maximum(past.purchase_counts, 1) - of_user[past.pair_rows])


def _user_repeat_share(past: OwnItems) -> Floats:
    purchases = past.query_sums(past.is_purchase)
    items = np.bincount(past.pair_rows, past.purchase_counts > 0, past.query_count)
    return np.asarray((purchases - items + 0.2) / (purchases + 1))


def _user_funnel_share(kind: Kind, past: OwnItems) -> Floats:
    """Of the items that the user bought, the share that have an event of this kind too."""
    is_bought = past.purchase_counts > 0
    has_both = is_bought & (past.pair_sums(past.is_kind(kind)) > 0)
    counts = [np.bincount(past.pair_rows, flags, past.query_count) for flags in (has_both, is_bought)]
    return np.asarray((counts[0] + 0.25) / (counts[1] + 1))


def _for_kind(kind: Kind, noun: str) -> list[Feature]:
    timed = _of_kind(kind, needs_time=True)
    features = [
        _pair_feature(f"own {noun} of it", partial(_count, kind, np.inf), _of_kind(kind)),
        *(
            _pair_feature(f"own {noun} of it, half-life {one:g}", partial(_count, kind, one), timed)
            for one in _HALF_LIVES
        ),
        _pair_feature(f"time since own {noun} of it", partial(_since_latest, kind), timed, np.nan),
        _user_feature(f"user's {noun}", partial(_user_count, kind, np.inf), lists_own_items),
        _user_feature(f"user's {noun} lately", partial(_user_count, kind, 1.0), _timed),
    ]
    if kind is not Kind.CONVERSION:
        features.append(
            _user_feature(f"user's purchases with {noun}", partial(_user_funnel_share, kind), _of_kind(kind))
        )
    return features


_REPEATS = _of_kind(Kind.CONVERSION)
_TIMED_REPEATS = _of_kind(Kind.CONVERSION, needs_time=True)
FEATURES = [
    *(one for kind, noun in _NOUNS.items() for one in _for_kind(kind, noun)),
    _pair_feature("is the user's own", lambda past: np.minimum(past.pair_sums(past.is_interest), 1), lists_own_items),
    _pair_feature("own events on it, weighted", lambda past: past.promise(2.0), _funnel),
    _pair_feature("its share of own events", _share_of_promise, lists_own_items),
    _pair_feature("own events on it taken back", lambda past: past.pair_sums(past.is_kind(Kind.VOID)), lists_own_items),
    _pair_feature("time since first own event on it", _since_first, _timed, np.nan),
    _pair_feature("own events since", _events_since, _timed, np.nan),
    _pair_feature("time from it to the user's latest", _before_latest_event, _timed, np.nan),
    _pair_feature("usual gap", lambda past: _log_time(past.usual_gaps), _TIMED_REPEATS, np.nan),
    _pair_feature("time since over usual gap", _overdue, _TIMED_REPEATS, np.nan),
    _pair_feature("share of own baskets", _basket_share, _REPEATS),
    _pair_feature("share of own baskets since the first", _basket_share_since_first, _REPEATS),
    *(
        _pair_feature(f"share of own baskets, decay {decay:g}", partial(_recent_basket_share, decay), _REPEATS)
        for decay in _BASKET_DECAYS
    ),
    _pair_feature("share of own periods", _period_share, _TIMED_REPEATS),
    _pair_feature("own baskets since", _baskets_since, _REPEATS, np.nan),
    _pair_feature("own quantity of it", _relative_quantity, _REPEATS),
    _user_feature("user's baskets", lambda past: np.log1p(past.basket_counts), lists_own_items),
    _user_feature(
        "user's basket size",
        lambda past: np.log((past.query_sums(past.is_purchase) + 1) / (past.basket_counts + 1)),
        _REPEATS,
    ),
    _user_feature("user's repeat share", _user_repeat_share, _REPEATS),
    _user_feature(
        "time since user's latest", lambda past: _log_time(past.query_least(past.ages, past.is_interest)), _timed
    ),
    _user_feature(
        "time since user's first", lambda past: _log_time(past.query_most(past.ages, past.is_interest)), _timed
    ),
]
