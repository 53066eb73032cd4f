"""The tables of accuracy: in full for the benchmarks' page, and in brief for the README."""

from benchmarks.page.markdown import metric_name, table
from benchmarks.splits import LOG_ROWS, PAPER_ROWS, SPLITS

NOT_RUN = "–"
LOWER_IS_BETTER = ("rmse",)
PEER = "peer"


def _of_peer(row, figures):
    """The best of its models on these very rows, and that model's name."""
    record = figures.record(f"rectools/{row.split}")
    if record is None:
        return NOT_RUN, None
    found = [(one[row.metric], one["model"]) for one in record["rows"] if one["questions"] == row.questions]
    return max(found, default=(None, None))


def _entry(row, column, figures):
    """A column's figure, and the name of the model behind it."""
    if column == PEER:
        return _of_peer(row, figures)
    given = row.cells.get(column)
    if not isinstance(given, str):
        return given, None
    measured = figures.rows(f"test/{row.split}/{given}")
    return next((one[row.metric] for one in measured if one["questions"] == row.questions), NOT_RUN), f"`{given}`"


def _cells(row, columns, figures, named=()):
    """The best figure is bold, once all are known. The `named` columns also say which model gave theirs."""
    entries = {column: _entry(row, column, figures) for column in columns}
    values = [value for value, _ in entries.values() if value is not None]
    pick = min if row.metric in LOWER_IS_BETTER else max
    best = None if NOT_RUN in values else f"{pick(values):.3f}"
    for column, (value, name) in entries.items():
        if value in (None, NOT_RUN):
            yield value
            continue
        text = f"**{best}**" if f"{value:.3f}" == best else f"{value:.3f}"
        yield f"{text} {name}" if column in named else text


def _cost(row, column, figures):
    """The CPU seconds and the gigabytes of the column's fit."""
    if column not in row.cells:
        return None
    record = figures.record(f"fit/{row.split}/{row.cells[column]}")
    return NOT_RUN if record is None else f"{record['cpu_s']:,.0f} s, {record['peak_gb']:.1f} GB"


def _with_novelty(rows, subject):
    """Each row, and whether its subject differs from that of the row above."""
    return [(row, place == 0 or subject(row) != subject(rows[place - 1])) for place, row in enumerate(rows)]


def _paper_title(row):
    return f"{row.title}, {SPLITS[row.split].title}"


def logs(figures):
    columns = {"rule": "Simple rule", PEER: "RecTools", "published": "Best published", "model": "Lone model"}
    columns |= {"auto": "`auto`"}
    lines = [
        [
            SPLITS[row.split].title if is_new else None,
            row.title,
            metric_name(row.metric),
            *_cells(row, columns, figures, named=("rule", PEER, "model")),
            _cost(row, "auto", figures) if is_new else None,
        ]
        for row, is_new in _with_novelty(LOG_ROWS, lambda row: row.split)
    ]
    return [table(["Log", "Tested on", "Metric", *columns.values(), "Its fit"], lines)]


def papers(figures):
    columns = {"paper": "The paper", "published": "Best published", "baseline": "Baseline"}
    columns |= {"preset": "`paper` preset", "model": "Default", "auto": "`auto`"}
    lines = [
        [
            _paper_title(row) if is_new else None,
            metric_name(row.metric),
            *_cells(row, columns, figures, named=("baseline",)),
            _cost(row, "model", figures) if is_new else None,
        ]
        for row, is_new in _with_novelty(PAPER_ROWS, _paper_title)
    ]
    return [table(["Model and data", "Metric", *columns.values(), "The default's fit"], lines)]


def updates(figures):
    header = ["Model", "Task", "Metric", "Never updated", "Updated", "Refit", "Share of the refit"]
    header += ["Refits", "The month, CPU s", "Daily refits, CPU s"]
    lines = [
        [
            f"`{row['model']}`",
            f"`{row['task']}`",
            metric_name(row["metric"]),
            *(f"{row[name]:.3f}" for name in ("never_updated", "updated", "refit")),
            "{share_of_refit:.3f} ({low:.3f} to {high:.3f})".format(**row),
            *(row[name] for name in ("refits", "month_cpu_s", "thirty_refits_cpu_s")),
        ]
        for row in figures.rows_under("updates")
    ]
    return [table(header, lines)] if lines else []


def logs_in_brief(figures):
    columns = {"rule": "Simple rule", PEER: "RecTools", "published": "Best published", "auto": "Hoplight"}
    rows = [row for row in LOG_ROWS if row.in_readme]
    lines = [[SPLITS[row.split].title, metric_name(row.metric), *_cells(row, columns, figures)] for row in rows]
    return [table(["Log", "Metric", *columns.values()], lines)]


def papers_in_brief(figures):
    columns = {"paper": "The paper", "published": "Best published", "model": "Hoplight's version", "auto": "`auto`"}
    rows = [row for row in PAPER_ROWS if row.in_readme]
    lines = [[_paper_title(row), metric_name(row.metric), *_cells(row, columns, figures)] for row in rows]
    return [table(["Model and data", "Metric", *columns.values()], lines)]
