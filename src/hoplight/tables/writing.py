"""Frames -> files and streams."""

import os
import uuid
from pathlib import Path
from typing import IO

import polars as pl

from hoplight.errors import HoplightError, cause_of

_EXTENSIONS = (".csv", ".tsv", ".parquet", ".jsonl")
_FORMULA_START = r"'*[=+\-@\t\r]"  # Apostrophes are included so that escaping can be undone exactly.
_PLAIN_NUMBER = r"^'*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"


def check_output(path: str | os.PathLike[str]) -> None:
    """Refuse a path that `write_table` cannot write to, before any work is done."""
    path = Path(path)
    if path.suffix.lower() not in _EXTENSIONS:
        raise HoplightError(f"Cannot tell which format to write {path} in. End its name in {', '.join(_EXTENSIONS)}.")
    if not path.parent.is_dir():
        raise HoplightError(f"Cannot write {path}: there is no folder {path.parent}. Create it first.")
    if path.is_dir():
        raise HoplightError(f"Cannot write {path}: it is a folder. Give a file name.")


def write_table(frame: pl.DataFrame, out: str | os.PathLike[str] | IO[bytes]) -> None:
    """Replace a file atomically, in the format that its extension names, or write CSV to a stream."""
    if not isinstance(out, str | os.PathLike):
        # Python does the writing, so that a closed pipe is a BrokenPipeError.
        flat = _for_spreadsheets(frame)
        for start in range(0, max(flat.height, 1), 100_000):
            out.write(flat.slice(start, 100_000).write_csv(include_header=not start).encode())
        return
    check_output(out)
    extension = Path(out).suffix.lower()
    path = Path(out).resolve()
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("wb") as file:
            if extension == ".parquet":
                frame.write_parquet(file)
            elif extension == ".jsonl":
                frame.write_ndjson(file)
            else:
                _write_separated(_for_spreadsheets(frame), file, "\t" if extension == ".tsv" else ",")
        draft.replace(path)
    except (OSError, pl.exceptions.PolarsError) as error:
        raise HoplightError(f"Cannot write {out}: {cause_of(error)}. Choose another place or format.") from None
    finally:
        draft.unlink(missing_ok=True)


def _write_separated(flat: pl.DataFrame, file: IO[bytes], separator: str) -> None:
    # Tab-separated text is often unquoted. A quoted header tells a reader that a quote here may span lines.
    texts = (cells for cells in flat if separator == "\t" and cells.dtype == pl.String)
    spans_lines = any(cells.str.contains("[\n\r]").any() for cells in texts)
    flat.write_csv(file, separator=separator, quote_style="always" if spans_lines else "necessary")


def json_text(cells: pl.Series) -> pl.Series:
    # Polars encodes structs only, so wrap each value in one and cut the wrapping off.
    wrapped = cells.to_frame("v").to_struct(cells.name).struct.json_encode()
    return wrapped.str.strip_prefix('{"v":').str.strip_suffix("}").set(cells.is_null(), None)


def unescape_formulas(text: pl.Expr) -> pl.Expr:
    """Undo `write_table`'s escaping, so that an id such as `@ann` survives the round trip."""
    escaped = text.str.contains(f"^'{_FORMULA_START}") & ~text.str.contains(_PLAIN_NUMBER)
    return pl.when(escaped).then(text.str.slice(1)).otherwise(text)


def _escape_formulas(text: pl.Series) -> pl.Series:
    runs = text.str.contains(f"^{_FORMULA_START}") & ~text.str.contains(_PLAIN_NUMBER)
    return ("'" + text).zip_with(runs, text) if runs.any() else text


def _for_spreadsheets(frame: pl.DataFrame) -> pl.DataFrame:
    def flatten(cells: pl.Series) -> pl.Series:
        if cells.dtype.is_nested():
            return json_text(cells)
        is_text = isinstance(cells.dtype, pl.String | pl.Categorical | pl.Enum)
        return _escape_formulas(cells.cast(pl.String)) if is_text else cells

    headers = _escape_formulas(pl.Series(frame.columns, dtype=pl.String))
    return pl.DataFrame({header: flatten(cells) for header, cells in zip(headers, frame, strict=True)})
