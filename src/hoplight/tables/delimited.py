"""Separated text and spreadsheet grids -> columns of text under their headers."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

import polars as pl

from hoplight.tables.raw import RawTable
from hoplight.tables.roles import ROLES, count_roles
from hoplight.tables.writing import unescape_formulas

_SEPARATORS = (",", "\t", ";", "|", "::")
_STAND_IN = "\x1f"  # CSV parsers split on one byte only.
HEADER_SEARCH_ROWS = 30


def unique_names(headers: Iterable[str]) -> list[str]:
    names: list[str] = []
    for header in headers:
        name, copy = header, 1
        while name in names:
            copy += 1
            name = f"{header} ({copy})"
        names.append(name)
    return names


def find_header(raw: RawTable, rows: Sequence[Sequence[str]]) -> int:
    """The index of the first row that names most roles. A title, having one cell, loses a tie."""
    ranks = [(count_roles(raw, row), sum(bool(cell.strip()) for cell in row) > 1) for row in rows]
    filled = [row for row in rows if "".join(row).strip()]
    if not filled:
        raise raw.error("the file is empty. It needs a header and at least one row.")
    if not max(ranks)[0]:
        raise raw.error(
            f"found no header; the file starts with {', '.join(filled[0])[:100]!r}. Add a first line that names the "
            f"columns ({', '.join(ROLES[raw.table])}), or name yours with --column ROLE=NAME. "
            "If the start looks garbled, pass --separator or --encoding."
        )
    return ranks.index(max(ranks))


def fill_from_grid(raw: RawTable, grid: pl.DataFrame, header_position: int) -> None:
    """Take the grid's first row as the header."""
    headers, body = [(cell or "").strip() for cell in grid.row(0)], grid.slice(1)
    used = {
        column: header or f"Unnamed: {place}"
        for place, (column, header) in enumerate(zip(body.columns, headers, strict=True))
        if header or (body[column].str.strip_chars() != "").any()
    }
    raw.fill(
        body.select(list(used)).rename(dict(zip(used, unique_names(used.values()), strict=True))), header_position + 1
    )
    raw.count(header_position - 1, "Skipped {} above the header.", raw.position_unit)


def fill_from_text(raw: RawTable, text: str) -> None:
    raw.position_unit = "line"
    given = raw.options.separator
    separators = [{"tab": "\t", "\\t": "\t"}.get(given, given)] if given else _SEPARATORS
    lines = text[:100_000].split("\n")[:HEADER_SEARCH_ROWS]
    splits = [_split(line, separator) for line in lines for separator in separators]
    skipped, choice = divmod(find_header(raw, splits), len(separators))
    raw.separator = separator = separators[choice]
    width = len(splits[skipped * len(separators) + choice])
    if not given and separator != ",":
        raw.notes.append(f"Took {'tab' if separator == chr(9) else repr(separator)} as the separator.")

    text = text[sum(len(line) + 1 for line in lines[:skipped]) :]
    if len(separator.encode()) == 1:
        grid = _parse(raw, text, separator, width, skipped)
    else:
        grid = _parse(raw, text.replace(separator, _STAND_IN), _STAND_IN, width, skipped)
        grid = grid.select(pl.all().str.replace_all(_STAND_IN, separator.replace("$", "$$")))
    # Blank lines at the end are not rows, even where empty rows are kept.
    ending = text[-10_000:]
    grid = grid.head(grid.height - max(ending[len(ending.rstrip("\n")) :].count("\n") - 1, 0))
    fill_from_grid(raw, grid.select(unescape_formulas(pl.all())) if "'" in text else grid, skipped + 1)
    if '"' in text and text.count("\n") > grid.height:  # Quoted line breaks push later rows down.
        breaks = grid.select(pl.sum_horizontal(pl.all().str.count_matches("\n", literal=True))).to_series()
        raw.positions += breaks.cum_sum().head(grid.height - 1)


def _split(line: str, separator: str) -> list[str]:
    return next(csv.reader([line.replace(separator, _STAND_IN)], delimiter=_STAND_IN, skipinitialspace=True), [])


def _parse(raw: RawTable, text: str, separator: str, width: int, skipped: int) -> pl.DataFrame:
    data, has_quotes = text.encode(), '"' in text
    # Many programs write tab-separated text with no quoting, so a quote must not join lines that are whole rows.
    literal_quotes = has_quotes and separator in ("\t", _STAND_IN) and _lines_are_rows(data, separator, width)
    if has_quotes and not literal_quotes and re.search(f'{re.escape(separator)} +"', text[:100_000]):
        return _parse_loosely(raw, text, separator, width, skipped)
    try:
        grid = pl.read_csv(
            data, has_header=False, infer_schema=False, separator=separator, quote_char=None if literal_quotes else '"'
        )
    except pl.exceptions.PolarsError:
        return _parse_loosely(raw, text, separator, width, skipped)
    return pl.DataFrame([_unquote(cells) for cells in grid]) if literal_quotes else grid


def _lines_are_rows(data: bytes, separator: str, width: int) -> bool:
    lines = pl.read_lines(data).to_series()
    return ((lines.str.count_matches(separator, literal=True) == width - 1) | (lines == "")).all()


def _unquote(cells: pl.Series) -> pl.Series:
    """Undo a CSV writer's quoting, unless a stray quote shows that the column was written without any."""
    quoted = cells.str.contains(r'^"([^"]|"")*"$')
    if (cells.str.contains('"', literal=True) & ~quoted).any():
        return cells
    return cells.str.strip_prefix('"').str.strip_suffix('"').str.replace_all('""', '"', literal=True)


def _parse_loosely(raw: RawTable, text: str, separator: str, width: int, skipped: int) -> pl.DataFrame:
    """Polars takes no inch mark in a bare cell and no spare separator, nor says where they are. `csv` does both."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    rows, line = [], skipped + 1
    try:
        for row in reader:
            if "".join(row[width:]).strip():
                raise raw.error(
                    f"line {line} has {len(row)} cells but the header has {width}. "
                    "Put quotes around a cell that holds the separator, or pass --separator."
                )
            rows.append(row[:width] + [""] * (width - len(row)))
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise raw.error(
            f'line {line} has a quote that does not enclose a whole cell ({error}). Close it, and write "" inside.'
        ) from None
    return pl.DataFrame(rows, schema={str(place): pl.String for place in range(width)}, orient="row")
