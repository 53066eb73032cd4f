"""Figures for pairs of a person and an item: which kinds a model can give, and its scores turned into them."""

from dataclasses import dataclass

import numpy as np

from hoplight.data.arrays import Bools, Floats
from hoplight.data.policy import Timing
from hoplight.data.queries import Pairs
from hoplight.data.tasks import CLICK, RATING, TaskSpec
from hoplight.ensemble.ensemble import Ensemble
from hoplight.errors import HoplightError
from hoplight.features.own_items import activities
from hoplight.query import PredictionKind
from hoplight.recommender.calibration import Calibration
from hoplight.recommender.pipeline import Pipeline
from hoplight.recommender.storage import ModelMetadata


@dataclass(frozen=True)
class Predictor:
    """A pipeline with its calibrations."""

    pipeline: Pipeline
    metadata: ModelMetadata

    @property
    def kinds(self) -> dict[PredictionKind, str]:
        """The default first, with what each means."""
        pipeline = self.pipeline
        policy = pipeline.data.events.policy
        within = (
            "at their next visit"
            if policy.timing is Timing.ORDER
            else f"within {policy.period_in_words(policy.horizon)}"
        )
        meanings: dict[PredictionKind, str] = {
            "rating": "the rating that the user would give",
            "click": "the probability of a click, if the item is shown",
            "probability": f"the probability that the user converts on the item {within}",
            "score": "a figure from 0 to 1 that orders items, and is no probability",
        }
        kinds: list[PredictionKind] = [] if pipeline.task.predicts_ratings else [self.metadata.calibrated_as, "score"]
        if pipeline.ensemble_for(RATING).task.predicts_ratings:
            kinds.insert(0 if pipeline.prediction_task.predicts_ratings else 1, "rating")
        return {kind: meanings[kind] for kind in kinds}

    def task_behind(self, kind: PredictionKind | None) -> TaskSpec:
        """The task whose model gives this kind of figure."""
        if kind is None:
            return self.pipeline.prediction_task
        if kind not in self.kinds:
            raise HoplightError(
                f"This model cannot give a {kind!r}. It gives: {', '.join(self.kinds)}. A rating needs "
                "ratings, a click needs refusals or impressions, and a probability needs users' events over time."
            )
        return RATING if kind == "rating" else CLICK

    def predictions(self, pairs: Pairs, log_appeal: Floats | None) -> tuple[Floats, Bools]:
        """Each pair's figure, and whether the fallback gave it."""
        events = self.pipeline.data.events
        scores, fell_back = self.pipeline.score_pairs(pairs)
        if pairs.queries.task.predicts_ratings:
            return np.clip(scores.astype(np.float64), *events.scale or (None, None)), fell_back
        calibrate_model, calibrate_fallback = self._calibrations
        activity = activities(events, pairs.queries)[pairs.rows] if calibrate_model.activity else 0.0
        probabilities = np.where(fell_back, calibrate_fallback(scores), calibrate_model(scores, activity))
        if log_appeal is not None:
            raised = probabilities * np.where(pairs.items >= 0, np.exp(log_appeal[pairs.items]), 1)
            probabilities = raised / (raised + 1 - probabilities)
        return probabilities, fell_back

    def log_odds(self, ensemble: Ensemble, scores: Floats) -> Floats:
        """A score with no calibration, such as a ranker's logit or a number of stars, stands for itself."""
        calibrated = (self.pipeline.ensemble_for(CLICK), self.pipeline.fallback)
        for owner, calibration in zip(calibrated, self._calibrations, strict=True):
            if owner.members is ensemble.members:
                return calibration.log_odds(scores)
        return Calibration().log_odds(scores)

    @property
    def _calibrations(self) -> list[Calibration]:
        return [Calibration(**values) for values in self.metadata.calibrations]
