"""What `evaluate` returns."""

import json
import os
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import polars as pl

from hoplight.data.tasks import Task
from hoplight.evaluation.files import check_destination, write_text
from hoplight.evaluation.page import as_page
from hoplight.evaluation.terminal import as_text

FORMATS = (".html", ".json")
_FIGURE = {"value": float, "low": float, "high": float}
_DIFFERENCE = {"difference": float, "difference low": float, "difference high": float}
SCHEMAS: dict[str, dict[str, Any]] = {
    "metrics": {"model": str, "metric": str, **_FIGURE},
    "differences": {"model": str, "other": str, **_DIFFERENCE},
    "groups": {"model": str, "by": str, "group": str, "size": int, "metric": str, **_FIGURE, **_DIFFERENCE},
    "calibration": {"model": str, "bin": str, "predicted": float, "observed": float},
    "curves": {"model": str, "stage": str, "epoch": int, "loss": float, "validation": float, "seconds": float},
    "samples": {
        "model": str, "query": str, "history": pl.List(pl.String), "rank": int, "item": str, "title": str,
        "reason": str, "relevant": bool,
    },
    "graph": {"model": str, "value": float, "shuffled": float, **_DIFFERENCE, "answer": str},
}  # fmt: skip


@dataclass(frozen=True, repr=False, eq=False)
class Report:
    """Models side by side, best first. Print it, read its frames, or save it as a page or as JSON.

    Intervals are 95% bootstrap intervals, and those of differences are paired.
    """

    task: Task
    headline: str
    """The metric that orders the models."""
    split: str
    reference: str
    """The best baseline, which `groups` takes its differences from."""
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

    def to_json(self) -> str:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return json.dumps(values, default=lambda frame: frame.fill_nan(None).to_dicts(), indent=1, allow_nan=False)

    def to_html(self) -> str:
        """One page with no scripts, which loads nothing else."""
        return as_page(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a `.html` or a `.json` file."""
        check_destination(path, FORMATS)
        write_text(path, self.to_html() if Path(path).suffix.lower() == ".html" else self.to_json())

    def __repr__(self) -> str:
        return as_text(self)
