"""Keeping probabilities true through an update.

Losses that compare items leave a model's scores free to shift and stretch as it trains on. The drift is measured on
pairs of a user and an item drawn apart, whose labels no update has learned. Where the log has a clock, both come from
its latest horizon, as it is before the update and as it is after.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from hoplight.data.arrays import Bools, Floats, Ints
from hoplight.data.dataset import Dataset
from hoplight.data.events import Events
from hoplight.data.queries import Pairs, QueryBatch
from hoplight.data.tasks import CLICK
from hoplight.ensemble.scoring import score_pairs

_PROBED_OWNERS = 400
_LEAST_PROBED_EVENTS = 1000
_ITEMS_FOR_EACH = 16
_SHIFTING_STEPS = 8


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


def _drawn(events: Events, count: int, rng: np.random.Generator) -> Events:
    """Of the latest rows, if there is a clock."""
    latest = max(_LEAST_PROBED_EVENTS, int(events.is_in_last_horizon.sum()))
    first = max(0, len(events) - latest) if events.policy.timing.is_shared else 0
    return events.filter(rng.integers(first, len(events), size=count))


def _probes(model: Scoring) -> Pairs | None:
    events = model.data.events
    if not len(events):
        return None
    probed = events.filter(events.rows["label"].is_not_null().to_numpy()) if events.has_refusals else events
    rng = np.random.default_rng(0)
    owners = _drawn(probed, _PROBED_OWNERS, rng).ints("owner")
    queries = QueryBatch.of(CLICK, events.histories_of(owners), np.where(owners < events.user_count, owners, -1))
    rows = np.flatnonzero(model.can_answer(queries)).repeat(_ITEMS_FOR_EACH)
    return Pairs(queries, rows, _drawn(probed, len(rows), rng).ints("item")) if len(rows) else None


def drift_through(update: Callable[[], None], model: Scoring) -> Drift:
    """Calls `update`, which changes `model`."""
    pairs = _probes(model)
    before = np.zeros(1) if pairs is None else score_pairs(model.score, pairs)
    update()
    if model.data.events.policy.timing.is_shared:
        # Items fade, and on the same pairs that would pass for drift, a little more each day.
        pairs = _probes(model)
    if pairs is None or not before.std() or not model.can_answer(pairs.queries)[pairs.rows].all():
        return Drift()
    after = score_pairs(model.score, pairs)
    gain = float(after.std() / before.std()) or 1.0
    return Drift(gain, float(after.mean() - gain * before.mean()))


def shifts_to(totals: Floats, log_odds: Floats, groups: Ints, counts: Floats | float = 1.0) -> Floats:
    """For each group of rows, the `b` in `Σ count · σ(log_odds + b) = total`."""
    shifts = np.zeros(len(totals))
    for _ in range(_SHIFTING_STEPS):
        probabilities = np.exp(-np.logaddexp(0, -log_odds - shifts[groups]))
        shifts += np.log(totals / np.bincount(groups, counts * probabilities))
    return shifts
