"""Fitting one task's ensemble, and deciding on held-out data what it keeps."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
from scipy.optimize import nnls

from hoplight.data.dataset import Dataset
from hoplight.data.tasks import FEED, RELATED, TaskSpec
from hoplight.ensemble.ensemble import Ensemble
from hoplight.ensemble.inputs import Members, score_name, yardstick_name
from hoplight.ensemble.members import members_for, networks_after_race
from hoplight.ensemble.selection import with_ranker
from hoplight.ensemble.settings import Auto
from hoplight.evaluation.evaluators import EvalResult, Evaluator, RatingEvaluator
from hoplight.features.base import Statistics
from hoplight.features.registry import features_for
from hoplight.features.repeats import lists_own_items
from hoplight.models.base.model import Model
from hoplight.models.base.settings import Settings
from hoplight.models.baselines.config import Content, ItemKNN, Popular
from hoplight.recommender.recommender import Recommender
from hoplight.training.distributed import agreed
from hoplight.training.run import Run
from hoplight.workflows.shared_baselines import baselines_in_turns
from hoplight.workflows.validation import Fitted, Validation, fit_alone, validation_for

_AMPLE_PAIRS = 20_000
_LEAST_PAIRS_TO_SPLIT_AGAIN = 1000
_MOST_SPLITS = 4
_MOST_EARLIER_MOMENTS = 4
_AMPLE_QUESTIONS = 0.6
_LEAST_SHARE_OF_BLEND = 0.02


@dataclass(frozen=True)
class _Member:
    label: str
    alone: Recommender
    result: EvalResult
    figure: float
    """Its headline on validation. Higher is better."""

    @property
    def model(self) -> Model[Any]:
        return self.alone.pipeline.best_member


@dataclass(frozen=True)
class EnsembleFit:
    """One task's fit. Its members learn from the training part, and its ranker from their view of the held-out part."""

    settings: Auto
    data: Dataset
    task: TaskSpec
    validation: Validation
    fallbacks: tuple[Ensemble, ...]
    device: str

    def fitted(self, run: Run) -> Fitted:
        task, evaluator = self.task, self.validation.evaluator
        # There is one popularity, whether it is a member or the fallback.
        popular = self.fallbacks[0].best_member.settings
        choices = _labelled(
            [popular if one == Popular() else one for one in members_for(self.settings, self.data, task)]
        )
        if evaluator is None:
            label, first = next(iter(choices.items()))
            run.reporter.say(f"`{task}`: there is too little data to compare models on, so {label} answers alone.")
            return Fitted(self._fit(first, self.data, None, run).pipeline.ensembles[0], self.validation, None)
        further_splits = _further_splits(evaluator, run)
        members = self._raced(choices, evaluator, run.within(0.6 / (1 + further_splits)))
        tried = tuple(member.alone for member in members)
        if task.predicts_ratings:
            return Fitted(
                _blended(members, cast(RatingEvaluator, evaluator), run), self.validation, evaluator, tried=tried
            )
        if self.settings.ranker == "never":
            run.reporter.say(f"`{task}`: {members[0].label} answers alone.")
            return Fitted(Ensemble.of(members[0].model), self.validation, evaluator, tried=tried)
        return replace(self._ranked(self._above_popular(members, run), evaluator, further_splits, run), tried=tried)

    def _fit(self, choice: Settings, data: Dataset, evaluator: Evaluator | None, run: Run) -> Recommender:
        return fit_alone(data, choice, self.task, evaluator, run, self.device, self.fallbacks)

    def _shared_baselines(
        self, choices: Mapping[str, Settings], data: Dataset, evaluator: Evaluator | None, run: Run
    ) -> dict[str, Recommender]:
        return baselines_in_turns(choices, data, self.fallbacks, lambda one: self._fit(one, data, evaluator, run))

    def _raced(self, choices: Mapping[str, Settings], evaluator: Evaluator, run: Run) -> list[_Member]:
        """The members, best first."""
        is_feed = self.task is FEED and self.settings.members is None
        members = self._validated(choices, evaluator, run.within(0.3 if is_feed else 1.0))
        figures = {member.label: member.figure for member in members}
        networks = networks_after_race(self.settings, evaluator.train, self.task, figures)
        members += self._validated(_labelled(networks), evaluator, run)
        members.sort(key=lambda member: -member.figure)
        said = ", ".join(f"{member.label} {member.result.summary[evaluator.headline]:.4f}" for member in members)
        run.reporter.say(f"`{self.task}`: held-out {evaluator.headline} of {said}.")
        return members

    def _validated(self, choices: Mapping[str, Settings], evaluator: Evaluator, run: Run) -> list[_Member]:
        brief = evaluator.briefly()
        cost_left = sum(choice.relative_cost for choice in choices.values())
        shared = self._shared_baselines(choices, evaluator.train, brief, run)
        members = []
        for label, choice in choices.items():
            own_run = run.within(choice.relative_cost / cost_left)
            alone = shared.get(label) or self._fit(choice, evaluator.train, brief, own_run)
            result = brief.evaluate(alone)
            members.append(_Member(label, alone, result, agreed(brief.signed(result))))
            cost_left -= choice.relative_cost
        return members

    def _above_popular(self, members: list[_Member], run: Run) -> list[_Member]:
        """Where users' own items are listed, a model that finds only new ones scores low, and is still needed."""
        if not self.task.ranks_items or lists_own_items(self.data, self.task) or self.settings.ranker == "always":
            return members
        count = 1 + [member.model.settings.name for member in members].index(self.task.baselines[0])
        for member in members[count:]:
            run.reporter.say(f"`{self.task}`: dropped {member.label}, which does no better than popular.")
        return members[:count]

    def _untrained(self, models: Members, data: Dataset) -> Ensemble:
        return Ensemble(self.task, models, statistics=Statistics(data, self.task), pool=self.settings.pool)

    def _ranked(self, members: list[_Member], evaluator: Evaluator, further_splits: int, run: Run) -> Fitted:
        labels = [member.label for member in members]
        names = [*map(score_name, labels), *map(yardstick_name, labels)]
        names += features_for(self.data, self.task, self.validation.is_cut or self.task.starts_from_basket)
        ensemble = self._untrained({member.label: member.model for member in members}, evaluator.train)
        examples = evaluator.examples(run.rng)
        batches = list(examples.batches(ensemble, names, run))
        for other in self._other_evaluators(members, evaluator, further_splits, run.within(0.5)):
            quiet = Run(run.rng, deadline=run.deadline)
            stopping = other.briefly() if further_splits else None
            choices = {member.label: member.model.settings for member in members}
            shared = self._shared_baselines(choices, other.train, stopping, quiet)
            refitted = {
                label: shared.get(label) or self._fit(choice, other.train, stopping, quiet)
                for label, choice in choices.items()
            }
            earlier = self._untrained({label: one.pipeline.best_member for label, one in refitted.items()}, other.train)
            further = other.examples(run.rng).batches(earlier, names, quiet)
            batches += [replace(batch, is_for_training=not further_splits) for batch in further]
        batches += examples.cold_batches(ensemble, names, run.within(0.4))
        selection = with_ranker(ensemble, batches, names, examples.is_pointwise, self.settings.ranker == "always", run)
        if selection.unseen_fold is None:
            return Fitted(selection.ensemble, self.validation, evaluator)
        unseen = evaluator.subset(np.flatnonzero(examples.folds == selection.unseen_fold))
        return Fitted(selection.ensemble, self.validation, unseen if len(unseen) else None, selection.importances)

    def _other_evaluators(
        self, members: list[_Member], evaluator: Evaluator, further_splits: int, run: Run
    ) -> Iterator[Evaluator]:
        """More questions for the ranker: from further random splits, or from the log as it was at earlier moments."""
        for _ in range(further_splits):
            other = validation_for(self.data, self.settings, self.task, run.rng, self.task.ranker_queries).evaluator
            if other is not None and not run.out_of_time:
                yield other
        is_quick = all(member.model.settings.is_baseline for member in members) and not self.data.is_large
        if not is_quick or not self.task.ranks_items:
            return
        question_count = len(evaluator)
        for _ in range(_MOST_EARLIER_MOMENTS):
            if question_count >= _AMPLE_QUESTIONS * self.task.ranker_queries or run.out_of_time:
                return
            wanted = self.task.ranker_queries - question_count
            earlier = validation_for(evaluator.train, self.settings, self.task, run.rng, wanted)
            if earlier.evaluator is None or len(earlier.train.events) < len(self.data.events) / 2:
                return
            evaluator = earlier.evaluator
            question_count += len(evaluator)
            yield evaluator


def alternatives(data: Dataset, run: Run) -> Ensemble:
    """For `item` queries on a log of orders, which shows what goes together and never what stands in for what.

    An alternative is an item of the same sort that the same people buy. Nothing in the log can validate that.
    """
    choices = [one for one in (Content(), ItemKNN(popularity=0.0)) if not one.obstacle(data)]
    members = {one.name: fit_alone(data, one, RELATED, None, run).pipeline.best_member for one in choices}
    return Ensemble(RELATED, members, blend=np.full(len(members), 1 / len(members)))


def _labelled(choices: list[Settings]) -> dict[str, Settings]:
    """A second model of one name is called `name 2`."""
    counts: Counter[str] = Counter()
    labelled = {}
    for choice in choices:
        counts[choice.name] += 1
        labelled[choice.name if counts[choice.name] == 1 else f"{choice.name} {counts[choice.name]}"] = choice
    return labelled


def _further_splits(evaluator: Evaluator, run: Run) -> int:
    """A few thousand labelled rows teach a ranker little, so small data is split, and its members fitted, again."""
    is_pointwise = evaluator.task.predicts_clicks and evaluator.examples(run.rng).is_pointwise
    if not is_pointwise or evaluator.train.events.has("time") or len(evaluator) <= _LEAST_PAIRS_TO_SPLIT_AGAIN:
        return 0
    return min(_MOST_SPLITS, -(-_AMPLE_PAIRS // len(evaluator))) - 1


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
