"""Adding to the end of a long array or table without copying it. What was there stays as its holders see it."""

from typing import Any, TypeVar
from weakref import WeakValueDictionary

import numpy as np
import polars as pl
from numpy.typing import NDArray

Rows = TypeVar("Rows", pl.Series, pl.DataFrame)
Array = TypeVar("Array", bound=NDArray[Any])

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


def appended(rows: Rows, later: Rows) -> Rows:
    """In two chunks, so that only what has been added since the first is copied. `later` may lack columns."""
    first_length = (rows if isinstance(rows, pl.Series) else rows.to_series()).chunk_lengths()[0]
    how: Any = "vertical" if isinstance(rows, pl.Series) else "diagonal"
    second = pl.concat([rows.slice(first_length), later], how=how).rechunk()
    return pl.concat([rows.head(first_length), second], how=how, rechunk=False)
