"""A report as one HTML page. The template escapes everything that it is given."""

from collections.abc import Iterator
from itertools import cycle

import polars as pl
from jinja2 import Environment, PackageLoader, StrictUndefined

from hoplight.data.metrics import LOWER_IS_BETTER
from hoplight.data.tasks import task_named
from hoplight.evaluation.diagnostics import LISTED_USERS
from hoplight.evaluation.report import layout
from hoplight.evaluation.report.figures import Figures
from hoplight.evaluation.report.plots import Figure, Plot, dots, lines

# After Okabe and Ito's palette, which readers with colour blindness can tell apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7a5195", "#8c8c00")
_CHOSEN = "what people chose"


def as_page(report: Figures) -> str:
    templates = Environment(
        loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    return templates.get_template("page.html").render(
        report=report,
        layout=layout,
        colours=dict(zip(report.summary["model"], cycle(_COLOURS), strict=False)),
        is_ranking=task_named(report.task).ranks_items,
        is_lower_better=report.headline in LOWER_IS_BETTER,
        listed_users=LISTED_USERS,
        accuracy_plots=[*_accuracy(report)],
        groups=[(_grouped(title, rows), table) for title, rows, table in layout.groups(report)],
        calibration=_calibration(report),
        curves=[*_curves(report)],
    )


def _accuracy(report: Figures) -> Iterator[Plot]:
    rows = report.metrics.filter(metric=report.headline).rows()
    yield dots(report.headline, "", {(name, name): (value, low, high) for name, _, value, low, high in rows})
    if rows := report.differences.filter(other=report.reference).rows():
        figures = {(name, name): (value, low, high) for name, _, value, low, high in rows}
        yield dots(f"Difference from {report.reference}", "", figures, has_zero=True)


def _grouped(title: str, rows: pl.DataFrame) -> Plot:
    figures = {(row[0], row[1]): row[2:] for row in rows.select("group", "model", "value", "low", "high").rows()}
    return dots(title, "clicks so far" if rows["by"][0] == "session length" else "rows in training", figures)


def _calibration(report: Figures) -> Plot:
    task = task_named(report.task)
    if not task.ranks_items:
        title, predicted = ("Share clicked", "probability") if task.predicts_clicks else ("Mean rating", "rating")
        points = _by_model(report.calibration, "predicted", "observed")
        return lines(f"{title}, by prediction", f"predicted {predicted}", points, is_square=True)
    figures: dict[tuple[str, str], Figure] = {}
    # Only some models list new items, and that band comes first.
    for model, band, listed, chosen in report.calibration.sort(pl.col("bin") != "new", maintain_order=True).rows():
        figures |= {(band, _CHOSEN): (chosen, None, None), (band, model): (listed, None, None)}
    return dots("Share of the lists, by item popularity", "rows in training", figures)


def _curves(report: Figures) -> Iterator[Plot]:
    # Stages follow one another, so their epochs are counted through.
    curves = report.curves.with_columns(epoch=pl.int_range(1, pl.len() + 1).over("model"))
    for column, title in (("validation", "Score on validation"), ("loss", "Training loss")):
        if points := _by_model(curves.drop_nulls(column), "epoch", column):
            yield lines(title, "epoch", points)


def _by_model(rows: pl.DataFrame, x: str, y: str) -> dict[str, list[tuple[float, float]]]:
    return {name: own.select(x, y).rows() for (name,), own in rows.group_by("model", maintain_order=True)}
