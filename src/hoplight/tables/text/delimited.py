"""Separated text and spreadsheet grids -> columns under their headers."""

import io
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import polars as pl

from hoplight.errors import HoplightError, cause_of
from hoplight.tables.limits import check_cells, check_width, most_held_cells
from hoplight.tables.long_columns import mapped_frames
from hoplight.tables.names import unique_names
from hoplight.tables.raw import POSITION, RawTable, stacked
from hoplight.tables.text.headers import HEADER_SEARCH_ROWS, find_header
from hoplight.tables.text.integers import parse_with_integers, with_integers
from hoplight.tables.text.quotes import Quoting
from hoplight.tables.text.separators import STAND_IN, find_separator, split_line
from hoplight.tables.writing import unescape_formulas

_START_BYTES = 100_000
_FENCE = re.compile(rb"(?<=\n)```\s*\Z")


def fill_from_grid(raw: RawTable, header: Sequence[str | None], body: pl.DataFrame, skipped: int) -> None:
    """`header` is empty where there is none, and `body` has the column `POSITION`. `skipped` rows came before both."""
    raw.positions = body.drop_in_place(POSITION)
    check_width(raw, body.width)
    raw.is_grid = True
    if header:
        headers = [(cell or "").strip() for cell in header]
        used = {
            column: name or f"Unnamed: {place}"
            for place, (column, name) in enumerate(zip(body.columns, headers, strict=True))
            if name or _has_values(body[column])
        }
        names = dict(zip(used, unique_names(used.values()), strict=True))
        raw.frame = body.select(list(used)).rename(names)
    else:
        raw.frame = pl.DataFrame({str(place): cells for place, cells in enumerate(body, 1)})
        raw.notes.append("Found no header, so the columns go by their positions.")
        raw.learned["has_header"] = False
    raw.count(skipped, "Skipped {} above the header.", raw.position_unit)


def fill_from_text(raw: RawTable, blocks: Iterable[bytes]) -> None:
    """From blocks of whole lines, of which the first holds the header."""
    raw.position_unit = "line"
    blocks = map(_without_fence, blocks)
    start = next(blocks)
    lines = start[:_START_BYTES].decode(errors="ignore").split("\n")[: 2 * HEADER_SEARCH_ROWS]
    raw.separator = separator = find_separator(raw, lines)
    rows = [split_line(line, separator) for line in lines]
    skipped = find_header(raw, rows)
    width = len(rows[skipped])
    if not raw.options.separator and separator != "," and width > 1:
        raw.notes.append(f"Took {'tab' if separator == chr(9) else repr(separator)} as the separator.")

    start = start.split(b"\n", skipped)[-1]
    parser = _BlockParser(raw, separator, width, skipped, is_header_quoted=start.startswith(b'"'))
    body = parser.parse(itertools.chain([start], blocks))
    fill_from_grid(raw, parser.header, body, skipped)
    if parser.is_log and not raw.options.missing:
        raw.trimmed = set(raw.frame.columns)


class _BlockParser:
    """Parses a block at a time, so that a large file is never in memory both as text and as columns."""

    def __init__(self, raw: RawTable, separator: str, width: int, skipped: int, is_header_quoted: bool) -> None:
        self.raw = raw
        self.separator = separator
        self.mark = separator if len(separator.encode()) == 1 else STAND_IN
        self.width = width
        self.quoting = Quoting(self.mark, is_header_quoted)
        self.is_log = raw.table == "interactions"
        self.header: Sequence[str | None] = ()
        self.lines_before = skipped
        self.types = pl.Schema()
        self.blank_lines_at_end = 0

    def parse(self, blocks: Iterator[bytes]) -> pl.DataFrame:
        """The rows under the header."""
        self.raw.is_streamed = self.is_log
        grids = self._grids(map(self._with_marks, blocks))
        body = stacked(mapped_frames(grids, most_held_cells()) if self.is_log else list(grids))
        # They are not worth a note.
        return body.head(body.height - self.blank_lines_at_end)

    def _grids(self, blocks: Iterator[bytes]) -> Iterator[pl.DataFrame]:
        for number, text in enumerate(blocks):
            if not self.quoting.is_standard(text):  # The block may even end inside a quoted cell.
                self.raw.is_streamed = False
                text = self.quoting.standardised(self.raw, b"".join([text, *blocks]), self.lines_before)
            yield self._parse_block(text, is_first=number == 0)
            check_cells(self.raw, self.lines_before * self.width)
        self.blank_lines_at_end = max(len(text) - len(text.rstrip(b"\n")) - 1, 0)

    def _with_marks(self, text: bytes) -> bytes:
        if self.separator == " " and b"  " in text:  # Aligned columns.
            return re.sub(rb'(?m)("[^"\n]*")|^ +|( ) +', rb"\1\2", text)
        return text if self.mark == self.separator else text.replace(self.separator.encode(), self.mark.encode())

    def _parse_block(self, text: bytes, is_first: bool) -> pl.DataFrame:
        has_quotes = b'"' in text
        integers = [name for name, dtype in self.types.items() if dtype.is_integer()]
        typed = parse_with_integers(text, self.mark, self.types) if integers and not has_quotes else None
        grid = self._parse_as_text(text) if typed is None else typed
        positions = self._number_lines(grid, has_quotes)

        texts = pl.col(pl.String)
        if self.mark != self.separator:
            grid = grid.with_columns(texts.str.replace_all(STAND_IN, self.separator.replace("$", "$$")))
        if b"'" in text:
            grid = grid.with_columns(unescape_formulas(texts))
        if is_first and self.raw.has_header:
            self.header = grid.row(0)
            grid = grid.slice(1)
        if self.is_log:
            if has_quotes or self._is_padded(text):
                grid = grid.with_columns(texts.str.strip_chars().replace("", None))
            if typed is None:
                grid = with_integers(grid, grid.columns if is_first else integers)
            self.types = grid.schema
        return grid.with_columns(positions.tail(grid.height))

    def _is_padded(self, text: bytes) -> bool:
        """Trimming takes as long as parsing, and most large logs have nothing to trim."""
        if not text.isascii():
            return True
        gaps = [gap for gap in b" \t" if gap != ord(self.mark) and gap in text]
        codes = np.frombuffer(text, np.uint8)
        for gap in gaps:
            places = np.flatnonzero(codes == gap)
            neighbours = codes.take(np.concatenate([places - 1, places + 1]), mode="clip")
            if np.isin(neighbours, (gap, ord(self.mark), ord("\n"))).any():
                return True
        return False

    def _number_lines(self, grid: pl.DataFrame, has_quotes: bool) -> pl.Series:
        """The line on which each row starts. Quoted line breaks push later rows down."""
        first = self.lines_before + 1
        numbers = pl.int_range(first, first + grid.height, dtype=pl.UInt32, eager=True).alias(POSITION)
        self.lines_before += grid.height
        if has_quotes:
            breaks = grid.select(pl.sum_horizontal(pl.all().str.count_matches("\n", literal=True))).to_series()
            numbers += breaks.cum_sum() - breaks
            self.lines_before += int(breaks.sum())
        return numbers

    def _parse_as_text(self, text: bytes) -> pl.DataFrame:
        if not self.raw.has_header:  # No row says how wide the others may be.
            counts = pl.read_lines(text).to_series().str.count_matches(self.mark, literal=True)
            self.width = max(len(self.types), int(counts.to_numpy().max()) + 1)
            check_cells(self.raw, self.width * len(counts))
        check_width(self.raw, self.width)
        # One more column takes the spare separator that many programs end a row with.
        schema = dict.fromkeys(map(str, range(self.width + 1)), pl.String)
        try:
            grid = pl.read_csv(text, has_header=False, schema=schema, separator=self.mark, missing_columns="insert")
        except pl.exceptions.PolarsError as error:
            raise self._too_wide(text) or self.raw.error(cause_of(error)) from None
        if _has_values(grid.drop_in_place(str(self.width))) and (problem := self._too_wide(text)):
            raise problem
        return grid

    def _too_wide(self, text: bytes) -> HoplightError | None:
        """The error for the first row that is wider than the header. Polars does not say where it is."""
        unquoted = re.sub(rb'"[^"]*"', lambda cell: b"x" + b"\n" * cell[0].count(b"\n"), text)
        mark = self.mark.encode()
        for number, line in enumerate(io.BytesIO(unquoted), self.lines_before + 1):
            cells = line.rstrip().removesuffix(mark).count(mark) + 1
            if cells > self.width:
                return self.raw.error(
                    f"line {number} has {cells} cells but the header has {self.width}. "
                    "Put quotes around a cell that holds the separator, or pass --separator."
                )
        return None


def _without_fence(text: bytes) -> bytes:
    """A table that was pasted from Markdown ends in one."""
    fence = _FENCE.search(text, max(len(text) - 1000, 0))
    return text[: fence.start()] if fence else text


def _has_values(cells: pl.Series) -> bool:
    return bool(cells.count()) and (cells.cast(pl.String).str.strip_chars() != "").any()
