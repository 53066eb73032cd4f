"""A report as one HTML page. The template escapes everything that it is given."""

from collections import Counter
from collections.abc import Iterator
from itertools import cycle

import polars as pl
from jinja2 import Environment, PackageLoader, StrictUndefined

from hoplight.data.metrics import LOWER_IS_BETTER
from hoplight.data.tasks import task_named
from hoplight.evaluation.diagnostics import LISTED_USERS
from hoplight.evaluation.report import layout
from hoplight.evaluation.report.figures import Figures
from hoplight.evaluation.report.plots import DotPlot, LinePlot, dot_plot, line_plot
from hoplight.evaluation.resampling import Interval
from hoplight.recommender.wording import without_direction_controls

# After Okabe and Ito's palette, which readers with colour blindness can tell apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7a5195", "#8c8c00")
_CHOSEN = "what people chose"
# As many as fit beside the names on A4.
_MOST_COLUMNS = 8


def as_page(report: Figures) -> str:
    templates = Environment(
        loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    page = templates.get_template("page.html").render(
        report=report,
        layout=layout,
        palette=_COLOURS,
        colours=dict(zip(report.summary["model"], cycle(_COLOURS), strict=False)),
        is_ranking=task_named(report.task).ranks_items,
        direction=_direction(report.headline),
        listed_users=LISTED_USERS,
        metric_tables=[*layout.in_parts(layout.other_metrics(report), _MOST_COLUMNS)],
        accuracy_plots=[*_accuracy(report)],
        groups=[(_grouped(title, rows), table) for title, rows, table in layout.groups(report)],
        calibration=_calibration(report),
        curves=[*_curves(report)],
    )
    return without_direction_controls(page)


def _direction(metric: str) -> str:
    return "lower is better" if metric in LOWER_IS_BETTER else "higher is better"


def _intervals(rows: pl.DataFrame, *columns: str) -> dict[str, Interval]:
    return {name: Interval(*figure) for name, *figure in rows.select("model", *columns).rows()}


def _accuracy(report: Figures) -> Iterator[DotPlot]:
    values = _intervals(report.metrics.filter(metric=report.headline), "value", "low", "high")
    yield dot_plot(f"{report.headline} ({_direction(report.headline)})", {"": values})
    rows = report.differences.filter(other=report.reference)
    if differences := _intervals(rows, "difference", "difference low", "difference high"):
        yield dot_plot(f"Difference from {report.reference}", {"": differences}, shows_zero=True)


def _grouped(title: str, rows: pl.DataFrame) -> DotPlot:
    unit = "Clicks so far" if rows["by"][0] == "session length" else "Rows in training"
    sections = {
        f"{unit}: {group}": _intervals(of_group, "value", "low", "high")
        for (group,), of_group in rows.group_by("group", maintain_order=True)
    }
    return dot_plot(f"{title} ({_direction(rows['metric'][0])})", sections)


def _calibration(report: Figures) -> DotPlot | LinePlot:
    task = task_named(report.task)
    if not task.ranks_items:
        title, predicted = ("Share clicked", "probability") if task.predicts_clicks else ("Mean rating", "rating")
        lines = {
            name: rows.select("predicted", "observed").rows()
            for (name,), rows in report.calibration.group_by("model", maintain_order=True)
        }
        return line_plot(f"{title}, by prediction", f"predicted {predicted}", lines, has_diagonal=True)
    sections: dict[str, dict[str, Interval]] = {}
    # Only some models list new items, and that band comes first.
    for model, band, listed, chosen in report.calibration.sort(pl.col("bin") != "new", maintain_order=True).rows():
        section = sections.setdefault(f"Rows in training: {band}", {_CHOSEN: Interval(chosen, None, None)})
        section[model] = Interval(listed, None, None)
    return dot_plot("Share of the lists, by item popularity", sections)


def _curves(report: Figures) -> Iterator[LinePlot]:
    task = task_named(report.task)
    # Validation keeps to the task's own length of list, whatever the test's is.
    metric = f"ndcg@{task.k}" if task.ranks_items else report.headline
    titles = {"validation": f"{metric} on validation ({_direction(metric)})", "loss": "training loss (lower is better)"}
    for (model,), curve in report.curves.group_by("model", maintain_order=True):
        runs = _training_runs(curve)
        for column, title in titles.items():
            lines = {name: rows.select("epoch", column).drop_nulls().rows() for name, rows in runs.items()}
            if lines := {name: line for name, line in lines.items() if line}:
                yield line_plot(f"{model}: {title}", "epoch", lines)


def _training_runs(curve: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """The epochs of each network and stage apart. A new one starts where the count of epochs starts again."""
    is_start = (pl.col("epoch").diff() <= 0) | (pl.col("stage") != pl.col("stage").shift())
    runs = {}
    seen: Counter[str] = Counter()
    for _, rows in curve.group_by(is_start.fill_null(True).cum_sum().alias("run"), maintain_order=True):
        stage = rows["stage"][0]
        seen[stage] += 1
        runs[stage if seen[stage] == 1 else f"{stage} ({seen[stage]})"] = rows
    return runs
