"""Measuring a model on held-out rows. It answers through the code that serves it."""

from hoplight.data.arrays import Ints
from hoplight.data.dataset import Dataset
from hoplight.data.held_out import HeldOut
from hoplight.data.tasks import TaskSpec
from hoplight.evaluation.evaluators.base import EvalResult, Evaluator
from hoplight.evaluation.evaluators.lists import ListEvaluator
from hoplight.evaluation.evaluators.pairs import ClickEvaluator, PairEvaluator, RatingEvaluator

__all__ = [
    "ClickEvaluator",
    "EvalResult",
    "Evaluator",
    "ListEvaluator",
    "PairEvaluator",
    "RatingEvaluator",
    "evaluator_for",
]


def evaluator_for(
    task: TaskSpec,
    train: Dataset,
    test: HeldOut,
    k: int | None = None,
    candidates: Ints | None = None,
    include_seen: bool | None = None,
) -> Evaluator:
    """`k`, `candidates` and `include_seen` bear on lists alone."""
    if task.ranks_items:
        return ListEvaluator(task, train, test, k, candidates, include_seen)
    return (RatingEvaluator if task.predicts_ratings else ClickEvaluator)(task, train, test)
