"""Separated text and spreadsheet grids -> columns of text under their headers."""

import csv
import io
import re

import polars as pl

from hoplight.errors import HoplightError, cause_of
from hoplight.tables.headers import HEADER_SEARCH_ROWS, find_header, named_header, unique_names
from hoplight.tables.limits import BYTES_A_CELL, check_size, check_width
from hoplight.tables.quotes import with_standard_quotes
from hoplight.tables.raw import RawTable
from hoplight.tables.writing import unescape_formulas

_STAND_IN = "\x1f"  # CSV parsers split on one byte only.
_SEPARATORS = ("\t", "::", ";", ",", "|", " ")
_START_BYTES = 100_000
_FENCE = re.compile(rb"\n```\s*\Z")


def fill_from_grid(raw: RawTable, grid: pl.DataFrame, first_position: int) -> None:
    """The grid starts with the header, if `raw` has one."""
    check_width(raw, grid.width)
    raw.is_grid = True
    if raw.has_header:
        headers = [(cell or "").strip() for cell in grid.row(0)]
        body = grid.slice(1)
        used = {
            column: header or f"Unnamed: {place}"
            for place, (column, header) in enumerate(zip(body.columns, headers, strict=True))
            if header or _has_values(body[column])
        }
        names = dict(zip(used, unique_names(used.values()), strict=True))
        raw.fill(body.select(list(used)).rename(names), first_position + 1)
    else:
        raw.fill(pl.DataFrame({str(place): cells for place, cells in enumerate(grid, 1)}), first_position)
        raw.notes.append("Found no header, so the columns go by their positions.")
        raw.learned["has_header"] = False
    raw.count(first_position - 1, "Skipped {} above the header.", raw.position_unit)


def fill_from_text(raw: RawTable, text: bytes) -> None:
    raw.position_unit = "line"
    if fence := _FENCE.search(text, max(len(text) - 1000, 0)):  # Pasted from Markdown.
        text = text[: fence.start()]
    lines = text[:_START_BYTES].decode(errors="ignore").split("\n")[: 2 * HEADER_SEARCH_ROWS]
    given = {"tab": "\t", "\\t": "\t"}.get(raw.options.separator or "", raw.options.separator)
    raw.separator = separator = given or max(_SEPARATORS, key=lambda one: _separator_rank(raw, lines, one))
    rows = [_split(line, separator) for line in lines]
    skipped = find_header(raw, rows)
    if not given and separator != "," and len(rows[skipped]) > 1:
        raw.notes.append(f"Took {'tab' if separator == chr(9) else repr(separator)} as the separator.")

    text = text.split(b"\n", skipped)[-1] if skipped else text
    if separator == " " and b"  " in text:  # Aligned columns.
        text = re.sub(rb'(?m)("[^"\n]*")|^ +|( ) +', rb"\1\2", text)
    mark = separator if len(separator.encode()) == 1 else _STAND_IN
    if mark != separator:
        text = text.replace(separator.encode(), mark.encode())
    if has_quotes := b'"' in text:
        text = with_standard_quotes(raw, text, mark, skipped)
    grid = _parse(raw, text, mark, len(rows[skipped]), skipped)
    if mark != separator:
        grid = grid.select(pl.all().str.replace_all(_STAND_IN, separator.replace("$", "$$")))
    # Blank lines at the end are not worth a note.
    ending = text[-10_000:]
    grid = grid.head(grid.height - max(ending[len(ending.rstrip(b"\n")) :].count(b"\n") - 1, 0))
    fill_from_grid(raw, grid.select(unescape_formulas(pl.all())) if b"'" in text else grid, skipped + 1)
    # Trimming takes as long as parsing, and most large logs have nothing to trim.
    is_padded = has_quotes or not text.isascii() or any(gap.encode() in text for gap in " \t" if gap != separator)
    raw.trimmed = set() if is_padded or raw.options.missing else set(raw.frame.columns)
    if has_quotes and text.count(b"\n") > grid.height:  # Quoted line breaks push later rows down.
        breaks = grid.select(pl.sum_horizontal(pl.all().str.count_matches("\n", literal=True))).to_series()
        raw.positions += breaks.cum_sum().shift(1, fill_value=0).tail(raw.frame.height)


def _has_values(cells: pl.Series) -> bool:
    return bool(cells.count()) and (cells.str.strip_chars() != "").any()


def _separator_rank(raw: RawTable, lines: list[str], separator: str) -> tuple[float, ...]:
    """The header decides, since the rows may be full of decimal commas and `a|b` lists. Then rows of one width."""
    if separator != "," and not any(separator in line for line in lines):
        return (-1,)
    rows = [_split(line, separator) for line in lines]
    place, names = named_header(raw, rows)
    widths = [len(row) for row in rows[place:] if row]
    if not widths:
        return (0,)
    width = widths[0] if names else max(set(widths), key=widths.count)
    agreeing = widths.count(width) / len(widths) if names else sum(one > 1 for one in widths) / len(widths)
    if separator == " ":
        # Titles and names have spaces too, so these only part the columns where nothing else can.
        has_figures = any(cell.isdecimal() for row in rows for cell in row)
        is_possible = agreeing > 0.9 and (names or has_figures) and not re.search(r"[\t,;]", lines[place])
        return (names, -0.5 if names else 0.1) if is_possible else (-1,)
    if width == 1 and names:
        return names, 0, separator == ","
    return names, agreeing, width if names else widths.count(width), separator == "," and not agreeing


def _split(line: str, separator: str) -> list[str]:
    line = line.strip(" ").replace(separator, _STAND_IN) if separator != " " else line.strip(" ")
    return next(csv.reader([line], delimiter=" " if separator == " " else _STAND_IN, skipinitialspace=True), [])


def _parse(raw: RawTable, text: bytes, separator: str, width: int, skipped: int) -> pl.DataFrame:
    if not raw.has_header:  # No row says how wide the others may be.
        counts = pl.read_lines(text).to_series().str.count_matches(separator, literal=True)
        width = int(counts.to_numpy().max()) + 1
        check_size(raw, width * len(counts) * BYTES_A_CELL)
    check_width(raw, width)
    # One more column takes the spare separator that many programs end a row with.
    schema = dict.fromkeys(map(str, range(width + 1)), pl.String)
    try:
        grid = pl.read_csv(text, has_header=False, schema=schema, separator=separator, missing_columns="insert")
    except pl.exceptions.PolarsError as error:
        raise _too_wide(raw, text, separator, width, skipped) or raw.error(cause_of(error)) from None
    if _has_values(grid[str(width)]) and (problem := _too_wide(raw, text, separator, width, skipped)):
        raise problem
    return grid.drop(str(width))


def _too_wide(raw: RawTable, text: bytes, separator: str, width: int, skipped: int) -> HoplightError | None:
    """The error for the first row that is wider than the header. Polars does not say where it is."""
    unquoted = re.sub(rb'"[^"]*"', lambda cell: b"x" + b"\n" * cell[0].count(b"\n"), text)
    for number, line in enumerate(io.BytesIO(unquoted), skipped + 1):
        cells = line.rstrip().removesuffix(separator.encode()).count(separator.encode()) + 1
        if cells > width:
            return raw.error(
                f"line {number} has {cells} cells but the header has {width}. "
                "Put quotes around a cell that holds the separator, or pass --separator."
            )
    return None
