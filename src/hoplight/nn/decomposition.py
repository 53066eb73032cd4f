"""Low-rank and ridge solutions for large sparse matrices. No PyTorch."""

import numpy as np
from scipy.sparse import csr_array

from hoplight.data.arrays import Floats
from hoplight.data.kernels import float_kernel
from hoplight.nn.matrices import weighted_rows

_POWER_STEPS = 3
_SPARE_COLUMNS = 16
_RIDGE_STEPS = 30
_ROWS_AT_ONCE = 32_768


def leading_axes(matrix: csr_array, dim: int) -> Floats:
    """The first `dim` right singular vectors as columns, by a randomised SVD. Those beyond the rank are zero."""
    if not matrix.nnz:
        return np.zeros((matrix.shape[1], dim), np.float32)
    by_column = matrix.T.tocsr()
    width = min(dim + _SPARE_COLUMNS, *matrix.shape)
    basis = np.random.default_rng(0).standard_normal((matrix.shape[0], width), np.float32)
    for _ in range(_POWER_STEPS):
        basis = _orthonormal(_orthonormal(weighted_rows(matrix, weighted_rows(by_column, basis))))
    axes = _orthonormal(weighted_rows(by_column, basis))[:, :dim]
    return np.pad(axes, ((0, 0), (0, dim - axes.shape[1])))


def singular_values(matrix: csr_array, axes: Floats) -> Floats:
    """Those that go with its `leading_axes`."""
    images = weighted_rows(matrix, axes)
    return np.asarray(np.sqrt(np.einsum("ij,ij->j", images, images, dtype=np.float64)), np.float32)


def _orthonormal(columns: Floats) -> Floats:
    """Turns the columns into a basis of themselves, strongest first. Two thin products are far quicker than QR."""
    blocks = [columns[start : start + _ROWS_AT_ONCE] for start in range(0, len(columns), _ROWS_AT_ONCE)]
    products = np.sum([block.T @ block for block in blocks], axis=0, dtype=np.float64)
    squares, rotation = (part[..., ::-1] for part in np.linalg.eigh(products))
    values = np.sqrt(squares.clip(1e-24))
    inverses = np.where(values > 1e-4 * values[0], 1 / values, 0)
    rotation = (rotation * inverses).astype(np.float32)
    for block in blocks:
        block[:] = block @ rotation
    return columns


def ridge(features: csr_array, targets: Floats, penalty: float) -> Floats:
    """The `W` that minimises `‖features @ W - targets‖² + penalty · ‖W‖²`, by conjugate gradients on the dual."""
    by_column = features.T.tocsr()
    residuals = np.array(targets, np.float32, order="C")
    directions = residuals.copy()
    duals = np.zeros_like(residuals)
    for _ in range(_RIDGE_STEPS):
        moved = weighted_rows(features, weighted_rows(by_column, directions))
        _conjugate_step(moved, np.float32(penalty), duals, residuals, directions)
    return weighted_rows(by_column, duals)


@float_kernel
def _conjugate_step(moved: Floats, penalty: np.float32, duals: Floats, residuals: Floats, directions: Floats) -> None:
    """For each column on its own, in place. `moved` is the Gram matrix times the `directions`."""
    height, width = moved.shape
    sizes = np.zeros(width)
    curvatures = np.zeros(width)
    for row in range(height):
        for at in range(width):
            moved[row, at] += penalty * directions[row, at]
        for at in range(width):
            sizes[at] += residuals[row, at] * residuals[row, at]
            curvatures[at] += directions[row, at] * moved[row, at]
    steps = (sizes / np.maximum(curvatures, 1e-30)).astype(np.float32)
    later_sizes = np.zeros(width)
    for row in range(height):
        for at in range(width):
            residuals[row, at] -= steps[at] * moved[row, at]
            later_sizes[at] += residuals[row, at] * residuals[row, at]
    kept = (later_sizes / np.maximum(sizes, 1e-30)).astype(np.float32)
    for row in range(height):
        for at in range(width):
            duals[row, at] += steps[at] * directions[row, at]
        for at in range(width):
            directions[row, at] = residuals[row, at] + kept[at] * directions[row, at]
