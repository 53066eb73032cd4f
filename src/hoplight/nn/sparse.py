"""Products of a sparse pattern and a table of vectors, with fast gradients."""

from typing import Any

import numpy as np
import torch
from scipy.sparse import csc_array, csr_array
from torch import Tensor
from torch.nn import functional

from hoplight.data.ragged import Ragged
from hoplight.nn.layers import tensor
from hoplight.nn.matrices import Sparse as Sparse


def mix(matrix: csr_array | Sparse, table: Tensor) -> Tensor:
    """`matrix @ table`, for a fixed sparse matrix."""
    if not table.requires_grad or not torch.is_grad_enabled():
        return _bags(matrix, table)
    mixed: Tensor = _Mix.apply(matrix, table)  # type: ignore[no-untyped-call]
    return mixed


def _bags(matrix: csr_array | Sparse, table: Tensor) -> Tensor:
    indices, offsets = (tensor(part.astype(np.int64, copy=False), table) for part in (matrix.indices, matrix.indptr))
    weights = tensor(matrix.data, table)
    return functional.embedding_bag(
        indices, table.detach(), offsets, mode="sum", per_sample_weights=weights, include_last_offset=True
    )


def mix_transposed(matrix: csr_array | Sparse, width: int, table: Tensor) -> Tensor:
    """`matrix.T @ table` with no gradient, for a matrix of that `width`."""
    transposed = csc_array((matrix.data, matrix.indices, matrix.indptr), (width, len(table)))
    return _bags(transposed.tocsr(), table.contiguous())


class _Mix(torch.autograd.Function):
    """The gradient is a second pass of the forward kernel, which is several times faster than PyTorch's own."""

    @staticmethod
    def forward(ctx: Any, matrix: csr_array | Sparse, table: Tensor) -> Tensor:
        ctx.matrix = matrix
        ctx.width = len(table)
        return _bags(matrix, table)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor]:
        return None, mix_transposed(ctx.matrix, ctx.width, gradient)


def pooled(table: Tensor, groups: Ragged, weights: Tensor) -> Tensor:
    """For each group, the sum of its rows of `table` under `weights`, which may be learned."""
    sums: Tensor = _Pool.apply(groups, table, weights)  # type: ignore[no-untyped-call]
    return sums


class _Pool(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, groups: Ragged, table: Tensor, weights: Tensor) -> Tensor:
        ctx.groups = groups
        ctx.matrix = _weighted(groups, weights)
        ctx.save_for_backward(table)
        return _bags(ctx.matrix, table)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor, Tensor | None]:
        (table,) = ctx.saved_tensors
        groups = ctx.groups
        for_weights = None
        if ctx.needs_input_grad[2]:
            for_weights = _dots(groups, gradient, table)
        return None, mix_transposed(ctx.matrix, len(table), gradient), for_weights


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
        matrix = _weighted(ctx.groups, gradient)
        return None, _bags(matrix, table), mix_transposed(matrix, len(table), vectors)


def _dots(groups: Ragged, vectors: Tensor, table: Tensor) -> Tensor:
    places = (tensor(part, table) for part in (groups.values, groups.offsets[:-1], groups.rows))
    products: Tensor = torch.ops.aten._embedding_bag_per_sample_weights_backward(
        vectors.contiguous(), table, *places, 0
    )
    return products


def _weighted(groups: Ragged, weights: Tensor) -> Sparse:
    return Sparse(weights.detach().cpu().numpy(), groups.values, groups.offsets)
