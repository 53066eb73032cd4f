"""How a ranker's order changes when some of a query's items are taken away."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain, compress
from typing import TypeAlias

import numpy as np

from hoplight.data.arrays import Bools, Floats, Ints
from hoplight.data.kernels import kernel
from hoplight.data.queries import QueryBatch
from hoplight.data.ragged import Ragged
from hoplight.ensemble.ensemble import Ensemble
from hoplight.ensemble.inputs import inputs_from_items, ranker_inputs, scored_without_padding
from hoplight.features.evidence import MOST_REASONS

Sources: TypeAlias = tuple[int, ...]
"""Some of a query's items."""

_LONGEST_HISTORY = 300
_USUAL_SHARE = 0.85
_LARGEST_FRACTION = 0.999


class Removals:
    """What a few listed `items` lose without some sources. The `field` holds them and their rivals, best first.

    Its methods take an item by its place in `items`.
    """

    _whole: Floats

    def __init__(self, items: list[int], field: Ints) -> None:
        self.items = items
        self.field = field
        self._columns = [field.tolist().index(item) for item in items]
        self._weights: dict[Sources, list[float]] = {}
        self._falls: dict[int, Floats] = {}
        self._usual_losses: list[float] = []

    def unmeasured(self, removals: Iterable[Sources]) -> list[Sources]:
        """At first, they begin with the removal of nothing."""
        return sorted({(), *removals} - self._weights.keys())

    def note(self, removals: list[Sources], scores: Floats) -> None:
        """Takes the field's scores under each of the `unmeasured` removals."""
        if not self._weights:
            self._whole = scores[0]
        falls = self._whole - scores
        places_lost = self._places(scores) - self._places(self._whole[None])
        # The last of the field can only lose score.
        places_lost = np.where(np.equal(self.items, self.field[-1]), falls[:, -1:] > 0, places_lost)
        falls -= np.sort(falls, axis=1)[:, len(self.field) // 2, None]
        fractions = np.fmin(np.tanh(falls[:, self._columns], dtype=np.float64), _LARGEST_FRACTION)
        weights = np.where(fractions > 0, np.maximum(places_lost, 0) + fractions, 0)
        self._weights.update(zip(removals, weights.tolist(), strict=True))
        self._falls.update((sources[0], row) for sources, row in zip(removals, falls, strict=True) if len(sources) == 1)
        in_order = np.sort([self._weights[(source,)] for source in self._falls] or weights, axis=0)
        self._usual_losses = np.floor(in_order[int(_USUAL_SHARE * (len(in_order) - 1))]).tolist()

    def weight(self, place: int, sources: Sources) -> float:
        """The places lost, plus a fraction for the score lost beyond what the field loses. 0 if there is none."""
        return self._weights[sources][place]

    def moves(self, place: int, sources: Sources) -> bool:
        return self.weight(place, sources) >= 1

    def stands_out(self, place: int, sources: Sources) -> bool:
        """Whether it loses more places than it does without most single sources. In a near tie, any would cost one."""
        return self.weight(place, sources) >= self._usual_losses[place] + 1

    def weightiest(self, place: int, sources: Iterable[int] | None = None) -> list[int]:
        """Of these single sources, or of all that have been measured, the few that raise the item most."""
        weights = {source: self._weights[(source,)][place] for source in (self._falls if sources is None else sources)}
        in_order = sorted(weights, key=weights.__getitem__, reverse=True)
        return [source for source in in_order[:MOST_REASONS] if weights[source]]

    def closing_the_gap(self, place: int) -> list[int]:
        """Those whose falls, added up, would bring the item nearest to a rival below it, or furthest under one."""
        column = self._columns[place]
        sources = [source for source in self._falls if self._weights[(source,)][place]]
        if len(sources) <= MOST_REASONS or column == len(self.field) - 1:
            return self.weightiest(place)
        falls = np.array([self._falls[source] for source in sources])
        closings = falls[:, column, None] - falls[:, column + 1 :]
        best = np.argsort(-closings, axis=0, kind="stable")[:MOST_REASONS]
        rival = (np.take_along_axis(closings, best, axis=0).sum(axis=0) + self._whole[column + 1 :]).argmax()
        return [sources[row] for row in best[:, rival].tolist()]

    def _places(self, scores: Floats) -> Ints:
        return np.asarray((scores[:, None] > scores[:, self._columns, None]).sum(axis=2))


class Rescorer:
    """Scores each query's field again, as if it started from other items. The inputs that cannot change are kept."""

    def __init__(self, ensemble: Ensemble, queries: QueryBatch, fields: Sequence[Ints]) -> None:
        assert ensemble.ranker is not None
        assert ensemble.statistics is not None
        self._members, self._ranker, self._statistics = ensemble.members, ensemble.ranker, ensemble.statistics
        # A query is scored again for every removal, so a long history has only its end.
        starts = queries.items.latest(_LONGEST_HISTORY)
        self.queries = replace(queries, items=starts, excluded=Ragged.empty(len(queries)))
        self._fields = np.maximum(_as_ragged([field.tolist() for field in fields]).padded(), 0)
        self._varies = inputs_from_items(self._ranker.input_names, self._members)
        self._kept = self._inputs(~self._varies, self.queries, self._fields)

    def measure(self, wanted: Iterable[tuple[Removals, Iterable[Sources]]]) -> None:
        """Scores each query's field without each of its sources, all in one batch."""
        pending = [(row, one, one.unmeasured(removals)) for row, (one, removals) in enumerate(wanted)]
        if not (pending := [(row, one, removals) for row, one, removals in pending if removals]):
            return
        counts = [len(removals) for _, _, removals in pending]
        rows = np.repeat([row for row, _, _ in pending], counts)
        copies = self.queries.take(rows)
        removed = _as_ragged([sources for _, _, removals in pending for sources in removals])
        is_kept = _is_kept(copies.items.offsets, copies.items.values, removed.offsets, removed.values)
        without = replace(copies, items=copies.items.filter(is_kept))
        fields = self._fields[rows]
        inputs = np.empty((len(self._varies), *fields.shape), np.float32)
        inputs[~self._varies] = self._kept.take(rows, axis=1)
        inputs[self._varies] = self._inputs(self._varies, without, fields)
        scores = scored_without_padding(self._ranker.score, inputs.transpose(1, 2, 0), fields)
        for (_, one, removals), their_scores in zip(pending, np.split(scores, np.cumsum(counts)[:-1]), strict=True):
            one.note(removals, their_scores[:, : len(one.field)])

    def _inputs(self, is_wanted: Bools, queries: QueryBatch, fields: Ints) -> Floats:
        """`F × B × C`."""
        names = list(compress(self._ranker.input_names, is_wanted))
        return ranker_inputs(names, self._members, self._statistics, queries, fields, {}).transpose(2, 0, 1)


@kernel
def _is_kept(offsets: Ints, items: Ints, removed_offsets: Ints, removed: Ints) -> Bools:
    """`Ragged.among` sorts, and so takes many times as long for these few."""
    is_kept = np.ones(len(items), np.bool_)
    for row in range(len(offsets) - 1):
        for item in removed[removed_offsets[row] : removed_offsets[row + 1]]:
            for at in range(offsets[row], offsets[row + 1]):
                is_kept[at] &= items[at] != item
    return is_kept


def _as_ragged(rows: Sequence[Sequence[int]]) -> Ragged:
    lengths = np.array([len(row) for row in rows], np.int64)
    return Ragged.from_lengths(lengths, np.fromiter(chain.from_iterable(rows), np.int64))
