"""Fitting one task's ensemble, and deciding on held-out data what it keeps."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
from scipy.optimize import nnls

from hoplight.data.dataset import Dataset
from hoplight.data.tasks import RELATED, TaskSpec
from hoplight.ensemble.ensemble import Ensemble
from hoplight.ensemble.inputs import Members, score_name, yardstick_name
from hoplight.ensemble.members import members_for
from hoplight.ensemble.selection import with_ranker
from hoplight.ensemble.settings import Auto
from hoplight.evaluation.evaluators import Evaluator, RatingEvaluator
from hoplight.features.base import Statistics
from hoplight.features.registry import features_for
from hoplight.features.repeats import lists_own_items
from hoplight.models.baselines.config import Content, ItemKNN, Popular
from hoplight.training.run import Run
from hoplight.workflows.race import Race, fit_each
from hoplight.workflows.validation import Entrant, Fitted, Validation, fit_alone, validation_for

_AMPLE_PAIRS = 20_000
_LEAST_PAIRS_TO_SPLIT_AGAIN = 1000
_MOST_SPLITS = 4
_MOST_EARLIER_MOMENTS = 4
_AMPLE_QUESTIONS = 0.6
_LEAST_SHARE_OF_BLEND = 0.02


@dataclass(frozen=True)
class EnsembleFit:
    """One task's fit. Its members learn from the training part, and its ranker from their view of the held-out part."""

    settings: Auto
    data: Dataset
    task: TaskSpec
    validation: Validation
    fallbacks: tuple[Ensemble, ...]
    device: str
    earlier: Sequence[Fitted] = ()
    """The fits of the tasks that came before it."""

    def fitted(self, run: Run) -> Fitted:
        task, evaluator = self.task, self.validation.evaluator
        # There is one popularity, whether it is a member or the fallback.
        popular = self.fallbacks[0].best_member.settings
        choices = [popular if one == Popular() else one for one in members_for(self.settings, self.data, task)]
        if evaluator is None:
            first = choices[0]
            run.reporter.say(f"`{task}`: there is too little data to compare models on, so {first.name} answers alone.")
            alone = fit_alone(self.data, first, task, None, run, self.device, self.fallbacks)
            return Fitted(alone.pipeline.ensembles[0], self.validation, None)
        further_splits = _further_splits(evaluator, run)
        at_hand = [one for part in self.earlier if part.validation.train is evaluator.train for one in part.tried]
        race = Race(self.settings, evaluator, self.fallbacks, self.device, at_hand, is_main_task=not self.earlier)
        members = race.finishers(choices, run.within(0.6 / (1 + further_splits)))
        said = ", ".join(f"{label} {one.result.summary[evaluator.headline]:.4f}" for label, one in members.items())
        run.reporter.say(f"`{task}`: held-out {evaluator.headline} of {said}.")
        tried = tuple(members.values())
        if task.predicts_ratings:
            blend = _blended(members, cast(RatingEvaluator, evaluator), run)
            return Fitted(blend, self.validation, evaluator, tried=tried)
        if self.settings.ranker == "never":
            label, best = next(iter(members.items()))
            run.reporter.say(f"`{task}`: {label} answers alone.")
            return Fitted(Ensemble.of(best.model, task), self.validation, evaluator, tried=tried)
        return replace(self._ranked(self._above_popular(members, run), evaluator, further_splits, run), tried=tried)

    def _above_popular(self, members: Mapping[str, Entrant], run: Run) -> Members:
        """Where users' own items are listed, a model that finds only new ones scores low, and is still needed."""
        labels = list(members)
        count = len(labels)
        if self.task.ranks_items and not lists_own_items(self.data, self.task) and self.settings.ranker != "always":
            count = 1 + [member.choice.name for member in members.values()].index(self.task.baselines[0])
        for label in labels[count:]:
            run.reporter.say(f"`{self.task}`: dropped {label}, which does no better than popular.")
        return {label: members[label].model for label in labels[:count]}

    def _untrained(self, models: Members, data: Dataset) -> Ensemble:
        return Ensemble(self.task, models, statistics=Statistics(data, self.task), pool=self.settings.pool)

    def _ranked(self, members: Members, evaluator: Evaluator, further_splits: int, run: Run) -> Fitted:
        names = [*map(score_name, members), *map(yardstick_name, members)]
        names += features_for(self.data, self.task, self.validation.is_cut or self.task.starts_from_basket)
        ensemble = self._untrained(members, evaluator.train)
        examples = evaluator.examples(run.rng)
        batches = list(examples.batches(ensemble, names, run))
        for other in self._other_evaluators(members, evaluator, further_splits, run.within(0.5)):
            quiet = Run(run.rng, deadline=run.deadline)
            stopping = other.briefly() if further_splits else None
            choices = {label: member.settings for label, member in members.items()}
            refitted = fit_each(choices, other.train, self.task, stopping, quiet, self.device, self.fallbacks)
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
        self, members: Members, evaluator: Evaluator, further_splits: int, run: Run
    ) -> Iterator[Evaluator]:
        """More questions for the ranker: from further random splits, or from the log as it was at earlier moments."""
        for _ in range(further_splits):
            other = validation_for(self.data, self.settings, self.task, run.rng, self.task.ranker_queries).evaluator
            if other is not None and not run.out_of_time:
                yield other
        is_quick = all(member.settings.is_baseline for member in members.values()) and not self.data.is_large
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


def _further_splits(evaluator: Evaluator, run: Run) -> int:
    """A few thousand labelled rows teach a ranker little, so small data is split, and its members fitted, again."""
    is_pointwise = evaluator.task.predicts_clicks and evaluator.examples(run.rng).is_pointwise
    if not is_pointwise or evaluator.train.events.has("time") or len(evaluator) <= _LEAST_PAIRS_TO_SPLIT_AGAIN:
        return 0
    return min(_MOST_SPLITS, -(-_AMPLE_PAIRS // len(evaluator))) - 1


def _blended(members: Mapping[str, Entrant], evaluator: RatingEvaluator, run: Run) -> Ensemble:
    """Least squares with weights that are positive and sum to 1. The best member alone is one such blend."""
    errors = np.column_stack([member.result.answers for member in members.values()]) - evaluator.truth[:, None]
    # One heavy equation holds the sum of the weights at 1.
    heavy = 1e3 * np.sqrt((errors**2).sum() + 1e-9)
    weights, _ = nnls(np.vstack([errors, np.full(len(members), heavy)]), np.append(np.zeros(len(errors)), heavy))
    kept = np.flatnonzero(weights > _LEAST_SHARE_OF_BLEND)
    shares = weights[kept] / weights[kept].sum()
    labels = [label for place, label in enumerate(members) if place in kept]
    formula = " + ".join(f"{share:.2f} × {label}" for label, share in zip(labels, shares, strict=True))
    run.reporter.say(f"`rating`: blending {formula}, for rmse {np.sqrt(np.mean((errors[:, kept] @ shares) ** 2)):.4f}.")
    return Ensemble(evaluator.task, {label: members[label].model for label in labels}, blend=shares)
