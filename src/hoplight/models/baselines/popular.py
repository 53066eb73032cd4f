"""Popularity, which is also every other model's fallback."""

import numpy as np

from hoplight.data.arrays import Arrays, Bools, Floats, Ints
from hoplight.data.queries import QueryBatch
from hoplight.models.baselines.base import Baseline, Grid
from hoplight.models.baselines.config import Popular


class PopularModel(Baseline[Popular]):
    """`score(i) = log(1 + Σ likes of i, each weighted by 0.5 ** (age / half_life))`.

    A like's age is the share of the log that follows it. Item -1 scores as one with no likes.
    """

    general_reason = "popular"

    def grids(self) -> dict[str, Grid]:
        timed = self.data.events.ordered or self.data.events.has("time")
        return {"half_life": ((0.01, 0.03, 0.1, 0.3, 1.0, 10.0), 4) if timed else ((1.0,), 0)}

    def compute(self) -> None:
        events = self.data.events
        ages = (1 - events.likes.values / max(1, len(events))) * (events.ordered or events.has("time"))
        weights = events.strengths * np.exp2(ages / -self.option("half_life"))
        self._scores = np.log1p(np.bincount(events.histories.values, weights, events.item_count + 1)).astype(np.float32)

    def can_answer(self, queries: QueryBatch) -> Bools:
        return np.ones(len(queries), np.bool_)

    def score(self, queries: QueryBatch, candidates: Ints) -> Floats:
        return np.broadcast_to(self._scores[candidates], (len(queries), candidates.shape[1]))

    def state(self) -> Arrays:
        return {"scores": self._scores}

    def restore(self, state: Arrays) -> None:
        self._scores = state["scores"]
