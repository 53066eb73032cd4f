"""What a ranker learns from: its panel's view of held-out data, which no member was trained on."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace

import numpy as np
import torch

from hoplight.data.arrays import Bools, Floats, Ints
from hoplight.data.dataset import Dataset
from hoplight.data.queries import QueryBatch
from hoplight.data.ragged import Ragged
from hoplight.evaluation.exams import Exam, PairExam, RankingExam
from hoplight.recommender.ranking import blocks_of, shortlist
from hoplight.training.loop import in_batches
from hoplight.training.run import Run
from hoplight.workflows.auto.panel import Panel, blank_ranker
from hoplight.workflows.auto.ranker import Lessons
from hoplight.workflows.auto.signals import Signals

_QUERIES_AT_ONCE = 512
_FOLDS = 5
_MOST_ROWS = 3_500_000
_MEASURED_ROWS = 100_000


@dataclass(frozen=True)
class Sheet:
    """Some groups of rows. `pretended` marks those in which items stand in for new ones, and `wanted` counts each
    group's relevant items, in the pool or not. A ranker is judged on one of the `folds`, and learns from the rest."""

    features: Floats
    labels: Bools
    sizes: Ints
    wanted: Ints
    pretended: Bools
    folds: Ints


def joined(sheets: list[Sheet], pooled: bool) -> tuple[Lessons, Sheet]:
    """Empties `sheets`. The one that it gives has, of the features, only the best member's score."""
    parts = {
        field.name: np.concatenate([getattr(sheet, field.name) for sheet in sheets]) for field in fields(Sheet)[1:]
    }
    whole = Sheet(np.concatenate([sheet.features[:, :1] for sheet in sheets]), **parts)
    end, start = len(whole.labels), blank_ranker(sheets[0].features.shape[1])
    start.measure(np.concatenate([sheet.features[:: 1 + end // _MEASURED_ROWS] for sheet in sheets]))
    # This is the largest array of a fit, and within ±8 half precision loses nothing that matters.
    standard = torch.empty(end, sheets[0].features.shape[1], dtype=torch.float16)
    while sheets:
        own = torch.from_numpy(sheets.pop().features)
        standard[end - len(own) : end], end = start.standardised(own), end - len(own)
    groups = Ragged.from_lengths(whole.sizes, np.arange(len(standard)))
    return Lessons(start, standard, whole.labels, groups, pooled), whole


def sheets_of(panel: Panel, exam: Exam, pool: int, run: Run) -> list[Sheet]:
    assert panel.signals is not None
    rng = run.rng
    if isinstance(exam, PairExam):
        return [_from_pairs(panel, panel.signals, exam)]
    assert isinstance(exam, RankingExam)
    queries, data = exam.queries.as_task(panel.task), panel.signals.data
    questions = _Questions(queries, exam.queries.excluded, exam.relevant, rng.permutation(len(queries)) % _FOLDS)
    questions = questions.take(rng.permutation(len(queries)))
    sheets = list(_from_lists(panel, panel.signals, pool, questions, data.catalogue.everything))
    # Each fold hides its own items, or the ranker would learn those items by heart and still seem right.
    lots = rng.integers(2 * _FOLDS, size=len(data.catalogue))
    for fold in range(_FOLDS * panel.hides_new_items):
        if not run.out_of_time:
            own = questions.take(np.flatnonzero(questions.folds == fold))
            sheets += _with_hidden_items(panel, data, pool, own, (lots == fold) & ~data.events.is_new)
    return sheets


def _from_pairs(panel: Panel, signals: Signals, exam: PairExam) -> Sheet:
    pairs = exam.pairs
    usable = np.flatnonzero(panel.can_answer(pairs.queries)[pairs.rows] & (pairs.items >= 0))
    usable = usable[np.argsort(exam.groups[usable], kind="stable")]
    places, parts = [np.zeros(0, np.int64)], []
    for queries, candidates, layout in blocks_of(replace(pairs, rows=pairs.rows[usable], items=pairs.items[usable])):
        parts.append(panel.features(queries, candidates, signals)[layout >= 0])
        places.append(layout[layout >= 0])
    features = np.vstack(parts or [np.zeros((0, 1), np.float32)])[np.argsort(np.concatenate(places))]
    # A row that comes up in two rounds falls on the same side in both.
    folds = (pairs.queries.users[pairs.rows[usable]] + pairs.items[usable]) % _FOLDS
    sizes = np.ones(len(usable), np.int64) if exam.is_pooled else np.unique(exam.groups[usable], return_counts=True)[1]
    labels = exam.truth[usable].astype(np.bool_)
    return Sheet(features, labels, sizes, sizes, np.zeros(len(sizes), np.bool_), folds[np.cumsum(sizes) - sizes])


@dataclass(frozen=True)
class _Questions:
    queries: QueryBatch
    banned: Ragged
    relevant: Ragged
    folds: Ints

    def take(self, rows: Ints) -> "_Questions":
        return _Questions(self.queries.take(rows), self.banned.take(rows), self.relevant.take(rows), self.folds[rows])


def _from_lists(panel: Panel, signals: Signals, pool: int, questions: _Questions, permitted: Ints) -> Iterator[Sheet]:
    """Each query's pool, if it holds a relevant item."""
    count, kept_rows = len(signals.data.catalogue), 0
    retrievers = panel.retrievers(pool, signals)
    retrievers = retrievers[-1:] if permitted.size < count else retrievers
    for rows in in_batches(np.flatnonzero(panel.can_answer(questions.queries)), _QUERIES_AT_ONCE):
        asked = questions.take(rows)
        candidates, wanted = shortlist(retrievers, asked.queries, asked.banned, permitted, count), asked.relevant
        labels = wanted.holds(candidates)
        if len(useful := np.flatnonzero(labels.any(axis=1))):
            is_real, pretended = candidates[useful] >= 0, np.full(len(useful), signals is not panel.signals)
            features = panel.features(asked.queries.take(useful), candidates[useful].clip(0), signals)[is_real]
            sizes = is_real.sum(axis=1)
            yield Sheet(
                features, labels[useful][is_real], sizes, wanted.lengths[useful], pretended, asked.folds[useful]
            )
            kept_rows += len(features)
        if kept_rows > _MOST_ROWS:
            return


def _with_hidden_items(
    panel: Panel, data: Dataset, pool: int, questions: _Questions, is_hidden: Bools
) -> Iterator[Sheet]:
    """Some items lose all their events. They are then ranked among the others, and among themselves."""
    if not is_hidden.any() or not len(questions.folds):
        return
    signals = Signals.compute(data.with_events(~is_hidden[data.events.ints("item")]), panel.task)
    histories, is_hidden = questions.queries.items, np.append(is_hidden, False)
    questions = replace(
        questions, queries=replace(questions.queries, items=histories.filter(~is_hidden[histories.values]))
    )
    yield from _from_lists(
        panel, signals, pool, questions.take(np.arange(0, len(histories), 2)), data.catalogue.everything
    )
    lost = histories.followed_by(questions.relevant)
    among_new = replace(questions, banned=Ragged.empty(len(lost)), relevant=lost.filter(is_hidden[lost.values]))
    yield from _from_lists(panel, signals, 2 * pool, among_new, np.flatnonzero(is_hidden)[None])
