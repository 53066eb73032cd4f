"""Dot products of bytes, by AVX2's instruction for them, which numba does not find by itself.

Plain numba multiplies in 16 bits at best, and so half as many numbers at once.
"""

from functools import cache, partial, reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic

TILE = 128
"""The items whose sums stay in registers."""
LANES = 16


@cache
def can_multiply_bytes() -> bool:
    _, _, features = cpu_target.target_context.codegen().magic_tuple()
    return "+avx2" in features.split(",")


@intrinsic
def multiply_tile(
    _: Any, tiles: Any, queries: Any, sums: Any, peaks: Any, tile: Any, row: Any, start: Any, adds: Any
) -> Any:
    """Gives `sums[row, i]` the value `start + queries[row] · item i`, or `adds` that, for the items of one tile.

    `tiles` has unsigned bytes, as `tile × pair × item × 2`. `queries` has signed ones, as `query × pair × 2`.
    Sums wrap around in 16 bits, but the two products of a pair must fit in those together.
    The tile's `LANES` places of `peaks[row]` get the highest of every `LANES`-th sum.
    """
    return types.void(tiles, queries, sums, peaks, types.intp, types.intp, types.int16, types.boolean), _code


def _code(context: Any, code: Any, signature: Any, values: Any) -> None:
    generate: Any = cgutils  # It has no types.
    *arrays, tile, row, start, adds = values
    tiles, queries, sums, peaks = (
        (kind, context.make_array(kind)(context, code, array))
        for kind, array in zip(signature.args, arrays, strict=False)
    )
    short, word, index = ir.IntType(16), ir.IntType(32), tile.type
    bytes_, shorts = ir.VectorType(ir.IntType(8), 2 * LANES), ir.VectorType(short, LANES)

    def call(name: str, *operands: Any) -> Any:
        kind = ir.FunctionType(shorts, [operand.type for operand in operands])
        return code.call(generate.get_or_insert_function(code.module, kind, f"llvm.{name}"), operands)

    def start_of(array: Any, kind: Any, *places: Any) -> Any:
        places += (index(0),) * (array[0].ndim - len(places))
        return code.bitcast(generate.get_item_pointer(context, code, *array, places), kind.as_pointer())

    def spread(value: Any) -> Any:
        first = code.insert_element(shorts(None), value, word(0))
        return code.shuffle_vector(first, first, ir.VectorType(word, LANES)(None))

    first_items, first_pair = start_of(tiles, bytes_, tile), start_of(queries, short, row)
    first_sums = start_of(sums, shorts, row, code.mul(tile, index(TILE)))
    registers = [index(number) for number in range(TILE // LANES)]
    places = [code.gep(first_sums, [register]) for register in registers]
    totals = [generate.alloca_once_value(code, spread(start)) for _ in registers]
    with code.if_then(adds):
        for place, total in zip(places, totals, strict=True):
            code.store(code.add(code.load(total), code.load(place, align=1)), total)
    with generate.for_range(code, code.extract_value(tiles[1].shape, 1)) as pair:
        query = code.bitcast(spread(code.load(code.gep(first_pair, [pair.index]), align=1)), bytes_)
        items_of_pair = code.gep(first_items, [code.mul(pair.index, index(len(registers)))])
        for register, total in zip(registers, totals, strict=True):
            items = code.load(code.gep(items_of_pair, [register]), align=1)
            code.store(code.add(code.load(total), call("x86.avx2.pmadd.ub.sw", items, query)), total)
    results = [code.load(total) for total in totals]
    for place, result in zip(places, results, strict=True):
        code.store(result, place, align=1)
    highest = reduce(partial(call, "smax.v16i16"), results)
    code.store(highest, start_of(peaks, shorts, row, code.mul(tile, index(LANES))), align=1)
