"""What each query's user has done with each item before: the arrays behind repeat and funnel features."""

from functools import cached_property

import numpy as np

from hoplight.data.arrays import Bools, Floats, Ints
from hoplight.data.events import Events
from hoplight.data.histories import event_ages, user_events
from hoplight.data.kernels import kernel
from hoplight.data.kinds import Kind, shows_interest
from hoplight.data.policy import HOUR, SECOND, Timing
from hoplight.data.queries import QueryBatch
from hoplight.features.evidence import Evidence

_LONGEST_PAUSE_IN_A_BASKET = HOUR // 2


class OwnItems:
    """A batch's events, grouped into pairs of a query and an item.

    Attributes:
        lists: The `E` events, query by query and oldest first. `rows`, `kinds`, `ages` and `pairs` lie beside them.
        pair_rows: Each of the `P` pairs' query, and `pair_items` its item.
    """

    def __init__(self, events: Events, queries: QueryBatch) -> None:
        self.events = events
        self.lists = user_events(events, queries)
        self.rows = self.lists.items.rows
        self.kinds = self.lists.kinds
        self.ages = event_ages(events, queries, self.lists)
        self._keys, self.pairs = np.unique(self.rows * events.item_count + self.lists.items.values, return_inverse=True)
        self.pair_rows, self.pair_items = np.divmod(self._keys, events.item_count)
        self.query_count = len(queries)

    @classmethod
    def of(cls, events: Events, queries: QueryBatch) -> "OwnItems":
        """The one that all who ask about this batch share."""
        known: OwnItems | None = queries.known.get(cls)
        if known is None or known.events is not events:
            known = queries.known[cls] = cls(events, queries)
        return known

    def places(self, candidates: Ints) -> Ints:
        """Each candidate's pair, or -1: `B × C`."""
        keys = np.arange(self.query_count)[:, None] * self.events.item_count + candidates
        places = np.searchsorted(self._keys, keys)
        return np.where(np.concatenate((self._keys, [-1]))[places] == keys, places, -1)

    def pair_sums(self, values: Floats | Bools) -> Floats:
        return np.asarray(np.bincount(self.pairs, values, len(self._keys)), np.float64)

    def query_sums(self, values: Floats | Bools) -> Floats:
        return np.asarray(np.bincount(self.rows, values, self.query_count), np.float64)

    def pair_least(self, values: Floats | Ints, chosen: Bools) -> Floats:
        """NaN for a pair with no chosen event."""
        return _least(self.pairs, len(self._keys), np.asarray(values, np.float64), chosen)

    def pair_most(self, values: Floats | Ints, chosen: Bools) -> Floats:
        return -self.pair_least(-values, chosen)

    def query_least(self, values: Floats, chosen: Bools) -> Floats:
        return _least(self.rows, self.query_count, np.asarray(values, np.float64), chosen)

    def query_most(self, values: Floats, chosen: Bools) -> Floats:
        return -self.query_least(-values, chosen)

    @cached_property
    def is_interest(self) -> Bools:
        return shows_interest(self.kinds)

    @cached_property
    def opens_basket(self) -> Bools:
        """Which events are the first conversion of their occasion."""
        places = np.flatnonzero(self.kinds == Kind.CONVERSION)
        times, sessions = self.lists.times[places], self.lists.records["session"][places]
        timing = self.events.policy.timing
        pause = _LONGEST_PAUSE_IN_A_BASKET if timing is Timing.CLOCK else 0
        is_apart = (times[1:] > times[:-1] + pause) | (self.rows[places][1:] != self.rows[places][:-1])
        if timing is Timing.NONE:
            is_apart |= (sessions[1:] != sessions[:-1]) | (sessions[1:] < 0)
        opens = np.zeros(len(self.kinds), np.bool_)
        opens[places] = np.append(True, is_apart)[: len(places)]
        return opens

    @cached_property
    def basket_counts(self) -> Floats:
        """For each query."""
        return self.query_sums(self.opens_basket)

    @cached_property
    def later_baskets(self) -> Floats:
        """For each event, how many of its user's baskets came after its own."""
        return np.asarray(self.basket_counts.cumsum()[self.rows] - self.opens_basket.cumsum())

    @cached_property
    def is_purchase(self) -> Bools:
        """The conversions, with an item counted once in a basket."""
        places = np.flatnonzero(self.kinds == Kind.CONVERSION)
        _, firsts = np.unique(self.pairs[places] << 32 | self.later_baskets[places].astype(np.int64), return_index=True)
        is_first = np.zeros(len(self.kinds), np.bool_)
        is_first[places[firsts]] = True
        return is_first

    def is_kind(self, kind: Kind) -> Bools:
        return self.is_purchase if kind is Kind.CONVERSION else np.asarray(self.kinds == kind)

    @cached_property
    def usual_gaps(self) -> Floats:
        """For each pair, the mean horizons between its purchases, or NaN."""
        stretch = self.pair_most(self.ages, self.is_purchase) - self.pair_least(self.ages, self.is_purchase)
        gap_counts = self.pair_sums(self.is_purchase) - 1
        return np.asarray(stretch / np.where(gap_counts > 0, gap_counts, np.nan))

    def promise(self, half_life: float) -> Floats:
        """For each pair, its events, each weighted by how often such an event leads to a target, and by its age."""
        rates, ages = self._promising
        return self.pair_sums(rates * np.exp2(ages / -half_life))

    @cached_property
    def _promising(self) -> tuple[Floats, Floats]:
        is_counted = self.is_purchase | (self.is_interest & (self.kinds != Kind.CONVERSION))
        rates = self.events.conversion_rates[self.lists.records["name"]] if self.events.policy.meanings else 1.0
        # Counted from the user's own latest event, so that the scores of someone long away do not vanish.
        ages = self.ages - np.fmax(self.query_least(self.ages, is_counted), 0)[self.rows]
        return is_counted * rates, np.maximum(ages, 0)

    def evidence(self, pair: int, weight: float = 1.0) -> list[Evidence]:
        """What the user last did with the item."""
        places = np.flatnonzero((self.pairs == pair) & self.is_interest)
        if not len(places):
            return []
        purchases = int(self.is_purchase[places].sum())
        intents = places[self.kinds[places] == Kind.INTENT]
        is_open_intent = len(intents) > 0 and not (self.kinds[places[places > intents[-1]]] == Kind.CONVERSION).any()
        policy = self.events.policy
        if is_open_intent:
            name = [*policy.meanings, "basket"][self.lists.records["name"][intents[-1]]]
            is_cart = any(word in name for word in ("cart", "basket", "bag", "checkout", "product_added"))
            return [Evidence.of_item("in_cart" if is_cart else "saved", weight)]
        if not purchases:
            return [Evidence.of_item("viewed", weight)]
        gap = self.usual_gaps[pair] * policy.horizon / SECOND if policy.timing is Timing.CLOCK else None
        return [Evidence.converted_before(purchases, gap, weight)]


@kernel
def _least(groups: Ints, size: int, values: Floats, chosen: Bools) -> Floats:
    found = np.full(size, np.nan)
    for at in range(len(groups)):
        if chosen[at]:
            found[groups[at]] = np.fmin(found[groups[at]], values[at])
    return found


def activities(events: Events, queries: QueryBatch) -> Floats:
    """For each query, the log of how much its user has done lately."""
    past = user_events(events, queries)
    weights = shows_interest(past.kinds) * np.exp2(-event_ages(events, queries, past) / 2)
    return np.asarray(np.log(np.bincount(past.items.rows, weights, len(queries)) + 0.1))
