"""Fitting: hold out the latest data, choose on it, compare with the baselines, and then learn it too."""

import gc
import importlib
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from hoplight.data.dataset import Dataset
from hoplight.data.tasks import FEED, TaskSpec, supported_tasks
from hoplight.ensemble.settings import Auto
from hoplight.evaluation.evaluators import ClickEvaluator, ListEvaluator
from hoplight.models.base.settings import Settings
from hoplight.models.registry import model_class
from hoplight.recommender.pipeline import Pipeline
from hoplight.recommender.recommender import Recommender
from hoplight.recommender.storage import ModelMetadata
from hoplight.training.run import Run
from hoplight.training.sharing import done_by_first
from hoplight.workflows.calibrate import against_chance, calibrate, clicks, conversions
from hoplight.workflows.validation import (
    Fitted,
    Validation,
    fallbacks_for,
    fit_alone,
    free_memory_of,
    validation_beside,
    validation_for,
)

_TRAINING_SHARE = 0.75
"""Of a time budget. The rest is for learning the held-out part."""
_MAIN_TASK_WEIGHT = 2


def learn(
    data: Dataset,
    settings: Settings,
    task: TaskSpec,
    run: Run,
    device: str = "cpu",
    baselines: Sequence[Settings] = (),
    other_tasks: Sequence[TaskSpec] | None = None,
) -> Recommender:
    """A model of all of `data`. By default `auto` also learns the other tasks that the data suits."""
    others = _other_tasks(data, settings, task) if other_tasks is None else other_tasks
    training = run.within(_TRAINING_SHARE)
    main_run = training.within(_MAIN_TASK_WEIGHT / (_MAIN_TASK_WEIGHT + len(others)))
    model, main = validated(data, settings, [task, *others], main_run, device)
    _calibrate(model, data, main.validation, run.rng)
    if main.unseen is None:
        run.reporter.say("There is too little data to hold any out, so nothing was validated.")
    else:
        model.amend(validation=_beside_baselines(model, main, baselines, run))
    parts = [main]
    for place, other in enumerate(others):
        share = training.within(1 / (len(others) - place))
        parts.append(_for_other_task(data, model.pipeline, parts, other, share, device))
    finish = partial(_learn_held_out, model, data, parts, replace(run, is_end_of_fit=True))
    if all(member.settings.is_baseline for part in parts for member in part.ensemble.members.values()):
        done_by_first(finish)  # Only networks need the other processes, and only the first one's model is kept.
    else:
        finish()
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
    task = tasks[0]
    if isinstance(settings, Auto):
        from hoplight.workflows.auto import EnsembleFit  # A lone baseline does without PyTorch.

        validation = validation_for(data, settings, task, run.rng, task.ranker_queries)
        fallbacks = fallbacks_for(data, validation, tasks, run)
        fitted = EnsembleFit(settings, data, task, validation, fallbacks, device).fitted(run)
        model = Recommender(Pipeline((fitted.ensemble,), fallbacks, settings), ModelMetadata())
    else:
        validation = validation_for(data, settings, task, run.rng)
        fallbacks = fallbacks_for(data, validation, tasks, run)
        model = fit_alone(validation.train, settings, task, validation.evaluator, run, device, fallbacks)
        fitted = Fitted(model.pipeline.ensembles[0], validation, validation.evaluator)
    return model, fitted


def _for_other_task(
    data: Dataset, main: Pipeline, earlier: list[Fitted], task: TaskSpec, run: Run, device: str
) -> Fitted:
    from hoplight.workflows.auto import EnsembleFit, alternatives

    settings = main.auto
    assert settings is not None
    if settings.members is None and task.starts_from_item and data.events.policy.is_orders and not len(data.pairs):
        return Fitted(alternatives(data, run), Validation.none(data), None)
    validation = validation_beside(earlier[0].validation, data, settings, task, run.rng)
    is_shared = validation.train is earlier[0].validation.train
    fallbacks = main.fallbacks if is_shared else fallbacks_for(data, validation, [task], run)
    return EnsembleFit(settings, data, task, validation, fallbacks, device, earlier).fitted(run)


def _learn_held_out(model: Recommender, data: Dataset, parts: list[Fitted], run: Run) -> None:
    """`model` has the first part's ensemble, and its calibration must follow."""
    for place, part in enumerate(parts):
        if part.validation.evaluator is None:
            continue
        free_memory_of(part.validation.train)
        share = run.within(1 / (len(parts) - place))
        if place == 0:
            model.learn(data, part.validation.held_out, share)
        else:
            part.ensemble.update(model.data, part.validation.held_out, share)
    if data.is_large:
        gc.collect()  # A cycle of garbage may still hold the members' earlier arrays, and saving takes the most memory.


def _calibrate(model: Recommender, data: Dataset, validation: Validation, rng: np.random.Generator) -> None:
    evaluator = validation.evaluator
    if isinstance(evaluator, ClickEvaluator):
        calibrate(model, clicks(evaluator))
    elif isinstance(evaluator, ListEvaluator):
        can_forecast = evaluator.task is FEED and validation.looks_ahead and (evaluator.queries.users >= 0).any()
        sample = conversions(model, data, validation.held_out, rng) if can_forecast else against_chance(evaluator, rng)
        calibrate(model, sample)


def _other_tasks(data: Dataset, settings: Settings, task: TaskSpec) -> list[TaskSpec]:
    if not isinstance(settings, Auto):
        return []
    # One ensemble answers clicks and feeds, so that a prediction and a feed agree.
    covered = (task, FEED) if task.predicts_clicks else (task,)
    others = [other for other in settings.preferred_tasks(supported_tasks(data)) if other not in covered]
    return [other for other in others if other.suits(data)]


def _beside_baselines(
    model: Recommender, fitted: Fitted, baselines: Sequence[Settings], run: Run
) -> list[dict[str, Any]]:
    """Out of time, a baseline is still fitted, though with its options left at their starting values."""
    evaluator = fitted.unseen
    assert evaluator is not None
    tried = {one.choice.name: one.alone for one in fitted.tried}
    models = [model]
    for baseline in baselines:
        if baseline.name in tried:
            models.append(tried[baseline.name])
        elif baseline.name != model.settings.name:
            quiet = Run(np.random.default_rng(0), deadline=run.within(0.15).deadline)
            asked, fallbacks = evaluator.briefly(), model.pipeline.fallbacks
            models.append(fit_alone(evaluator.train, baseline, evaluator.task, asked, quiet, fallbacks=fallbacks))
    results = [evaluator.in_detail(one, evaluator.evaluate(one)) for one in models]
    rows = [{"model": one.settings.name, **result.summary} for one, result in zip(models, results, strict=True)]
    counts = ", ".join(f"{count:,} {name}" for name, count in evaluator.counts.items() if count)
    policy = model.data.events.policy
    part = f"the last {policy.period_in_words(policy.horizon)}" if fitted.validation.is_cut else "held-out data"
    run.reporter.say(f"On {part} ({counts}):")
    run.reporter.show(_in_brief(pl.DataFrame(rows), evaluator.headline))
    if len(rows) > 1:
        best = rows[max(range(1, len(rows)), key=lambda place: evaluator.signed(results[place]))]
        figures = f"{best[evaluator.headline]:.4f}, beside {rows[0][evaluator.headline]:.4f} for {rows[0]['model']}"
        run.reporter.say(f"The best baseline is {best['model']}: {evaluator.headline} {figures}.")
    return rows


def _in_brief(figures: pl.DataFrame, headline: str) -> pl.DataFrame:
    """Narrow enough for a terminal: where the headline has parts, they take the place of the lesser metrics."""
    parts = {
        name.removeprefix(f"{headline} of "): name for name in figures.columns if name.startswith(f"{headline} of ")
    }
    return figures.select(*figures.columns[:3], "coverage", **parts) if parts else figures


def import_code_of(settings: Settings) -> None:
    """For whoever times a fit, of which importing PyTorch is no part."""
    if isinstance(settings, Auto):
        importlib.import_module("torch")
    else:
        model_class(settings)
