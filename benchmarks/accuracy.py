"""A saved model's figures on test rows, by the evaluators behind `hoplight evaluate`."""

import json
from pathlib import Path

import cyclopts
import numpy as np
import polars as pl

import hoplight
from hoplight.cli.process import tune_memory
from hoplight.data.held_out import HeldOut
from hoplight.data.tasks import task_named
from hoplight.evaluation.evaluators import evaluator_for
from hoplight.evaluation.testsets import read_test
from hoplight.tables import ReadOptions

BASKET_SIZES = (4, 31)
"""A query holds half of a basket, and 15 items at most."""


def evaluator_on(model, rows, task, k, candidates=None):
    return evaluator_for(task_named(task), model.data, HeldOut.encode(model.data, rows), k, candidates)


def of_returning_users(evaluator):
    return evaluator.subset(np.flatnonzero(evaluator.queries.users >= 0))


def everything(model, rows, task, k):
    return evaluator_on(model, rows, task, k).evaluate(model).summary


def returning(model, rows, task, k):
    return of_returning_users(evaluator_on(model, rows, task, k)).evaluate(model).summary


def strangers(model, rows, task, k):
    evaluator = evaluator_on(model, rows, task, k)
    return evaluator.subset(np.flatnonzero(evaluator.queries.users < 0)).evaluate(model).summary


def first_purchases(model, rows, task, k):
    evaluator = of_returning_users(evaluator_on(model, rows, task, k))
    summary = evaluator.in_detail(model, evaluator.evaluate(model)).summary
    return {evaluator.headline: summary[f"{evaluator.headline} of discoveries"]}


def half_baskets(model, rows, _, k):
    """Asked with no user."""
    baskets = rows.filter(pl.len().over("session").is_between(*BASKET_SIZES)).select("session", "item")
    return everything(model, baskets, "basket", k)


def new_items(model, rows, task, k):
    """The items that have no training rows are ranked among themselves."""
    evaluator = evaluator_on(model, rows, task, k, np.flatnonzero(model.data.events.is_new))
    return of_returning_users(evaluator).evaluate(model).summary


QUESTIONS = {
    "all": everything,
    "returning": returning,
    "strangers": strangers,
    "first-purchases": first_purchases,
    "half-baskets": half_baskets,
    "new-items": new_items,
}


def main(model: Path, test: Path, task: str, k: int, *questions: str):
    fitted = hoplight.load(model, store="none")
    rows = read_test(test, ReadOptions()).rows
    for name in questions:
        # With every digit, since the tables round.
        print(json.dumps({"questions": name} | QUESTIONS[name](fitted, rows, task, k), default=float))


if __name__ == "__main__":
    tune_memory()
    cyclopts.run(main)
