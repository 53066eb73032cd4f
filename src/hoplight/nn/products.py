"""Matrix products of tensors. This module alone chooses their kernel and their precision.

PyTorch sends float32 products to MKL, which runs at less than half of oneDNN's speed on AMD processors with
AVX-512. Elsewhere it is as fast or faster, since oneDNN compiles a kernel for each new shape.
"""

from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

# Below this many multiplications, setting oneDNN up costs more than it saves.
_LARGE = 2_000_000
_ROW_STEP = 256


@cache
def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware multiplies bfloat16 natively. Emulating it is slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    capabilities = torch.cpu.get_capabilities()
    return device.type == "cpu" and bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


def to_bfloat16(values: Tensor, allowed: bool = True) -> Tensor:
    """`values` in the cheapest precision that training tolerates. Serving never uses it."""
    return values.bfloat16() if allowed and values.dtype == torch.float32 and has_bfloat16(values.device) else values


def linear(inputs: Tensor, weights: Tensor, bias: Tensor | None = None) -> Tensor:
    """`inputs @ weights.T + bias`, in the precision of `inputs`."""
    if weights.dtype != inputs.dtype or (bias is not None and bias.dtype != inputs.dtype):
        weights = weights.to(inputs.dtype)
        bias = None if bias is None else bias.to(inputs.dtype)
    is_bfloat16 = inputs.dtype == torch.bfloat16
    if not inputs.is_cpu or not (is_bfloat16 or (_prefers_onednn() and inputs.numel() * weights.shape[0] >= _LARGE)):
        return functional.linear(inputs, weights, bias)
    if len(weights) == 1:
        sums = (inputs * weights[0]).sum(-1, keepdim=True)
        return sums if bias is None else sums + bias
    if inputs.dim() == 2 and (spare := spare_rows(len(inputs))):
        return linear(torch.cat([inputs, inputs.new_zeros(spare, inputs.shape[1])]), weights, bias)[:-spare]
    if inputs.dtype != torch.float32:
        return functional.linear(inputs, weights, bias)
    if not torch.is_grad_enabled():
        return _onednn(inputs, weights, bias)
    product: Tensor = _Product.apply(inputs.flatten(0, -2), weights, bias)  # type: ignore[no-untyped-call]
    return torch.unflatten(product, 0, inputs.shape[:-1])


def spare_rows(rows: int) -> int:
    """How many rows bring a batch up to one of a few sizes.

    oneDNN compiles and keeps a kernel for each shape, and packed batches would bring a new one at every step.
    """
    if not _prefers_onednn() and not has_bfloat16(torch.device("cpu")):
        return 0
    return -rows % max(_ROW_STEP, 1 << (rows.bit_length() - 5)) if rows > 4 * _ROW_STEP else 0


@cache
def has_onednn() -> bool:
    return hasattr(torch.ops.mkldnn, "_linear_pointwise") and bool(torch.cpu.get_capabilities().get("avx2"))


@cache
def _prefers_onednn() -> bool:
    capabilities = torch.cpu.get_capabilities()
    suits_mkl = "Intel" in str(capabilities.get("cpu_name")) or not capabilities.get("avx512_f")
    return has_onednn() and not (suits_mkl and torch.backends.mkl.is_available())


def _onednn(inputs: Tensor, weights: Tensor, bias: Tensor | None = None) -> Tensor:
    if not (weights.is_contiguous() or weights.T.is_contiguous()):
        weights = weights.contiguous()
    bias = None if bias is None else bias.contiguous()
    product: Tensor = torch.ops.mkldnn._linear_pointwise(inputs, weights, bias, "none", [], "")
    return product


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weights: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(inputs, weights)
        return _onednn(inputs, weights, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None, Tensor | None]:
        inputs, weights = ctx.saved_tensors
        for_inputs = _onednn(gradient, weights.T) if ctx.needs_input_grad[0] else None
        for_bias = gradient.sum(0) if ctx.needs_input_grad[2] else None
        if not ctx.needs_input_grad[1]:
            return for_inputs, None, for_bias
        # oneDNN copies a transposed first operand, so that is the smaller one.
        is_narrow = gradient.shape[1] <= inputs.shape[1]
        return for_inputs, _onednn(gradient.T, inputs.T) if is_narrow else _onednn(inputs.T, gradient.T).T, for_bias
