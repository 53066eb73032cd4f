"""Fitting one task's panel, and deciding on held-out data what it keeps."""

from typing import Any

import numpy as np
import polars as pl
import torch
from scipy.optimize import nnls

from hoplight.data.arrays import Bools, Floats
from hoplight.data.dataset import Dataset
from hoplight.data.splits import Split, split
from hoplight.data.tasks import Task
from hoplight.evaluation.exams import Exam, PairExam, exam_for
from hoplight.evaluation.metrics import group_aucs
from hoplight.models.auto import Auto
from hoplight.models.contract import Model
from hoplight.models.settings import Settings
from hoplight.training.devices import seeded
from hoplight.training.run import Run
from hoplight.workflows.auto.lessons import Sheet, joined, sheets_of
from hoplight.workflows.auto.members import members_for
from hoplight.workflows.auto.panel import Panel, blank_ranker
from hoplight.workflows.auto.ranker import Lessons, Reranker, Tutor
from hoplight.workflows.auto.signals import Signals
from hoplight.workflows.fit import VALIDATION_QUERIES, fitted

_RANKER_QUERIES = {"feed": 5000, "click": 5000, "rating": 20_000, "related": 10_000, "next": 50_000}
_LEAST_GROUPS = 200
_AMPLE_PAIRS = 20_000
_MOST_ROUNDS = 4
_NOTICEABLE_LOSS = 0.0003


def convene(settings: Auto, data: Dataset, task: Task, device: str, run: Run) -> Panel:
    choices = members_for(settings, data, task)
    held = split(data, task, int(run.rng.integers(2**32)), _RANKER_QUERIES[task])
    exam = exam_for(task, held.train, held.test)
    if not len(exam) or not held.train.events.liked.any():
        run.reporter.say(
            f"`{task}`: there is too little data to compare models on, so {choices[0].name} answers alone."
        )
        return Panel(task, [fitted(data, choices[0], task, None, run, device).ranker.model])
    # A few thousand labelled rows teach a ranker little, so small data is split, and its members fitted, several times.
    is_pooled = isinstance(exam, PairExam) and exam.is_pooled
    rounds = (
        min(_MOST_ROUNDS, -(-_AMPLE_PAIRS // len(exam)))
        if is_pooled and not data.events.has("time") and len(exam) > 1000
        else 1
    )
    members, grades, predictions = _fit_members(choices, held, exam, device, run.within(0.6 / rounds))
    said = ", ".join(f"{member.settings.name} {abs(grade):.4f}" for member, grade in zip(members, grades, strict=True))
    run.reporter.say(f"`{task}`: held-out {exam.headline} of {said}.")
    if isinstance(exam, PairExam) and task == "rating":
        panel = _blended(members, predictions, exam.truth, run)
    else:
        panel = Panel(task, members, Signals.compute(held.train, task))
        sheets = sheets_of(panel, exam, settings.pool, run.within(0.4))
        for left in range(rounds - 1, 0, -1):
            sheets += _another_round(panel, data, settings.pool, device, run.within(0.5 / left))
        sheets = [sheet for sheet in sheets if len(sheet.sizes)]
        panel = _ranked(panel, sheets, is_pooled, run.within(0.5))
    panel.update(data, held.held_out, run)
    return panel


def _fit_members(
    choices: list[Settings], held: Split, exam: Exam, device: str, run: Run, in_order: bool = False
) -> tuple[list[Model[Any]], list[float], list[Floats]]:
    """The fitted members, best first; their grades; and for ratings their predictions."""
    task, results = exam.task, []
    brief = exam if isinstance(exam, PairExam) else exam_for(task, held.train, _first_queries(held.test, task))
    costs = np.array([10.0 if hasattr(choice, "epochs") else 1.0 for choice in choices])
    for number, choice in enumerate(choices):
        model = fitted(
            held.train,
            choice,
            task,
            brief if len(brief) else exam,
            run.within(costs[number] / costs[number:].sum()),
            device,
        )
        marks = (brief if len(brief) else exam).mark(model)
        results.append(
            (model.ranker.model, marks.summary[exam.headline] * (-1 if task == "rating" else 1), marks.answers)
        )
    results = results if in_order else sorted(results, key=lambda result: -result[1])
    return [result[0] for result in results], [result[1] for result in results], [result[2] for result in results]


def _first_queries(test: pl.DataFrame, task: Task) -> pl.DataFrame:
    """Enough of the held-out rows for a member to choose when to stop."""
    if task == "next":
        return test.head(VALIDATION_QUERIES[task])
    asker = pl.col("user" if task == "feed" else "item")
    return test.filter(asker.is_in(asker.unique(maintain_order=True).head(VALIDATION_QUERIES[task]).implode()))


def _another_round(panel: Panel, data: Dataset, pool: int, device: str, run: Run) -> list[Sheet]:
    held = split(data, panel.task, int(run.rng.integers(2**32)), _RANKER_QUERIES[panel.task])
    exam, quiet = exam_for(panel.task, held.train, held.test), Run(run.rng, deadline=run.deadline)
    members = _fit_members([member.settings for member in panel.members], held, exam, device, quiet, in_order=True)[0]
    return sheets_of(Panel(panel.task, members, Signals.compute(held.train, panel.task)), exam, pool, run)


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


def _ranked(panel: Panel, sheets: list[Sheet], pooled: bool, run: Run) -> Panel:
    """Teaches the ranker, drops the members that it can do without, and keeps it only if it beats the best of them."""
    alone, name = Panel(panel.task, panel.members[:1]), panel.members[0].settings.name
    if sum(int((~sheet.pretended).sum()) for sheet in sheets) < _LEAST_GROUPS or not any(
        sheet.is_held.any() for sheet in sheets
    ):
        run.reporter.say(
            f"`{panel.task}`: there is too little held-out data to teach a ranker, so {name} answers alone."
        )
        return alone
    lessons, sheet = joined(sheets, pooled)
    is_held, count = sheet.is_held, len(panel.members)
    with seeded(run.rng, torch.device("cpu")):
        tutor, used = Tutor(lessons, is_held), np.ones(lessons.features.shape[1], np.bool_)
        ranker, loss = tutor.teach_afresh(run)
        for number in range(count - 1, 0, -1):
            fewer = used & ~np.isin(np.arange(len(used)), (number, count + number))
            smaller, smaller_loss = tutor.teach(fewer, run, ranker)
            if smaller_loss <= loss * (1 + _NOTICEABLE_LOSS):
                run.reporter.say(
                    f"`{panel.task}`: dropped {panel.members[number].settings.name}, which adds nothing to the ranker."
                )
                ranker, loss, used = smaller, min(loss, smaller_loss), fewer
    metric, own, best = _verdict(ranker, lessons, sheet, is_held & ~sheet.pretended, panel.task)
    kept = [member for member, is_used in zip(panel.members, used, strict=False) if is_used]
    choice = (
        f"the ranker answers, over {', '.join(member.settings.name for member in kept)}"
        if own > best
        else f"{name} answers alone"
    )
    run.reporter.say(
        f"`{panel.task}`: {metric} within the pool is {own:.4f} for the ranker and {best:.4f} for {name}, so {choice}."
    )
    return Panel(panel.task, kept, panel.signals, _narrowed(ranker, used)) if own > best else alone


def _verdict(
    ranker: Reranker, lessons: Lessons, sheet: Sheet, is_judged: Bools, task: Task
) -> tuple[str, float, float]:
    """The task's metric for the ranker and for the best member, on groups that the ranker did not learn from."""
    rows = lessons.groups.take(np.flatnonzero(is_judged))
    features, labels, owners = lessons.features[rows.values], lessons.labels[rows.values], rows.rows
    with torch.inference_mode():
        rivals = (
            torch.cat([ranker(block) for block in torch.from_numpy(features).split(65_536)]).numpy(),
            features[:, 0],
        )
    known = ~np.isnan(features[:, 0])
    if task == "click":
        aucs = [group_aucs(scores[known], labels[known], owners[known] * (not lessons.pooled)) for scores in rivals]
        return "auc", *(0.5 if np.isnan(each).all() else float(np.nanmean(each)) for each in aucs)  # type: ignore[return-value]
    k = 20 if task == "next" else 10
    ranks, discounts = np.arange(len(owners)) - rows.offsets[owners], 1 / np.log2(np.arange(2, k + 2))
    gains = (
        np.append(discounts, 0)[ranks.clip(max=k)] / discounts.cumsum()[sheet.wanted[is_judged].clip(1, k) - 1][owners]
    )
    own, best = (float(gains @ labels[np.lexsort((-scores, owners))]) / max(1, len(rows)) for scores in rivals)
    return f"ndcg@{k}", own, best


def _narrowed(ranker: Reranker, used: Bools) -> Reranker:
    """The same ranker, without the inputs of the members that were dropped."""
    narrow, weights = blank_ranker(int(used.sum())), ranker.state_dict()
    narrow.load_state_dict(
        weights | {name: weights[name][:, used] for name in ("scaling", "direct.weight", "deep.0.weight")}
    )
    return narrow
