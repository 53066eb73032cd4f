"""Optimisers, and the running average of the weights that they visit."""

from collections.abc import Callable, Iterable
from typing import Protocol

import torch
from torch import Tensor, nn
from torch.optim.adam import adam


class Optimiser(Protocol):
    def step(self, loss: Callable[[], Tensor]) -> float:
        """Takes one step and gives the loss. `loss` is a function, since a line search calls it many times."""
        ...


class Adam:
    """Adam that touches only the rows of a sparse gradient, so that a step's cost does not grow with the catalogue.

    It calls PyTorch's fused kernel directly: building a `torch.optim` optimiser imports the compiler, for seconds.
    """

    def __init__(self, parameters: Iterable[nn.Parameter], learning_rate: float, warm_up_steps: int = 0) -> None:
        self._moments = {weights: (torch.zeros_like(weights), torch.zeros_like(weights)) for weights in parameters}
        self._learning_rate, self._warm_up_steps = learning_rate, warm_up_steps
        self._steps = 0

    def step(self, loss: Callable[[], Tensor]) -> float:
        value = loss()
        torch.autograd.backward(value)
        with torch.no_grad():
            dense: list[tuple[Tensor, ...]] = []
            for weights, moments in self._moments.items():
                gradient, weights.grad = weights.grad, None
                if gradient is not None and gradient.is_sparse:
                    self._update_rows((weights, *moments), gradient.coalesce())
                elif gradient is not None:
                    dense.append((weights, *moments, gradient.contiguous()))
            self._update(dense)
        self._steps += 1
        return value.item()

    def _update_rows(self, tables: tuple[Tensor, ...], gradient: Tensor) -> None:
        rows = gradient.indices()[0]
        parts = [table.index_select(0, rows) for table in tables]
        self._update([(*parts, gradient.values())])
        for table, part in zip(tables, parts, strict=True):
            table.index_copy_(0, rows, part)

    def _update(self, groups: list[tuple[Tensor, ...]]) -> None:
        if not groups:
            return
        weights, means, squares, gradients = map(list, zip(*groups, strict=True))
        steps = [torch.tensor(float(self._steps), device=weights[0].device) for _ in weights]
        rate = self._learning_rate * min(1.0, (self._steps + 1) / (self._warm_up_steps + 1))
        adam(
            weights, gradients, means, squares, [], steps, fused=True,
            lr=rate, beta1=0.9, beta2=0.999, eps=1e-8, weight_decay=0.0, amsgrad=False, maximize=False,
        )  # fmt: skip


class RunningAverage:
    """An exponential average of a network's weights. It cancels the noise of a constant learning rate."""

    def __init__(self, network: nn.Module) -> None:
        self._live = network.state_dict()
        self.weights = {name: weights.clone() for name, weights in self._live.items()}
        self._mass = 0.0

    def add(self, share: float) -> None:
        """Mixes in the network as it stands. The untrained weights count for nothing."""
        self._mass += share * (1 - self._mass)
        for name, weights in self._live.items():
            self.weights[name].lerp_(weights, share / self._mass)
