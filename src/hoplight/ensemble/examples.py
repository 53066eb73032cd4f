"""Held-out questions as a ranker learns from them: the ensemble's view of data that no member was trained on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import numpy as np
from safetensors.numpy import load, save

from hoplight.data.arrays import Bools, Floats, Ints
from hoplight.data.queries import Pairs, QueryBatch
from hoplight.data.ragged import Ragged
from hoplight.ensemble.candidates import Generator, pooled
from hoplight.ensemble.ensemble import Ensemble, new_item_generator
from hoplight.ensemble.inputs import ranks_new_items_by_content
from hoplight.ensemble.scoring import blocks_of
from hoplight.ensemble.shared_statistics import compute_in_turns
from hoplight.features.base import Statistics
from hoplight.training.run import Run
from hoplight.training.sharing import shared_out

FOLDS = 5
_QUERIES_AT_ONCE = 512
_MOST_ROWS = 3_500_000
_MOST_COLD_QUERIES = 5000


@dataclass(frozen=True)
class RankerBatch:
    """Groups of candidates that compete with each other, such as one query's.

    Attributes:
        inputs: `rows × F`.
        labels: Which rows are relevant.
        sizes: Each group's rows.
        relevant_counts: Each group's relevant items, among its candidates or not.
        folds: Each group's fold. A ranker is judged on one, and learns from the rest.
        is_for_training: Whether its groups are never judged on, being from an earlier moment or simulated.
    """

    inputs: Floats
    labels: Bools
    sizes: Ints
    relevant_counts: Ints
    folds: Ints
    is_for_training: bool = False


def _encoded(batch: RankerBatch | None) -> bytes:
    parts = {} if batch is None else vars(batch)
    return save({name: np.ascontiguousarray(part) for name, part in parts.items() if isinstance(part, np.ndarray)})


def _decoded(message: bytes) -> RankerBatch | None:
    arrays: dict[str, Any] = load(message)
    return RankerBatch(**arrays) if arrays else None


class Examples(Protocol):
    """Held-out questions with their answers, each in one of the `folds`."""

    @property
    def folds(self) -> Ints: ...
    @property
    def is_pointwise(self) -> bool: ...
    def batches(self, ensemble: Ensemble, names: list[str], run: Run) -> Iterator[RankerBatch]: ...
    def cold_batches(self, ensemble: Ensemble, names: list[str], run: Run) -> Iterator[RankerBatch]:
        """With some items treated as new, so that the ranker learns what to make of those."""


@dataclass(frozen=True)
class LabelledPairs:
    """Pairs that were clicked or not. Those of one impression share a number in `groups`."""

    pairs: Pairs
    labels: Bools
    groups: Ints
    is_pointwise: bool

    @property
    def folds(self) -> Ints:
        """A row that comes up in two splits falls on the same side in both."""
        by_row = (self.pairs.queries.users[self.pairs.rows] + self.pairs.items) % FOLDS
        if self.is_pointwise:
            return by_row
        _, firsts, places = np.unique(self.groups, return_index=True, return_inverse=True)
        return np.asarray(by_row[firsts][places])

    def batches(self, ensemble: Ensemble, names: list[str], run: Run) -> Iterator[RankerBatch]:
        usable = np.flatnonzero(ensemble.can_answer(self.pairs.queries)[self.pairs.rows] & (self.pairs.items >= 0))
        usable = usable[np.argsort(self.groups[usable], kind="stable")]
        if not len(usable):
            return
        inputs = np.empty((len(usable), len(names)), np.float32)
        for queries, candidates, layout in blocks_of(self.pairs.filter(usable)):
            inputs[layout[layout >= 0]] = ensemble.inputs(names, queries, candidates)[layout >= 0]
        _, sizes = np.unique(usable if self.is_pointwise else self.groups[usable], return_counts=True)
        yield RankerBatch(inputs, self.labels[usable], sizes, sizes, self.folds[usable][np.cumsum(sizes) - sizes])

    def cold_batches(self, ensemble: Ensemble, names: list[str], run: Run) -> Iterator[RankerBatch]:
        return iter(())


@dataclass(frozen=True)
class LabelledLists:
    """Queries, and the items that each one's list should hold."""

    queries: QueryBatch
    relevant: Ragged
    folds: Ints
    offered: Ints
    is_pointwise: bool = False

    def take(self, rows: Ints) -> Self:
        return type(self)(self.queries.take(rows), self.relevant.take(rows), self.folds[rows], self.offered)

    def batches(self, ensemble: Ensemble, names: list[str], run: Run) -> Iterator[RankerBatch]:
        shuffled = self.take(run.rng.permutation(len(self.folds)))
        yield from shuffled._pools(ensemble, names, ensemble.generators(), self.offered)

    def cold_batches(self, ensemble: Ensemble, names: list[str], run: Run) -> Iterator[RankerBatch]:
        shuffled = self.take(run.rng.permutation(len(self.folds))[:_MOST_COLD_QUERIES])
        everything = ensemble.data.catalogue.everything
        assert ensemble.statistics is not None
        if not ranks_new_items_by_content(ensemble.statistics):
            return
        # Each fold hides its own items, or the ranker would learn those items by heart and still seem right.
        lots = run.rng.integers(2 * FOLDS, size=everything.size)
        for fold in range(FOLDS) if ensemble.data.has_many_new_items else [FOLDS - 1]:
            is_hidden = (lots == fold) & ~ensemble.data.events.is_new
            if is_hidden.any() and (shuffled.folds == fold).any() and not run.out_of_time:
                in_fold = shuffled.take(np.flatnonzero(shuffled.folds == fold))
                for batch in in_fold._with_simulated_cold_items(ensemble, names, is_hidden):
                    yield replace(batch, is_for_training=True)

    def _pools(
        self, ensemble: Ensemble, names: list[str], generators: Sequence[Generator], permitted: Ints
    ) -> Iterator[RankerBatch]:
        """Each query's candidates, if a relevant item is among them."""

        def pools_of(rows: Ints) -> RankerBatch | None:
            some = self.take(rows)
            candidates = pooled([one.generate(ensemble.data, some.queries, permitted, 1, False) for one in generators])
            labels = some.relevant.holds(candidates)
            if not len(useful := np.flatnonzero(labels.any(axis=1))):
                return None
            is_real = candidates[useful] >= 0
            inputs = ensemble.inputs(names, some.queries.take(useful), candidates[useful].clip(0))[is_real]
            counts = some.relevant.lengths[useful]
            return RankerBatch(inputs, labels[useful][is_real], is_real.sum(axis=1), counts, some.folds[useful])

        answered = np.flatnonzero(ensemble.can_answer(self.queries))
        blocks = [answered[start : start + _QUERIES_AT_ONCE] for start in range(0, len(answered), _QUERIES_AT_ONCE)]
        if len(answered):
            compute_in_turns(ensemble, names, self.queries.take(answered[:1]), permitted[:, :1])
        row_count = 0
        for batch in filter(None, shared_out(blocks, pools_of, _encoded, _decoded)):
            yield batch
            row_count += len(batch.labels)
            if row_count > _MOST_ROWS:
                return

    def _with_simulated_cold_items(
        self, ensemble: Ensemble, names: list[str], is_hidden: Bools
    ) -> Iterator[RankerBatch]:
        """Some items lose all their events. They are then ranked among the others, and among themselves."""
        data = ensemble.data
        statistics = Statistics(data.with_events(~is_hidden[data.events.ints("item")]), ensemble.task)
        ensemble = replace(ensemble, statistics=statistics)
        histories = self.queries.items
        without_hidden = replace(self.queries, items=histories.filter(~is_hidden[histories.values]))
        half = replace(self, queries=without_hidden).take(np.arange(0, len(histories), 2))
        yield from half._pools(ensemble, names, ensemble.generators(), self.offered)
        liked = histories.followed_by(self.relevant)
        among_new = replace(
            self,
            queries=replace(without_hidden, excluded=Ragged.empty(len(liked))),
            relevant=liked.filter(np.append(is_hidden, False)[liked.values]),
        )
        generator = new_item_generator(statistics, 2 * ensemble.pool)
        yield from among_new._pools(ensemble, names, [generator], np.flatnonzero(is_hidden)[None])
