"""How a ranker's order changes when some of a query's items are taken away."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain
from typing import TypeAlias

import numpy as np

from hoplight.data.arrays import Floats, Ints
from hoplight.data.queries import QueryBatch
from hoplight.data.ragged import Ragged
from hoplight.features.evidence import MOST_REASONS, Evidence
from hoplight.models.base.model import Scorer

Sources: TypeAlias = tuple[int, ...]
"""Some of a query's items."""


class Removals:
    """What a few listed `items` of the query in `row` lose without some sources.

    The `field` holds them and their rivals, best first.
    """

    def __init__(self, row: int, items: list[int], field: Ints) -> None:
        self.row = row
        self.items = items
        self.field = field
        self._columns = [field.tolist().index(item) for item in items]
        self._whole: Floats | None = None
        self._weights: dict[Sources, dict[int, float]] = {}
        self._is_moved: dict[Sources, dict[int, bool]] = {}

    def unmeasured(self, removals: Iterable[Sources]) -> list[Sources]:
        """At first, they begin with the removal of nothing."""
        return sorted({(), *removals} - self._weights.keys())

    def note(self, removals: list[Sources], scores: Floats) -> None:
        """Takes the field's scores under each of the `unmeasured` removals."""
        if self._whole is None:
            self._whole = scores[0]
        places_lost = self._places(scores) - self._places(self._whole[None])
        falls = self._whole - scores
        own_falls = falls[:, self._columns] - np.median(falls, axis=1, keepdims=True)
        # The places lost, plus a fraction that grows with the score lost beyond what the field loses.
        weights = np.maximum(places_lost, 0) + np.tanh(np.fmax(own_falls, 0), dtype=np.float64)
        # The last of the field can only lose score.
        is_moved = np.where(np.equal(self.items, self.field[-1]), falls[:, -1:] > 0, places_lost > 0)
        for sources, their_weights, flags in zip(removals, weights.tolist(), is_moved.tolist(), strict=True):
            self._weights[sources] = dict(zip(self.items, their_weights, strict=True))
            self._is_moved[sources] = dict(zip(self.items, flags, strict=True))

    def telling(self, item: int, ties: list[Evidence]) -> list[Evidence]:
        """The ties that raise the item, the weightiest first."""
        weighed = [(self._weights[tie.source,][item], tie) for tie in ties]
        weightiest = sorted(weighed, key=lambda pair: -pair[0])[:MOST_REASONS]
        return [replace(tie, weight=weight) for weight, tie in weightiest if weight > 0]

    def moves(self, item: int, sources: Sources) -> bool:
        """Whether the item loses a place without the sources."""
        return self._is_moved[sources][item]

    def _places(self, scores: Floats) -> Ints:
        return np.asarray((scores[:, None] > scores[:, self._columns, None]).sum(axis=2))


def measure(score: Scorer, queries: QueryBatch, wanted: Iterable[tuple[Removals, Iterable[Sources]]]) -> None:
    """Scores each one's field without each of its sources, all in one batch."""
    pending = [(one, missing) for one, removals in wanted if (missing := one.unmeasured(removals))]
    if not pending:
        return
    counts = [len(removals) for _, removals in pending]
    copies = queries.take(np.repeat([one.row for one, _ in pending], counts))
    removed = _as_ragged([sources for _, removals in pending for sources in removals])
    fields = np.maximum(_as_ragged([one.field.tolist() for one, _ in pending]).padded(), 0)
    without = replace(copies, items=copies.items.filter(~copies.items.among(removed)))
    scores = score(without, fields.repeat(counts, axis=0))
    for (one, removals), their_scores in zip(pending, np.split(scores, np.cumsum(counts)[:-1]), strict=True):
        one.note(removals, their_scores[:, : len(one.field)])


def _as_ragged(rows: Sequence[Sequence[int]]) -> Ragged:
    lengths = np.array([len(row) for row in rows], np.int64)
    return Ragged.from_lengths(lengths, np.fromiter(chain.from_iterable(rows), np.int64))
