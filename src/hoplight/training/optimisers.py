"""Optimisers, and the running average of the weights that they visit."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Protocol

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from hoplight.data.arrays import Floats
from hoplight.training.distributed import average_gradients

_SETTLED_STEPS = 10_000
"""After so many, Adam no longer corrects for having started at zero."""
_SQUARES_DECAY = 0.999


class Optimiser(Protocol):
    def step(self, loss: Callable[[], Tensor], lr_scale: float) -> float:
        """Takes one step at `lr_scale` times the learning rate, and gives the loss. It may call `loss` many times."""
        ...

    def state(self) -> dict[str, Tensor]:
        """What it remembers between steps, as views that a checkpoint reads and fills."""
        ...


class Adam:
    """Adam that touches only the rows of a sparse gradient, so that a step's cost does not grow with the catalogue.

    `l2` is added to the gradient, or with `decoupled` shrinks the weights as AdamW does. `lr_scales` gives some weights
    their own multiple of the learning rate. It calls PyTorch's fused kernel directly, since building a `torch.optim`
    optimiser imports the compiler, for seconds.
    """

    def __init__(
        self,
        parameters: Iterable[Tensor],
        learning_rate: float,
        l2: float = 0.0,
        decoupled: bool = False,
        lr_scales: Mapping[Tensor, float] | None = None,
    ) -> None:
        trained = [weights for weights in parameters if weights.requires_grad]
        self._moments = {weights: (torch.zeros_like(weights), torch.zeros_like(weights)) for weights in trained}
        self._learning_rate = learning_rate
        self._l2 = l2
        self._decoupled = decoupled
        self._lr_scales = lr_scales or {}
        self._steps = torch.zeros(())
        self._unmeasured: set[Tensor] = set()

    def gradient_sizes(self) -> dict[Tensor, Tensor]:
        """The mean square of recent gradients, for each row of each of the weights."""
        correction = 1 - _SQUARES_DECAY ** max(1, float(self._steps))
        return {
            weights: (squares.flatten(1).mean(1).nan_to_num() if squares.dim() > 1 else squares) / correction
            for weights, (_, squares) in self._moments.items()
        }

    def carry_on(self, sizes: Mapping[Tensor, Tensor]) -> None:
        """Takes over an earlier training's `gradient_sizes`. Weights that have none take their first gradient's.

        Started afresh, Adam moves every row at full speed, however faint its gradient. An item that a short training
        meets only as a negative would be pushed away as fast as the new ones are learned.
        """
        self._steps.fill_(_SETTLED_STEPS)
        self._unmeasured = self._moments.keys() - sizes.keys()
        for weights in self._moments.keys() & sizes.keys():
            _, squares = self._moments[weights]
            by_row = sizes[weights]
            squares.copy_(by_row.view(by_row.shape + (1,) * (squares.dim() - 1)))

    def step(self, loss: Callable[[], Tensor], lr_scale: float) -> float:
        value = loss()
        torch.autograd.backward(value)
        value = average_gradients(list(self._moments), value)
        with torch.no_grad():
            dense: defaultdict[float, list[tuple[Tensor, ...]]] = defaultdict(list)
            for weights, moments in self._moments.items():
                gradient = weights.grad
                weights.grad = None
                if gradient is not None and weights in self._unmeasured:
                    self._measure(weights, gradient)
                weights_lr_scale = lr_scale * self._lr_scales.get(weights, 1.0)
                if gradient is not None and gradient.is_sparse:
                    self._update_rows((weights, *moments), gradient, weights_lr_scale)
                elif gradient is not None:
                    dense[weights_lr_scale].append((weights, *moments, gradient.contiguous()))
            for weights_lr_scale, groups in dense.items():
                self._update(groups, weights_lr_scale)
        self._steps += 1
        return value.item()

    def state(self) -> dict[str, Tensor]:
        moments = (moment for pair in self._moments.values() for moment in pair)
        return {"steps": self._steps} | {str(number): moment for number, moment in enumerate(moments)}

    def _measure(self, weights: Tensor, gradient: Tensor) -> None:
        _, squares = self._moments[weights]
        values = gradient._values() if gradient.is_sparse else gradient
        squares.fill_(values.square().sum() / max(1, weights.numel()))
        self._unmeasured.remove(weights)

    def _update_rows(self, tables: tuple[Tensor, ...], gradient: Tensor, lr_scale: float) -> None:
        if not (gradient._indices()[0].diff() > 0).all():
            gradient = gradient.coalesce()
        rows = gradient._indices()[0]
        parts = [table.index_select(0, rows) for table in tables]
        self._update([(*parts, gradient._values().contiguous())], lr_scale)
        for table, part in zip(tables, parts, strict=True):
            _put_rows(table, rows, part)

    def _update(self, groups: list[tuple[Tensor, ...]], lr_scale: float) -> None:
        weights, means, squares, gradients = map(list, zip(*groups, strict=True))
        steps = list(torch.full((len(weights),), float(self._steps), device=weights[0].device))
        adam(
            weights, gradients, means, squares, [], steps, fused=True, lr=self._learning_rate * lr_scale,
            beta1=0.9, beta2=_SQUARES_DECAY, eps=1e-8, weight_decay=self._l2, decoupled_weight_decay=self._decoupled,
            amsgrad=False, maximize=False,
        )  # fmt: skip


def _put_rows(table: Tensor, rows: Tensor, values: Tensor) -> None:
    if table.is_cpu:
        # NumPy copies whole rows, and PyTorch one number at a time.
        table.detach().numpy()[rows.numpy()] = values.numpy()
    else:
        table.index_copy_(0, rows, values)


class LBFGS:
    """SciPy's L-BFGS-B, started afresh at each step for a few iterations. Forgetting the curvature regularises."""

    def __init__(self, parameters: Iterable[Tensor], iterations: int) -> None:
        self._parameters = list(parameters)
        self._iterations = iterations

    def step(self, loss: Callable[[], Tensor], lr_scale: float) -> float:
        from scipy.optimize import minimize

        def evaluate(point: Floats) -> tuple[float, Floats]:
            self._move_to(point)
            value = loss()
            gradients = torch.autograd.grad(value, self._parameters, materialize_grads=True)
            return value.item(), _flat(gradients)

        result = minimize(
            evaluate, _flat(self._parameters), method="L-BFGS-B", jac=True, options={"maxiter": self._iterations}
        )
        self._move_to(result.x)
        return float(result.fun)

    def state(self) -> dict[str, Tensor]:
        return {}

    @torch.no_grad()
    def _move_to(self, point: Floats) -> None:
        parts = torch.from_numpy(point).split([weights.numel() for weights in self._parameters])
        for weights, part in zip(self._parameters, parts, strict=True):
            weights.copy_(part.view(weights.shape))


def _flat(tensors: Iterable[Tensor]) -> Floats:
    return torch.cat([each.detach().flatten() for each in tensors]).cpu().double().numpy()


class RunningAverage:
    """An exponential average of a network's weights. It cancels the noise of a constant learning rate."""

    def __init__(self, network: nn.Module) -> None:
        self._live = network.state_dict()
        self.weights = {name: weights.clone() for name, weights in self._live.items()}
        self._mass = torch.zeros((), dtype=torch.float64)

    def add(self, share: float) -> None:
        """Mixes in the network as it stands. The untrained weights count for nothing."""
        self._mass += share * (1 - self._mass)
        for name, weights in self._live.items():
            self.weights[name].lerp_(weights, share / float(self._mass))

    def state(self) -> dict[str, Tensor]:
        return {"": self._mass, **self.weights}
