"""What a ranker learns from: its panel's view of held-out data, which no member was trained on."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from hoplight.data.arrays import Bools, Floats, Ints
from hoplight.data.dataset import Dataset
from hoplight.data.ragged import Ragged
from hoplight.evaluation.exams import Exam, PairExam, RankingExam
from hoplight.models.contract import Queries
from hoplight.recommender.ranking import blocks_of, shortlist
from hoplight.workflows.auto.panel import Panel
from hoplight.workflows.auto.ranker import Lessons
from hoplight.workflows.auto.signals import Signals

_QUERIES_AT_ONCE = 512
_HIDDEN_SHARE = 0.1
_MOST_ROWS = 3_500_000


@dataclass(frozen=True)
class Sheet:
    """Some groups of rows. `pretended` marks those in which items stand in for new ones, and `wanted` counts each
    group's relevant items, in the pool or not. Groups that ask the same question have the same key."""

    features: Floats
    labels: Bools
    sizes: Ints
    wanted: Ints
    pretended: Bools
    keys: Ints


def joined(sheets: list[Sheet], pooled: bool) -> tuple[Lessons, Sheet]:
    """Empties `sheets` as it goes, so that the features are never held twice."""
    parts = {
        name: np.concatenate([getattr(sheet, name) for sheet in sheets]) for name in list(Sheet.__annotations__)[1:]
    }
    features, end = np.empty((len(parts["labels"]), sheets[0].features.shape[1]), np.float32), len(parts["labels"])
    while sheets:
        own = sheets.pop().features
        features[end - len(own) : end], end = own, end - len(own)
    whole = Sheet(features, **parts)
    return Lessons(features, whole.labels, Ragged.from_lengths(whole.sizes, np.arange(len(features))), pooled), whole


def sheets_of(panel: Panel, exam: Exam, pool: int, rng: np.random.Generator) -> list[Sheet]:
    assert panel.signals is not None
    if isinstance(exam, PairExam):
        return [_from_pairs(panel, panel.signals, exam)]
    assert isinstance(exam, RankingExam)
    queries, data = replace(exam.requests.queries, task=panel.task), panel.signals.data
    rows = rng.permutation(np.flatnonzero(panel.can_answer(queries)))
    asked = queries.take(rows), exam.requests.banned.take(rows), exam.relevant.take(rows)
    sheets = list(_from_lists(panel, panel.signals, pool, *asked, data.catalogue.everything, False))
    if panel.hides_new_items:
        sheets += _with_hidden_items(panel, data, pool, *asked, rng)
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
    keys = pairs.queries.users[pairs.rows[usable]] * len(signals.data.catalogue) + pairs.items[usable]
    sizes = np.ones(len(usable), np.int64) if exam.is_pooled else np.unique(exam.groups[usable], return_counts=True)[1]
    return Sheet(
        features,
        exam.truth[usable].astype(np.bool_),
        sizes,
        sizes,
        np.zeros(len(sizes), np.bool_),
        keys[np.cumsum(sizes) - sizes],
    )


def _from_lists(
    panel: Panel,
    signals: Signals,
    pool: int,
    queries: Queries,
    banned: Ragged,
    relevant: Ragged,
    permitted: Ints,
    pretended: bool,
) -> Iterator[Sheet]:
    """Each query's pool, if it holds a relevant item."""
    count, kept_rows = len(signals.data.catalogue), 0
    retrievers = panel.retrievers(pool, signals)
    askers = np.where(queries.users >= 0, queries.users, np.arange(len(queries)))
    retrievers = retrievers[-1:] if permitted.size < count else retrievers
    for start in range(0, len(queries), _QUERIES_AT_ONCE):
        rows = np.arange(start, min(start + _QUERIES_AT_ONCE, len(queries)))
        candidates, wanted = (
            shortlist(retrievers, queries.take(rows), banned.take(rows), permitted, count),
            relevant.take(rows),
        )
        keys = np.arange(len(rows))[:, None] * (count + 1) + candidates
        labels = np.isin(keys, wanted.rows * (count + 1) + wanted.values) & (candidates >= 0)
        useful = labels.any(axis=1)
        if useful.any():
            is_real = candidates[useful] >= 0
            features = panel.features(queries.take(rows[useful]), candidates[useful].clip(0), signals)[is_real]
            yield Sheet(
                features,
                labels[useful][is_real],
                is_real.sum(axis=1),
                wanted.lengths[useful],
                np.full(useful.sum(), pretended),
                askers[rows[useful]],
            )
            kept_rows += len(features)
        if kept_rows > _MOST_ROWS:
            return


def _with_hidden_items(
    panel: Panel, data: Dataset, pool: int, queries: Queries, banned: Ragged, relevant: Ragged, rng: np.random.Generator
) -> Iterator[Sheet]:
    """Some items lose all their events.

    They are then ranked among the others, and among themselves by all their likes.
    """
    is_hidden = np.append((rng.random(len(data.catalogue)) < _HIDDEN_SHARE) & ~data.events.is_new, False)
    if not is_hidden.any():
        return
    signals = Signals.compute(data.with_events(~is_hidden[data.events.ints("item")]), panel.task)
    lost = queries.items.followed_by(relevant)
    queries = replace(queries, items=queries.items.filter(~is_hidden[queries.items.values]))
    rows = np.flatnonzero(panel.can_answer(queries))
    some = rows[: len(rows) // 2]
    yield from _from_lists(
        panel,
        signals,
        pool,
        queries.take(some),
        banned.take(some),
        relevant.take(some),
        data.catalogue.everything,
        True,
    )
    lost, hidden = lost.filter(is_hidden[lost.values]).take(rows), np.flatnonzero(is_hidden)[None]
    yield from _from_lists(panel, signals, 2 * pool, queries.take(rows), Ragged.empty(len(rows)), lost, hidden, True)
