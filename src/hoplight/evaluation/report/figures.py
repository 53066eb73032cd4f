"""The figures of a comparison, as frames."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from hoplight.query import TaskName

_FIGURE = {"value": float, "low": float, "high": float}
_DIFFERENCE = {"difference": float, "difference low": float, "difference high": float}
SCHEMAS: dict[str, dict[str, Any]] = {
    "metrics": {"model": str, "metric": str, **_FIGURE},
    "differences": {"model": str, "other": str, **_DIFFERENCE},
    "groups": {"model": str, "by": str, "group": str, "size": int, "metric": str, **_FIGURE, **_DIFFERENCE},
    "calibration": {"model": str, "bin": str, "predicted": float, "observed": float},
    "curves": {"model": str, "stage": str, "epoch": int, "loss": float, "validation": float, "seconds": float},
    "samples": {
        "model": str, "query": str, "history": pl.List(pl.String), "chosen": pl.List(pl.String), "rank": int,
        "item": str, "title": str, "reason": str, "relevant": bool,
    },
    "graph": {"model": str, "value": float, "shuffled": float, **_DIFFERENCE, "answer": str},
}  # fmt: skip


@dataclass(frozen=True, repr=False, eq=False)
class Figures:
    """Models side by side, best first.

    Intervals are 95% intervals. Those of differences are paired, and allow for how many are in their frame.
    """

    task: TaskName
    headline: str
    """The metric that orders the models."""
    data: str
    """Where the data came from."""
    date: str
    seed: int
    split: str
    reference: str
    """The best baseline, which `groups` takes its differences from."""
    tied: list[str]
    """The models that the test cannot tell apart from the best."""
    verdicts: list[str]
    counts: dict[str, int]
    notes: list[str]
    settings: dict[str, dict[str, Any]]
    summary: pl.DataFrame
    """One row for each model: accuracy, variety and cost."""
    metrics: pl.DataFrame
    differences: pl.DataFrame
    """The headline metric of each model, less that of each other."""
    groups: pl.DataFrame
    calibration: pl.DataFrame
    curves: pl.DataFrame
    samples: pl.DataFrame
    graph: pl.DataFrame
    """The answers to "Does my graph help?", if it was asked."""
