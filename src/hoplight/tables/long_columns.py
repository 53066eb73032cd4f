"""A large log's columns, which are made a block at a time and kept in `scratch` files. Short ones stay as they are."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from itertools import chain, groupby

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hoplight import scratch
from hoplight.tables.column_files import ColumnFile, fits_a_file, is_in_a_file

_BLOCK_ROWS = 1 << 18
_PARTS = 16


def blocks_of(cells: pl.Series) -> Iterator[pl.Series]:
    return (cells.slice(start, _BLOCK_ROWS) for start in range(0, len(cells), _BLOCK_ROWS))


def mapped_frames(frames: Iterable[pl.DataFrame], most_held_cells: float) -> list[pl.DataFrame]:
    """The parts of one table. Once they are too large together, they go to files as they come, and like ones join."""
    frames = iter(frames)
    first: list[pl.DataFrame] = []
    height = 0
    for frame in frames:
        first.append(frame)
        height += frame.height
        if scratch.is_long(height) and height * frame.width > most_held_cells:
            break
    else:
        return first
    columns: dict[tuple[str, pl.DataType], ColumnFile] = {}
    runs = []
    with ExitStack() as files:
        all_frames = chain((first.pop(0) for _ in range(len(first))), frames)
        for schema, run in groupby(all_frames, lambda frame: frame.schema):
            first_frame = next(run)
            for key, cells in zip(schema.items(), first_frame, strict=True):
                if key not in columns:
                    columns[key] = ColumnFile(cells, files)
            own = [columns[key] for key in schema.items()]
            starts = [column.length for column in own]
            for frame in chain([first_frame], run):
                for column, cells in zip(own, frame, strict=True):
                    column.append(cells)
            runs.append([(column, slice(start, column.length)) for column, start in zip(own, starts, strict=True)])
        return [pl.DataFrame([column.whole[rows] for column, rows in run]) for run in runs]


def by_blocks(compute: Callable[[pl.Series], pl.Series], cells: pl.Series) -> pl.Series:
    """`compute(cells)` in one chunk, for a function of each cell alone."""
    return _joined(map(compute, blocks_of(cells))) if scratch.is_long(len(cells)) else compute(cells).rechunk()


def filtered(cells: pl.Series, keep: pl.Series) -> pl.Series:
    """`cells.filter(keep)` in one chunk."""
    if keep.all(ignore_nulls=False):
        return mapped_column(cells)
    if not scratch.is_long(int(keep.sum())) or not cells.count():
        return cells.filter(keep).rechunk()
    return _joined(map(pl.Series.filter, blocks_of(cells), blocks_of(keep)))


def _joined(blocks: Iterator[pl.Series]) -> pl.Series:
    first = next(blocks)
    with ExitStack() as files:
        column = ColumnFile(first, files)
        for block in chain([first], blocks):
            column.append(block)
        return column.whole


def mapped_column(cells: pl.Series) -> pl.Series:
    """In one chunk. Polars would copy a frame whose columns are cut in different places."""
    if scratch.is_long(len(cells)) and cells.count() and fits_a_file(cells) and not is_in_a_file(cells):
        return _joined(blocks_of(cells))
    return cells.rechunk()


def mapped_frame(frame: pl.DataFrame) -> pl.DataFrame:
    return pl.DataFrame({cells.name: mapped_column(cells) for cells in frame}) if scratch.is_long(len(frame)) else frame


def parts_by(key: str, frame: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """The rows with their number in `row`, in parts that share no value of `key`. Grouping takes much memory."""
    if not scratch.is_long(len(frame)):
        yield frame.with_row_index("row")
        return
    lots = by_blocks(lambda cells: (cells.hash() // 2**32 % _PARTS).cast(pl.UInt8), frame[key])
    for lot in range(_PARTS):
        is_chosen = lots == lot
        yield frame.filter(is_chosen).with_columns(row=is_chosen.arg_true())


def sorted_with_rows(keys: Iterable[NDArray[np.uint64]], length: int) -> tuple[NDArray[np.uint64], np.uint64]:
    """The blocks' 64-bit keys in order, each with its row's number in place of its last bits, and those bits' mask.

    NumPy sorts plain integers many times faster than anything sorts rows.
    """
    mask = np.uint64((1 << length.bit_length()) - 1)
    packed = scratch.empty(length, np.uint64)
    end = 0
    for block in keys:
        start, end = end, end + len(block)
        packed[start:end] = block & ~mask | np.arange(start, end, dtype=np.uint64)
    packed.sort()
    return packed, mask
