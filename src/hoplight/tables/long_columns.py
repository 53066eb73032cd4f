"""A large log's columns, which are made a block at a time and kept in `scratch` files. Short ones stay as they are."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain

import numpy as np
import polars as pl
import polars.selectors as cs

from hoplight import scratch

_BLOCK_ROWS = 1 << 18
_PARTS = 16
_NUMBERS = (pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64, pl.Float32, pl.Float64)


def mapped_frames(frames: Iterable[pl.DataFrame]) -> list[pl.DataFrame]:
    """The parts of one table. Once they are long together, their numbers, times and text go to a file as they come."""
    frames = iter(frames)
    first: list[pl.DataFrame] = []
    height = 0
    for frame in frames:
        first.append(frame)
        height += frame.height
        if scratch.is_long(height):
            break
    else:
        return first
    import pyarrow as pa

    others = []

    def as_bytes(frame: pl.DataFrame) -> memoryview:
        plain = cs.by_dtype(*_NUMBERS) | cs.string() | cs.datetime()
        others.append((frame.columns, frame.select(~plain).get_columns()))
        return frame.select(plain).write_ipc(None).getbuffer()

    pieces = scratch.written(map(as_bytes, chain((first.pop(0) for _ in range(len(first))), frames)))
    tables = (pa.ipc.open_file(pa.py_buffer(piece)).read_all() for piece in pieces)
    mapped = []
    for table, (names, rest) in zip(tables, others, strict=True):
        columns = {cells.name: cells for cells in (*pl.DataFrame(pl.from_arrow(table, rechunk=False)), *rest)}
        mapped.append(pl.DataFrame({name: columns[name] for name in names}))
    return mapped


def by_blocks(compute: Callable[[pl.Series], pl.Series], cells: pl.Series) -> pl.Series:
    """`compute(cells)` in one chunk, for a function of each cell alone."""
    if not scratch.is_long(len(cells)):
        return compute(cells).rechunk()
    first = compute(cells.head(_BLOCK_ROWS))
    if first.to_physical().dtype not in _NUMBERS:
        whole = compute(cells).rechunk()
        return _mapped_text(whole) if whole.dtype == pl.String else whole
    later = (compute(cells.slice(start, _BLOCK_ROWS)) for start in range(_BLOCK_ROWS, len(cells), _BLOCK_ROWS))
    numbers = _joined((block.to_physical() for block in chain([first], later)), len(cells), first.to_physical().dtype)
    is_coded = isinstance(first.dtype, pl.Enum | pl.Categorical)
    return (numbers.cat.to(first.dtype) if is_coded else numbers.cast(first.dtype)).alias(first.name)


def _mapped_text(text: pl.Series) -> pl.Series:
    """Arrow has 16 bytes for each cell, and further buffers for long cells. Those may be mapped already."""
    import pyarrow as pa

    array = text.to_arrow(compat_level=pl.CompatLevel.newest())
    is_given, *buffers = array.buffers()
    loose = {place: buffer for place, buffer in enumerate(buffers) if not place or not scratch.holds(buffer.address)}
    for place, content in zip(loose, scratch.written(loose.values()), strict=True):
        buffers[place] = pa.py_buffer(content)
    return pl.Series(
        text.name, pa.Array.from_buffers(array.type, len(array), [is_given, *buffers], offset=array.offset)
    )


def _joined(blocks: Iterator[pl.Series], length: int, dtype: pl.DataType) -> pl.Series:
    import pyarrow as pa

    values = scratch.empty(length, pl.Series(dtype=dtype).to_numpy().dtype)
    is_given = []
    for start, block in zip(range(0, length, _BLOCK_ROWS), blocks, strict=True):
        values[start : start + len(block)] = block.fill_null(0).to_numpy()
        is_given.append(np.packbits(block.is_not_null().to_numpy(), bitorder="little"))
    buffers = [pa.py_buffer(np.concatenate(is_given)), pa.py_buffer(values)]
    return pl.Series(pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), length, buffers))


def mapped_column(cells: pl.Series) -> pl.Series:
    """In one chunk. Polars would copy a frame whose columns are cut in different places."""
    if scratch.is_long(len(cells)) and cells.count() and not _is_mapped(cells):
        return by_blocks(lambda block: block, cells)
    return cells.rechunk()


def mapped_frame(frame: pl.DataFrame) -> pl.DataFrame:
    return pl.DataFrame({cells.name: mapped_column(cells) for cells in frame}) if scratch.is_long(len(frame)) else frame


def _is_mapped(cells: pl.Series) -> bool:
    if cells.n_chunks() > 1 or cells.to_physical().dtype not in (*_NUMBERS, pl.String):
        return False
    return scratch.holds(cells.to_physical().to_arrow(compat_level=pl.CompatLevel.newest()).buffers()[1].address)


def parts_by(key: str, frame: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """The rows with their number in `row`, in parts that share no value of `key`. Grouping takes much memory."""
    if not scratch.is_long(len(frame)):
        yield frame.with_row_index("row")
        return
    lots = by_blocks(lambda cells: (cells.hash() // 2**32 % _PARTS).cast(pl.UInt8), frame[key])
    for lot in range(_PARTS):
        is_chosen = lots == lot
        yield frame.filter(is_chosen).with_columns(row=is_chosen.arg_true())
