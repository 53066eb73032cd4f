"""A test file of any layout, and the tasks that its columns can pose."""

import os
from dataclasses import dataclass, replace

import polars as pl

from hoplight.data.dataset import Dataset
from hoplight.query import TaskName
from hoplight.tables import ReadOptions, Source, TableReport, read_table
from hoplight.tables.raw import RawTable
from hoplight.tables.roles import matching, names_enough
from hoplight.tables.sources import open_source

NEEDS: dict[TaskName, str] = {
    "click": "`user`, `item` and a `label` with clicks and refusals",
    "rating": "`user`, `item` and `rating`",
    "feed": "`user` and `item`",
    "next": "`item` and `session` (an id, or a list of clicks), or `user`, `item` and `time`",
    "basket": "`session` and `item`",
    "related": "`item` and `related`",
}


@dataclass(frozen=True)
class GivenTest:
    """`tasks` has the likeliest first."""

    rows: pl.DataFrame
    tasks: tuple[TaskName, ...]
    report: TableReport


def read_test(source: Source, options: ReadOptions) -> GivenTest:
    table = _layout(open_source("interactions", source, options))
    rows, report = read_table(table, source, options)
    if table == "queries":
        rows = rows.select("session", "item").drop_nulls().filter(pl.col("session").list.len() > 0)
        report = replace(report, rows_kept=len(rows))
    elif table == "interactions" and "time" in rows.columns and "session" not in rows.columns:
        sessions = pl.Series(Dataset(rows).events.session_numbers())
        rows = rows.with_columns(session=sessions.replace(-1, None).cast(pl.String))
    if not isinstance(source, str | os.PathLike):
        report = replace(report, source="the test frame")
    has = set(rows.columns)
    poses: dict[TaskName, bool] = {
        "click": {"user", "label"} <= has and not rows["label"].all(),
        "rating": {"user", "rating"} <= has,
        "feed": "user" in has,
        "next": "session" in has,
        "basket": "session" in has and table == "interactions",
        "related": "related" in has,
    }
    return GivenTest(rows, tuple(task for task, posed in poses.items() if posed), replace(report, table="test"))


def _layout(raw: RawTable) -> str:
    """The table whose rules read this one."""
    if "impressions" in raw.companions:
        return "impressions"
    headers = raw.frame.columns
    for table in ("impressions", "pairs"):
        if names_enough(replace(raw, table=table), headers):
            return table
    for name in matching("session", headers) if matching("item", headers) else ():
        cells = raw.frame[name]
        if cells.dtype.is_nested() or (cells.dtype == pl.String and cells.str.contains(r"^\[|\|").any()):
            return "queries"
    return "interactions"
