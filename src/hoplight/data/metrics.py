"""Metrics, with one value for each query or row, so that they can be grouped and resampled."""

import numpy as np
import polars as pl

from hoplight.data.arrays import Bools, Floats, Ints

LOWER_IS_BETTER = ("rmse", "mae", "log loss")


def ranking_metrics(hits: Bools, relevant_counts: Ints, k: int) -> dict[str, Floats]:
    """`hits` marks the relevant entries of each list. A list shorter than `k` still counts as `k` long."""
    discounts = 1 / np.log2(np.arange(2, k + 2))
    found = hits.sum(axis=1)
    return {
        f"ndcg@{k}": hits @ discounts[: hits.shape[1]] / discounts.cumsum()[np.minimum(relevant_counts, k) - 1],
        f"recall@{k}": found / relevant_counts,
        f"precision@{k}": found / k,
        f"hit@{k}": (found > 0).astype(np.float64),
        f"mrr@{k}": (found > 0) / (hits.argmax(axis=1) + 1),
    }


def group_aucs(scores: Floats, labels: Bools, groups: Ints) -> Floats:
    """The AUC of each group, in their sorted order; NaN where a group lacks one of the labels. Ties count half."""
    rows = pl.DataFrame({"score": scores, "label": labels, "group": groups})
    sums = rows.group_by("group").agg(
        clicks=pl.col("label").sum(), size=pl.len(), ranks=(pl.col("score").rank() * pl.col("label")).sum()
    )
    clicks, size, ranks = sums.sort("group").drop("group").cast(pl.Float64).to_numpy().T
    contests = clicks * (size - clicks)
    wins = ranks - clicks * (clicks + 1) / 2
    return np.asarray(np.divide(wins, contests, out=np.full(len(size), np.nan), where=contests > 0))


def log_losses(probabilities: Floats, labels: Bools) -> Floats:
    return np.asarray(-np.log(np.maximum(np.where(labels, probabilities, 1 - probabilities), 1e-15)))


def list_metrics(lists: Ints, like_shares: Floats) -> dict[str, float]:
    """`lists` are filled up with -1, and `like_shares` has the share of people who liked each item.

    Novelty is the listed items' mean `-log2` of that share. Personalisation is how much of a list another one lacks.
    """
    listed = lists[lists >= 0]
    if not len(listed):
        return {}
    metrics, counts = {"novelty": float(-np.log2(like_shares[listed]).mean())}, np.bincount(listed)
    if len(lists) > 1:
        metrics["personalisation"] = float(1 - counts @ (counts - 1) / (len(listed) * (len(lists) - 1)))
    return metrics
