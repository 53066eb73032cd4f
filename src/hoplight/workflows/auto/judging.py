"""Teaching a panel's ranker, and deciding on questions that it did not learn from whether to keep it."""

import numpy as np
import torch

from hoplight.data.arrays import Bools
from hoplight.data.tasks import Task
from hoplight.evaluation.metrics import group_aucs
from hoplight.training.devices import seeded
from hoplight.training.loop import in_batches
from hoplight.training.run import Run
from hoplight.workflows.auto.lessons import Sheet, joined
from hoplight.workflows.auto.panel import LEAD, Panel, blank_ranker
from hoplight.workflows.auto.ranker import Lessons, Reranker, Tutor

_LEAST_GROUPS = 200
_AMPLE_JUDGED = 1000
_NOTICEABLE_LOSS = 0.0003
_NOTICEABLE_FINDS = 0.003


def with_ranker(panel: Panel, sheets: list[Sheet], pooled: bool, pool: int, run: Run) -> Panel:
    """Teaches the ranker, drops the members that it can do without, and keeps it only if it beats the best of them."""
    task, say, name = panel.task, run.reporter.say, panel.members[0].settings.name
    alone = Panel(task, panel.members[:1])
    real_folds = np.concatenate([np.zeros(0, np.int64), *(sheet.folds[~sheet.pretended] for sheet in sheets)])
    folds, sizes = np.unique(real_folds, return_counts=True)
    if len(real_folds) < _LEAST_GROUPS or len(folds) < 2:
        say(f"`{task}`: there is too little held-out data to teach a ranker, so {name} answers alone.")
        return alone
    lessons, sheet = joined(sheets, pooled)
    with seeded(run.rng, torch.device("cpu")):
        tutor = Tutor(lessons, sheet.folds == folds[0])
        ranker, used = _pruned(tutor, panel, _finders(panel, lessons, sheet, folds[0], pool), run)
        verdicts = [_verdict(ranker, lessons, sheet, folds[0], task)]
        # A loss on a few questions is often bad luck, so rankers that each leave out another fold are heard too.
        is_in_doubt = verdicts[0][0] <= verdicts[0][1] and sizes[0] < _AMPLE_JUDGED
        for fold in folds[1:] if is_in_doubt else ():
            if not run.out_of_time:
                tutor.hold(sheet.folds == fold)
                verdicts.append(_verdict(tutor.teach(used, run)[0], lessons, sheet, fold, task))
    own, best = np.average(verdicts, axis=0, weights=sizes[: len(verdicts)])
    kept = [member for member, is_used in zip(panel.members, used, strict=False) if is_used]
    names, metric = ", ".join(member.settings.name for member in kept), "auc" if task == "click" else "ndcg"
    choice = f"the ranker answers, over {names}" if own > best else f"{name} answers alone"
    say(f"`{task}`: {metric} within the pool is {own:.4f} for the ranker and {best:.4f} for {name}, so {choice}.")
    return Panel(task, kept, panel.signals, _narrowed(ranker, used)) if own > best else alone


def _pruned(tutor: Tutor, panel: Panel, finders: list[bool], run: Run) -> tuple[Reranker, Bools]:
    """A ranker without the members that add nothing, and the features that it uses."""
    (ranker, loss), count = tutor.teach_afresh(run), len(panel.members)
    used = np.ones(ranker.scaling.shape[1], np.bool_)
    for number in [number for number in range(count - 1, 0, -1) if not finders[number]]:
        fewer = used & ~np.isin(np.arange(len(used)), (number, count + number))
        smaller, smaller_loss = tutor.teach(fewer, run, ranker)
        if smaller_loss <= loss * (1 + _NOTICEABLE_LOSS):
            name = panel.members[number].settings.name
            run.reporter.say(f"`{panel.task}`: dropped {name}, which adds nothing to the pool or the ranker.")
            ranker, loss, used = smaller, min(loss, smaller_loss), fewer
    return ranker, used


def _finders(panel: Panel, lessons: Lessons, sheet: Sheet, fold: int, pool: int) -> list[bool]:
    """Which members put forward relevant items that the best one misses. The ranker's loss cannot show that."""
    rows = lessons.groups.take(np.flatnonzero((sheet.folds == fold) & ~sheet.pretended))
    labels, owners = lessons.labels[rows.values], rows.rows
    scores = lessons.standard[:, : len(panel.members)].numpy()[rows.values]
    ranks = [np.argsort(np.lexsort((-own, owners))) - rows.offsets[owners] for own in scores.T]
    missed = labels & (ranks[0] >= pool) & (panel.task != "click")
    return [bool((missed & (own < pool // LEAD)).sum() > _NOTICEABLE_FINDS * labels.sum()) for own in ranks]


def _verdict(ranker: Reranker, lessons: Lessons, sheet: Sheet, fold: int, task: Task) -> list[float]:
    """The task's metric on one fold, for the ranker and for the best member."""
    is_judged = (sheet.folds == fold) & ~sheet.pretended
    rows = lessons.groups.take(np.flatnonzero(is_judged))
    best, labels, owners = sheet.features[rows.values, 0], lessons.labels[rows.values], rows.rows
    with torch.inference_mode():
        ranked = torch.cat([lessons.scores(ranker, block) for block in in_batches(rows.values, 65_536)]).numpy()
    rivals, known = (ranked, best), ~np.isnan(best)
    if task == "click":
        aucs = [group_aucs(scores[known], labels[known], owners[known] * (not lessons.pooled)) for scores in rivals]
        return [0.5 if np.isnan(each).all() else float(np.nanmean(each)) for each in aucs]
    k = 20 if task == "next" else 10
    ranks, discounts = np.arange(len(owners)) - rows.offsets[owners], 1 / np.log2(np.arange(2, k + 2))
    ideals = discounts.cumsum()[sheet.wanted[is_judged].clip(1, k) - 1]
    gains = np.append(discounts, 0)[ranks.clip(max=k)] / ideals[owners]
    return [float(gains @ labels[np.lexsort((-scores, owners))]) / len(rows) for scores in rivals]


def _narrowed(ranker: Reranker, used: Bools) -> Reranker:
    """The same ranker, without the inputs of the members that were dropped."""
    narrow, weights = blank_ranker(int(used.sum())), ranker.state_dict()
    narrow.load_state_dict(
        weights | {name: weights[name][:, used] for name in ("scaling", "direct.weight", "deep.0.weight")}
    )
    return narrow
