"""The backend for NumPy's arrays. `on_tensors` has the same operations."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from hoplight.data.arrays import Floats, Ints
from hoplight.data.kernels import float_kernel
from hoplight.data.ragged import Ragged
from hoplight.nn.byte_table import scan
from hoplight.nn.matrices import Sparse, own_dots, weighted_rows

# BLAS first copies the weights, which takes as long as multiplying this many rows by them.
_FEW_ROWS = 20
# From here on, a tanh is 1 in 32 bits. Up to here, so many fractions are as exact.
_SATURATED = np.float32(9)
_FRACTIONS = 13

concatenate = np.concatenate
contiguous = np.ascontiguousarray


def constant(values: np.ndarray, like: Floats) -> Any:
    """An array as this backend's, beside `like`, and in its precision if it holds floats."""
    return cast(values, like) if values.dtype.kind == "f" else values


def cast(values: Floats, like: Floats) -> Floats:
    return values.astype(like.dtype, copy=False)


def detached(values: Floats) -> Floats:
    return values


def is_on_cpu(values: Floats) -> bool:
    return True


def pick(table: Floats, rows: Ints, axis: int = 0) -> Floats:
    return table.take(rows, axis)


def split(values: Floats, sizes: Sequence[int]) -> list[Floats]:
    """Along the last axis."""
    return [values[..., end - size : end] for size, end in zip(sizes, accumulate(sizes), strict=True)]


def linear(inputs: Floats, weights: Floats, bias: Floats | None = None) -> Floats:
    """`inputs @ weights.T + bias`."""
    rows = inputs.reshape(-1, inputs.shape[-1])
    if len(rows) <= _FEW_ROWS:
        outputs = np.empty((len(rows), len(weights)), inputs.dtype)
        scan(weights, None, bias, contiguous(rows), outputs)
    else:
        outputs = rows @ weights.T
        if bias is not None:
            outputs += bias
    return outputs if inputs.ndim == 2 else outputs.reshape(*inputs.shape[:-1], -1)


def mix(matrix: Sparse, table: Floats) -> Floats:
    """`matrix @ table`."""
    return weighted_rows(matrix, table)


def dots(queries: Floats, table: Floats, rows: Ints) -> Floats:
    """Each query's products with its own `rows` of the table."""
    return own_dots(contiguous(queries), table, rows)


def group_sums(values: Floats, groups: Ragged) -> Floats:
    """Of rows that lie beside the groups' values."""
    count = len(values)
    return mix(Sparse(np.ones(count, values.dtype), np.arange(count), groups.offsets), values)


def add_at(values: Floats, rows: Ints, columns: Ints, additions: Floats) -> None:
    """No cell may be named twice."""
    values[rows, columns] += additions


def add_scaled(values: Floats, others: Floats, factor: float) -> Floats:
    return values + factor * others


def add_product(values: Floats, first: Floats, second: Floats) -> Floats:
    return values + first * second


def lerp(start: Floats, end: Floats, share: Floats) -> Floats:
    mixed = end - start
    mixed *= share
    mixed += start
    return mixed


def sigmoid_(values: Floats) -> Floats:
    """In place, as its name's ending says, so the values must lie side by side."""
    _squash(values, np.float32(0.5), np.float32(0.5))
    return values


def tanh_(values: Floats) -> Floats:
    _squash(values, np.float32(1), np.float32(0))
    return values


@float_kernel
def _squash(values: Floats, scale: np.float32, shift: np.float32) -> None:
    """`scale · tanh(scale · x) + shift`, by Lambert's continued fraction, which runs on vector instructions."""
    flat = values.reshape(-1)
    for at in range(len(flat)):
        value = np.fmin(np.fmax(scale * flat[at], -_SATURATED), _SATURATED)
        above, below = np.float32(1), np.float32(2 * _FRACTIONS + 1)
        for depth in range(_FRACTIONS, 0, -1):
            above, below = below, np.float32(2 * depth - 1) * below + value * value * above
        flat[at] = scale * np.divide(value * above, below) + shift


def differences(values: Floats, like: Floats) -> Floats:
    """`B × L × L`: each of a row's values less each other. They are subtracted in 64 bits, and given in 32."""
    return np.subtract(values[:, :, None], values[:, None], out=np.empty((*values.shape, values.shape[1]), np.float32))


def log1p_(values: Floats) -> Floats:
    """Of the positive values. The others, and NaN, give 0."""
    np.fmax(values, 0, values)
    values += 1
    return np.log(values, values)


def relu(values: Floats) -> Floats:
    return np.maximum(values, 0)


def softmax(logits: Floats) -> Floats:
    """Along the last axis."""
    shares = np.exp(logits - logits.max(-1, keepdims=True))
    shares /= np.einsum("...i->...", shares)[..., None]
    return np.asarray(shares)


def unit(vectors: Floats) -> Floats:
    """Vectors of length 1. A zero vector stays zero."""
    return np.asarray(vectors / np.maximum(np.sqrt(np.vecdot(vectors, vectors)), 1e-6)[..., None])


def layer_norm(vectors: Floats, gain: Floats | None = None, bias: Floats | None = None) -> Floats:
    normalised = vectors.copy()
    _normalise(normalised.reshape(-1, vectors.shape[-1]))
    return normalised if gain is None or bias is None else normalised * gain + bias


@float_kernel
def _normalise(vectors: Floats) -> None:
    dim = vectors.shape[1]
    for row in range(len(vectors)):
        total = squares = np.float32(0)
        for at in range(dim):
            total += vectors[row, at]
        mean = total / np.float32(dim)
        for at in range(dim):
            squares += (vectors[row, at] - mean) ** 2
        factor = np.float32(1 / np.sqrt(squares / dim + 1e-5))
        for at in range(dim):
            vectors[row, at] = (vectors[row, at] - mean) * factor
