"""SQL over files and frames, which Polars runs."""

import re
from collections.abc import Callable

import polars as pl

from hoplight.errors import cause_of, unknown_name
from hoplight.tables.limits import check_cells, most_cells
from hoplight.tables.raw import RawTable
from hoplight.tables.records import Query, Source

_NAME = r'"([^"]+)"|(\w+)'
_CURE = 'Correct it, or pass --sql "" to read this data without it.'
_MOST_ROWS = 2**32 - 2  # What Polars can count.


def quoted(name: str) -> str:
    return name if re.fullmatch(r"[a-z]+_\w+|interactions", name) else '"' + name.replace('"', '""') + '"'


def tables_in(sql: str) -> list[str]:
    """The names after FROM and JOIN, but for those that the query defines."""
    sql = re.sub(r"(?is)'[^']*'|\bextract\s*\([^()]*\)", "", sql)
    used = re.findall(rf"(?i)\b(?:from|join)\s+(?:{_NAME})", sql)
    defined = {"".join(name) for name in re.findall(rf"(?i)(?:{_NAME})\s+as\s*\(", sql)}
    return [name for name in dict.fromkeys(map("".join, used)) if name not in defined and name.lower() != "unnest"]


def fill_from_query(raw: RawTable, query: Query, open_table: Callable[[Source], RawTable]) -> None:
    known = {name.lower(): source for name, source in query.tables.items()}
    mentioned = dict.fromkeys(map("".join, re.findall(_NAME, query.sql)))
    for name in tables_in(query.sql):
        if name.lower() not in known:
            raise raw.error(f"cannot run the query. {unknown_name('table', name, query.tables)} {_CURE}")
    tables = {name: open_table(known[name.lower()]) for name in mentioned if name.lower() in known}
    check_cells(raw, sum(table.frame.height * table.frame.width for table in tables.values()))
    # A schema file comes with its folder, so its query must reach no other file.
    context = pl.SQLContext(
        {name: _with_numbers(table) for name, table in tables.items()}, allow_file_reads=False, allow_file_writes=False
    )
    try:
        rows = context.execute(query.sql)
        width = max(len(rows.collect_schema()), 1)
        # Counted as a stream, so that a join that multiplies its rows is stopped before it fills the memory.
        most_rows = int(min(most_cells() / width + 1, _MOST_ROWS))
        check_cells(raw, rows.head(most_rows).select(pl.len()).collect(engine="streaming").item() * width)
        raw.fill(rows.collect(engine="in-memory"), 1)
    except pl.exceptions.PolarsError as error:
        raise raw.error(f"cannot run the query ({cause_of(error)}). {_CURE}") from None
    raw.separator = next((table.separator for table in tables.values()), None)
    raw.written_at = max((table.written_at for table in tables.values()), default=raw.written_at)


def _with_numbers(table: RawTable) -> pl.DataFrame:
    """Text columns as numbers where that changes no cell's meaning, so that `quantity > 0` works and 007 stays."""
    if not table.is_grid:
        return table.frame
    return pl.DataFrame([_as_numbers(cells) for cells in table.frame])


def _as_numbers(cells: pl.Series) -> pl.Series:
    if not cells.count():
        return cells.cast(pl.String)
    if cells.dtype.is_integer() or cells.str.contains(r"^(0|-?[1-9]\d{0,17})$").all():
        return cells.cast(pl.Int64)
    return cells.cast(pl.Float64) if cells.str.contains(r"^-?(0|[1-9]\d{0,8})(\.\d\d?)?$").all() else cells
