"""Fitting one task's panel, and deciding on held-out data what it keeps."""

from typing import Any

import numpy as np
import polars as pl
from scipy.optimize import nnls

from hoplight.data.arrays import Floats
from hoplight.data.dataset import Dataset
from hoplight.data.splits import Split
from hoplight.data.tasks import Task
from hoplight.evaluation.exams import Exam, PairExam, exam_for
from hoplight.models.auto import Auto
from hoplight.models.contract import Model
from hoplight.models.settings import Settings
from hoplight.training.run import Run
from hoplight.workflows.auto.judging import with_ranker
from hoplight.workflows.auto.lessons import Sheet, sheets_of
from hoplight.workflows.auto.members import members_for
from hoplight.workflows.auto.panel import Panel
from hoplight.workflows.auto.signals import Signals
from hoplight.workflows.choices import is_large
from hoplight.workflows.fit import VALIDATION_QUERIES, fitted, validation_for

_RANKER_QUERIES = {"feed": 5000, "click": 5000, "rating": 20_000, "related": 10_000, "next": 50_000}
_AMPLE_PAIRS = 20_000
_MOST_ROUNDS = 4


def convene(settings: Auto, data: Dataset, task: Task, device: str, run: Run) -> Panel:
    choices = members_for(settings, data, task)
    held, exam = validation_for(data, settings, task, run.rng, None if is_large(data) else _RANKER_QUERIES[task])
    if exam is None:
        run.reporter.say(
            f"`{task}`: there is too little data to compare models on, so {choices[0].name} answers alone."
        )
        return Panel(task, [fitted(data, choices[0], task, None, run, device).ranker.model])
    # A few thousand labelled rows teach a ranker little, so small data is split, and its members fitted, several times.
    is_pooled = isinstance(exam, PairExam) and exam.is_pooled
    is_small = is_pooled and not data.events.has("time") and len(exam) > 1000
    rounds = min(_MOST_ROUNDS, -(-_AMPLE_PAIRS // len(exam))) if is_small else 1
    members, grades, predictions = _fit_members(choices, held, exam, device, run.within(0.6 / rounds))
    said = ", ".join(f"{member.settings.name} {abs(grade):.4f}" for member, grade in zip(members, grades, strict=True))
    run.reporter.say(f"`{task}`: held-out {exam.headline} of {said}.")
    if isinstance(exam, PairExam) and task == "rating":
        panel = _blended(members, predictions, exam.truth, run)
    elif is_large(data):
        panel = Panel(task, members[:1])
        run.reporter.say(f"`{task}`: the data is too large for a ranker, so {members[0].settings.name} answers alone.")
        del members  # The others' memory is needed for the update.
    else:
        panel = Panel(task, members, Signals.compute(held.train, task))
        sheets = sheets_of(panel, exam, settings.pool, run.within(0.4))
        for left in range(rounds - 1, 0, -1):
            sheets += _another_round(settings, panel, data, device, run.within(0.5 / left))
        sheets = [sheet for sheet in sheets if len(sheet.sizes)]
        panel = with_ranker(panel, sheets, is_pooled, settings.pool, run.within(0.5))
    panel.update(data, held.held_out, run)
    return panel


def _fit_members(
    choices: list[Settings], held: Split, exam: Exam, device: str, run: Run, in_order: bool = False
) -> tuple[list[Model[Any]], list[float], list[Floats]]:
    """The fitted members, best first; their grades; and for ratings their predictions."""
    task, results = exam.task, []
    brief = exam if isinstance(exam, PairExam) else exam_for(task, held.train, _first_queries(held.test, task))
    exam = brief if len(brief) else exam
    costs = np.array([10.0 if hasattr(choice, "epochs") else 1.0 for choice in choices])
    for number, choice in enumerate(choices):
        model = fitted(held.train, choice, task, exam, run.within(costs[number] / costs[number:].sum()), device)
        marks = exam.mark(model)
        grade = marks.summary[exam.headline] * (-1 if task == "rating" else 1)
        results.append((model.ranker.model, grade, marks.answers))
    results = results if in_order else sorted(results, key=lambda result: -result[1])
    return [result[0] for result in results], [result[1] for result in results], [result[2] for result in results]


def _first_queries(test: pl.DataFrame, task: Task) -> pl.DataFrame:
    """Enough of the held-out rows for a member to choose when to stop."""
    if task == "next":
        return test.head(VALIDATION_QUERIES[task])
    asker = pl.col("user" if task == "feed" else "item")
    return test.filter(asker.is_in(asker.unique(maintain_order=True).head(VALIDATION_QUERIES[task]).implode()))


def _another_round(settings: Auto, panel: Panel, data: Dataset, device: str, run: Run) -> list[Sheet]:
    held, exam = validation_for(data, settings, panel.task, run.rng, _RANKER_QUERIES[panel.task])
    if exam is None:
        return []
    choices, quiet = [member.settings for member in panel.members], Run(run.rng, deadline=run.deadline)
    members = _fit_members(choices, held, exam, device, quiet, in_order=True)[0]
    return sheets_of(Panel(panel.task, members, Signals.compute(held.train, panel.task)), exam, settings.pool, run)


def _blended(members: list[Model[Any]], predictions: list[Floats], truth: Floats, run: Run) -> Panel:
    """Least squares with weights that are positive and sum to 1. The best member alone is one such blend."""
    errors = np.column_stack(predictions) - truth[:, None]
    tie = 1e3 * np.sqrt((errors**2).sum() + 1e-9)
    weights = nnls(np.vstack([errors, np.full(len(members), tie)]), np.append(np.zeros(len(truth)), tie))[0]
    kept = np.flatnonzero(weights > 0.02)
    shares = weights[kept] / weights[kept].sum()
    said = " + ".join(f"{share:.2f} × {members[at].settings.name}" for at, share in zip(kept, shares, strict=True))
    run.reporter.say(f"`rating`: blending {said}, for rmse {np.sqrt(np.mean((errors[:, kept] @ shares) ** 2)):.4f}.")
    return Panel("rating", [members[at] for at in kept], blend=shares)
