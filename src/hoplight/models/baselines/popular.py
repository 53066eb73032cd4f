"""Popularity, which is also every other model's fallback."""

from itertools import dropwhile

import numpy as np

from hoplight import scratch
from hoplight.data.appending import padded
from hoplight.data.arrays import Arrays, Bools, Floats, Ints
from hoplight.data.blocks import blockwise, sums_by_key
from hoplight.data.events import Events
from hoplight.data.kernels import kernel
from hoplight.data.policy import DAY, Timing
from hoplight.data.queries import Moment, QueryBatch
from hoplight.data.ragged import Ragged
from hoplight.features.base import Statistics
from hoplight.features.evidence import Evidence
from hoplight.features.growth import over_later_catalogue
from hoplight.features.traits import trait_lifts
from hoplight.models.baselines.base import Baseline, Grid
from hoplight.models.baselines.config import Popular

_HALF_LIVES = (0.001, 0.003, 0.01, 0.02, 0.04, 0.1, 0.3, 1.0, 10.0)
_USUAL_HALF_LIFE = 0.04
_LEAST_LIKES = 40
_NOTABLE_LIFT = 0.4


def _ages_of_likes(events: Events) -> Floats:
    """As shares of the log's span. What was popular before a long silence is not popular now, so silences count."""
    if not events.policy.timing.is_shared:
        return events.ages_of(events.likes.values)
    # An array that a kernel from numba's cache makes has a dtype of its own, on which `ufunc.at` is 30 times slower.
    ages = scratch.empty(len(events.likes.values), np.float64)
    _fill_ages(events.likes.values, events.times, events.end, float(events.policy.span), ages)
    return ages


@kernel
def _fill_ages(rows: Ints, times: Ints, end: int, span: float, ages: Floats) -> None:
    for at in range(len(rows)):
        ages[at] = min((end - times[np.uint64(rows[at])]) / span, 1.0)


def decayed_likers(events: Events, half_life: float) -> Floats:
    """For each item, and last for an unknown one, the people who like it, weighted by how lately and how much."""
    weights = _ages_of_likes(events)
    weights /= -half_life
    np.exp2(weights, out=weights)
    if events.has_weaker_kinds:
        weights *= events.strongest_interest
    return sums_by_key(events.histories.values, weights, events.item_count + 1)


def _half_lives(events: Events) -> Grid:
    """None is so short that it rests on a handful of likes. The search starts at about an item's own lifetime.

    In news, whatever follows the cut is about items that do not exist before it, so validation may have nothing to say.
    """
    ages, items = _ages_of_likes(events), events.histories.values
    enough = min(_LEAST_LIKES, len(ages))
    half_lives = tuple(dropwhile(lambda one: np.count_nonzero(ages <= one) < enough, _HALF_LIVES))
    debuts = np.zeros(events.item_count)
    np.maximum.at(debuts, items, ages)
    since_debuts = blockwise(lambda some, their_ages: debuts[some] - their_ages, items, ages)
    # Counting is quicker than the median, which matters only where items are short-lived.
    is_short_lived = np.count_nonzero(since_debuts < _USUAL_HALF_LIFE) >= max(1, len(ages) / 2)
    lifetime = np.median(since_debuts, overwrite_input=True) if is_short_lived else 1.0
    return half_lives, min(int(np.searchsorted(half_lives, min(lifetime, _USUAL_HALF_LIFE))), len(half_lives) - 1)


class PopularModel(Baseline[Popular]):
    """`score(i) = log(1 + Σ_people 0.5 ** (age / half_life)) + attributes · lift(i)`.

    Each person counts once, by their latest like of `i`. The lift is among people with the asker's attributes.
    Item -1 scores as one with no likes.
    """

    general_reason = "popular"
    _scores: Floats
    _statistics: Statistics
    _at_moment: tuple[Moment, Floats] | None = None

    def grids(self) -> dict[str, Grid]:
        events = self.data.events
        return {
            "half_life": _half_lives(events) if events.ordered or events.has("time") else ((1.0,), 0),
            "attributes": ((0.0, 0.25, 0.5, 1.0), 3) if len(self.data.people) else ((0.0,), 0),
        }

    def react_to(self, option: str) -> None:
        if option == "half_life":
            self.compute()

    def compute(self) -> None:
        self.restore({"scores": np.log1p(decayed_likers(self.data.events, self.option("half_life")), dtype=np.float32)})

    def take_items(self) -> None:
        self._scores = padded(self._scores, len(self.data.catalogue) + 1)
        self._statistics = over_later_catalogue(self._statistics, self.data)
        self._at_moment = None

    def can_answer(self, queries: QueryBatch) -> Bools:
        return np.ones(len(queries), np.bool_)

    def score(self, queries: QueryBatch, candidates: Ints) -> Floats:
        is_everything = candidates is self.data.catalogue.everything
        scores = self._scores_at(queries.moment)
        scores = scores[None, :-1] if is_everything else scores[candidates]
        if not self.settings.attributes or not len(queries.traits.values):
            has_row_for_each = len(scores) == len(queries)
            return scores.copy() if has_row_for_each else np.broadcast_to(scores, (len(queries), scores.size))
        if is_everything:
            lifts = trait_lifts(self._statistics, queries.traits, candidates)
        else:
            lifts = trait_lifts(self._statistics, queries.traits, np.maximum(candidates, 0)) * (candidates >= 0)
        lifts *= np.float32(self.settings.attributes)
        lifts += scores
        return lifts

    def shortlist(self, queries: QueryBatch, count: int) -> Ragged | None:
        if self.settings.attributes and len(queries.traits.values):
            return None
        return self.leaders(self._scores_at(queries.moment), count, len(queries))

    def explain(self, query: QueryBatch, items: Ints) -> list[list[Evidence]]:
        policy = self.data.events.policy
        # Nine tenths of the weight lies within three half-lives.
        days = 3 * self.option("half_life") * policy.span / DAY if policy.timing is Timing.CLOCK else None
        evidence = [[Evidence.popular(days)] for _ in items]
        traits = query.traits.values
        if self.settings.attributes and len(traits):
            lifts = trait_lifts(self._statistics, Ragged.singles(traits), items[None])
            for place in np.flatnonzero(lifts.max(axis=0) > _NOTABLE_LIFT).tolist():
                name, value = self.data.people.spelled(int(traits[lifts[:, place].argmax()]))
                evidence[place].insert(0, Evidence.popular_among(name, value))
        return evidence

    def state(self) -> Arrays:
        if self.settings.attributes and len(self.data.people):
            # Now, and not at the first query.
            trait_lifts(self._statistics, Ragged.empty(1), np.zeros((1, 1), np.int64))
        return {"scores": self._scores, **self._statistics.state()}

    def restore(self, state: Arrays) -> None:
        self._scores = state["scores"]
        self._statistics = Statistics.restored(
            self.data, self.task, {name: one for name, one in state.items() if name != "scores"}
        )
        self._at_moment = None

    def _scores_at(self, moment: Moment) -> Floats:
        if moment.at is None and moment.live is None:
            return self._scores
        cached = self._at_moment
        if cached is None or cached[0] != moment:
            cached = self._at_moment = moment, np.log1p(self._likers_at(moment), dtype=np.float32)
        return cached[1]

    def _likers_at(self, moment: Moment) -> Floats:
        events, live = self.data.events, moment.live
        if moment.at is not None and moment.at < events.end:
            return decayed_likers(events.filter(events.times <= moment.at), self.option("half_life"))
        likers = np.expm1(self._scores, dtype=np.float64)
        if live is None:
            return likers
        ages = live.ages if moment.at is None else live.ages - max(0, live.end - moment.at)
        half_life = self.option("half_life") * events.policy.span if events.policy.timing is Timing.CLOCK else np.inf
        weights = np.where(ages >= 0, live.interest * np.exp2(-ages.clip(0) / half_life), 0)
        # The stored likes age only while live ones come in. A silence before those says nothing of what is popular.
        aged = likers * np.exp2(-ages.max(initial=0) / half_life)
        return np.asarray(aged + np.bincount(live.items, weights, len(likers)))
