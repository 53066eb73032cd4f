"""Products of a sparse pattern and a table of vectors, with fast gradients."""

from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn import functional

from hoplight.data.ragged import Ragged
from hoplight.models.layers import tensor


def mix(matrix: csr_array, table: Tensor) -> Tensor:
    """`matrix @ table`, for a fixed sparse matrix."""
    if not table.requires_grad or not torch.is_grad_enabled():
        return _bags(matrix, table)
    mixed: Tensor = _Mix.apply(matrix, table)  # type: ignore[no-untyped-call]
    return mixed


def _bags(matrix: csr_array, table: Tensor) -> Tensor:
    indices, offsets = (tensor(part.astype(np.int64, copy=False), table) for part in (matrix.indices, matrix.indptr))
    weights = tensor(matrix.data, table)
    return functional.embedding_bag(
        indices, table.detach(), offsets, mode="sum", per_sample_weights=weights, include_last_offset=True
    )


class _Mix(torch.autograd.Function):
    """The gradient is a second pass of the forward kernel, which is several times faster than PyTorch's own."""

    @staticmethod
    def forward(ctx: Any, matrix: csr_array, table: Tensor) -> Tensor:
        ctx.matrix = matrix
        return _bags(matrix, table)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor]:
        return None, _bags(ctx.matrix.T.tocsr(), gradient.contiguous())


def pooled(table: Tensor, groups: Ragged, weights: Tensor) -> Tensor:
    """For each group, the sum of its rows of `table` under `weights`, which may be learned."""
    sums: Tensor = _Pool.apply(groups, table, weights)  # type: ignore[no-untyped-call]
    return sums


class _Pool(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, groups: Ragged, table: Tensor, weights: Tensor) -> Tensor:
        ctx.groups, ctx.matrix = groups, _weighted(groups, weights, len(table))
        ctx.save_for_backward(table)
        return _bags(ctx.matrix, table)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor, Tensor | None]:
        (table,), groups, for_weights = ctx.saved_tensors, ctx.groups, None
        if ctx.needs_input_grad[2]:
            for_weights = _dots(groups, gradient, table)
        return None, _bags(ctx.matrix.T.tocsr(), gradient.contiguous()), for_weights


def dots(groups: Ragged, vectors: Tensor, table: Tensor) -> Tensor:
    """Beside each value of `groups`, the dot product of that row of `table` with the group's own vector."""
    products: Tensor = _Dots.apply(groups, vectors, table)  # type: ignore[no-untyped-call]
    return products


class _Dots(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, groups: Ragged, vectors: Tensor, table: Tensor) -> Tensor:
        ctx.groups = groups
        ctx.save_for_backward(vectors, table)
        return _dots(groups, vectors, table)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor, Tensor]:
        vectors, table = ctx.saved_tensors
        matrix = _weighted(ctx.groups, gradient, len(table))
        return None, _bags(matrix, table), _bags(matrix.T.tocsr(), vectors)


def _dots(groups: Ragged, vectors: Tensor, table: Tensor) -> Tensor:
    places = (tensor(part, table) for part in (groups.values, groups.offsets[:-1], groups.rows))
    products: Tensor = torch.ops.aten._embedding_bag_per_sample_weights_backward(
        vectors.contiguous(), table, *places, 0
    )
    return products


def _weighted(groups: Ragged, weights: Tensor, width: int) -> csr_array:
    return csr_array((weights.detach().cpu().numpy(), groups.values, groups.offsets), (len(groups), width))
