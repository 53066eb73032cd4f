"""User and item offsets, which are also the fallback for ratings."""

import numpy as np
import polars as pl

from hoplight.data.appending import padded
from hoplight.data.arrays import Arrays, Bools, Floats, Ints
from hoplight.data.queries import QueryBatch
from hoplight.models.baselines.base import Baseline, Grid
from hoplight.models.baselines.config import Bias

_SWEEPS = 12


class BiasModel(Baseline[Bias]):
    """`rating(u, i) = mean + b_u + b_i`, by ridge regression. User -1 and item -1 have no offset."""

    general_reason = "rated_highly"

    def grids(self) -> dict[str, Grid]:
        return {"l2": ((0.5, 1.5, 5.0, 15.0, 50.0), 2)}

    def compute(self) -> None:
        events = self.data.events
        rated = events.rows.filter(pl.col("rating").is_not_null())
        users, items, ratings = (rated[name].to_numpy() for name in ("owner", "item", "rating"))
        mean = ratings.mean() if len(ratings) else np.mean(events.scale or 0)

        def offsets(ids: Ints, residuals: Floats, size: int) -> Floats:
            return np.bincount(ids, residuals, size + 1) / (np.bincount(ids, minlength=size + 1) + self.option("l2"))

        self._users: Floats = np.zeros(events.owner_count + 1)
        for _ in range(_SWEEPS):
            self._items = mean + offsets(items, ratings - mean - self._users[users], events.item_count)
            self._users = offsets(users, ratings - self._items[items], events.owner_count)

    def take_items(self) -> None:
        self._items = padded(self._items, len(self.data.catalogue) + 1, self._items[-1])

    def can_answer(self, queries: QueryBatch) -> Bools:
        return queries.users >= 0

    def score(self, queries: QueryBatch, candidates: Ints) -> Floats:
        return (self._users[queries.users, None] + self._items[candidates]).astype(np.float32)

    def state(self) -> Arrays:
        return {"users": self._users, "items": self._items}

    def restore(self, state: Arrays) -> None:
        self._users = state["users"]
        self._items = state["items"]
