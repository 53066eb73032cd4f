"""GLocal-K's equations."""

import math
from typing import Any

import torch
from scipy.sparse import csr_array
from torch import Tensor, nn
from torch.nn import functional

from hoplight.data.ragged import Ragged
from hoplight.models.glocalk.config import GLocalK
from hoplight.nn.layers import pick
from hoplight.nn.products import linear
from hoplight.nn.sparse import dots, mix

_POSITION_DIM = 5
_VANISHING_WEIGHT = 1e-9


def _truncated_normal(spread: float, *shape: int) -> nn.Parameter:
    return nn.Parameter(nn.init.trunc_normal_(torch.empty(shape), std=spread, a=-2 * spread, b=2 * spread))


def _uniform(bound: float, *shape: int) -> nn.Parameter:
    return nn.Parameter(torch.empty(shape).uniform_(-bound, bound))


class KernelLayer(nn.Module):
    """`W ⊙ K`, with `K[i, j] = max(0, 1 - ‖U_i - V_j‖²)`. `W` is `rows × columns`, for each of some channels."""

    def __init__(self, rows: int, columns: int, outputs: int, has_kernel: bool, channels: int = 1) -> None:
        super().__init__()
        self.weights = _uniform(math.sqrt(6 / (rows + columns)), rows, channels, columns)
        self.bias = _uniform(math.sqrt(3 / outputs), outputs)
        self.row_positions = _truncated_normal(0.001, rows, _POSITION_DIM)
        self.column_positions = _truncated_normal(0.001, columns, _POSITION_DIM)
        self.has_kernel = has_kernel

    def kernel(self) -> Tensor:
        """`1 - ‖u‖² - ‖v‖² + 2 u·v` for all pairs is one thin matrix product."""
        rows = self.row_positions
        columns = self.column_positions
        left = torch.cat([2 * rows, 1 - rows.square().sum(1, keepdim=True), torch.ones_like(rows[:, :1])], 1)
        right = torch.cat([columns, torch.ones_like(columns[:, :1]), -columns.square().sum(1, keepdim=True)], 1)
        return linear(left, right).relu()

    @torch.no_grad()
    def clear_vanishing_weights(self) -> None:
        """Where the kernel is zero the penalty shrinks a weight for ever, and subnormal numbers are very slow."""
        self.weights[self.weights.abs() < _VANISHING_WEIGHT] = 0

    def forward(self, l2: float, sparsity: float) -> tuple[Tensor, Tensor]:
        """The weights in effect, and their penalty `(λ₂ ‖W‖² + λ_s ‖K‖²) / 2`."""
        if not self.has_kernel:
            return self.weights, l2 / 2 * self.weights.square().sum()
        weights, penalty = _Kernelised.apply(self.weights, self.kernel(), l2, sparsity)  # type: ignore[no-untyped-call]
        return weights, penalty


class _Kernelised(torch.autograd.Function):
    """A step's time is its passes over the weights, and autograd would make three times as many."""

    @staticmethod
    def forward(ctx: Any, weights: Tensor, kernel: Tensor, l2: float, sparsity: float) -> tuple[Tensor, Tensor]:
        ctx.save_for_backward(weights, kernel)
        ctx.factors = l2, sparsity
        of_weights, of_kernel = (part.flatten(1).norm(dim=1).square().sum() for part in (weights, kernel))
        return weights * kernel[:, None], (l2 * of_weights + sparsity * of_kernel) / 2

    @staticmethod
    def backward(ctx: Any, gradient: Tensor, share: Tensor) -> tuple[Tensor, Tensor, None, None]:
        weights, kernel = ctx.saved_tensors
        l2, sparsity = (float(share) * factor for factor in ctx.factors)
        for_kernel = kernel * sparsity
        for channel in range(weights.shape[1]):
            for_kernel.addcmul_(gradient[:, channel], weights[:, channel])
        return (gradient * kernel[:, None]).add_(weights, alpha=l2), for_kernel, None, None


class KernelAutoEncoder(nn.Module):
    """For `B` rows of an `m × n` rating matrix `R`:

        AE(X) = σ(… σ(X (W₁ ⊙ K₁) + b₁) …) (W_L ⊙ K_L) + b_L      B × n, through hidden layers of width d
        μ     = the row means of AE(R)                             m
        GK    = s · μᵀ G, as a square                              k × k
        P     = AE(ReLU(R ∗ GK))                                   in fine-tuning; AE(R) before

    With centred input, tanh takes the place of σ, there is no ReLU, and `GK` is added to the identity kernel.
    """

    def __init__(self, settings: GLocalK, rows: int, columns: int) -> None:
        super().__init__()
        self.settings = settings
        dim = settings.dim
        local = settings.local_kernel
        self.encoder = KernelLayer(columns, dim, dim, local, 2 if settings.centred else 1)
        self.hidden = nn.ModuleList(KernelLayer(dim, dim, dim, local) for _ in range(settings.layers - 1))
        self.decoder = KernelLayer(columns, dim, columns, local)
        self.row_kernels = _truncated_normal(0.1, rows, settings.kernel_layers, settings.kernel_size**2)
        self.convolves = nn.Buffer(torch.zeros(()))
        self.pooled = nn.Buffer(torch.zeros(rows))
        if settings.centred:
            for weights in (self.row_kernels, self.decoder.bias):
                nn.init.zeros_(weights)

    @property
    def layers(self) -> list[KernelLayer]:
        return [layer for layer in self.modules() if isinstance(layer, KernelLayer)]

    def weights(self, l2: float = 0.0, sparsity: float = 0.0) -> tuple[list[Tensor], Tensor]:
        """Each layer's weights in effect, and the sum of their penalties."""
        weights, penalties = zip(*(layer(l2, sparsity) for layer in self.layers), strict=True)
        return [each.flatten(0, 1) for each in weights], torch.stack(penalties).sum()

    def encode(self, inputs: Tensor | csr_array, weights: list[Tensor]) -> Tensor:
        """From `B × (n · channels)` to the last hidden layer, `B × d`."""
        activate = torch.tanh if self.settings.centred else torch.sigmoid
        sums = linear(inputs, weights[0].T) if isinstance(inputs, Tensor) else mix(inputs, weights[0])
        codes = activate(sums + self.encoder.bias)
        for layer, layer_weights in zip(self.hidden, weights[1:], strict=False):
            codes = activate(linear(codes, layer_weights.T, layer.get_parameter("bias")))
        return codes

    def decode(self, codes: Tensor, weights: list[Tensor], cells: Ragged) -> Tensor:
        """The reconstruction at these columns of each row, so that time follows the ratings and not the matrix."""
        return dots(cells, codes, weights[-1]) + pick(self.decoder.bias, cells.values)

    def pool(self, codes: Tensor, weights: list[Tensor]) -> Tensor:
        """The mean of each row's reconstruction, without making it."""
        return codes @ weights[-1].mean(0) + self.decoder.bias.mean()

    def global_kernels(self, pooled: Tensor) -> Tensor:
        """`layers × k × k`."""
        settings = self.settings
        shares = pooled if settings.aggregation == "weighted" else torch.ones_like(pooled)
        if settings.centred or settings.aggregation == "plain":
            shares = shares / shares.abs().sum().clamp(min=1e-12)
        kernels = settings.kernel_scale * (shares @ self.row_kernels.flatten(1)).view(self.row_kernels.shape[1:])
        if settings.centred:
            identity = kernels.new_zeros(kernels.shape[1])
            identity[len(identity) // 2] = 1
            kernels = kernels + identity
        return torch.reshape(kernels, (-1, settings.kernel_size, settings.kernel_size))

    def convolve(self, windows: Tensor, inside: Tensor, kernels: Tensor) -> Tensor:
        """From each row with its neighbours (`w × B × n`) to `B × n`. `inside` (`w × B`) is 0 beyond the matrix."""
        size = self.settings.kernel_size
        width = windows.shape[2]
        for kernel in kernels:
            height = len(windows) - size + 1
            padded = functional.pad(windows, (size // 2, size // 2))
            # One product mixes the rows for every horizontal tap, and the taps are then shifted into place.
            taps = torch.stack([kernel.T @ padded[top : top + size].flatten(1) for top in range(height)], 1)
            taps = taps.unflatten(2, padded.shape[1:]).unbind()
            windows = torch.stack([tap[..., shift : shift + width] for shift, tap in enumerate(taps)]).sum(0)
            inside = inside[size // 2 : size // 2 + height]
            windows = (windows if self.settings.centred else windows.relu()) * inside[..., None]
        return windows[0]
