"""A report as plain text."""

import io

import polars as pl
from rich.console import Console

from hoplight.console import as_table, plain
from hoplight.evaluation.report import layout
from hoplight.evaluation.report.figures import Figures
from hoplight.recommender.wording import without_direction_controls

_WIDEST_TABLE = 400
_MOST_COLUMNS = 6


def as_text(report: Figures) -> str:
    parts = [
        "\n".join([f"{layout.heading(report)}.", layout.origin(report), layout.counts(report), *report.notes]),
        _table(layout.headline_metric(report)),
        *map(_table, layout.in_parts(layout.other_metrics(report), _MOST_COLUMNS)),
        _table(layout.variety_and_cost(report)),
        *(f"{title}\n{_table(table)}" for title, _, table in layout.groups(report)),
        f"Brackets hold 95% intervals. * marks a clear difference from {report.reference}.",
        _sample(report.samples),
        "\n".join(report.verdicts),
        "\n".join(f"Does my graph help? {answer}" for answer in report.graph["answer"]),
    ]
    return without_direction_controls(plain("\n\n".join(part for part in parts if part)).plain)


def _sample(samples: pl.DataFrame) -> str:
    """The first list of the best model."""
    if samples.is_empty():
        return ""
    model, query = samples.row(0)[:2]
    rows = samples.filter(model=model, query=query).select("rank", item=pl.coalesce("title", "item"), reason="reason")
    chosen = "; ".join(samples["chosen"][0]) or "nothing"
    return f"{model} for {query}\n{_table(rows)}\nReally chosen next: {chosen}"


def _table(frame: pl.DataFrame) -> str:
    text = io.StringIO()
    Console(file=text, width=_WIDEST_TABLE, color_system=None, force_jupyter=False).print(as_table(frame))
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())
