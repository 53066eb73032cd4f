"""Fitting one task's ensemble, and deciding on held-out data what it keeps."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from scipy.optimize import nnls

from hoplight.data.dataset import Dataset
from hoplight.data.tasks import TaskSpec
from hoplight.ensemble.ensemble import Ensemble
from hoplight.ensemble.inputs import score_name, yardstick_name
from hoplight.ensemble.members import is_large, members_for
from hoplight.ensemble.selection import with_ranker
from hoplight.ensemble.settings import Auto
from hoplight.evaluation.evaluators import EvalResult, Evaluator, RatingEvaluator
from hoplight.features.base import Statistics
from hoplight.features.registry import features_for
from hoplight.models.base.model import Model
from hoplight.models.base.settings import Settings
from hoplight.training.run import Run
from hoplight.workflows.validation import Fitted, Validation, fit_alone, validation_for

_AMPLE_PAIRS = 20_000
_LEAST_PAIRS_TO_SPLIT_AGAIN = 1000
_MOST_SPLITS = 4
_LEAST_SHARE_OF_BLEND = 0.02


@dataclass(frozen=True)
class _Member:
    label: str
    model: Model[Any]
    result: EvalResult


def validation_of(settings: Auto, data: Dataset, task: TaskSpec, run: Run) -> Validation:
    return validation_for(data, settings, task, run.rng, task.ranker_queries)


def fit_ensemble(
    settings: Auto,
    data: Dataset,
    task: TaskSpec,
    validation: Validation,
    fallbacks: tuple[Ensemble, ...],
    run: Run,
    device: str,
) -> Fitted:
    """Its members learn from the training part, and its ranker from their view of the held-out part."""
    choices = _labelled(members_for(settings, data, task))
    evaluator = validation.evaluator
    if evaluator is None:
        label, first = next(iter(choices.items()))
        run.reporter.say(f"`{task}`: there is too little data to compare models on, so {label} answers alone.")
        return Fitted(fit_alone(data, first, task, None, run, device).pipeline.ensembles[0], validation, None)
    split_count = _split_count(evaluator, run)
    members = _fit_members(choices, evaluator, run.within(0.6 / split_count), device, fallbacks)
    members.sort(key=lambda member: -evaluator.signed(member.result))
    figures = ", ".join(f"{member.label} {member.result.summary[evaluator.headline]:.4f}" for member in members)
    run.reporter.say(f"`{task}`: held-out {evaluator.headline} of {figures}.")
    if task.predicts_ratings:
        return Fitted(_blended(members, cast(RatingEvaluator, evaluator), run), validation, evaluator)
    if is_large(data) or settings.ranker == "never":
        cause = "the data is too large for a ranker, so " if is_large(data) else ""
        run.reporter.say(f"`{task}`: {cause}{members[0].label} answers alone.")
        return Fitted(Ensemble.of(members[0].model), validation, evaluator)
    return _ranked(settings, data, members, validation, split_count, run, device, fallbacks)


def _labelled(choices: list[Settings]) -> dict[str, Settings]:
    """A second model of one name is called `name 2`."""
    counts: Counter[str] = Counter()
    labelled = {}
    for choice in choices:
        counts[choice.name] += 1
        labelled[choice.name if counts[choice.name] == 1 else f"{choice.name} {counts[choice.name]}"] = choice
    return labelled


def _split_count(evaluator: Evaluator, run: Run) -> int:
    """A few thousand labelled rows teach a ranker little, so small data is split, and its members fitted, again."""
    is_pointwise = evaluator.task.predicts_clicks and evaluator.examples(run.rng).is_pointwise
    if not is_pointwise or evaluator.train.events.has("time") or len(evaluator) <= _LEAST_PAIRS_TO_SPLIT_AGAIN:
        return 1
    return min(_MOST_SPLITS, -(-_AMPLE_PAIRS // len(evaluator)))


def _fit_members(
    choices: Mapping[str, Settings], evaluator: Evaluator, run: Run, device: str, fallbacks: tuple[Ensemble, ...]
) -> list[_Member]:
    brief = evaluator.briefly()
    cost_left = sum(choice.relative_cost for choice in choices.values())
    members = []
    for label, choice in choices.items():
        share = run.within(choice.relative_cost / cost_left)
        fitted = fit_alone(evaluator.train, choice, evaluator.task, brief, share, device, fallbacks)
        members.append(_Member(label, fitted.pipeline.best_member, brief.evaluate(fitted)))
        cost_left -= choice.relative_cost
    return members


def _untrained(members: list[_Member], evaluator: Evaluator, pool: int) -> Ensemble:
    models = {member.label: member.model for member in members}
    return Ensemble(evaluator.task, models, statistics=Statistics(evaluator.train, evaluator.task), pool=pool)


def _ranked(
    settings: Auto,
    data: Dataset,
    members: list[_Member],
    validation: Validation,
    split_count: int,
    run: Run,
    device: str,
    fallbacks: tuple[Ensemble, ...],
) -> Fitted:
    evaluator = validation.evaluator
    assert evaluator is not None
    task, labels = evaluator.task, [member.label for member in members]
    names = [*map(score_name, labels), *map(yardstick_name, labels), *features_for(data, task)]
    ensemble = _untrained(members, evaluator, settings.pool)
    examples = evaluator.examples(run.rng)
    batches = list(examples.batches(ensemble, names, run.within(0.4)))
    chosen = {member.label: member.model.settings for member in members}
    for splits_left in range(split_count - 1, 0, -1):
        quiet = Run(run.rng, deadline=run.within(0.5 / splits_left).deadline)
        if (other := validation_for(data, settings, task, run.rng, task.ranker_queries).evaluator) is not None:
            refitted = _untrained(_fit_members(chosen, other, quiet, device, fallbacks), other, settings.pool)
            batches += other.examples(run.rng).batches(refitted, names, quiet)
    selection = with_ranker(ensemble, batches, names, examples.is_pointwise, settings.ranker == "always", run)
    if selection.unseen_fold is None:
        return Fitted(selection.ensemble, validation, evaluator)
    unseen = evaluator.subset(np.flatnonzero(examples.folds == selection.unseen_fold))
    return Fitted(selection.ensemble, validation, unseen if len(unseen) else None, selection.importances)


def _blended(members: list[_Member], evaluator: RatingEvaluator, run: Run) -> Ensemble:
    """Least squares with weights that are positive and sum to 1. The best member alone is one such blend."""
    errors = np.column_stack([member.result.answers for member in members]) - evaluator.truth[:, None]
    # One heavy equation holds the sum of the weights at 1.
    heavy = 1e3 * np.sqrt((errors**2).sum() + 1e-9)
    weights, _ = nnls(np.vstack([errors, np.full(len(members), heavy)]), np.append(np.zeros(len(errors)), heavy))
    kept = np.flatnonzero(weights > _LEAST_SHARE_OF_BLEND)
    shares = weights[kept] / weights[kept].sum()
    formula = " + ".join(f"{share:.2f} × {members[place].label}" for place, share in zip(kept, shares, strict=True))
    run.reporter.say(f"`rating`: blending {formula}, for rmse {np.sqrt(np.mean((errors[:, kept] @ shares) ** 2)):.4f}.")
    return Ensemble(evaluator.task, {members[place].label: members[place].model for place in kept}, blend=shares)
