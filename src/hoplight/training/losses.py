"""Losses that more than one model can use."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from hoplight.data.arrays import Floats, Ints
from hoplight.data.kernels import float_kernel
from hoplight.nn.layers import tensor
from hoplight.nn.products import linear, to_bfloat16
from hoplight.nn.sparse import Sparse, mix, mix_transposed

_EXCLUDED = -1e4
_BITS = math.log2(math.e)
_DRAWS = 48
_LEAST_TO_DRAW_FROM = 1000
_LANES = 256


def sampled_softmax(positives: Tensor, negatives: Tensor, allowed: Tensor) -> Tensor:
    """Cross-entropy of each positive against its row's allowed negatives, but not against the other positives.

    `loss[b, t] = log(1 + Σ_n exp(negatives[b, n] - positives[b, t]))`, for positives `B × T` and negatives `B × N`.
    Both should have the log-probability of their being sampled taken off.
    """
    rivals = torch.logsumexp(negatives.masked_fill(~allowed, _EXCLUDED), dim=1, keepdim=True)
    return functional.softplus(rivals - positives)


def log_partition(
    queries: Tensor,
    items: Tensor,
    offsets: Tensor,
    excluded: tuple[Ints, Ints],
    low_precision: bool,
    rng: np.random.Generator | None = None,
) -> Tensor:
    """`log Σ_n exp(queries[b] · items[n] + offsets[n])`, without the `excluded` (rows, columns): `B`.

    One `B × N` matrix is made and worked on in place. PyTorch's cross-entropy would make five.
    With `rng`, the gradient may be an unbiased estimate from a few items of each row, drawn by their shares of its
    sum. That spares two of the three matrix products.
    """
    total: Tensor = _LogPartition.apply(queries, items, offsets, excluded, low_precision, rng)  # type: ignore[no-untyped-call]
    return total


class _LogPartition(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        queries: Tensor,
        items: Tensor,
        offsets: Tensor,
        excluded: tuple[Ints, Ints],
        low_precision: bool,
        rng: np.random.Generator | None,
    ) -> Tensor:
        precision = queries.dtype
        items = to_bfloat16(items, low_precision)
        centre = offsets.mean()
        # In bits, since PyTorch's `exp2` is twice as fast as its `exp`.
        weights = linear(to_bfloat16(queries * _BITS, low_precision), items, (offsets - centre) * _BITS)
        weights[excluded] = _EXCLUDED
        peaks = weights.amax(1, keepdim=True)
        sums = weights.sub_(peaks).exp2_().sum(1).to(precision)
        ctx.save_for_backward(queries, items, weights, sums)
        are_products_dear = weights.is_cpu and weights.dtype == torch.float32 and len(items) >= _LEAST_TO_DRAW_FROM
        ctx.phases = rng.random(len(queries)) if rng is not None and are_products_dear else None
        return sums.log() + peaks[:, 0].to(precision) / _BITS + centre

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        queries, items, weights, sums = ctx.saved_tensors
        if ctx.phases is not None:
            return *_drawn_gradients(queries, items, weights, gradient, ctx.phases), None, None, None
        shares = (gradient / sums)[:, None]
        for_queries = linear(weights, items.T) * shares
        for_items = ((queries * shares).to(weights.dtype).T @ weights).T.contiguous().to(sums.dtype)
        for_offsets = (shares.T.to(weights.dtype) @ weights)[0].to(sums.dtype) if ctx.needs_input_grad[2] else None
        return for_queries, for_items, for_offsets, None, None, None


def _drawn_gradients(
    queries: Tensor, items: Tensor, weights: Tensor, gradient: Tensor, phases: Floats
) -> tuple[Tensor, Tensor, Tensor]:
    drawn = np.empty((len(weights), _DRAWS), np.int64)
    _draw_evenly(weights.numpy(), phases, drawn)
    shares = (gradient.numpy() / _DRAWS).repeat(_DRAWS)
    matrix = Sparse(shares, drawn.ravel(), np.arange(len(drawn) + 1) * _DRAWS)
    for_offsets = tensor(np.bincount(matrix.indices, shares, len(items)), items)
    return mix(matrix, items), mix_transposed(matrix, len(items), queries), for_offsets


@float_kernel
def _draw_evenly(weights: Floats, phases: Floats, drawn: Ints) -> None:
    """Systematic sampling: each row's weights are laid end to end, and cut at even steps from its `phase` of a step.

    They are laid lane by lane, since the lanes' sums run on vector instructions.
    """
    width = weights.shape[1]
    sums = np.empty(min(_LANES, width), np.float32)
    for row in range(len(weights)):
        row_weights = weights[row]
        sums[:] = 0
        for start in range(0, width, len(sums)):
            part = row_weights[start : start + len(sums)]
            for lane in range(len(part)):
                sums[lane] += part[lane]
        total = 0.0
        for lane in range(len(sums)):
            total += sums[lane]
        lane = 0
        passed = 0.0
        for draw in range(drawn.shape[1]):
            cut = (draw + phases[row]) * total / drawn.shape[1]
            while lane + 1 < len(sums) and passed + sums[lane] <= cut:
                passed += sums[lane]
                lane += 1
            column = lane
            reached = passed
            for at in range(lane, width - len(sums), len(sums)):
                reached += row_weights[at]
                column += len(sums) * (reached <= cut)
            drawn[row, draw] = column
