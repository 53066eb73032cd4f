"""The stage between ranking and the cut to k, at which a site's own rules shape a list."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from hoplight.data.arrays import Bools, Ints
from hoplight.data.catalogue import Catalogue
from hoplight.data.queries import QueryBatch
from hoplight.data.ragged import Ragged
from hoplight.ensemble.scoring import SCORES_AT_ONCE
from hoplight.errors import HoplightError
from hoplight.query import ListOptions
from hoplight.recommender.filters import values_of
from hoplight.recommender.result import Lists


@dataclass(frozen=True)
class Rules:
    """A cap: a list holds at `most` so many items for each of their `values`."""

    values: Ragged
    most: int

    @classmethod
    def read(cls, catalogue: Catalogue, options: ListOptions) -> Self | None:
        """None if the request has no rules."""
        cap = options.get("at_most")
        if cap is None:
            return None
        name, _, count = cap.rpartition("=")
        if not name.strip() or not count.strip().isdecimal() or int(count) < 1:
            raise HoplightError(
                f"Cannot read the cap {cap!r}. Write it like director=2, for at most two by one director."
            )
        return cls(values_of(catalogue, name.strip()), int(count))

    def applied(self, rank: Callable[[QueryBatch, int], Lists], queries: QueryBatch, permitted: Ints, k: int) -> Lists:
        """Lists of `k` under the rules. It has `rank` look ever deeper, until each list is full."""
        lists = rank(queries, k)
        rows = np.arange(len(queries))
        depth = 4 * k
        while len(rows):
            for block in np.array_split(rows, min(len(rows), 1 + len(rows) * depth // SCORES_AT_ONCE)):
                deep = rank(queries.take(block), depth)
                for row, items, scores in zip(block, deep.items, deep.scores, strict=True):
                    kept = np.flatnonzero(self._within_cap(items))[:k]
                    lists.items[row] = -1
                    lists.items[row, : len(kept)] = items[kept]
                    lists.scores[row, : len(kept)] = scores[kept]
            rows = rows[(lists.items[rows, -1] < 0) & (depth < permitted.shape[1])]
            depth *= 8
        return lists

    def _within_cap(self, ranked: Ints) -> Bools:
        """Goes down one list, and passes over each item that would give one of its values too many items."""
        counts: dict[int, int] = {}
        kept = np.zeros(len(ranked), np.bool_)
        for place, item in enumerate(ranked[ranked >= 0].tolist()):
            values = self.values[item].tolist()
            if all(counts.get(value, 0) < self.most for value in values):
                kept[place] = True
                counts.update((value, counts.get(value, 0) + 1) for value in values)
        return kept
