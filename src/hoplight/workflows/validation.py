"""Holding out a part of the data, and fitting one model whose choices are made on it."""

from dataclasses import asdict, dataclass, field, replace

import numpy as np

from hoplight.data.arrays import Bools
from hoplight.data.dataset import Dataset
from hoplight.data.events import SESSION_GAP
from hoplight.data.tasks import TaskSpec
from hoplight.ensemble.ensemble import Ensemble
from hoplight.ensemble.scoring import score_pairs
from hoplight.evaluation.evaluators import Evaluator, evaluator_for
from hoplight.models.base.settings import Settings
from hoplight.models.registry import create, model_settings
from hoplight.recommender.calibration import Calibration
from hoplight.recommender.pipeline import Pipeline, prediction_task
from hoplight.recommender.recommender import Recommender
from hoplight.recommender.storage import ModelMetadata
from hoplight.training.run import Run


@dataclass(frozen=True)
class Validation:
    """The data to train on, the events that it lacks, and an evaluator on those. With too little data it lacks none."""

    train: Dataset
    held_out: Bools
    evaluator: Evaluator | None


@dataclass(frozen=True)
class Fitted:
    """An ensemble of `validation.train`. `unseen` has those of the held-out questions that it has not learned from."""

    ensemble: Ensemble
    validation: Validation
    unseen: Evaluator | None
    importances: dict[str, float] = field(default_factory=dict)


def validation_for(
    data: Dataset, settings: Settings, task: TaskSpec, rng: np.random.Generator, queries: int | None = None
) -> Validation:
    gap = settings.pause_between_sessions() or SESSION_GAP
    split = task.split.for_validation(data, int(rng.integers(2**32)), queries or task.validation_queries, gap)
    evaluator = evaluator_for(task, split.train, split.test)
    if len(evaluator) and split.train.events.liked.any():
        return Validation(split.train, split.held_out, evaluator)
    return Validation(data, np.zeros(len(data.events), np.bool_), None)


def fit_alone(
    data: Dataset, settings: Settings, task: TaskSpec, evaluator: Evaluator | None, run: Run, device: str = "cpu"
) -> Recommender:
    """One model of `data`, with its choices made and its probabilities calibrated on `evaluator`."""
    model = create(settings, data, task, device)
    recommender = Recommender(Pipeline((Ensemble.of(model),), fallback_for(data, [task], run)), ModelMetadata())
    model.fit(replace(run, validate=None if evaluator is None else lambda: evaluator.objective(recommender)))
    if evaluator is not None:
        calibrate(recommender, evaluator, run.rng)
    return recommender


def fallback_for(data: Dataset, tasks: list[TaskSpec], run: Run) -> Ensemble:
    fallback = create(model_settings(prediction_task(tasks).baselines[0]), data, tasks[0])
    fallback.fit(Run(run.rng))
    return Ensemble.of(fallback)


def calibrate(model: Recommender, evaluator: Evaluator, rng: np.random.Generator) -> None:
    if not model.pipeline.prediction_task.predicts_clicks:
        return
    pairs, labels = evaluator.clicks(rng)
    scores, fell_back = model.pipeline.score_pairs(pairs)
    of_model = Calibration.fitted(scores[~fell_back], labels[~fell_back])
    of_fallback = Calibration.fitted(score_pairs(model.pipeline.fallback.score, pairs), labels)
    model.amend(calibrations=[asdict(of_model), asdict(of_fallback)])
