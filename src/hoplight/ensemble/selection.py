"""Choosing, on questions that the ranker did not learn from, which members it needs and whether to keep it."""

from dataclasses import dataclass, field, replace

import numpy as np
import torch

from hoplight.data.arrays import Floats, Ints
from hoplight.data.metrics import group_aucs, ranking_metrics
from hoplight.data.ragged import Ragged
from hoplight.data.tasks import TaskSpec
from hoplight.ensemble.ensemble import LEAD, Ensemble
from hoplight.ensemble.examples import RankerBatch
from hoplight.ensemble.inputs import member_inputs, score_name
from hoplight.ensemble.ranker import MLPRanker
from hoplight.ensemble.trainer import RankerTrainer
from hoplight.ensemble.training_set import RankerDataset
from hoplight.training.devices import seeded
from hoplight.training.distributed import agreed
from hoplight.training.run import Run

_LEAST_GROUPS = 200
_AMPLE_JUDGED = 1000
_NOTICEABLE_LOSS = 0.0003
_NOTICEABLE_FINDS = 0.003
_NAMED_INPUTS = 5


@dataclass(frozen=True)
class Selection:
    """The ensemble to keep. If it has a ranker: the one fold that it did not learn from, and its inputs' weights."""

    ensemble: Ensemble
    unseen_fold: int | None = None
    importances: dict[str, float] = field(default_factory=dict)


def with_ranker(
    ensemble: Ensemble, batches: list[RankerBatch], names: list[str], is_pointwise: bool, insists: bool, run: Run
) -> Selection:
    """Trains the ranker and drops the members that it can do without.

    Unless the user `insists`, it is kept only if it beats the best of them.
    """
    task, best = ensemble.task, next(iter(ensemble.members))
    alone = Selection(Ensemble.of(ensemble.best_member, task))
    real_folds = np.concatenate(
        [np.zeros(0, np.int64), *(batch.folds for batch in batches if not batch.is_for_training)]
    )
    folds, sizes = np.unique(real_folds, return_counts=True)
    is_scarce = len(real_folds) < _LEAST_GROUPS
    # Questions from earlier moments can make up for that, so long as enough are left to judge by.
    is_made_up_for = (
        2 * len(real_folds) >= _LEAST_GROUPS and sum(len(one.sizes) for one in batches) >= 2 * _LEAST_GROUPS
    )
    if len(folds) < 2 or (is_scarce and not is_made_up_for and not insists):
        run.reporter.say(f"`{task}`: there is too little held-out data to train a ranker, so {best} answers alone.")
        return alone
    dataset = RankerDataset.drawn_from(batches, names, is_pointwise)
    unseen_fold = int(folds[0])
    with seeded(run.rng, torch.device("cpu")):
        trainer = RankerTrainer(dataset, dataset.folds == unseen_fold)
        ranker, kept = _pruned(trainer, ensemble, dataset, unseen_fold, run)
        importances = trainer.importances(ranker)
        left_out = [name for label in ensemble.members if label not in kept for name in member_inputs(label)]
        comparisons = [_compared(trainer, ranker, dataset, unseen_fold, task)]
        # A verdict on a few questions is often luck, so rankers that each leave out another fold are heard too.
        has_lost = comparisons[0][0] <= comparisons[0][1]
        is_in_doubt = (is_scarce or has_lost) and sizes[0] < _AMPLE_JUDGED and not insists
        for fold in folds[1:] if is_in_doubt else ():
            if not run.out_of_time:
                trainer.hold(dataset.folds == fold)
                comparisons.append(_compared(trainer, trainer.fit(left_out, run)[0], dataset, fold, task))
    of_ranker, of_best = np.average(comparisons, axis=0, weights=sizes[: len(comparisons)])
    is_kept = insists or of_ranker > of_best
    metric = "auc" if task.predicts_clicks else "ndcg"
    choice = f"the ranker answers, over {', '.join(kept)}" if is_kept else f"{best} answers alone"
    figures = f"{of_ranker:.4f} for the ranker and {of_best:.4f} for {best}"
    run.reporter.say(f"`{task}`: {metric} within the pool is {figures}, so {choice}.")
    if not is_kept:
        return alone
    leading = ", ".join(f"{name} ({share:.0%})" for name, share in list(importances.items())[:_NAMED_INPUTS])
    run.reporter.say(f"`{task}`: the ranker goes mostly by {leading}.")
    members = {label: ensemble.members[label] for label in kept}
    return Selection(
        replace(ensemble, members=members, ranker=ranker.without_unused_inputs()), unseen_fold, importances
    )


def _pruned(
    trainer: RankerTrainer, ensemble: Ensemble, dataset: RankerDataset, fold: int, run: Run
) -> tuple[MLPRanker, list[str]]:
    """A ranker without the members that add nothing, and the labels of the others."""
    ranker, loss = trainer.fit_best(run)
    kept = list(ensemble.members)
    needed = needed_for_candidates(ensemble, dataset, fold)
    for label in [label for label in kept[:0:-1] if label not in needed]:
        smaller, smaller_loss = trainer.fit(member_inputs(label), run, ranker)
        if smaller_loss <= loss * (1 + _NOTICEABLE_LOSS):
            run.reporter.say(f"`{ensemble.task}`: dropped {label}, which adds nothing to the pool or the ranker.")
            ranker = smaller
            loss = min(loss, smaller_loss)
            kept.remove(label)
    return ranker, kept


def needed_for_candidates(ensemble: Ensemble, dataset: RankerDataset, fold: int) -> list[str]:
    """The members that put forward relevant items which the best one misses. The ranker's loss cannot show that."""
    if not ensemble.task.ranks_items:
        return []
    groups = dataset.groups.take(dataset.real_groups_in(fold))
    labels = dataset.labels[groups.values]
    names = dataset.untrained.input_names
    ranks = {
        label: _ranks(groups, dataset.standardised[:, names.index(score_name(label))].numpy()[groups.values])
        for label in ensemble.members
    }
    is_missed = labels & (next(iter(ranks.values())) >= ensemble.pool)
    finds = {label: (is_missed & (places < ensemble.pool // LEAD)).sum() for label, places in ranks.items()}
    return [label for label, count in finds.items() if agreed(count) > _NOTICEABLE_FINDS * labels.sum()]


def _ranks(groups: Ragged, scores: Floats) -> Ints:
    """Each row's place in its group, from 0."""
    return np.asarray(np.argsort(np.lexsort((-scores, groups.rows))) - groups.offsets[groups.rows])


def _compared(
    trainer: RankerTrainer, ranker: MLPRanker, dataset: RankerDataset, fold: int, task: TaskSpec
) -> tuple[float, float]:
    """The task's metric on one fold, for the ranker and for the best member."""
    judged = dataset.real_groups_in(fold)
    groups = dataset.groups.take(judged)
    labels, best_scores = dataset.labels[groups.values], dataset.best_scores[groups.values]

    def auc(scores: Floats) -> float:
        is_known = ~np.isnan(best_scores)
        owners = np.zeros(len(labels), np.int64) if dataset.is_pointwise else groups.rows
        aucs = group_aucs(scores[is_known], labels[is_known], owners[is_known])
        return 0.5 if np.isnan(aucs).all() else float(np.nanmean(aucs))

    def ndcg(scores: Floats) -> float:
        ranks = _ranks(groups, scores)
        is_listed = ranks < task.k
        hits = np.zeros((len(groups), task.k), np.bool_)
        hits[groups.rows[is_listed], ranks[is_listed]] = labels[is_listed]
        return float(ranking_metrics(hits, dataset.relevant_counts[judged], task.k)[f"ndcg@{task.k}"].mean())

    metric = auc if task.predicts_clicks else ndcg
    return agreed(metric(trainer.scores(ranker, groups.values))), agreed(metric(best_scores))
