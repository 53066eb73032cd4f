"""Separated text and spreadsheet grids -> columns of text under their headers."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

import polars as pl

from hoplight.tables.limits import check_width
from hoplight.tables.raw import RawTable
from hoplight.tables.roles import ROLES, named_roles, names_enough
from hoplight.tables.writing import unescape_formulas

_STAND_IN = "\x1f"  # CSV parsers split on one byte only.
_SEPARATORS = ",\t;|" + _STAND_IN
_CELL = re.compile(rf' *"[^"]*"|[^{_SEPARATORS}]+')
HEADER_SEARCH_ROWS = 30


def unique_names(headers: Iterable[str]) -> list[str]:
    names: dict[str, int] = {}
    for header in headers:
        name = header
        while name in names:
            names[header] += 1
            name = f"{header} ({names[header]})"
        names[name] = 1
    return list(names)


def _header_rank(raw: RawTable, row: Sequence[str]) -> tuple[int, bool]:
    """Rows that name all that the table needs rank alike, so that data holding "book" and "text" never wins."""
    return len(ROLES[raw.table] if names_enough(raw, row) else named_roles(raw, row)), _filled(row) > 1


def _filled(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def find_header(raw: RawTable, rows: Sequence[Sequence[str]]) -> int:
    """The index of the first row that names the roles best. A title, having one cell, loses a tie."""
    ranks = [_header_rank(raw, row) for row in rows]
    filled = [row for row in rows if "".join(row).strip()]
    if not filled:
        raise raw.error("the file is empty. It needs a header and at least one row.")
    best = ranks.index(max(ranks))
    # One word such as "news", below rows just as wide, is a value in a file with no header.
    is_stray = len(named_roles(raw, rows[best])) == 1 and any(
        2 < _filled(rows[best]) <= _filled(row) for row in rows[:best]
    )
    if is_stray or not max(ranks)[0]:
        raise raw.error(
            f"found no header; the file starts with {', '.join(filled[0])[:100]!r}. Add a first line that names the "
            f"columns ({', '.join(ROLES[raw.table])}), or name yours with --column ROLE=NAME. "
            "If the start looks garbled, pass --separator or --encoding."
        )
    return best


def fill_from_grid(raw: RawTable, grid: pl.DataFrame, header_position: int) -> None:
    """Take the grid's first row as the header."""
    check_width(raw, grid.width)
    raw.is_grid = True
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
    given = {"tab": "\t", "\\t": "\t"}.get(raw.options.separator or "", raw.options.separator)
    lines = text[:100_000].split("\n")[:HEADER_SEARCH_ROWS]
    rows = [_split(line, given) if given else _CELL.findall(line.replace("::", _STAND_IN)) for line in lines]
    skipped = find_header(raw, rows)
    raw.separator = separator = given or _sniff(lines[skipped])
    width = len(_split(lines[skipped], separator))
    check_width(raw, width)
    if not given and separator != ",":
        raw.notes.append(f"Took {'tab' if separator == chr(9) else repr(separator)} as the separator.")

    text = text[sum(len(line) + 1 for line in lines[:skipped]) :]
    if len(separator.encode()) == 1:
        grid = _parse(raw, text, separator, width, skipped)
    else:
        grid = _parse(raw, text.replace(separator, _STAND_IN), _STAND_IN, width, skipped)
        grid = grid.select(pl.all().str.replace_all(_STAND_IN, separator.replace("$", "$$")))
    # Blank lines at the end are not worth a note.
    ending = text[-10_000:]
    grid = grid.head(grid.height - max(ending[len(ending.rstrip("\n")) :].count("\n") - 1, 0))
    fill_from_grid(raw, grid.select(unescape_formulas(pl.all())) if "'" in text else grid, skipped + 1)
    if '"' in text and text.count("\n") > grid.height:  # Quoted line breaks push later rows down.
        breaks = grid.select(pl.sum_horizontal(pl.all().str.count_matches("\n", literal=True))).to_series()
        raw.positions += breaks.cum_sum().head(grid.height - 1)


def _sniff(header: str) -> str:
    """From the header alone, since the rows may be full of decimal commas and `a|b` lists."""
    sniffer = csv.Sniffer()
    sniffer.preferred = []  # The commonest wins, not the comma.
    bare = re.sub(r'"[^"]*"|\(.*?\)|\'', "x", header.replace("::", _STAND_IN))
    try:
        return sniffer.sniff(bare, _SEPARATORS).delimiter.replace(_STAND_IN, "::")
    except csv.Error:  # One column.
        return ","


def _split(line: str, separator: str) -> list[str]:
    return next(csv.reader([line.replace(separator, _STAND_IN)], delimiter=_STAND_IN, skipinitialspace=True), [])


def _parse(raw: RawTable, text: str, separator: str, width: int, skipped: int) -> pl.DataFrame:
    data, has_quotes = text.encode(), '"' in text
    # Many programs write tab-separated text with no quoting, so a quote must not join lines that are whole rows.
    may_be_bare = has_quotes and separator in ("\t", _STAND_IN) and not text.startswith('"')
    literal_quotes = may_be_bare and _lines_are_rows(data, separator, width)
    spaced_quote = '{0} +"[^{0}"\n]'.format(re.escape(separator))  # As in `a, "b"`, where Polars keeps the quotes.
    if has_quotes and not literal_quotes and re.search(spaced_quote, text[:100_000]):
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
