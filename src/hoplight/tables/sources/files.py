"""Files of each format, alone or as the parts of one table."""

import io
import itertools
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from hoplight.errors import cause_of
from hoplight.scratch import is_long
from hoplight.tables.cells import to_plain_text
from hoplight.tables.formats import recognise
from hoplight.tables.limits import check_cells, check_size, most_held_cells
from hoplight.tables.long_columns import mapped_frames
from hoplight.tables.raw import RawTable, stacked
from hoplight.tables.records import File
from hoplight.tables.sources.json import fill_from_json
from hoplight.tables.sources.workbooks import fill_from_workbook
from hoplight.tables.text.blocks import not_in, plain_name, read_blocks, read_bytes, stored_size
from hoplight.tables.text.delimited import fill_from_text

_JSON = (".json", ".jsonl", ".ndjson")
_PARTITION = re.compile(r"(?<![^/\\])([^/\\=]+)=([^/\\]*)(?=[/\\])")
_START_ROWS = 1000
_BLOCK_ROWS = 1 << 20
_UUID_BYTES = 16
_WRONGLY_DECODED = re.compile(b"\\A\xc3\xaf\xc2\xbb\xc2\xbf|\0.?\0.?\0")


def fill_from_files(raw: RawTable, paths: Sequence[File]) -> None:
    if len(paths) == 1 and str(paths[0]) == str(Path(raw.source)):
        fill_from_file(raw, paths[0])
        return
    raw.is_streamed = raw.table == "interactions"
    with _file_errors(raw):
        check_size(raw, sum(map(stored_size, paths)))
    parts = [replace(raw, source=str(path), notes=[], parts=[], trimmed=set(), is_streamed=False) for path in paths]
    frames = _frames_of(raw, parts, paths)
    _stack(raw, parts, mapped_frames(frames, most_held_cells()) if raw.is_streamed else list(frames))


def _frames_of(raw: RawTable, parts: list[RawTable], paths: Sequence[File]) -> Iterator[pl.DataFrame]:
    """Fills each part, and takes its rows from it."""
    cell_count = 0
    for part, path in zip(parts, paths, strict=True):
        fill_from_file(part, path)
        frame = part.frame
        # Folders such as day=2024-05-24 hold a column that the files leave out.
        keys = dict(_PARTITION.findall(str(path).removeprefix(raw.source)))
        keys = {key: unquote(value) for key, value in keys.items() if key not in frame.columns}
        frame = frame.with_columns(
            pl.lit(value.replace("__HIVE_DEFAULT_PARTITION__", "")).alias(key) for key, value in keys.items()
        )
        part.frame = frame.clear()
        cell_count += frame.height * frame.width
        check_cells(raw, cell_count)
        yield frame


def _stack(raw: RawTable, parts: list[RawTable], frames: list[pl.DataFrame]) -> None:
    first = parts[0]
    for part in parts:
        is_json = part.source.lower().removesuffix(".gz").endswith(_JSON)
        if set(part.frame.columns) != set(first.frame.columns) and not is_json:  # JSON leaves out what is empty.
            raise raw.error(
                f"{part.source} has the columns {', '.join(part.frame.columns)}, and {first.source} has "
                f"{', '.join(first.frame.columns)}. Give only the parts of one table, or combine them with --sql."
            )
    raw.trimmed = set.intersection(*(part.trimmed for part in parts))
    for name in {name for frame in frames for name in frame.columns}:
        frames = _agreed_on_type(raw, name, frames)
    with _file_errors(raw):
        raw.frame = stacked(frames)
    last = 0
    for part in parts:
        part.positions += last
        last = part.positions[-1] if len(part.positions) else last
        raw.parts.append((part.source, last))
    raw.positions = pl.concat([part.positions for part in parts])
    raw.position_unit = first.position_unit
    raw.separator = first.separator
    raw.is_grid = first.is_grid
    raw.has_header = first.has_header
    raw.written_at = max(part.written_at for part in parts)
    raw.notes += dict.fromkeys(note for part in parts for note in part.notes)
    if len(parts) > 1:
        raw.notes.append(f"Read {len(parts):,} files as one table.")


def _agreed_on_type(raw: RawTable, name: str, frames: list[pl.DataFrame]) -> list[pl.DataFrame]:
    """Parts that disagree on a column's type meet as text, so that the id 7 does not become 7.0."""
    types = {frame.schema[name] for frame in frames if name in frame}
    if len(types) == 1 or any(dtype.is_nested() for dtype in types) or types == {pl.Int32, pl.Int64}:
        return frames
    return [frame.with_columns(to_plain_text(raw, frame[name])) if name in frame else frame for frame in frames]


def fill_from_file(raw: RawTable, path: File, only_start: bool = False) -> None:
    name = plain_name(path)
    with _file_errors(raw):
        on_disk = Path(str(path.root.filename)) if isinstance(path, zipfile.Path) else path
        raw.written_at = min(raw.written_at, on_disk.stat().st_mtime_ns // 1000)
        if name.endswith(".parquet"):
            _fill_from_parquet(raw, path, only_start)
        elif name.endswith(".xlsx"):
            fill_from_workbook(raw, read_bytes(raw, path))
        elif name.endswith((".xls", ".ods", ".zip")):
            raise raw.error(f"{path.suffix} files are not read here. Save the table as .csv, .parquet or .xlsx.")
        else:
            blocks = read_blocks(raw, path)
            is_cut_short = only_start and not name.endswith(".json")
            _fill_from_text_file(raw, name, itertools.islice(blocks, 1) if is_cut_short else blocks)


@contextmanager
def _file_errors(raw: RawTable) -> Iterator[None]:
    try:
        yield
    # `zipfile` raises RuntimeError for a password, and NotImplementedError for an unknown compression.
    except (OSError, EOFError, RuntimeError, zlib.error, zipfile.BadZipFile, pl.exceptions.PolarsError) as error:
        raise raw.error(
            f"cannot read the file ({cause_of(error)}). Check its path, and that its extension fits."
        ) from None


def _fill_from_text_file(raw: RawTable, name: str, blocks: Iterator[bytes]) -> None:
    start = next(blocks)
    if _WRONGLY_DECODED.search(start[:100]):
        raise not_in(raw, raw.options.encoding or "the expected")
    blocks = itertools.chain([start], blocks)
    if known := recognise(name, start):
        raw.notes.append(f"Read the file as {known.title}.")
        known.read(raw, b"".join(blocks))
    elif name.endswith(_JSON):
        fill_from_json(raw, b"".join(blocks), may_be_document=name.endswith(".json"))
    else:
        fill_from_text(raw, blocks)


def _fill_from_parquet(raw: RawTable, path: File, only_start: bool) -> None:
    # An open file, so that Polars sees no pattern or URL in the name.
    with path.open("rb") if isinstance(path, Path) else io.BytesIO(read_bytes(raw, path)) as file:
        rows = pl.scan_parquet(file)
        if only_start:
            frame = rows.head(_START_ROWS).collect()
        else:
            raw.is_streamed = raw.table == "interactions"
            height = rows.select(pl.len()).collect().item()
            cell_count = height * len(rows.collect_schema())
            check_cells(raw, cell_count)
            if raw.is_streamed and is_long(height) and cell_count > most_held_cells():
                blocks = (rows.slice(start, _BLOCK_ROWS).collect() for start in range(0, height, _BLOCK_ROWS))
                frame = stacked(mapped_frames(blocks, most_held_cells=0))
            else:
                frame = rows.collect()
    raw.fill(frame.with_columns(_uuids(cells) for cells in frame if _holds_uuids(cells)), 1)


def _holds_uuids(cells: pl.Series) -> bool:
    """Polars gives Parquet's UUIDs as bytes. Older writers store text as bytes too."""
    if cells.dtype != pl.Binary or not (cells.bin.size() == _UUID_BYTES).all():
        return False
    return any(not (value.isascii() and value.decode().isprintable()) for value in cells.drop_nulls().head(100))


def _uuids(cells: pl.Series) -> pl.Series:
    return cells.bin.encode("hex").str.replace(r"(.{8})(.{4})(.{4})(.{4})(.{12})", "${1}-${2}-${3}-${4}-${5}")
