"""Working through a long array a block at a time, so that only the result is as long as the log.

A result that is as long as a large log lies in a `scratch` file.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from hoplight import scratch
from hoplight.data.arrays import Bools, Floats, Ints

BLOCK_SIZE = 1 << 18


def slices(length: int) -> Iterator[slice]:
    """There is at least one."""
    return (slice(start, start + BLOCK_SIZE) for start in range(0, max(length, 1), BLOCK_SIZE))


def joined(parts: Iterator[NDArray[Any]], most: int) -> NDArray[Any]:
    """`np.concatenate` of one or more parts with at most so many values, holding only one of them at a time."""
    return each_joined(zip(parts), most)[0]


def each_joined(parts: Iterator[Sequence[NDArray[Any]]], most: int) -> Sequence[NDArray[Any]]:
    """The same for several arrays that lie side by side."""
    first = next(parts)
    if len(first[0]) == most:
        return first
    wholes = [scratch.empty(most, array.dtype) for array in first]
    end = 0
    for part in chain([first], parts):
        start, end = end, end + len(part[0])
        for whole, array in zip(wholes, part, strict=True):
            whole[start:end] = array
    return [whole[:end] for whole in wholes]


def blockwise(compute: Callable[..., NDArray[Any]], *arrays: NDArray[Any]) -> NDArray[Any]:
    """`compute(*arrays)`, for a function of each element alone."""
    length = len(arrays[0])
    if length <= BLOCK_SIZE:
        return compute(*arrays)
    return joined((compute(*(array[block] for array in arrays)) for block in slices(length)), length)


def gathered(values: NDArray[Any], places: Ints) -> NDArray[Any]:
    """`values[places]`."""
    return blockwise(values.__getitem__, places)


def selected(values: NDArray[Any], keep: Bools, dtype: DTypeLike | None = None) -> NDArray[Any]:
    """`values[keep].astype(dtype)`."""
    parts = (np.asarray(values[block][keep[block]], dtype) for block in slices(len(keep)))
    return joined(parts, int(np.count_nonzero(keep)))


def sums_by_key(keys: Ints, values: Floats | Ints | Bools, size: int) -> Floats:
    """`np.bincount(keys, values, size)`, which would first copy both into 64 bits."""
    sums = np.zeros(size)
    for block in slices(len(keys)):
        np.add.at(sums, keys[block], values[block].astype(np.float64))
    return sums
