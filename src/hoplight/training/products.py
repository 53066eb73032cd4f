"""Matrix products. This module alone chooses their kernel and their precision.

PyTorch sends float32 products to MKL, which runs at less than half of oneDNN's speed on AMD processors.
"""

from functools import cache, cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from hoplight.data.arrays import Floats, Ints
from hoplight.kernels import float_kernel

# Below this many multiplications, setting oneDNN up costs more than it saves.
_LARGE = 2_000_000
_ROW_STEP = 256
_FEW_QUERIES = 4


@cache
def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware multiplies bfloat16 natively. Emulating it is slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    capabilities = torch.cpu.get_capabilities()
    return device.type == "cpu" and bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


def rough(values: Tensor, allowed: bool = True) -> Tensor:
    """`values` in the cheapest precision that training tolerates. Serving never uses it."""
    return values.bfloat16() if allowed and values.dtype == torch.float32 and has_bfloat16(values.device) else values


def linear(inputs: Tensor, weights: Tensor, bias: Tensor | None = None) -> Tensor:
    """`inputs @ weights.T + bias`, in the precision of `inputs`."""
    weights, bias = weights.to(inputs.dtype), None if bias is None else bias.to(inputs.dtype)
    is_rough = inputs.dtype == torch.bfloat16
    if not inputs.is_cpu or (inputs.numel() * len(weights) < _LARGE and not is_rough):
        return functional.linear(inputs, weights, bias)
    if len(weights) == 1:
        sums = (inputs * weights[0]).sum(-1, keepdim=True)
        return sums if bias is None else sums + bias
    if inputs.dim() == 2 and len(inputs) > 4 * _ROW_STEP and (spare := -len(inputs) % _row_step(len(inputs))):
        # oneDNN compiles and keeps a kernel for each shape, and packed batches would bring a new one at every step.
        return linear(torch.cat([inputs, inputs.new_zeros(spare, inputs.shape[1])]), weights, bias)[:-spare]
    if inputs.dtype != torch.float32 or not _on_x86():
        return functional.linear(inputs, weights, bias)
    if not torch.is_grad_enabled():
        return _onednn(inputs, weights, bias)
    product: Tensor = _Product.apply(inputs.flatten(0, -2), weights)  # type: ignore[no-untyped-call]
    product = product.unflatten(0, inputs.shape[:-1])
    return product if bias is None else product + bias


def _row_step(rows: int) -> int:
    return max(_ROW_STEP, 1 << (rows.bit_length() - 5))


@cache
def _on_x86() -> bool:
    return hasattr(torch.ops.mkldnn, "_linear_pointwise") and bool(torch.cpu.get_capabilities().get("avx2"))


def _onednn(inputs: Tensor, weights: Tensor, bias: Tensor | None = None) -> Tensor:
    if not (weights.is_contiguous() or weights.T.is_contiguous()):
        weights = weights.contiguous()
    bias = None if bias is None else bias.contiguous()
    product: Tensor = torch.ops.mkldnn._linear_pointwise(inputs, weights, bias, "none", [], "")
    return product


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weights: Tensor) -> Tensor:
        ctx.save_for_backward(inputs, weights)
        return _onednn(inputs, weights)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None]:
        inputs, weights = ctx.saved_tensors
        for_inputs = _onednn(gradient, weights.T) if ctx.needs_input_grad[0] else None
        if not ctx.needs_input_grad[1]:
            return for_inputs, None
        # oneDNN copies a transposed first operand, so that is the smaller one.
        is_narrow = gradient.shape[1] <= inputs.shape[1]
        return for_inputs, _onednn(gradient.T, inputs.T) if is_narrow else _onednn(inputs.T, gradient.T).T


class ItemTable:
    """Item vectors and offsets, to score a whole catalogue with.

    One query's time is the time to read the table from memory. So a large table is rounded to 8 bits for each number,
    and a few queries read only those. A batch multiplies the same rounded values as floats, and gets the same scores.
    """

    def __init__(self, vectors: Tensor, offsets: Tensor) -> None:
        self.vectors, self.offsets, self._bytes = vectors.detach(), offsets.detach(), None
        if vectors.is_cpu and vectors.numel() >= _LARGE:
            steps = self.vectors.abs().amax(1, keepdim=True).clamp(min=1e-12) / 127
            rounded = (self.vectors / steps).round_()
            self._bytes = rounded.to(torch.int8).numpy(), steps[:, 0].numpy(), self.offsets.contiguous().numpy()
            self.vectors = rounded.mul_(steps)

    @property
    def can_estimate(self) -> bool:
        """Without VNNI, oneDNN's sums of bytes overflow."""
        return self._bytes is not None and _on_x86() and bool(torch.cpu.get_capabilities().get("avx512_vnni"))

    def estimates(self, queries: Tensor) -> Tensor:
        """`scores` to about a thousandth of their range, three times as fast: the queries are rounded to bytes too."""
        step = float(queries.abs().max().clamp(min=1e-12)) / 127
        rounded = (queries / step).round_().add_(128).to(torch.uint8)
        scores: Tensor = torch.ops.onednn.qlinear_pointwise(
            rounded, step, 128, *self._packed, self.offsets, 1.0, 0, torch.float32, "none", [], ""
        )
        return scores

    @cached_property
    def _packed(self) -> tuple[Tensor, Tensor, Tensor]:
        assert self._bytes is not None
        table, steps = (torch.from_numpy(part) for part in self._bytes[:2])
        return torch.ops.onednn.qlinear_prepack(table, None), steps, torch.zeros(len(table), dtype=torch.int64)

    def scores(self, queries: Tensor) -> Tensor:
        if self._bytes is None or len(queries) > _FEW_QUERIES:
            return linear(queries, self.vectors, self.offsets)
        scores = torch.empty(len(queries), len(self.vectors))
        _score_bytes(*self._bytes, queries.contiguous().numpy(), scores.numpy())
        return scores


@float_kernel
def _score_bytes(table: Ints, steps: Floats, offsets: Floats, queries: Floats, scores: Floats) -> None:
    for row in range(len(queries)):
        query = queries[row]
        for item in range(len(table)):
            total = np.float32(0)
            for column in range(table.shape[1]):
                total += np.float32(table[item, column]) * query[column]
            scores[row, item] = total * steps[item] + offsets[item]
