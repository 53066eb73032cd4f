"""Upper bounds on a query's score of every item, in 16 bits, which grow tighter in stages. No PyTorch.

Vectors are turned onto the items' principal axes, and each stage takes in more of those. By Cauchy-Schwarz,

    q · e + offset  ≤  (q · e over the axes so far) + |rest of q| |rest of e| + offset

So that a stage is one dot product, two more numbers follow its axes: the length of the rest, and the length that the
stage before used, which the query negates. In the first stage, the offset has that place.

Numbers are bytes, and scaled so that each bound fits in 16 bits. Partial sums may then wrap around, so they need never
be widened, and a processor multiplies four times as many at once as it does floats.
"""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from hoplight.data.arrays import Floats, Ints
from hoplight.data.kernels import float_kernel, kernel
from hoplight.nn.byte_products import TILE, multiply_tile
from hoplight.nn.byte_table import ByteTable

_WIDTH = 64
_AXES = _WIDTH - 2
_LONGEST = 126
"""Of an item's vector, of its offset, and of a query's pair of numbers together. Rounding up adds 1 to each number."""
_ZERO = 128
"""What stands for it among an item's unsigned bytes."""
_ROOM = 2**15 - 256
_CACHE_LINE = 64
_SAMPLED_ITEMS = 8192
_ITEMS_AT_ONCE = 8 * TILE


class Bounds(NamedTuple):
    """The items' side of the dot products.

    Attributes:
        item_count: Items that were added later have no bounds.
        tiles: `stage × tile × pair of numbers × item × 2`. Zeros fill up the last tile.
        axes: One in each row.
        errors: For each stage, the furthest that rounding has moved a vector.
        step: What 1 stands for in a vector.
        base: The median offset. Lower ones count as this.
        span: From there to the highest.
    """

    item_count: int
    tiles: NDArray[np.uint8]
    axes: Floats
    errors: Floats
    step: float
    base: float
    span: float

    @classmethod
    def of(cls, table: ByteTable, offsets: Floats) -> Self:
        count, dim = table.numbers.shape
        sample = table.vectors(slice(None, None, 1 + count // _SAMPLED_ITEMS))
        axes = np.linalg.eigh((sample.T @ sample).astype(np.float64))[1].T[::-1].astype(np.float32, order="C")
        blocks = [slice(start, start + _ITEMS_AT_ONCE) for start in range(0, count, _ITEMS_AT_ONCE)]
        longest = max(np.vecdot(vectors, vectors).max() for vectors in map(table.vectors, blocks))
        step = max(math.sqrt(longest) / _LONGEST, 1e-12)
        base = float(np.partition(offsets, count // 2)[count // 2])
        span = max(float(offsets.max()) - base, 1e-12)
        lifts = np.maximum(offsets - base, 0) * np.float32(_LONGEST / span)
        tiles = _aligned_zeros((-(-dim // _AXES), -(-count // TILE), _WIDTH // 2, TILE, 2))
        errors = np.zeros(len(tiles), np.float32)
        for rows in blocks:
            _fill_tiles(table.vectors(rows) @ axes.T / step, lifts[rows], rows.start, tiles, errors)
        return cls(count, tiles, axes, errors, step, base, span)


def _aligned_zeros(shape: tuple[int, ...]) -> NDArray[np.uint8]:
    """A load that spans two lines of the cache takes twice as long."""
    memory = np.full(math.prod(shape) + _CACHE_LINE, _ZERO, np.uint8)
    return memory[-memory.ctypes.data % _CACHE_LINE :][: math.prod(shape)].reshape(shape)


@kernel
def _fill_tiles(turned: Floats, lifts: Floats, first: int, tiles: NDArray[np.uint8], largest_errors: Floats) -> None:
    numbers, errors = np.empty((len(tiles), _WIDTH), np.int8), np.empty_like(largest_errors)
    for row in range(len(turned)):
        _round(turned[row], lifts[row], 1, numbers, errors)
        tile, place = divmod(first + row, TILE)
        for stage in range(len(tiles)):
            largest_errors[stage] = max(largest_errors[stage], errors[stage])
            for pair in range(_WIDTH // 2):
                tiles[stage, tile, pair, place, 0] = numbers[stage, 2 * pair] + _ZERO
                tiles[stage, tile, pair, place, 1] = numbers[stage, 2 * pair + 1] + _ZERO


@float_kernel
def _round(turned: Floats, lift: float, sign: int, numbers: Ints, errors: Floats) -> None:
    """Gives each stage its `numbers`, and in `errors` how far rounding has moved the vector up to there."""
    error = 0.0
    numbers[:] = 0
    for stage in range(len(numbers)):
        values = turned[stage * _AXES : (stage + 1) * _AXES]
        for at in range(len(values)):
            numbers[stage, at] = np.rint(values[at])
            error += (np.rint(values[at]) - values[at]) ** 2
        errors[stage] = np.sqrt(error)
        numbers[stage, _AXES] = np.ceil(_length(turned[(stage + 1) * _AXES :]))
        numbers[stage, _AXES + 1] = sign * numbers[stage - 1, _AXES] if stage else np.ceil(lift)


@float_kernel
def _length(vector: Floats) -> float:
    squares = 0.0
    for at in range(len(vector)):
        squares += np.float64(vector[at]) ** 2
    return math.sqrt(squares)


@float_kernel
def round_queries(bounds: Bounds, queries: Floats) -> tuple[Ints, Floats, Floats]:
    """Their `numbers` (`stage × query × number`), `units` and `margins`.

    After a stage, no score is above `(sum + margin) * unit + base`.
    """
    count, dim = queries.shape
    numbers = np.empty((len(bounds.tiles), count, _WIDTH), np.int8)
    units = np.empty(count)
    margins = np.empty((count, len(bounds.tiles)), np.float32)
    turned = np.zeros(dim + dim % 2, np.float32)
    growth = math.sqrt(dim) / 2 + 1  # The most that rounding adds to a length.
    longest = _LONGEST + growth
    lift = bounds.span / _LONGEST
    for row in range(count):
        for axis in range(dim):
            total = np.float32(0)
            for at in range(dim):
                total += bounds.axes[axis, at] * queries[row, at]
            turned[axis] = total * bounds.step
        largest_pair = _length(turned[_AXES:]) + lift
        for axis in range(0, dim, 2):
            largest_pair = max(largest_pair, abs(turned[axis]) + abs(turned[axis + 1]))
        length = _length(turned)
        unit = units[row] = max((length * longest + bounds.span) / (_ROOM - growth * longest), largest_pair / _LONGEST)
        for axis in range(dim):
            turned[axis] /= unit
        _round(turned[:dim], lift / unit, -1, numbers[:, row], margins[row])
        for stage in range(len(numbers)):
            of_query = margins[row, stage]
            margins[row, stage] = of_query * _LONGEST + (length / unit + of_query) * bounds.errors[stage] + 1
    return numbers, units, margins


@kernel
def add_stage(bounds: Bounds, stage: int, numbers: Ints, rows: Ints, sums: Ints, peaks: Ints) -> None:
    """Takes some `rows` of `sums` (`query × item`) through a stage, and notes the `peaks` of their lanes."""
    tiles, pairs = bounds.tiles[stage], numbers[stage].reshape(-1, _WIDTH // 2, 2)
    starts = np.zeros(len(pairs), np.int16)
    for row in rows:
        for number in numbers[stage, row]:
            starts[row] -= _ZERO * number
    for tile in range(len(tiles)):
        for row in rows:
            multiply_tile(tiles, pairs, sums, peaks, tile, row, starts[row], stage > 0)  # type: ignore[call-arg]
