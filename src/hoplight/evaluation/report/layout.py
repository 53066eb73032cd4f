"""A report's figures as tables of text, which the terminal and the page share."""

import math
from collections.abc import Iterator

import polars as pl

from hoplight.evaluation.report.figures import Figures
from hoplight.evaluation.resampling import Interval

_FORMATS = {
    "coverage": ".1%",
    "novelty": ".2f",
    "personalisation": ".1%",
    "calibration gap": ".3f",
    "fallbacks": ",",
    "fit seconds": ",.1f",
    "query ms": ",.2f",
    "batch per second": ",",
}


def heading(report: Figures) -> str:
    return f"Models for `{report.task}`, tested on {report.split}"


def origin(report: Figures) -> str:
    return f"Data: {report.data}. Run on {report.date}, with seed {report.seed}."


def counts(report: Figures) -> str:
    repeated = {"rows": report.counts["test rows"]}
    shown = {name: count for name, count in report.counts.items() if count not in (0, repeated.get(name))}
    return "; ".join(f"{name}: {count:,}" for name, count in shown.items()).capitalize() + "."


def headline_metric(report: Figures) -> pl.DataFrame:
    """The headline metric with its interval, and its distance from the reference."""
    figures = report.metrics.filter(metric=report.headline).select("value", "low", "high").rows()
    names = report.summary["model"].to_list()
    columns = {"model": names, report.headline: [_with_interval(*figure, spec=".4f") for figure in figures]}
    if gaps := {name: gap for name, _, *gap in report.differences.filter(other=report.reference).rows()}:
        cells = [_with_interval(*gaps[name], spec="+.4f") if name in gaps else "" for name in names]
        columns[f"against {report.reference}"] = cells
    return pl.DataFrame(columns)


def other_metrics(report: Figures) -> pl.DataFrame:
    metrics = [metric for metric in report.metrics["metric"].unique(maintain_order=True) if metric != report.headline]
    columns = {metric: [_number(value, ".4f") for value in report.summary[metric]] for metric in metrics}
    return pl.DataFrame({"model": report.summary["model"], **columns})


def in_parts(table: pl.DataFrame, most_columns: int) -> Iterator[pl.DataFrame]:
    """A wide table as several, each with the models' names."""
    figures = table.columns[1:]
    for start in range(0, len(figures), most_columns):
        yield table.select("model", *figures[start : start + most_columns])


def variety_and_cost(report: Figures) -> pl.DataFrame:
    shown = [name for name in _FORMATS if name in report.summary.columns]
    columns = {name: [_number(value, _FORMATS[name]) for value in report.summary[name]] for name in shown}
    return pl.DataFrame({"model": report.summary["model"], **columns})


def groups(report: Figures) -> Iterator[tuple[str, pl.DataFrame, pl.DataFrame]]:
    """For each way of grouping: a title, the figures, and their table. A star marks a clear gap to the reference."""
    for (by, metric), rows in report.groups.group_by("by", "metric", maintain_order=True):
        columns: dict[str, list[str]] = {"model": report.summary["model"].to_list()}
        for row in rows.iter_rows(named=True):
            is_clear = Interval(row["difference"], row["difference low"], row["difference high"]).sign != 0
            cell = _number(row["value"], ".4f") + ("*" if is_clear else "")
            columns.setdefault(f"{row['group']} (n={row['size']:,})", []).append(cell)
        yield f"{metric} by {by}", rows, pl.DataFrame(columns)


def _with_interval(value: float | None, low: float | None, high: float | None, *, spec: str) -> str:
    return _number(value, spec) + ("" if low is None else f" ({low:{spec}} to {high:{spec}})")


def _number(value: float | None, spec: str) -> str:
    return "n/a" if value is None or math.isnan(value) else format(value, spec)
