"""Fitting a model afresh on its own data, once its log has outgrown the choices that `fit` made."""

import math
import time
from dataclasses import replace

from hoplight.data.dataset import Dataset
from hoplight.data.profiling import with_timing
from hoplight.ensemble.members import obstacle_to
from hoplight.ensemble.settings import settings_for
from hoplight.errors import HoplightError
from hoplight.models.base.settings import Settings
from hoplight.recommender.recommender import Recommender
from hoplight.recommender.storage import FitRecord
from hoplight.training.run import Run
from hoplight.workflows.choices import baselines_for, random_source
from hoplight.workflows.learn import learn
from hoplight.workflows.onwards import learn_onwards
from hoplight.workflows.update_checks import UpdateCheck

_GROWTH = 0.5
"""The share by which a log must have grown since the last fit."""
_MOST_HELD_BACK = 0.05
"""Of the log: the new events that a refit is first measured on, and then learns."""
_TIME_MARGIN = 2
"""A fit deals its budget out to its stages, so one that only just suffices would cut some of them short."""
_FITTED_METADATA = ("calibrations", "calibrated_as", "validation", "curve", "importances")


def last_fit_of(model: Recommender) -> FitRecord:
    """A folder of format 1 has no record. Its settings stand, and its growth counts from now."""
    return model.metadata.last_fit or FitRecord.of(model.settings, len(model.data.events))


def is_refit_due(last_fit: FitRecord) -> bool:
    return last_fit.later_events >= _GROWTH * last_fit.events


def refitted_if_due(updated: Recommender, check: UpdateCheck, run: Run) -> Recommender:
    """Nobody has asked for this refit, so whatever stands in its way leaves the update as it is."""
    last_fit = last_fit_of(updated)
    if not is_refit_due(last_fit):
        return updated
    run.reporter.say(f"The log has grown by {last_fit.later_events / last_fit.events:.0%} since the last fit.")
    if reason := _reason_to_wait(last_fit, updated.data, run):
        run.reporter.say(f"A refit is due, but {reason}. Pass --refit (in Python, refit=True) to have one.")
        return updated
    try:
        return refitted(updated, check, run)
    except HoplightError as error:
        run.reporter.say(f"{error} Keeping the updated model.")
        # It counts all the same, or every later update would pay for another.
        updated.amend(last_fit=replace(last_fit, events=len(updated.data.events), later_events=0))
        return updated


def refitted(updated: Recommender, check: UpdateCheck, run: Run, force: bool = False) -> Recommender:
    """A fit on all that `updated` holds, which has learned the new events of `check`.

    Raises `HoplightError` if there can be none, or without `force` if it is clearly worse than the model was.
    """
    last_fit = last_fit_of(updated)
    settings = settings_for(updated.settings.name, last_fit.settings)
    data = _with_own_span(updated.pipeline.data)
    held_back = check.some_new_events(_MOST_HELD_BACK * len(data.events))
    train = data.with_events(~held_back)
    if obstacle := _obstacle(updated, settings, train):
        raise HoplightError(f"Cannot fit {settings.name} afresh: {obstacle}.")
    run.reporter.say(f"Fitting {settings.name} afresh.")
    started = time.monotonic()
    deadline = min(run.deadline, started + (last_fit.time_budget or math.inf))
    fitting = Run(random_source(last_fit.seed), run.reporter, deadline)
    refit = _fitted_like(updated, settings, train, fitting.within(1 - _MOST_HELD_BACK))
    if not force and (loss := check.loss_on(held_back, refit)):
        raise HoplightError(f"The refit is clearly worse than the model: {loss}.")
    if held_back.any():
        learn_onwards(refit, data, held_back, fitting)
    seconds = time.monotonic() - started
    refit.amend(last_fit=replace(last_fit, events=len(data.events), later_events=0, seconds=seconds))
    return refit


def _reason_to_wait(last_fit: FitRecord, data: Dataset, run: Run) -> str | None:
    if data.is_large:
        return "on so much data it may need more memory and time than an update is given"
    if run.deadline == math.inf:
        return None
    if last_fit.seconds is None:
        return "it is not known whether the time budget would do"
    expected = last_fit.seconds * len(data.events) / last_fit.events
    needed = min(_TIME_MARGIN * expected, last_fit.time_budget or math.inf)
    left = max(0, run.deadline - time.monotonic())
    return None if needed < left else f"it needs a time budget of {needed:,.0f} s, and {left:,.0f} s are left"


def _with_own_span(data: Dataset) -> Dataset:
    """Validation looks ahead by a share of the log, which has grown. The rest of the policy stays."""
    events = with_timing(data.events)
    return data.replaced(events=events) if events.policy.timing is data.events.policy.timing else data


def _obstacle(model: Recommender, settings: Settings, data: Dataset) -> str | None:
    for ensemble in model.pipeline.ensembles:
        if missing := ensemble.task.missing(data):
            return f"for `{ensemble.task}` the data needs {missing}"
    return obstacle_to(settings, data)


def _fitted_like(model: Recommender, settings: Settings, data: Dataset, run: Run) -> Recommender:
    """A new fit for the model's tasks, with everything of the model that a fit does not learn."""
    task, *other_tasks = (ensemble.task for ensemble in model.pipeline.ensembles)
    baselines = [] if run.reporter.is_quiet else baselines_for(data, task)
    fitted = learn(data, settings, task, run, model.pipeline.best_member.device, baselines, other_tasks)
    pipeline = replace(fitted.pipeline, approximate=model.pipeline.approximate, appeal=model.pipeline.appeal)
    metadata = replace(model.metadata, **{name: getattr(fitted.metadata, name) for name in _FITTED_METADATA})
    return replace(model, pipeline=pipeline, metadata=metadata)
