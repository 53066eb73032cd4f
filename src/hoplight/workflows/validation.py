"""Holding out a part of the data, and fitting one model whose choices are made on it."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from hoplight.data.arrays import Bools
from hoplight.data.dataset import Dataset
from hoplight.data.policy import Timing
from hoplight.data.tasks import FEED, RATING, TaskSpec
from hoplight.data.timeline import SESSION_GAP
from hoplight.ensemble.ensemble import Ensemble
from hoplight.evaluation.evaluators import ClickEvaluator, EvalResult, Evaluator, ListEvaluator, evaluator_for
from hoplight.models.base.model import Model
from hoplight.models.base.settings import Settings
from hoplight.models.registry import create, model_settings
from hoplight.recommender.pipeline import Pipeline
from hoplight.recommender.recommender import Recommender
from hoplight.recommender.storage import ModelMetadata
from hoplight.training.run import Run
from hoplight.workflows.calibrate import calibrate, clicks
from hoplight.workflows.host_files import FOR_SPLITTING, FOR_TRAINING, index_once


@dataclass(frozen=True)
class Validation:
    """The data to train on, the events that it lacks, and an evaluator on those. With too little data it lacks none."""

    train: Dataset
    held_out: Bools
    evaluator: Evaluator | None
    is_cut: bool = False

    @classmethod
    def none(cls, data: Dataset) -> Self:
        return cls(data, np.zeros(len(data.events), np.bool_), None)

    @property
    def looks_ahead(self) -> bool:
        """Whether it holds out what comes next: all that follows one moment, or each user's latest visit."""
        return self.is_cut or self.train.events.policy.timing is Timing.ORDER


@dataclass(frozen=True)
class Entrant:
    """A model that `auto` has tried: the settings that it started from, the model, and how it did on validation."""

    choice: Settings
    alone: Recommender
    result: EvalResult
    figure: float
    """Its headline. Higher is better."""

    @property
    def model(self) -> Model[Any]:
        return self.alone.pipeline.best_member


@dataclass(frozen=True)
class Fitted:
    """An ensemble of `validation.train`. `unseen` has those of the held-out questions that it has not learned from.

    `tried` has every model that was fitted on the way.
    """

    ensemble: Ensemble
    validation: Validation
    unseen: Evaluator | None
    importances: dict[str, float] = field(default_factory=dict)
    tried: tuple[Entrant, ...] = ()


def validation_for(
    data: Dataset, settings: Settings, task: TaskSpec, rng: np.random.Generator, queries: int | None = None
) -> Validation:
    gap = settings.pause_between_sessions() or SESSION_GAP
    seed, queries = int(rng.integers(2**32)), queries or task.validation_queries
    index_once(data.events, FOR_SPLITTING)
    # A model that knows nobody needs no users on both sides of the cut.
    is_impersonal = task.split.by_user and not settings.is_personal
    split = task.split.at_horizon(data, queries, np.random.default_rng(seed)) if is_impersonal else None
    split = split or task.split.for_validation(data, seed, queries, gap)
    free_memory_of(data)
    index_once(split.train.events, FOR_TRAINING)
    evaluator = evaluator_for(task, split.train, split.test)
    if len(evaluator) and split.train.events.liked.any():
        return Validation(split.train, split.held_out, evaluator, split.is_cut)
    return Validation.none(data)


def validation_beside(
    main: Validation, data: Dataset, settings: Settings, task: TaskSpec, rng: np.random.Generator
) -> Validation:
    """For a further task. Where it can hold out the same events as the main one, the two share their training data."""
    split = task.split.at_cut(data, main.held_out, task.ranker_queries, rng) if main.is_cut else None
    if split is not None and len(evaluator := evaluator_for(task, main.train, split.test)):
        return replace(main, evaluator=evaluator)
    return validation_for(data, settings, task, rng, task.ranker_queries)


def free_memory_of(data: Dataset) -> None:
    """What is worked out from a large log is larger than the log, so only one copy at a time may hold it."""
    if data.is_large:
        data.events.forget_derived()


def fit_alone(
    data: Dataset,
    settings: Settings,
    task: TaskSpec,
    evaluator: Evaluator | None,
    run: Run,
    device: str = "cpu",
    fallbacks: tuple[Ensemble, ...] | None = None,
) -> Recommender:
    """One model of `data`, with its choices made on `evaluator`. With no `fallbacks`, it is its own."""
    ensemble = Ensemble.of(create(settings, data, task, device))
    recommender = Recommender(Pipeline((ensemble,), fallbacks or (ensemble,)), ModelMetadata())
    ensemble.best_member.fit(
        replace(run, validate=None if evaluator is None else lambda: evaluator.objective(recommender))
    )
    if isinstance(evaluator, ClickEvaluator):
        calibrate(recommender, clicks(evaluator))
    return recommender


def fallbacks_for(data: Dataset, validation: Validation, tasks: list[TaskSpec], run: Run) -> tuple[Ensemble, ...]:
    """`popular`, with its half-life chosen as for strangers; and `bias` too, if ratings are among the tasks."""
    quiet = Run(np.random.default_rng(0), deadline=run.within(0.1).deadline)
    popular, evaluator = model_settings(FEED.baselines[0]), validation.evaluator
    is_timed_feed = FEED.missing(data) is None and data.events.policy.timing.is_shared
    if is_timed_feed and not tasks[0].predicts_clicks and not (validation.is_cut and tasks[0] is FEED):
        evaluator = validation_for(data, popular, FEED, quiet.rng).evaluator
    if evaluator is not None and not evaluator.task.predicts_ratings:
        asked = evaluator.briefly()
        asked = asked.as_strangers() if isinstance(asked, ListEvaluator) else asked
        popular = fit_alone(asked.train, popular, asked.task, asked, quiet).settings
    choices = [popular, *([model_settings(RATING.baselines[0])] if RATING in tasks else [])]
    return tuple(fit_alone(validation.train, one, tasks[0], None, quiet).pipeline.ensembles[0] for one in choices)
