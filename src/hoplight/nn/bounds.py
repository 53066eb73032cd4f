"""Upper bounds on a query's score of every item, in 16 bits, which grow tighter in stages. No PyTorch.

Vectors are turned onto the items' principal axes, and each stage takes in more of those. By Cauchy-Schwarz,

    q · e + offset  ≤  (q · e over the axes so far) + |rest of q| |rest of e| + offset

So that a stage is one dot product, two more numbers follow its axes: the length of the rest, and the length that the
stage before used, which the query negates. In the first stage, the offset has that place.

Numbers are whole, and scaled so that each bound fits in 16 bits. Partial sums may then wrap around, so they need never
be widened, and a processor multiplies twice as many at once as it does floats.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from hoplight.data.arrays import Floats, Ints
from hoplight.data.kernels import float_kernel, kernel
from hoplight.nn.byte_table import ByteTable

TILE = 512
_SLAB = 12
"""As many of a query's numbers as stay in registers."""
_FIRST_STAGE, _LATER_STAGE = 4 * _SLAB, 2 * _SLAB
_LONGEST = 126
"""Of an item's vector and its offset. Rounded up, each number still fits in a byte."""
_ROOM = 2**15 - 256
_SAMPLED_ITEMS = 8192
_ITEMS_AT_ONCE = 2 * TILE


class Bounds(NamedTuple):
    """The items' side of the dot products.

    Attributes:
        count: How many items it has.
        tiles: Bytes, as `slab × tile × number × item`. Zeros fill up the last tile.
        stages: The number at which each starts, and the end of the last.
        axes: One in each row.
        errors: For each stage, the furthest that rounding has moved a vector.
        step: What 1 stands for in a vector.
        base: The median offset. Lower ones count as this.
        span: From there to the highest.
    """

    count: int
    tiles: Ints
    stages: Ints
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
        stages = _stages_for(dim)
        tiles = np.zeros((stages[-1] // _SLAB, -(-count // TILE), _SLAB, TILE), np.int8)
        errors = np.zeros(len(stages) - 1, np.float32)
        for rows in blocks:
            _fill_tiles(table.vectors(rows) @ axes.T / step, lifts[rows], stages, rows.start, tiles, errors)
        return cls(count, tiles, stages, axes, errors, step, base, span)


def _stages_for(dim: int) -> Ints:
    stages = [0]
    while dim > 0:
        width = min(_LATER_STAGE if len(stages) > 1 else _FIRST_STAGE, math.ceil((dim + 2) / _SLAB) * _SLAB)
        stages.append(stages[-1] + width)
        dim -= width - 2
    return np.array(stages)


@kernel
def _fill_tiles(turned: Floats, lifts: Floats, stages: Ints, first: int, tiles: Ints, largest_errors: Floats) -> None:
    numbers, errors = np.empty((len(turned), stages[-1]), np.int16), np.empty_like(largest_errors)
    for row in range(len(turned)):
        _round(turned[row], lifts[row], 1, stages, numbers[row], errors)
        for stage in range(len(errors)):
            largest_errors[stage] = max(largest_errors[stage], errors[stage])
    for at in range(stages[-1]):
        for start in range(0, len(turned), TILE):
            line = tiles[at // _SLAB, (first + start) // TILE, at % _SLAB]
            for place in range(min(TILE, len(turned) - start)):
                line[place] = numbers[np.uint64(start + place), at]


@float_kernel
def _round(turned: Floats, lift: float, sign: int, stages: Ints, numbers: Ints, errors: Floats) -> None:
    """Gives each stage its `numbers`, and in `errors` how far rounding has moved the vector up to there."""
    rest = error = 0.0
    for axis in range(len(turned)):
        rest += np.float64(turned[axis]) ** 2
    numbers[:] = 0
    for stage in range(len(errors)):
        start, end = stages[stage], stages[stage + 1]
        values = turned[start - 2 * stage : end - 2 * stage - 2]
        for at in range(len(values)):
            value = np.float64(values[at])
            numbers[np.uint64(start + at)] = np.rint(value)
            error += (np.rint(value) - value) ** 2
            rest -= value**2
        errors[stage] = np.sqrt(error)
        numbers[end - 2] = np.ceil(np.sqrt(max(rest, 0.0)))
        numbers[end - 1] = sign * numbers[start - 2] if stage else np.ceil(lift)


@float_kernel
def round_queries(bounds: Bounds, queries: Floats) -> tuple[Ints, Floats, Floats]:
    """Their `numbers`, `units` and `margins`. After a stage, no score is above `(sum + margin) * unit + base`."""
    count, dim = queries.shape
    numbers = np.empty((count, bounds.stages[-1]), np.int16)
    units = np.empty(count)
    margins = np.empty((count, len(bounds.errors)), np.float32)
    turned = np.empty(dim, np.float32)
    growth = math.sqrt(dim) / 2 + 1  # The most that rounding adds to a length.
    longest = _LONGEST + growth
    for row in range(count):
        squares = 0.0
        for axis in range(dim):
            total = np.float32(0)
            for at in range(dim):
                total += bounds.axes[axis, at] * queries[row, at]
            turned[axis] = total
            squares += np.float64(total) ** 2
        length = math.sqrt(squares) * bounds.step
        unit = units[row] = (length * longest + bounds.span) / (_ROOM - growth * longest)
        for axis in range(dim):
            turned[axis] *= bounds.step / unit
        _round(turned, bounds.span / _LONGEST / unit, -1, bounds.stages, numbers[row], margins[row])
        for stage in range(len(bounds.errors)):
            of_query = margins[row, stage]
            margins[row, stage] = of_query * _LONGEST + (length / unit + of_query) * bounds.errors[stage] + 1
    return numbers, units, margins


@kernel
def add_stage(bounds: Bounds, stage: int, numbers: Ints, rows: Ints, sums: Ints) -> None:
    """Takes some `rows` of `sums` (`query × item`) through a stage. Each tile is widened once for them all."""
    tiles = bounds.tiles.reshape(len(bounds.tiles), -1, _SLAB * TILE)
    wide = np.empty(_SLAB * TILE, np.int16)
    for tile in range(tiles.shape[1]):
        for slab in range(bounds.stages[stage] // _SLAB, bounds.stages[stage + 1] // _SLAB):
            for at in range(_SLAB * TILE):
                wide[at] = tiles[slab, tile, at]
            for row in rows:
                for at in range(TILE):
                    item = np.uint64(tile * TILE + at)
                    total = sums[row, item] if slab else 0
                    for number in range(_SLAB):
                        total += numbers[row, np.uint64(slab * _SLAB + number)] * wide[number * TILE + at]
                    sums[row, item] = total
