"""Keeping a calibration true through an update.

Losses that compare items leave a model's scores free to shift and stretch as it trains on. The drift is measured on
pairs of a user and an item drawn apart, whose labels no update has learned.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hoplight.data.arrays import Bools
from hoplight.data.dataset import Dataset
from hoplight.data.queries import Pairs, QueryBatch
from hoplight.models.contract import Model
from hoplight.recommender.ranking import Ranker, score_pairs
from hoplight.training.run import Run

_PROBED_OWNERS = 400
_ITEMS_FOR_EACH = 16


@dataclass(frozen=True)
class Drift:
    """`score after ≈ gain · score before + shift`."""

    gain: float = 1.0
    shift: float = 0.0


def update_watched(model: Model[Any], data: Dataset, fresh: Bools, run: Run) -> Drift:
    events, rng = model.data.events, np.random.default_rng(0)
    judged = np.flatnonzero(events.rows["label"].is_not_null().to_numpy() | (not events.has_refusals))
    if model.pair_task != "click" or not len(judged):
        model.update(data, fresh, run)
        return Drift()
    owners = events.ints("owner")[rng.choice(judged, _PROBED_OWNERS)]
    queries = QueryBatch.of("click", events.histories.take(owners), np.where(owners < events.user_count, owners, -1))
    rows = np.flatnonzero(model.can_answer(queries)).repeat(_ITEMS_FOR_EACH)
    pairs = Pairs(queries, rows, events.ints("item")[rng.choice(judged, len(rows))])
    before = score_pairs(model.score, pairs)
    model.update(data, fresh, run)
    if not len(rows) or not before.std() or not model.can_answer(queries)[rows].all():
        return Drift()
    after = score_pairs(model.score, pairs)
    gain = float(after.std() / before.std()) or 1.0
    return Drift(gain, float(after.mean() - gain * before.mean()))


def update_calibrated(
    ranker: Ranker, calibrations: list[dict[str, float]], data: Dataset, fresh: Bools, run: Run
) -> list[dict[str, float]]:
    """Updates the model and its fallback, and gives their calibrations moved along with them."""
    moved = []
    for model, own in zip((ranker.model, ranker.fallback), calibrations, strict=True):
        drift = update_watched(model, data, fresh, run)
        moved.append(
            own and own | {"centre": drift.gain * own["centre"] + drift.shift, "spread": drift.gain * own["spread"]}
        )
    return moved
