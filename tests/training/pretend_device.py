"""A second device that is really the CPU, and that refuses what a GPU would: mixed operands, and `.numpy()`.

It marks the memory that a program means to be on the host. All other tensors, such as gradients, are on the device.
"""

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode, redispatch_function
from torch.utils._pytree import tree_leaves

NAME = "meta"
_DEVICE, _CPU = torch.device(NAME), torch.device("cpu")
_MAY_MIX = (Tensor.copy_, torch._has_compatible_shallow_copy_type, Tensor.data.__set__)
_BACKWARDS = (torch.autograd.backward, torch.autograd.grad)


def is_on_host(tensor):
    if tensor.is_sparse:
        return False
    memory = tensor.untyped_storage()
    # `from_numpy` passes no mode, but its memory cannot be resized.
    return getattr(memory, "is_on_host", not memory.resizable())


def _placed(result, on_host):
    for one in tree_leaves(result):
        if isinstance(one, Tensor) and not one.is_sparse:
            one.untyped_storage().is_on_host = on_host
    return result


def _moved(tensor, *arguments, device=None, dtype=None, **_):
    to_host = is_on_host(tensor)
    for one in (*arguments, device):
        if isinstance(one, Tensor):
            to_host, dtype = is_on_host(one), one.dtype
        elif isinstance(one, torch.dtype):
            dtype = one
        elif isinstance(one, str | torch.device):
            to_host = torch.device(one) == _CPU
    return _placed(tensor.to(dtype or tensor.dtype, copy=to_host != is_on_host(tensor)), to_host)


class PretendDevice(TorchFunctionMode):
    def __torch_function__(self, function, types, arguments=(), options=None):
        options = options or {}
        if function in _BACKWARDS:
            with self:
                return redispatch_function(function, types, arguments, options)
        if function == Tensor.device.__get__:
            return _CPU if is_on_host(arguments[0]) else _DEVICE
        if function == Tensor.is_cpu.__get__:
            return is_on_host(arguments[0])
        if function in (Tensor.to, Tensor.cpu):
            return _moved(*arguments, *["cpu"] * (function == Tensor.cpu), **options)
        if function in (Tensor.numpy, Tensor.__array__) and not is_on_host(arguments[0]):
            raise TypeError("A tensor on the device was read as an array.")
        if function in _MAY_MIX or function == Tensor.grad.__get__:
            return function(*arguments, **options)
        if options.get("device") is not None:
            return _placed(function(*arguments, **options | {"device": _CPU}), torch.device(options["device"]) == _CPU)
        operands = [one for one in tree_leaves((arguments, options)) if isinstance(one, Tensor)]
        if function in (Tensor.__getitem__, Tensor.__setitem__) and not is_on_host(arguments[0]):
            # Indices may stay on the host, and so may what is assigned to a slice.
            is_slice = all(isinstance(one, slice | int) for one in tree_leaves(arguments[1]))
            operands = [arguments[0], *(one for one in arguments[2:] if isinstance(one, Tensor) and not is_slice)]
        on_host = all(map(is_on_host, operands))
        if not on_host and any(is_on_host(one) and one.dim() for one in operands):
            raise RuntimeError(f"{function} was given tensors on both devices.")
        return _placed(function(*arguments, **options), on_host)
