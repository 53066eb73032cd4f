"""A column that is written to a `scratch` file piece by piece, in Arrow's layout, and then mapped as one chunk."""

from contextlib import ExitStack
from functools import cached_property
from typing import IO, TYPE_CHECKING

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hoplight import scratch

if TYPE_CHECKING:
    import pyarrow as pa

_NUMBERS = (pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64, pl.Float32, pl.Float64)
_LONGEST_INLINE_TEXT = 12


def fits_a_file(cells: pl.Series) -> bool:
    return cells.clear().to_physical().dtype in (*_NUMBERS, pl.String)


def is_in_a_file(cells: pl.Series) -> bool:
    """As one chunk."""
    return (
        cells.n_chunks() == 1
        and fits_a_file(cells)
        and scratch.holds(_as_arrow(cells.to_physical()).buffers()[1].address)
    )


class ColumnFile:
    """Its files stay open as long as `files`. Flags, lists and the like are only joined, in memory."""

    def __init__(self, like: pl.Series, files: ExitStack) -> None:
        self.length = 0
        self._like = like.clear()
        # Asking a column for its type copies all the values of an Enum.
        self._dtype = like.dtype
        self._is_coded = isinstance(self._dtype, pl.Enum | pl.Categorical)
        self._is_in_memory = not fits_a_file(like)
        self._files = files
        self._long_texts = _LongTexts(files)
        self._held = [self._like]
        self._gaps: list[tuple[int, pl.Series]] = []

    def append(self, cells: pl.Series) -> None:
        start, self.length = self.length, self.length + len(cells)
        if self._is_in_memory or not len(cells):
            self._held.append(cells)
            return
        if cells.has_nulls():
            self._gaps.append((start, cells.is_not_null()))
        for array in map(_as_arrow, self._plain(cells).get_chunks()):
            if self._dtype == pl.String:
                self._file.write(self._long_texts.views_of(array).data)
            else:
                width = array.type.byte_width
                self._file.write(array.buffers()[1].slice(array.offset * width, len(array) * width))

    @cached_property
    def whole(self) -> pl.Series:
        import pyarrow as pa

        if self._is_in_memory or not self.length:
            return pl.concat(self._held, rechunk=True)
        is_given = pa.py_buffer(self._bits_of_given()) if self._gaps else None
        buffers = [is_given, pa.py_buffer(scratch.mapped(self._file)), *self._long_texts.buffers()]
        arrow_type = _as_arrow(self._plain(self._like)).type
        cells = pl.Series(self._like.name, pa.Array.from_buffers(arrow_type, self.length, buffers))
        return cells.cat.to(self._dtype) if self._is_coded else cells

    def _plain(self, cells: pl.Series) -> pl.Series:
        return cells.to_physical() if self._is_coded else cells

    def _bits_of_given(self) -> NDArray[np.uint8]:
        is_given = np.ones(self.length, np.bool_)
        for start, flags in self._gaps:
            is_given[start : start + len(flags)] = flags.to_numpy()
        return np.packbits(is_given, bitorder="little")

    @cached_property
    def _file(self) -> IO[bytes]:
        return self._files.enter_context(scratch.unnamed_file())


class _LongTexts:
    """Arrow has a view of 16 bytes for each text. That of a long one names a further buffer by its number."""

    def __init__(self, files: ExitStack) -> None:
        self._files = files
        self._places: list[pa.Buffer | slice] = []
        # Slices of one column share its buffers. Holding on to those keeps others from getting their addresses.
        self._latest: dict[tuple[int, int], tuple[int, pa.Buffer]] = {}

    def views_of(self, array: "pa.Array") -> NDArray[np.uint32]:
        """Takes in the array's buffers, and gives its views with their numbers here."""
        _, content, *buffers = array.buffers()
        views = np.frombuffer(content, np.uint32).reshape(-1, 4)[array.offset : array.offset + len(array)]
        if not buffers:
            return views
        keys = [(buffer.address, buffer.size) for buffer in buffers]
        self._latest = {key: self._latest.get(key) or self._added(one) for key, one in zip(keys, buffers, strict=True)}
        numbers = np.array([self._latest[key][0] for key in keys], np.uint32)
        views = views.copy()
        np.copyto(views[:, 2], numbers.take(views[:, 2], mode="clip"), where=views[:, 0] > _LONGEST_INLINE_TEXT)
        return views

    def buffers(self) -> list["pa.Buffer"]:
        import pyarrow as pa

        has_written = any(isinstance(place, slice) for place in self._places)
        content = memoryview(scratch.mapped(self._file) if has_written else b"")
        return [pa.py_buffer(content[place]) if isinstance(place, slice) else place for place in self._places]

    def _added(self, buffer: "pa.Buffer") -> tuple[int, "pa.Buffer"]:
        if not buffer.size or scratch.holds(buffer.address):
            self._places.append(buffer)
        else:
            start = self._file.tell()
            self._places.append(slice(start, start + self._file.write(buffer)))
        return len(self._places) - 1, buffer

    @cached_property
    def _file(self) -> IO[bytes]:
        return self._files.enter_context(scratch.unnamed_file())


def _as_arrow(cells: pl.Series) -> "pa.Array":
    return cells.alias("").to_arrow(compat_level=pl.CompatLevel.newest())
