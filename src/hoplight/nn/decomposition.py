"""Low-rank and ridge solutions for large sparse matrices."""

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from hoplight.nn.products import linear
from hoplight.nn.sparse import mix

_POWER_STEPS = 3
_SPARE_COLUMNS = 16
_RIDGE_STEPS = 30
_ROWS_AT_ONCE = 32_768


def leading_axes(matrix: csr_array, dim: int) -> Tensor:
    """The first `dim` right singular vectors as columns, by a randomised SVD. Those beyond the rank are zero."""
    if not matrix.nnz:
        return torch.zeros(matrix.shape[1], dim)
    by_column = matrix.T.tocsr()
    width = min(dim + _SPARE_COLUMNS, *matrix.shape)
    basis = torch.from_numpy(np.random.default_rng(0).standard_normal((matrix.shape[0], width), np.float32))
    for _ in range(_POWER_STEPS):
        basis = _orthonormal(_orthonormal(mix(matrix, mix(by_column, basis))))
    axes = _orthonormal(mix(by_column, basis))[:, :dim]
    return torch.nn.functional.pad(axes, (0, dim - axes.shape[1])).contiguous()


def _orthonormal(columns: Tensor) -> Tensor:
    """Turns the columns into a basis of themselves, strongest first. Two thin products are far quicker than QR."""
    blocks = columns.split(_ROWS_AT_ONCE)
    products = torch.stack([linear(block.T, block.T) for block in blocks]).double().sum(0)
    squares, rotation = (part.flip(-1) for part in torch.linalg.eigh(products))
    values = squares.clamp(min=1e-24).sqrt()
    inverses = torch.where(values > 1e-4 * values[0], 1 / values, 0)
    rotation = (rotation * inverses).T.float()
    for block in blocks:
        block.copy_(linear(block, rotation))
    return columns


def ridge(features: csr_array, targets: Tensor, penalty: float) -> Tensor:
    """The `W` that minimises `‖features @ W - targets‖² + penalty · ‖W‖²`, by conjugate gradients on the dual."""
    by_column = features.T.tocsr()
    duals = torch.zeros_like(targets)
    residuals = targets.clone()
    directions = targets.clone()
    for _ in range(_RIDGE_STEPS):
        moved = mix(features, mix(by_column, directions)) + penalty * directions
        sizes = residuals.square().sum(0)
        steps = sizes / (directions * moved).sum(0).clamp(min=1e-30)
        duals = duals + steps * directions
        residuals = residuals - steps * moved
        directions = residuals + residuals.square().sum(0) / sizes.clamp(min=1e-30) * directions
    return mix(by_column, duals)
