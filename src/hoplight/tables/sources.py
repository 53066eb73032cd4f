"""Opening each kind of source."""

import codecs
import io
import json
import os
import sys
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from hoplight.errors import HoplightError, cause_of
from hoplight.tables.delimited import HEADER_SEARCH_ROWS, fill_from_grid, fill_from_text, find_header, unique_names
from hoplight.tables.formats import Format, recognise
from hoplight.tables.formats.clicks import is_diginetica, settle_diginetica
from hoplight.tables.limits import check_size, check_width
from hoplight.tables.raw import RawTable
from hoplight.tables.records import ReadOptions, Source
from hoplight.tables.roles import TO_PREDICT, names_enough
from hoplight.tables.text import decode, read_bytes

if TYPE_CHECKING:
    import pandas as pd

_JSON_LINES = (".jsonl", ".ndjson")
_BYTES_A_CELL = 8
_AS_TEXT: dict[str, Any] = {"header_row": None, "skip_rows": 0, "dtypes": "string"}


def open_source(table: str, source: Source, options: ReadOptions) -> RawTable:
    raw = _open(table, source, options)
    if table == "interactions" and is_diginetica(raw):
        settle_diginetica(raw)
    return raw


def _open(table: str, source: Source, options: ReadOptions) -> RawTable:
    if isinstance(source, str | os.PathLike):
        raw = RawTable(table, os.fspath(source), options)
        try:
            raw.written_at = min(raw.written_at, Path(source).stat().st_mtime_ns // 1000)
            _fill_from_file(raw, Path(source))
        except (OSError, EOFError, zlib.error, pl.exceptions.PolarsError) as error:
            raise raw.error(
                f"cannot read the file ({cause_of(error)}). Check its path, and that its extension fits."
            ) from None
        return _table_asked_for(raw)
    raw = RawTable(table, f"the {table} frame", options)
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        raw.fill(source.lazy().collect(), 0)
    elif "pandas" in sys.modules and isinstance(source, sys.modules["pandas"].DataFrame):
        raw.fill(_from_pandas(source), 0)
    else:
        raise HoplightError(f"Give {table} as a path, a Polars frame or a pandas frame, not {type(source).__name__}.")
    return raw


def _table_asked_for(raw: RawTable) -> RawTable:
    """A publisher's file may hold several tables. What it asks to have predicted are its impressions."""
    other = raw.companions.get("impressions" if raw.table == TO_PREDICT else raw.table)
    return replace(other, table=raw.table) if other else raw


def _fill_from_file(raw: RawTable, path: Path) -> None:
    name = path.name.lower()
    if name.endswith(".parquet"):
        with path.open("rb") as file:  # An open file, so that Polars sees no pattern or URL in the name.
            width = len(pl.read_parquet_schema(file))
            check_size(raw, pl.scan_parquet(file).select(pl.len()).collect().item() * width * _BYTES_A_CELL)
            raw.fill(pl.read_parquet(file), 1)
    elif name.endswith(".xlsx"):
        _fill_from_workbook(raw, read_bytes(raw, path))
    elif name.endswith((".xls", ".ods", ".zip", ".json")):
        raise raw.error(f"{path.suffix} files are not read. Save the table as .csv, .jsonl, .parquet or .xlsx.")
    else:
        data = read_bytes(raw, path)
        known = recognise(name, data)
        text = decode(raw, data, _encoding(raw, known, data))
        del data
        if known:
            raw.notes.append(f"Read the file as {known.title}.")
            known.read(raw, text)
        elif name.removesuffix(".gz").endswith(_JSON_LINES):
            _fill_from_json_lines(raw, text)
        else:
            fill_from_text(raw, text)
    check_width(raw, raw.frame.width)


def _encoding(raw: RawTable, known: Format | None, data: bytes) -> str:
    """A publisher's own encoding stands unless the user names another, or an editor has marked the file as UTF-8."""
    is_named = raw.options.encoding != ReadOptions.encoding or data.startswith(codecs.BOM_UTF8)
    if is_named or known is None or known.encoding is None:
        return raw.options.encoding
    raw.notes.append(f"Decoded the file as {known.encoding}, as it is published.")
    return known.encoding


def _fill_from_json_lines(raw: RawTable, text: str) -> None:
    data = text.encode()
    lines = pl.read_lines(data, row_index_name="number", row_index_offset=1).filter(pl.col("line").str.contains(r"\S"))
    if lines.is_empty():
        raise raw.error("the file is empty. It needs one JSON object on each line.")
    try:
        raw.frame = pl.read_ndjson(data, infer_schema_length=None)
    except pl.exceptions.PolarsError:
        for number, line in lines.iter_rows():  # Polars does not say where.
            if not _is_json_object(line):
                raise raw.error(
                    f"line {number} is not a JSON object. Write one on each line, with null for NaN."
                ) from None
        raise
    raw.positions, raw.position_unit = lines["number"], "line"


def _is_json_object(line: str) -> bool:
    try:
        return isinstance(json.loads(line, parse_constant=int), dict)  # `int` refuses NaN, as JSON does.
    except ValueError:
        return False


def _fill_from_workbook(raw: RawTable, data: bytes) -> None:
    import fastexcel

    try:
        check_size(raw, sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist()))
        book = fastexcel.read_excel(data)
        named = [name for name in book.sheet_names if name.strip().lower() == raw.table]
        tops = (book.load_sheet(name, n_rows=HEADER_SEARCH_ROWS, **_AS_TEXT) for name in book.sheet_names)
        # A cover sheet may come first.
        fitting = (top.name for top in tops if any(names_enough(raw, row) for row in _top_rows(top.to_polars())))
        sheet = named[0] if named else next(fitting, book.sheet_names[0])
        grid = book.load_sheet(sheet, **_AS_TEXT).to_polars()
    except (fastexcel.FastExcelError, zipfile.BadZipFile):
        raise raw.error("the file is not a readable workbook. Save it again as .xlsx or .csv.") from None
    if len(book.sheet_names) > 1:
        raw.notes.append(f"Read only the sheet {sheet!r}, of {len(book.sheet_names)}.")
    header = find_header(raw, _top_rows(grid))
    fill_from_grid(raw, grid.slice(header), header + 1)


def _top_rows(grid: pl.DataFrame) -> list[tuple[str, ...]]:
    return grid.head(HEADER_SEARCH_ROWS).cast(pl.String).fill_null("").rows()


def _from_pandas(frame: "pd.DataFrame") -> pl.DataFrame:
    """Column by column, since Polars' own conversion needs pyarrow and refuses a column of mixed types."""
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    columns = {}
    for name, (_, column) in zip(unique_names(map(str, frame.columns)), frame.items(), strict=True):
        if column.dtype.kind == "M":
            column = column.dt.tz_convert(None) if column.dt.tz else column
            columns[name] = pl.Series(column.to_numpy(dtype="datetime64[us]"))
        elif column.dtype.kind == "f" or (column.dtype.kind in "iub" and not column.hasnans):
            columns[name] = pl.Series(column.to_numpy(), nan_to_null=True)
        else:
            values = column.astype(object).where(column.notna(), None).tolist()
            columns[name] = _from_objects(values)
    return pl.DataFrame(columns)


def _from_objects(values: list[object]) -> pl.Series:
    if set(map(type, values)) <= {str, type(None)}:
        return pl.Series(values, dtype=pl.String)
    values = [value.tolist() if hasattr(value, "tolist") else value for value in values]
    try:
        cells = pl.Series(values)
        if cells.dtype != pl.Object:
            return cells
    except (TypeError, ValueError, OverflowError, pl.exceptions.PolarsError):
        pass
    # Mixed types meet as text, as they would in a CSV file.
    whole = (int(value) if isinstance(value, float) and value.is_integer() else value for value in values)
    return pl.Series([None if value is None else str(value) for value in whole], dtype=pl.String)
