"""Finding a data set's files, and opening each kind of source."""

import gzip
import json
import os
import sys
import zlib
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from hoplight.errors import HoplightError
from hoplight.tables.delimited import HEADER_SEARCH_ROWS, fill_from_grid, fill_from_text, find_header, unique_names
from hoplight.tables.raw import RawTable
from hoplight.tables.records import TABLES, ReadOptions, Source

if TYPE_CHECKING:
    import pandas as pd

_JSON_LINES = (".jsonl", ".ndjson")
_TEXT = (".csv", ".tsv", ".txt", *_JSON_LINES)
_EXTENSIONS = (*_TEXT, *(f"{extension}.gz" for extension in _TEXT), ".parquet", ".xlsx")


def find_sources(path: str | os.PathLike[str]) -> dict[str, Path]:
    """Table -> file, for one interactions file or a folder of files named after the tables."""
    path = Path(path)
    try:
        if not path.is_dir():
            path.stat()
            return {"interactions": path}
        files = sorted(path.iterdir())
    except OSError as error:
        raise HoplightError(f"Cannot open {path}: {error.strerror}. Give an interactions file or a folder.") from None
    found = {}
    for table in TABLES:
        matches = [file for file in files if file.name.lower() in [table + extension for extension in _EXTENSIONS]]
        if len(matches) > 1:
            raise HoplightError(f"{path} has both {matches[0].name} and {matches[1].name}. Keep one {table} file.")
        if matches:
            found[table] = matches[0]
    if "interactions" not in found:
        raise HoplightError(
            f"{path} has no interactions file. Name it interactions.csv (or .tsv, .parquet, .jsonl, .xlsx), "
            "or give the file itself instead of the folder."
        )
    return found


def open_source(table: str, source: Source, options: ReadOptions) -> RawTable:
    if isinstance(source, str | os.PathLike):
        raw = RawTable(table, os.fspath(source), options)
        try:
            _fill_from_file(raw, Path(source))
        except (OSError, EOFError, zlib.error, pl.exceptions.PolarsError) as error:
            cause = getattr(error, "strerror", None) or str(error).partition("\n")[0]
            raise raw.error(f"cannot read the file ({cause}). Check its path, and that its extension fits.") from None
        return raw
    raw = RawTable(table, f"the {table} frame", options)
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        raw.fill(source.lazy().collect(), 0)
    elif "pandas" in sys.modules and isinstance(source, sys.modules["pandas"].DataFrame):
        raw.fill(_from_pandas(source), 0)
    else:
        raise HoplightError(f"Give {table} as a path, a Polars frame or a pandas frame, not {type(source).__name__}.")
    return raw


def _fill_from_file(raw: RawTable, path: Path) -> None:
    name = path.name.lower()
    if name.endswith(".parquet"):
        with path.open("rb") as file:  # An open file, so that Polars sees no pattern or URL in the name.
            raw.fill(pl.read_parquet(file), 1)
    elif name.endswith(".xlsx"):
        _fill_from_workbook(raw, path.read_bytes())
    elif name.endswith((".xls", ".ods", ".zip", ".json")):
        raise raw.error(f"{path.suffix} files are not read. Save the table as .csv, .jsonl, .parquet or .xlsx.")
    elif name.removesuffix(".gz").endswith(_JSON_LINES):
        _fill_from_json_lines(raw, _read_text(raw, path))
    else:
        fill_from_text(raw, _read_text(raw, path))


def _read_text(raw: RawTable, path: Path) -> str:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding=raw.options.encoding) as file:
            return file.read().removeprefix("\ufeff")
    except UnicodeError:
        raise raw.error(
            f"the file is not {raw.options.encoding} text. Pass the encoding it was saved in, "
            "such as --encoding cp1252 or --encoding utf-16."
        ) from None
    except LookupError:
        raise HoplightError(f"--encoding {raw.options.encoding} is unknown. Try utf-8, cp1252 or utf-16.") from None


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
                raise raw.error(f"line {number} is not a JSON object. Write one whole object on each line.") from None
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
        book = fastexcel.read_excel(data)
        sheet = next((name for name in book.sheet_names if name.strip().lower() == raw.table), book.sheet_names[0])
        grid = book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="string").to_polars()
    except fastexcel.FastExcelError:
        raise raw.error("the file is not a readable workbook. Save it again as .xlsx or .csv.") from None
    if len(book.sheet_names) > 1:
        raw.notes.append(f"Read only the sheet {sheet!r}, of {len(book.sheet_names)}.")
    header = find_header(raw, grid.head(HEADER_SEARCH_ROWS).fill_null("").rows())
    fill_from_grid(raw, grid.slice(header), header + 1)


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
