"""Equations are written once, over a backend: a module of operations, for NumPy's arrays or for PyTorch's tensors.

Training needs tensors, and so does a GPU. A CPU answers from arrays, whose calls are several times cheaper, and which
spare a process the import of PyTorch.
"""

from collections.abc import Mapping
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np

from hoplight.data.arrays import Floats
from hoplight.nn import on_arrays

Values: TypeAlias = Any
"""An array or a tensor. Operators, slices, `shape`, `reshape`, `swapaxes` and `mT` mean the same for both."""


def backend_of(values: Values) -> ModuleType:
    if isinstance(values, np.ndarray):
        return on_arrays
    from hoplight.nn import on_tensors

    return on_tensors


def as_array(values: Values) -> Floats:
    array: Floats = values if isinstance(values, np.ndarray) else values.detach().cpu().numpy()
    return array


class Equations:
    """A network's weights, by their names in its `state_dict`, and the backend that suits them."""

    def __init__(self, weights: Mapping[str, Values], is_training: bool = False) -> None:
        self.weights = weights
        self.backend = backend_of(weights["items"])
        self.is_training = is_training

    def dense(self, layer: str, inputs: Values) -> Values:
        return self.backend.linear(inputs, self.weights[f"{layer}.weight"], self.weights.get(f"{layer}.bias"))

    def dropout(self, values: Values, rate: float) -> Values:
        return self.backend.dropout(values, rate, True) if self.is_training else values
