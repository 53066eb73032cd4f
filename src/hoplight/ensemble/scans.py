"""Scoring the catalogue once for both retrieval and ranking."""

from typing import Any

import numpy as np

from hoplight.data.arrays import Floats, Ints
from hoplight.data.queries import QueryBatch
from hoplight.data.ragged import Ragged
from hoplight.models.base.model import Model


class KeptScan:
    """A member's `score` for the span of one batch. Once it has scored every item, it looks the scores up."""

    _scores: Floats

    def __init__(self, member: Model[Any]) -> None:
        self._member = member
        self._starts: Ragged | None = None

    def covers(self, queries: QueryBatch) -> bool:
        """A generator's copy of the batch excludes other items, and starts from the very same."""
        return queries.items is self._starts

    def score(self, queries: QueryBatch, candidates: Ints) -> Floats:
        everything = self._member.data.catalogue.everything
        if not self.covers(queries):
            if len(candidates) > 1 or 2 * candidates.size < everything.size:
                return self._member.score(queries, candidates)
            self._scores = self._member.score(queries, everything)
            self._starts = queries.items
        if candidates is everything:
            return self._scores
        if len(candidates) == 1:
            return np.asarray(self._scores.take(candidates[0], axis=1))
        return np.take_along_axis(self._scores, candidates, axis=1)
