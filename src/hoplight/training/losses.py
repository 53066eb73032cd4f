"""Losses that more than one model can use."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from hoplight.data.arrays import Ints
from hoplight.nn.products import linear, to_bfloat16

_EXCLUDED = -1e4
_BITS = math.log2(math.e)


def sampled_softmax(positives: Tensor, negatives: Tensor, allowed: Tensor) -> Tensor:
    """Cross-entropy of each positive against its row's allowed negatives, but not against the other positives.

    `loss[b, t] = log(1 + Σ_n exp(negatives[b, n] - positives[b, t]))`, for positives `B × T` and negatives `B × N`.
    Both should have the log-probability of their being sampled taken off.
    """
    rivals = torch.logsumexp(negatives.masked_fill(~allowed, _EXCLUDED), dim=1, keepdim=True)
    return functional.softplus(rivals - positives)


def log_partition(
    queries: Tensor, items: Tensor, offsets: Tensor, excluded: tuple[Ints, Ints], low_precision: bool
) -> Tensor:
    """`log Σ_n exp(queries[b] · items[n] + offsets[n])`, without the `excluded` (rows, columns): `B`.

    One `B × N` matrix is made and worked on in place. PyTorch's cross-entropy would make five.
    """
    total: Tensor = _LogPartition.apply(queries, items, offsets, excluded, low_precision)  # type: ignore[no-untyped-call]
    return total


class _LogPartition(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, queries: Tensor, items: Tensor, offsets: Tensor, excluded: tuple[Ints, Ints], low_precision: bool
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
        return sums.log() + peaks[:, 0].to(precision) / _BITS + centre

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor | None, None, None]:
        queries, items, weights, sums = ctx.saved_tensors
        shares = (gradient / sums)[:, None]
        for_queries = linear(weights, items.T) * shares
        for_items = (weights.T @ (queries * shares).to(weights.dtype)).to(sums.dtype)
        for_offsets = (shares.T.to(weights.dtype) @ weights)[0].to(sums.dtype) if ctx.needs_input_grad[2] else None
        return for_queries, for_items, for_offsets, None, None
