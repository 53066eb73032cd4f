"""Jobs' figures as Markdown, between a page's `<!-- figures: NAME -->` and `<!-- end -->`."""

import re
from itertools import groupby

from benchmarks.accuracy import CASES, models_of

NOT_RUN = "not run"
TOLERATED_RATIO = 1.1
_MARKED = re.compile(r"(<!-- figures: (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)
_ACCURACY_COLUMNS = {
    "logs": {"tested_on": "Tested on", "metric": "Metric", "best": "Best published", "baseline": "Rule"}
    | {"model": "Lone model", "auto": "`auto`"},
    "papers": {"metric": "Metric", "paper": "The paper", "best": "Best published", "baseline": "Baseline"}
    | {"preset": "`paper` preset", "model": "Default", "auto": "`auto`"},
}


def filled(page, jobs, results):
    """Whatever stood between the marks is replaced, so a job that has not run on this code shows no figure."""
    figures = {job.name: (results.of(job) or {}).get("rows") for job in jobs}

    def between_marks(name):
        if name == "origin":
            return f"The tables were measured on commit `{results.commit}`, on one machine: {results.machine}."
        if name in CASES:
            return _accuracy(name, figures)
        if name == "against":
            return _speed(_of_table("speed", figures), _ratio) if results.against != "none" else "Not run."
        if name == "speed":
            return _speed(_of_table(name, figures), _seconds)
        return _as_printed(_of_table(name, figures))

    return _MARKED.sub(lambda mark: f"{mark[1]}{between_marks(mark[2])}\n{mark[3]}", page)


def _of_table(name, figures):
    own = {job: rows for job, rows in figures.items() if job.split("/")[0] == name}
    if not own:
        raise ValueError(f"A page asks for the figures of {name!r}, and no job has that name.")
    return own


def _markdown(header, rows):
    lines = ["| " + " | ".join(map(_cell, row)) + " |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def _cell(value):
    if value is None:
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return str(value).replace("|", r"\|")


def _with_missing(tables, figures):
    missing = ", ".join(f"`{job}`" for job, rows in figures.items() if rows is None)
    return "\n\n".join([*tables, f"Not run on this commit: {missing}."] if missing else tables)


def _as_printed(figures):
    """A table for each run of rows with the same fields."""
    rows = [row for found in figures.values() for row in found or ()]
    tables = [
        _markdown([field.replace("_", " ") for field in fields], [row.values() for row in alike])
        for fields, alike in groupby(rows, key=tuple)
    ]
    return _with_missing(tables, figures)


def _accuracy(table, figures):
    columns = _ACCURACY_COLUMNS[table]
    rows = []
    for name, case in CASES[table].items():
        measured = {role: figures[f"{table}/{name}/{role}"] for role in models_of(case)}
        for place, given in enumerate(case["rows"]):
            cells = {key: f"{value:.3f}" if isinstance(value, float) else value for key, value in given.items()}
            cells["metric"] = given["metric"].split()[0].upper().replace("RECALL", "Recall").replace("HIT", "Hit")
            for role, found in measured.items():
                figure = NOT_RUN if found is None else f"{found[0][given['metric']]:.3f}"
                cells[role] = f"{figure} (`{case[role]}`)" if role in ("baseline", "model") else figure
            costs = [
                None if place or not found else found[0]["cpu_s"] for found in map(measured.get, ("model", "auto"))
            ]
            cost = "; ".join("–" if seconds is None else f"{seconds:,.0f}" for seconds in costs) if any(costs) else None
            rows.append([None if place else case["title"], *map(cells.get, columns), cost])
    return _markdown(["Data", *columns.values(), "CPU s: model; `auto`"], rows)


def _seconds(current, _):
    return f"{_cell(current['s'])} ({_cell(current['cpu_s'])})"


def _ratio(current, earlier):
    if earlier is None:
        return None
    ratio = current["cpu_s"] / earlier["cpu_s"]
    return f"**{ratio:.2f}**" if ratio > TOLERATED_RATIO else f"{ratio:.2f}"


def _speed(figures, cell):
    """A row for each subject, and a column for each step. `cell` takes the step's current and earlier figures."""
    by_subject = {}
    for rows in filter(None, figures.values()):
        earlier = {row["step"]: row for row in rows if row["revision"] != "current"}
        current = [row for row in rows if row["revision"] == "current"]
        by_subject[rows[0]["subject"]] = {row["step"]: cell(row, earlier.get(row["step"])) for row in current}
    tables = []
    for _, alike in groupby(by_subject.items(), key=lambda entry: entry[0] == "commands"):
        subjects = dict(alike)
        steps = list(dict.fromkeys(step for cells in subjects.values() for step in cells))
        tables.append(_markdown(["", *steps], [[name, *map(cells.get, steps)] for name, cells in subjects.items()]))
    return _with_missing(tables, figures)
