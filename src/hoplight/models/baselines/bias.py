"""User and item offsets, which are also the fallback for ratings."""

from collections.abc import Callable

import numpy as np

from hoplight.data.appending import padded
from hoplight.data.arrays import Arrays, Bools, Floats, Ints
from hoplight.data.blocks import slices, sums_by_key
from hoplight.data.queries import QueryBatch
from hoplight.models.baselines.base import Baseline, Grid
from hoplight.models.baselines.config import Bias
from hoplight.tables.long_columns import filtered

_SWEEPS = 12


class BiasModel(Baseline[Bias]):
    """`rating(u, i) = mean + b_u + b_i`, by ridge regression. User -1 and item -1 have no offset."""

    general_reason = "rated_highly"

    def grids(self) -> dict[str, Grid]:
        return {"l2": ((0.5, 1.5, 5.0, 15.0, 50.0), 2)}

    def compute(self) -> None:
        events = self.data.events
        is_rated = events.rows["rating"].is_not_null()
        users, items, ratings = (
            filtered(events.rows[name], is_rated).to_numpy() for name in ("owner", "item", "rating")
        )
        mean = ratings.mean() if len(ratings) else np.mean(events.scale or 0)
        ones = np.broadcast_to(1, len(ratings))
        user_counts = sums_by_key(users, ones, events.owner_count + 1) + self.option("l2")
        item_counts = sums_by_key(items, ones, events.item_count + 1) + self.option("l2")

        def offsets(ids: Ints, counts: Floats, residuals: Callable[[slice], Floats]) -> Floats:
            sums = np.zeros(len(counts))
            for block in slices(len(ids)):
                np.add.at(sums, ids[block], residuals(block))
            return sums / counts

        self._users: Floats = np.zeros(len(user_counts))
        for _ in range(_SWEEPS):
            self._items = mean + offsets(items, item_counts, lambda at: ratings[at] - mean - self._users[users[at]])
            self._users = offsets(users, user_counts, lambda at: ratings[at] - self._items[items[at]])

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
