"""A report's figures as tables of text, which the terminal and the page share."""

from collections.abc import Iterator

import polars as pl

from hoplight.evaluation.report.figures import Figures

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


def counts(report: Figures) -> str:
    repeated = {"rows": report.counts["test rows"]}
    shown = {name: count for name, count in report.counts.items() if count not in (0, repeated.get(name))}
    return "; ".join(f"{name}: {count:,}" for name, count in shown.items()).capitalize() + "."


def accuracy(report: Figures) -> pl.DataFrame:
    """The headline metric with its interval and its distance from the reference, and then the other metrics."""
    headline = report.metrics.filter(metric=report.headline).select("value", "low", "high").rows()
    gaps = {name: gap for name, _, *gap in report.differences.filter(other=report.reference).rows()}
    names, others = report.summary["model"], report.metrics["metric"].unique(maintain_order=True)[1:]
    table = pl.DataFrame(
        {
            "model": names,
            report.headline: [_with_interval(*row, spec=".4f") for row in headline],
            f"against {report.reference}": [
                _with_interval(*gaps[one], spec="+.4f") if one in gaps else "" for one in names
            ],
            **{metric: [_number(value, ".4f") for value in report.summary[metric]] for metric in others},
        }
    )
    return table if gaps else table.drop(f"against {report.reference}")


def variety_and_cost(report: Figures) -> pl.DataFrame:
    shown = [name for name in _FORMATS if name in report.summary.columns]
    columns = {name: [_number(value, _FORMATS[name]) for value in report.summary[name]] for name in shown}
    return pl.DataFrame({"model": report.summary["model"], **columns})


def groups(report: Figures) -> Iterator[tuple[str, pl.DataFrame, pl.DataFrame]]:
    """For each way of grouping: a title, the figures, and their table. A star marks a clear gap to the reference."""
    for (by, metric), rows in report.groups.group_by("by", "metric", maintain_order=True):
        columns: dict[str, list[str]] = {"model": report.summary["model"].to_list()}
        for row in rows.iter_rows(named=True):
            is_clear = (row["difference low"] or 0) > 0 or (row["difference high"] or 0) < 0
            cell = _number(row["value"], ".4f") + ("*" if is_clear else "")
            columns.setdefault(f"{row['group']} (n={row['size']:,})", []).append(cell)
        yield f"{metric} by {by}", rows, pl.DataFrame(columns)


def _with_interval(value: float | None, low: float | None, high: float | None, *, spec: str) -> str:
    return _number(value, spec) + ("" if low is None else f" ({low:{spec}} to {high:{spec}})")


def _number(value: float | None, spec: str) -> str:
    return "n/a" if value is None else format(value, spec)
