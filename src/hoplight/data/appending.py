"""Adding to the end of a long array or table without copying it. What was there stays as its holders see it."""

from typing import Any, TypeVar
from weakref import WeakValueDictionary

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.sparse import csr_array

from hoplight.data.ragged import Ragged

Rows = TypeVar("Rows", pl.Series, pl.DataFrame)
Array = TypeVar("Array", bound=NDArray[Any])
ByRow = TypeVar("ByRow", NDArray[Any], Ragged, csr_array)

_SPARE_SHARE = 1 / 64
_LEAST_SPARE = 64
_followed_by_room: WeakValueDictionary[int, NDArray[Any]] = WeakValueDictionary()
"""The arrays whose buffers are unused beyond their ends, by their `id`."""


def padded(array: Array, length: int, value: Any = 0) -> Array:
    """With rows of `value` up to this length. A copy has room to spare, which the next call takes without copying."""
    if length == len(array):
        return array
    # Of two copies of a model that grow apart, only the first gets the room.
    buffer = array.base if _followed_by_room.pop(id(array), None) is array else None
    if buffer is None or len(buffer) < length:
        buffer = np.empty((length + max(_LEAST_SPARE, int(length * _SPARE_SHARE)), *array.shape[1:]), array.dtype)
        buffer[: len(array)] = array
    buffer[len(array) : length] = value
    longer: Any = buffer[:length]
    _followed_by_room[id(longer)] = longer
    return longer  # type: ignore[no-any-return]


def followed_by(rows: ByRow, later: ByRow) -> ByRow:
    """With further rows, in the room that `padded` leaves."""
    if isinstance(rows, np.ndarray):
        return padded(rows, len(rows) + len(later), later)
    if isinstance(rows, Ragged):
        offsets = followed_by(rows.offsets, len(rows.values) + later.offsets[1:])
        return Ragged(offsets, followed_by(rows.values, later.values))
    columns = followed_by(Ragged(rows.indptr, rows.indices), Ragged(later.indptr, later.indices))
    values = followed_by(rows.data, later.data)
    matrix = csr_array((values, columns.values, columns.offsets), (len(columns), rows.shape[1]))
    # SciPy keeps views of the arrays that it is given, and a view has no room.
    matrix.data, matrix.indices, matrix.indptr = values, columns.values, columns.offsets
    return matrix


def appended(rows: Rows, later: Rows) -> Rows:
    """In two chunks, so that only what has been added since the first is copied. `later` may lack columns."""
    first_length = (rows if isinstance(rows, pl.Series) else rows.to_series()).chunk_lengths()[0]
    how: Any = "vertical" if isinstance(rows, pl.Series) else "diagonal"
    second = pl.concat([rows.slice(first_length), later], how=how).rechunk()
    return pl.concat([rows.head(first_length), second], how=how, rechunk=False)
