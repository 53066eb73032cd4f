"""Coarse scores of every item for many queries, from products of bytes.

Queries and items are rounded so that each dot product fits in 16 bits. Its partial sums may then wrap around, so they
need never be widened, and AVX2 does four times as many multiplications in a cycle as it does of floats.
"""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic
from numpy.typing import NDArray

from hoplight.data.arrays import Floats, Ints
from hoplight.data.kernels import kernel

Grades: TypeAlias = NDArray[np.uint8]

SLACK = 4
"""Rounding moves the gap between two scores by this many grades at five standard deviations."""

_LONGEST = 181  # Its square fits in 16 bits with a sign.
_LARGEST = 90  # The processor adds two products of an unsigned and a signed byte, and 2 × 180 × 90 fits too.
_MOST = 2**15 - 1
_GRADE_BITS = 7
_LANES = 16
_ITEMS_IN_A_TILE = 2 * _LANES
_QUERIES_IN_A_TILE = 4
_TILES_IN_CACHE = 4
_TILES_AT_ONCE = 256


@cache
def can_grade() -> bool:
    _, _, features = cpu_target.target_context.codegen().magic_tuple()
    return "+avx2" in features.split(",")


class Grader:
    """Holds the items' vectors as `tile × pair of numbers × item × 2` unsigned bytes."""

    def __init__(self, vectors: Floats) -> None:
        self._count, dim = vectors.shape
        self._step = _step_for(vectors)
        tile_count = -(-self._count // _ITEMS_IN_A_TILE)
        self._tiles = np.empty((tile_count, -(-dim // 2), _ITEMS_IN_A_TILE), np.uint16)
        for first in range(0, tile_count, _TILES_AT_ONCE):
            tiles = self._tiles[first : first + _TILES_AT_ONCE]
            rows = vectors[first * _ITEMS_IN_A_TILE : (first + len(tiles)) * _ITEMS_IN_A_TILE]
            pairs = (_rounded(rows, self._step, _ITEMS_IN_A_TILE).view(np.uint8) + np.uint8(_LARGEST)).view(np.uint16)
            tiles[:] = pairs.reshape(len(tiles), _ITEMS_IN_A_TILE, -1).transpose(0, 2, 1)

    def for_queries(self, queries: Floats, offsets: Floats, items: Ints) -> "Grading":
        """The grades span the upper part of the `items`' scores. All other items get 0."""
        step = _step_for(queries)
        wanted = offsets[items].astype(np.float64) / (step * self._step)
        lowest = max(np.median(wanted), wanted.max() - _MOST)
        shifts = np.full(len(self._tiles) * _ITEMS_IN_A_TILE, -_MOST, np.int16)
        shifts[items] = (wanted - lowest).round().clip(-_MOST, _MOST)
        return Grading(self._tiles, shifts, queries, step)


@dataclass(frozen=True)
class Grading:
    """Some queries, which are rounded by one `step`, and what each item's sum gains."""

    tiles: NDArray[np.uint16]
    shifts: Ints
    queries: Floats
    step: float

    def of(self, rows: Ints) -> Grades:
        """Some queries' grades of all items, and zeros for a few more."""
        rounded = _rounded(self.queries[rows], self.step, _QUERIES_IN_A_TILE)
        # The sums start by taking off what was added to the items' numbers to make them unsigned.
        starts = (-_LARGEST * rounded.sum(axis=1)).astype(np.int16)
        # Each pair stands twice, since 32 bits are spread over a register for free.
        pairs = rounded.view(np.uint16).repeat(2, axis=1).view(np.int32)
        grades = np.empty((len(rounded), len(self.shifts)), np.uint8)
        _grade(self.tiles, self.shifts, pairs, starts, grades)
        return grades[: len(rows)]


def _step_for(vectors: Floats) -> float:
    """The finest at which no rounded vector is too long, and none of its numbers too large."""
    longest = math.sqrt(np.einsum("ij,ij->i", vectors, vectors).max())
    room = _LONGEST - math.sqrt(vectors.shape[1]) / 2
    return max(longest / room, float(max(vectors.max(), -vectors.min())) / _LARGEST, 1e-12)


def _rounded(vectors: Floats, step: float, rows_in_a_tile: int) -> Ints:
    """Signed bytes, filled up with zeros to whole tiles and whole pairs."""
    count, dim = vectors.shape
    rounded = np.zeros((count + -count % rows_in_a_tile, dim + dim % 2), np.int8)
    rounded[:count, :dim] = np.rint(vectors / step)
    return rounded


@kernel
def _grade(tiles: NDArray[np.uint16], shifts: Ints, queries: Ints, starts: Ints, grades: Grades) -> None:
    for first in range(0, len(tiles), _TILES_IN_CACHE):
        for row in range(0, len(queries), _QUERIES_IN_A_TILE):
            for tile in range(first, min(first + _TILES_IN_CACHE, len(tiles))):
                _grade_tile(tiles, shifts, queries, starts, grades, row, tile)  # type: ignore[call-arg]


@intrinsic
def _grade_tile(_: Any, tiles: Any, shifts: Any, queries: Any, starts: Any, grades: Any, row: Any, tile: Any) -> Any:
    """`grades[q, i] = max(0, starts[q] + queries[q] · item i + shifts[i]) >> _GRADE_BITS`, all in registers.

    It does one tile of items for a few queries from `row` on, in LLVM's own terms, since numba does not find the
    instruction that multiplies bytes.
    """
    return types.void(tiles, shifts, queries, starts, grades, row, tile), _tile_code


def _tile_code(context: Any, code: Any, signature: Any, values: Any) -> None:
    generate: Any = cgutils  # It has no types.
    *arrays, first_row, tile = values
    tiles, shifts, queries, starts, grades = (
        (kind, context.make_array(kind)(context, code, array))
        for kind, array in zip(signature.args, arrays, strict=False)
    )
    byte, short, word, index = ir.IntType(8), ir.IntType(16), ir.IntType(32), tile.type
    bytes_, shorts = ir.VectorType(byte, 2 * _LANES), ir.VectorType(short, _LANES)

    def pointer(array: Any, kind: Any, *places: Any) -> Any:
        return code.bitcast(generate.get_item_pointer(context, code, *array, places), kind.as_pointer())

    def load(array: Any, kind: Any, *places: Any) -> Any:
        return code.load(pointer(array, kind, *places), align=1)

    def spread(value: Any, count: int) -> Any:
        first = code.insert_element(ir.VectorType(value.type, count)(None), value, word(0))
        return code.shuffle_vector(first, first, ir.VectorType(word, count)(None))

    def call(name: str, *operands: Any) -> Any:
        kind = ir.FunctionType(shorts, [operand.type for operand in operands])
        return code.call(generate.get_or_insert_function(code.module, kind, f"llvm.{name}"), operands)

    rows = [code.add(first_row, index(at)) for at in range(_QUERIES_IN_A_TILE)]
    sums = [
        (row, index(lane), generate.alloca_once_value(code, spread(load(starts, short, row), _LANES)))
        for row in rows
        for lane in range(0, _ITEMS_IN_A_TILE, _LANES)
    ]
    with generate.for_range(code, code.extract_value(tiles[1].shape, 1)) as pair:
        for row, lane, total in sums:
            query = code.bitcast(spread(load(queries, word, row, pair.index), _LANES // 2), bytes_)
            products = call("x86.avx2.pmadd.ub.sw", load(tiles, bytes_, tile, pair.index, lane), query)
            code.store(code.add(code.load(total), products), total)
    for row, lane, total in sums:
        item = code.add(code.mul(tile, index(_ITEMS_IN_A_TILE)), lane)
        score = call("sadd.sat.v16i16", code.load(total), load(shifts, shorts, item))
        grade = code.lshr(call("smax.v16i16", score, shorts(None)), spread(short(_GRADE_BITS), _LANES))
        narrow = code.trunc(grade, ir.VectorType(byte, _LANES))
        code.store(narrow, pointer(grades, narrow.type, row, item), align=1)
