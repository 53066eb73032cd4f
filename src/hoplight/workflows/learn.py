"""Fitting: hold out the latest data, choose on it, compare with the baselines, and then learn it too."""

import importlib
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import polars as pl

from hoplight.data.dataset import Dataset
from hoplight.data.tasks import FEED, TaskSpec, supported_tasks
from hoplight.ensemble.settings import Auto
from hoplight.evaluation.evaluators import Evaluator
from hoplight.models.base.settings import Settings
from hoplight.models.registry import model_class
from hoplight.recommender.pipeline import Pipeline, prediction_task
from hoplight.recommender.recommender import Recommender
from hoplight.recommender.storage import ModelMetadata
from hoplight.training.run import Run
from hoplight.workflows.validation import Fitted, calibrate, fallback_for, fit_alone, validation_for

_TRAINING_SHARE = 0.75
"""Of a time budget. The rest is for learning the held-out part."""
_MAIN_TASK_WEIGHT = 2


def learn(
    data: Dataset, settings: Settings, task: TaskSpec, run: Run, device: str = "cpu", baselines: Sequence[Settings] = ()
) -> Recommender:
    """A model of all of `data`."""
    others = _other_tasks(data, settings, task)
    main_run = run.within(_MAIN_TASK_WEIGHT / (_MAIN_TASK_WEIGHT + len(others)))
    model, fitted = validated(data, settings, [task, *others], main_run.within(_TRAINING_SHARE), device)
    if fitted.unseen is None:
        run.reporter.say("There is too little data to hold any out, so nothing was validated.")
    else:
        model.amend(validation=_beside_baselines(model, fitted.unseen, baselines, main_run))
    if fitted.validation.evaluator is not None:
        model.learn(data, fitted.validation.held_out, main_run)
    parts = [fitted]
    for place, other in enumerate(others):
        share = run.within(1 / (len(others) - place))
        _, part = validated(data, settings, [other], share.within(_TRAINING_SHARE), device)
        if part.validation.evaluator is not None:
            part.ensemble.update(data, part.validation.held_out, share)
        parts.append(part)
    model.pipeline = replace(model.pipeline, ensembles=tuple(part.ensemble for part in parts))
    model.amend(
        curve=[asdict(epoch) for epoch in run.curve],
        importances={part.ensemble.task.name: part.importances for part in parts if part.importances},
    )
    return model


def validated(
    data: Dataset, settings: Settings, tasks: list[TaskSpec], run: Run, device: str = "cpu"
) -> tuple[Recommender, Fitted]:
    """A model for the first of `tasks`, of all but the held-out part of `data`."""
    if not isinstance(settings, Auto):
        validation = validation_for(data, settings, tasks[0], run.rng)
        model = fit_alone(validation.train, settings, tasks[0], validation.evaluator, run, device)
        return model, Fitted(model.pipeline.ensembles[0], validation, validation.evaluator)
    from hoplight.workflows.auto import fit_ensemble  # A lone baseline does without PyTorch.

    fitted = fit_ensemble(settings, data, tasks[0], run, device)
    fallback = fallback_for(fitted.validation.train, tasks, run)
    model = Recommender(Pipeline((fitted.ensemble,), fallback, settings), ModelMetadata())
    if fitted.validation.evaluator is not None and prediction_task(tasks).predicts_clicks:
        calibrate(model, fitted.validation.evaluator, run.rng)
    return model, fitted


def _other_tasks(data: Dataset, settings: Settings, task: TaskSpec) -> list[TaskSpec]:
    if not isinstance(settings, Auto):
        return []
    # One ensemble answers clicks and feeds, so that a prediction and a feed agree.
    covered = (task, FEED) if task.predicts_clicks else (task,)
    return [other for other in settings.preferred_tasks(supported_tasks(data)) if other not in covered]


def _beside_baselines(
    model: Recommender, evaluator: Evaluator, baselines: Sequence[Settings], run: Run
) -> list[dict[str, Any]]:
    models = [model]
    for baseline in baselines:
        if baseline.name != model.settings.name and not run.out_of_time:
            quiet = Run(np.random.default_rng(0), deadline=run.within(0.15).deadline)
            models.append(fit_alone(evaluator.train, baseline, evaluator.task, evaluator, quiet))
    rows = [{"model": one.settings.name, **evaluator.evaluate(one).summary} for one in models]
    counts = ", ".join(f"{count:,} {name}" for name, count in evaluator.counts.items() if count)
    run.reporter.say(f"On held-out data ({counts}):")
    run.reporter.show(pl.DataFrame(rows))
    return rows


def import_code_of(settings: Settings) -> None:
    """For whoever times a fit, of which importing PyTorch is no part."""
    if isinstance(settings, Auto):
        importlib.import_module("torch")
    else:
        model_class(settings)
