"""Measuring a model around an update: how it did on the new events, and whether learning them has harmed it.

Both models have learned the old events, so a loss there proves nothing: tastes may have moved on, and new items take
places in the lists. It only calls for a trial, in which a copy learns most of the new events and is measured on the
rest. An update runs every night, so the smaller the loss and the day, the less the new events have to prove.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from hoplight.data.arrays import Bools, Floats
from hoplight.data.dataset import Dataset
from hoplight.data.metrics import LOWER_IS_BETTER
from hoplight.data.queries import Pairs
from hoplight.data.splits import TEST_SHARE
from hoplight.data.tasks import TaskSpec
from hoplight.ensemble.scoring import score_pairs
from hoplight.evaluation.evaluators import EvalResult, Evaluator, ListEvaluator, evaluator_for
from hoplight.recommender.recommender import Recommender
from hoplight.training.run import Run
from hoplight.workflows.onwards import asking_about, learn_onwards

_CLEAR_LOSS = 0.1
_GRAVE_LOSS = 0.5
_FEW_EVENTS = 500
"""Too few to show that they are no noise."""
_FEW_QUESTIONS = 500
"""Too few to show that lists are personal, and far too few for a fifth of them to show a gain."""
_NIGHTS = 50
"""Chance may make the trial look clearly worse in one of twenty runs of so many trials."""
_PROBED_EVENTS = 20_000
_PROBED_QUESTIONS = 1000
_LEAST_QUESTIONS = 100
_EARLY_LOOKS = (250, 500)
_STANDARD_ERRORS = 3.5
_OTHER_QUESTIONS = 8
_LEAST_EDGE = 1.5
"""In standard errors."""


@dataclass(frozen=True)
class UpdateCheck:
    """`known` is what `model` holds and keeps, and `both` is that with the `fresh` events."""

    model: Recommender
    known: Dataset
    both: Dataset
    fresh: Bools

    @property
    def task(self) -> TaskSpec:
        return self.model.pipeline.task

    def on_new_events(self) -> str | None:
        """How the model does on the events that it has yet to learn, if they pose its task any questions."""
        evaluator = self._asking_about(self.fresh, self.known)
        if not len(evaluator):
            return None
        metric = evaluator.headline
        figure = evaluator.evaluate(self.model).summary[metric]
        report = f"Before learning them, the model has {metric} {figure:.4f} on the new events"
        at_fit = next((row[metric] for row in self.model.metadata.validation if metric in row), None)
        beside = "" if at_fit is None else f" When it was fitted, it had {at_fit:.4f} on held-out data."
        return f"{report} ({len(evaluator):,} questions).{beside}"

    def harm_to(self, updated: Recommender, run: Run) -> str | None:
        """In what way `updated` is clearly worse than the model, or None."""
        evaluator = self._asking_about_known_events()
        if len(evaluator) < _LEAST_QUESTIONS:
            return None
        if self.task.ranks_items and rules_out_clear_loss(_figures_in_parts(evaluator, self.model, updated)):
            return None
        before = evaluator.evaluate(self.model)
        after = evaluator.evaluate(updated)
        if not _is_clearly_worse(evaluator, after, before):
            return None
        fall = f"on the earlier events {_fall(evaluator, before, after)}"
        run.reporter.say(f"With the update, {fall}. Trying whether the new events make up for that.")
        failure = self._failure_in_trial(run, is_grave=_has_lost(_GRAVE_LOSS, evaluator, after, before))
        return None if failure is None else f"{fall}, and {failure}"

    def some_new_events(self, most: float) -> Bools:
        """About so many of them, in the units that the task asks about. All of them, if there are no more."""
        count = int(self.fresh.sum())
        if count <= most:
            return self.fresh
        news = self.both.with_events(self.fresh).replaced(pairs=self.both.pairs.clear())
        chosen = self.fresh.copy()
        chosen[self.fresh] = self.task.split.for_test(news, "random", most / count, 0).held_out
        return chosen

    def loss_on(self, held_out: Bools, rival: Recommender) -> str | None:
        """In what way `rival` is clearly worse than the model on new events that neither has learned, or None."""
        of_model = self._asking_about(held_out, self.known)
        if not len(of_model):
            return None
        of_rival = self._asking_about(held_out, rival.data)
        before = of_model.evaluate(self.model)
        after = of_rival.evaluate(rival)
        return f"on new events {_fall(of_rival, before, after)}" if _is_clearly_worse(of_rival, after, before) else None

    def _failure_in_trial(self, run: Run, is_grave: bool) -> str | None:
        held_out = self.some_new_events(TEST_SHARE * self.fresh.sum())
        of_model = self._asking_about(held_out, self.known)
        if not len(of_model):
            return None if self._may_be_ordinary(is_grave) else "the new events are too few to show a gain"
        trial = self.model.copy()
        learn_onwards(trial, self.both.with_events(~held_out), self.fresh[~held_out], run)
        of_trial = self._asking_about(held_out, trial.data)
        result = of_trial.evaluate(trial)
        before = of_model.evaluate(self.model)
        if _is_clearly_worse(of_trial, result, before, _NIGHTS):
            return "it is worse on held-out new events too"
        if self._may_be_ordinary(is_grave):
            return None
        # Events that a count predicts as well, such as a robot's or scrambled ones, have nothing to teach.
        fallback = self._fallback_of(trial)
        name = fallback.pipeline.best_member.settings.name
        is_own_fallback = name == trial.settings.name
        if _sign_of_gain(of_trial, result, before if is_own_fallback else of_trial.evaluate(fallback)) > 0:
            return None
        return f"it predicts held-out new events no better than {'before' if is_own_fallback else f'`{name}`'}"

    def _may_be_ordinary(self, is_grave: bool) -> bool:
        """Whether the model foresees the new events, as far as so many can show it. They need then prove no gain."""
        if not is_grave and self.fresh.sum() < _FEW_EVENTS:
            return True
        evaluator = self._asking_about(self.fresh, self.known)
        is_small = len(evaluator) < _FEW_QUESTIONS
        if not len(evaluator) or (is_grave and not is_small):
            return False
        result = evaluator.evaluate(self.model)
        rivals = [evaluator.evaluate(self._fallback_of(self.model))]
        if isinstance(evaluator, ListEvaluator):
            rivals.append(evaluator.mismatched().evaluate(self.model))
            if is_small and not is_grave and not _fits_others_as_well(evaluator, self.model):
                rivals.append(evaluator.of_random_lists())
        return any(_sign_of_gain(evaluator, result, rival) > 0 for rival in rivals)

    def _fallback_of(self, model: Recommender) -> Recommender:
        return replace(model, pipeline=replace(model.pipeline, ensembles=(model.pipeline.fallback_for(self.task),)))

    def _asking_about(self, chosen: Bools, train: Dataset) -> Evaluator:
        return asking_about(self.task, self.both, chosen, train)

    def _asking_about_known_events(self) -> Evaluator:
        """A random part of what some owners did, given the rest of it."""
        events = self.known.events
        rng = np.random.default_rng(0)
        is_probed = rng.random(events.owner_count + 1) * len(events) < _PROBED_EVENTS
        split = self.task.split.for_test(
            self.known.with_events(is_probed[events.ints("owner")]), "random", TEST_SHARE, 0
        )
        evaluator = evaluator_for(self.task, split.train, replace(split.test, test_only=None))
        if self.task.ranks_items:
            return evaluator.subset(rng.permutation(len(evaluator))[:_PROBED_QUESTIONS])
        return evaluator


def _fits_others_as_well(evaluator: ListEvaluator, model: Recommender) -> bool:
    """Whether a personal model scores the answers no higher for their own questions than for other ones.

    Unlike the top of a list, every answer's score counts, so a small day is enough.
    """
    ensemble = model.pipeline.ensemble_for(evaluator.task)
    answers = evaluator.relevant.filter(evaluator.relevant.values < len(model.data.catalogue))
    rows = np.flatnonzero(ensemble.can_answer(evaluator.queries) & (answers.lengths > 0))
    if not len(rows):
        return False
    queries, answers = evaluator.queries.take(rows), answers.take(rows)
    own, *others = (
        score_pairs(ensemble.score, Pairs(queries, (answers.rows + shift) % len(rows), answers.values))
        for shift in np.arange(_OTHER_QUESTIONS + 1) * len(rows) // (_OTHER_QUESTIONS + 1)
    )
    signs = np.sign(own - np.array(others))
    is_telling = np.bincount(answers.rows, signs.any(axis=0)) > 0
    wins = (np.bincount(answers.rows, signs.mean(axis=0)) / answers.lengths)[is_telling]
    return len(wins) >= _LEAST_QUESTIONS and bool(wins.mean() < _LEAST_EDGE * wins.std() / np.sqrt(len(wins)))


def _figures_in_parts(evaluator: Evaluator, *models: Recommender) -> Iterator[tuple[Floats, bool]]:
    """Each model's headline on ever more of the questions (`models × questions`), and whether those are all."""
    figures = np.zeros((len(models), 0))
    for rows in np.split(np.arange(len(evaluator)), [count for count in _EARLY_LOOKS if count < len(evaluator)]):
        part = evaluator.subset(rows)
        figures = np.hstack([figures, [part.evaluate(model).values[part.headline] for model in models]])
        yield figures, figures.shape[1] == len(evaluator)


def rules_out_clear_loss(looks: Iterable[tuple[Floats, bool]]) -> bool:
    """Most updates change few lists, and a part of the questions shows that beyond doubt."""
    for (before, after), is_complete in looks:
        losses = before - after
        # One more question that is lost outright stands for rare losses that the part has missed.
        error = np.append(losses, 1.0).std() / np.sqrt(len(losses))
        if losses.mean() + (0 if is_complete else _STANDARD_ERRORS * error) <= _CLEAR_LOSS * before.mean():
            return True
    return False


def _fall(evaluator: Evaluator, before: EvalResult, after: EvalResult) -> str:
    metric = evaluator.headline
    return f"its {metric} goes from {before.summary[metric]:.4f} to {after.summary[metric]:.4f}"


def _has_lost(share: float, evaluator: Evaluator, result: EvalResult, other: EvalResult) -> bool:
    return evaluator.signed(other) - evaluator.signed(result) > share * abs(evaluator.signed(other))


def _is_clearly_worse(evaluator: Evaluator, result: EvalResult, other: EvalResult, comparisons: int = 1) -> bool:
    """By a tenth or more, and beyond chance."""
    return _has_lost(_CLEAR_LOSS, evaluator, result, other) and _sign_of_gain(evaluator, result, other, comparisons) < 0


def _sign_of_gain(evaluator: Evaluator, result: EvalResult, other: EvalResult, comparisons: int = 1) -> int:
    """1 where `result` is better than `other` beyond chance, -1 where it is worse, and else 0."""
    from hoplight.evaluation.intervals import intervals_for  # Few updates need SciPy's statistics.

    intervals = intervals_for(evaluator, 0)
    metric = evaluator.headline
    sign = (intervals.overall(result)[metric] - intervals.overall(other)[metric]).interval(comparisons).sign
    return -sign if metric in LOWER_IS_BETTER else sign
