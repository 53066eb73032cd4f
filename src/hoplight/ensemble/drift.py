"""Keeping probabilities true through an update.

Losses that compare items leave a model's scores free to shift and stretch as it trains on. The drift is measured on
pairs of a user and an item drawn apart, whose labels no update has learned.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from hoplight.data.arrays import Bools, Floats, Ints
from hoplight.data.dataset import Dataset
from hoplight.data.queries import Pairs, QueryBatch
from hoplight.data.tasks import CLICK
from hoplight.ensemble.scoring import score_pairs

_PROBED_OWNERS = 400
_ITEMS_FOR_EACH = 16


class Scoring(Protocol):
    """A model or an ensemble."""

    @property
    def data(self) -> Dataset: ...
    def can_answer(self, queries: QueryBatch) -> Bools: ...
    def score(self, queries: QueryBatch, candidates: Ints) -> Floats: ...


@dataclass(frozen=True)
class Drift:
    """`score after ≈ gain · score before + shift`."""

    gain: float = 1.0
    shift: float = 0.0


def _probes(model: Scoring) -> Pairs | None:
    events = model.data.events
    if not len(events):
        return None
    labelled = np.flatnonzero(events.rows["label"].is_not_null().to_numpy()) if events.has_refusals else len(events)
    rng = np.random.default_rng(0)
    owners = events.filter(rng.choice(labelled, _PROBED_OWNERS)).ints("owner")
    queries = QueryBatch.of(CLICK, events.histories_of(owners), np.where(owners < events.user_count, owners, -1))
    rows = np.flatnonzero(model.can_answer(queries)).repeat(_ITEMS_FOR_EACH)
    return Pairs(queries, rows, events.filter(rng.choice(labelled, len(rows))).ints("item"))


def drift_through(update: Callable[[], None], model: Scoring) -> Drift:
    """Calls `update`, which changes `model`."""
    if (pairs := _probes(model)) is None:
        update()
        return Drift()
    before = score_pairs(model.score, pairs)
    update()
    if not len(pairs.rows) or not before.std() or not model.can_answer(pairs.queries)[pairs.rows].all():
        return Drift()
    after = score_pairs(model.score, pairs)
    gain = float(after.std() / before.std()) or 1.0
    return Drift(gain, float(after.mean() - gain * before.mean()))
