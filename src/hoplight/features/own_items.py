"""What each query's user has done with each item before: the arrays behind repeat and funnel features."""

from functools import cached_property
from itertools import pairwise
from statistics import median

import numpy as np

from hoplight.data.arrays import Bools, Floats, Ints
from hoplight.data.events import Events
from hoplight.data.histories import event_ages, user_events
from hoplight.data.kernels import as_ints, kernel
from hoplight.data.kinds import Kind, shows_interest
from hoplight.data.policy import AFTER_ALL, HOUR, NO_TIME, SECOND, Timing
from hoplight.data.queries import QueryBatch
from hoplight.data.ragged import Ragged, stable_order
from hoplight.features.evidence import Evidence
from hoplight.nn.scratch import borrowed_zeros

_LONGEST_PAUSE_IN_A_BASKET = HOUR // 2
_LEAST_GAPS_IN_A_RHYTHM = 3
_SHORTEST_RHYTHM = 20 * HOUR
_UNEVENNESS = 1.5
"""A gap is even if it is within this factor of the usual one."""
_LEAST_EVEN_SHARE = 2 / 3
_MOST_MISSED_GAPS = 3
# NumPy takes several times as long to compare with an enum.
_VIEW, _CONVERSION = int(Kind.VIEW), int(Kind.CONVERSION)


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
        self.kinds = np.ascontiguousarray(self.lists.kinds)
        self.ages = event_ages(events, queries, self.lists)
        self.query_count = len(queries)
        items = self.lists.items.values
        self.pairs = np.empty(len(items), np.int64)
        counts = _number_pairs(self.rows, items, stable_order(items), self.query_count, self.pairs)
        self._items = Ragged.from_lengths(counts, np.empty(counts.sum(), np.int64))
        self.pair_rows, self.pair_items = self._items.rows, self._items.values
        self.pair_items[self.pairs] = items
        self._decays: dict[float, Floats] = {}

    @classmethod
    def of(cls, events: Events, queries: QueryBatch) -> "OwnItems":
        """The one that all who ask about this batch share."""
        known: OwnItems | None = queries.known.get(cls)
        if known is None or known.events is not events:
            known = queries.known[cls] = cls(events, queries)
        return known

    def places(self, candidates: Ints) -> Ints:
        """Each candidate's pair, or -1: `B × C`."""
        places = np.empty((self.query_count, candidates.shape[1]), np.int64)
        zeros = borrowed_zeros(self.events.item_count, np.int32)
        _find_pairs(self._items.offsets, self.pair_items, as_ints(candidates), zeros, places)
        return places

    def pair_sums(self, values: Floats | Bools) -> Floats:
        return _sums(self.pairs, len(self.pair_rows), np.asarray(values, np.float64))

    def query_sums(self, values: Floats | Bools) -> Floats:
        return _sums(self.rows, self.query_count, np.asarray(values, np.float64))

    def pair_least(self, values: Floats | Ints, chosen: Bools) -> Floats:
        """NaN for a pair with no chosen event."""
        return _least(self.pairs, len(self.pair_rows), np.asarray(values, np.float64), chosen)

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
        places = np.flatnonzero(self.kinds == _CONVERSION)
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
        return firsts_of_runs(self.pairs, len(self.pair_rows), self.later_baskets, self.kinds == _CONVERSION)

    @cached_property
    def purchase_counts(self) -> Floats:
        """For each pair."""
        return self.pair_sums(self.is_purchase)

    def decays(self, half_life: float) -> Floats:
        """For each event, what is left of it after its age."""
        if half_life not in self._decays:
            self._decays[half_life] = np.exp2(self.ages / -half_life)
        return self._decays[half_life]

    def is_kind(self, kind: Kind) -> Bools:
        return self.is_purchase if kind is Kind.CONVERSION else np.asarray(self.kinds == int(kind))

    @cached_property
    def usual_gaps(self) -> Floats:
        """For each pair, the mean horizons between its purchases, or NaN."""
        stretch = self.pair_most(self.ages, self.is_purchase) - self.pair_least(self.ages, self.is_purchase)
        gap_counts = self.purchase_counts - 1
        return np.asarray(stretch / np.where(gap_counts > 0, gap_counts, np.nan))

    def promise(self, half_life: float) -> Floats:
        """For each pair, its events, each weighted by how often such an event leads to a target, and by its age."""
        rates, ages = self._promising
        return self.pair_sums(rates * np.exp2(ages / -half_life))

    @cached_property
    def _promising(self) -> tuple[Floats, Floats]:
        is_counted = self.is_purchase | (self.is_interest & (self.kinds != _CONVERSION))
        rates = self.events.conversion_rates[self.lists.records["name"]] if self.events.policy.meanings else 1.0
        # Counted from the user's own latest event, so that the scores of someone long away do not vanish.
        ages = self.ages - np.fmax(self.query_least(self.ages, is_counted), 0)[self.rows]
        return is_counted * rates, np.maximum(ages, 0)

    def evidence(self, pair: int, weight: float = 1.0) -> list[Evidence]:
        """What the user last did with the item."""
        places = np.flatnonzero(self.pairs == pair)
        places = places[self.is_interest[places]]
        if not len(places):
            return []
        decided = [place for place in places.tolist() if self.kinds.item(place) != _VIEW]
        if not decided:
            return [Evidence.of_item("viewed", weight)]
        if self.kinds.item(decided[-1]) != _CONVERSION:
            name = [*self.events.policy.meanings, "basket"][self.lists.records["name"][decided[-1]]]
            is_cart = any(word in name for word in ("cart", "basket", "bag", "checkout", "product_added"))
            return [Evidence.of_item("in_cart" if is_cart else "saved", weight)]
        purchases = places[self.is_purchase[places]]
        return [Evidence.converted_before(len(purchases), self._rhythm(purchases), weight)]

    def _rhythm(self, purchases: Ints) -> float | None:
        """The seconds between these purchases, if they come at about even gaps of a day or more, and still do."""
        policy = self.events.policy
        if policy.timing is not Timing.CLOCK or len(purchases) <= _LEAST_GAPS_IN_A_RHYTHM:
            return None
        times = [time for time in self.lists.times[purchases].tolist() if NO_TIME < time < AFTER_ALL]
        gaps = [later - earlier for earlier, later in pairwise(times)]
        if len(gaps) < _LEAST_GAPS_IN_A_RHYTHM or (usual := median(gaps)) < _SHORTEST_RHYTHM:
            return None
        even_share = sum(1 / _UNEVENNESS <= gap / usual <= _UNEVENNESS for gap in gaps) / len(gaps)
        has_lapsed = self.ages[purchases[-1]] * policy.horizon > _MOST_MISSED_GAPS * usual
        return None if even_share < _LEAST_EVEN_SHARE or has_lapsed else usual / SECOND


@kernel
def _number_pairs(rows: Ints, items: Ints, by_item: Ints, query_count: int, pairs: Ints) -> Ints:
    """Numbers each event's pair, in the order of queries and then of items. Counts each query's pairs."""
    counts = np.zeros(query_count, np.int64)
    latest_items = np.full(query_count, -1)
    for at in by_item:
        row = rows[at]
        counts[row] += items[at] != latest_items[row]
        latest_items[row] = items[at]
        pairs[at] = counts[row] - 1
    starts = counts.cumsum() - counts
    for at in range(len(pairs)):
        pairs[at] += starts[rows[at]]
    return counts


@kernel
def _find_pairs(offsets: Ints, items: Ints, candidates: Ints, zeros: Ints, places: Ints) -> None:
    for row in range(len(places)):
        for pair in range(offsets[row], offsets[row + 1]):
            zeros[items[pair]] = pair + 1
        for at, item in enumerate(candidates[row % len(candidates)]):
            places[row, at] = zeros[item] - 1 if 0 <= item < len(zeros) else -1
        for pair in range(offsets[row], offsets[row + 1]):
            zeros[items[pair]] = 0


@kernel
def firsts_of_runs(groups: Ints, size: int, values: Floats, chosen: Bools) -> Bools:
    """The chosen events whose value differs from that of the chosen one before them in their group."""
    latest = np.full(size, np.nan)
    is_first = np.zeros(len(groups), np.bool_)
    for at in range(len(groups)):
        if chosen[at]:
            is_first[at] = values[at] != latest[groups[at]]
            latest[groups[at]] = values[at]
    return is_first


@kernel
def _sums(groups: Ints, size: int, values: Floats) -> Floats:
    sums = np.zeros(size)
    for at in range(len(groups)):
        sums[groups[at]] += values[at]
    return sums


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
