"""The rule that a practitioner would write first: what they had before, weighted by recency."""

import numpy as np

from hoplight.data.appending import padded
from hoplight.data.arrays import Arrays, Bools, Floats, Ints
from hoplight.data.queries import QueryBatch
from hoplight.data.ragged import Ragged
from hoplight.features.evidence import Evidence
from hoplight.features.own_items import OwnItems
from hoplight.models.baselines.base import Baseline, Grid
from hoplight.models.baselines.config import Repeat
from hoplight.models.baselines.popular import decayed_likers


class RepeatModel(Baseline[Repeat]):
    """`score(u, i) = Σ_e rate(e) · 0.5 ** (age(e) / half_life) + popularity · recent(i)`.

    `e` runs over the user's events on `i`, and `rate(e)` is the share of such events that a conversion follows.
    `recent` is the item's popularity in the last horizon or so, from 0 to 1.
    """

    general_reason = "popular"

    def grids(self) -> dict[str, Grid]:
        return {
            "half_life": ((0.1, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 64.0), 5),
            "popularity": ((0.001, 0.01, 0.03, 0.1, 0.3, 1.0, 2.0, 4.0), 3),
        }

    def react_to(self, option: str) -> None:
        """Both options apply when it scores."""

    def compute(self) -> None:
        policy = self.data.events.policy
        likers = decayed_likers(self.data.events, policy.horizon / policy.span / 2)[:-1]
        self._recent = (likers / max(likers.max(), 1e-9)).astype(np.float32)

    def take_items(self) -> None:
        self._recent = padded(self._recent, len(self.data.catalogue))

    def score(self, queries: QueryBatch, candidates: Ints) -> Floats:
        own_items = OwnItems.of(self.data.events, queries)
        sums = own_items.promise(self.option("half_life")).astype(np.float32)
        weight = np.float32(self.option("popularity"))
        if len(candidates) > 1 or candidates.size < len(self._recent) / 2:
            own_sums = np.append(sums, np.float32(0))[own_items.places(candidates)]
            return np.asarray(weight * self._recent[candidates] + own_sums)
        scores = np.tile(weight * self._recent, (len(queries), 1))
        scores[own_items.pair_rows, own_items.pair_items] += sums
        return scores if candidates is self.data.catalogue.everything else scores.take(candidates[0], axis=1)

    def shortlist(self, queries: QueryBatch, count: int) -> Ragged | None:
        if not self.option("popularity"):
            return None
        own_items = OwnItems.of(self.data.events, queries)
        met = Ragged.from_rows(own_items.pair_rows, own_items.pair_items, len(queries))
        return met.followed_by(self.leaders(self._recent, count, len(queries)))

    def can_answer(self, queries: QueryBatch) -> Bools:
        return (queries.items.lengths > 0) & ((queries.users >= 0) | (queries.request_events.items.lengths > 0))

    def explain(self, query: QueryBatch, items: Ints) -> list[list[Evidence]]:
        own_items = OwnItems(self.data.events, query)
        return [own_items.evidence(pair) for pair in own_items.places(items[None])[0].tolist()]

    def state(self) -> Arrays:
        return {"recent": self._recent}

    def restore(self, state: Arrays) -> None:
        self._recent = state["recent"]
