"""The training loop. It owns the stopping rule, the time budget, diverging losses and progress."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Generic, TypeVar
from weakref import WeakKeyDictionary, WeakMethod

import numpy as np
from torch import Tensor, nn

from hoplight.errors import HoplightError
from hoplight.training.optimisers import Optimiser, RunningAverage
from hoplight.training.run import Epoch, Run

Batch = TypeVar("Batch")

_SNAPSHOTS_PER_EPOCH = 16
_DIVERGED_FACTOR = 1000
_NOTICEABLE_GAIN = 0.002
_LISTENERS: WeakKeyDictionary[nn.Module, "WeakMethod[Callable[[], None]]"] = WeakKeyDictionary()


@dataclass(frozen=True)
class Stage(Generic[Batch]):
    """One phase of training, such as pre-training or fine-tuning.

    `batches` draws one epoch. With `patience`, the stage ends once that many epochs have brought no noticeable gain
    on validation, and keeps its best weights. With `averaging`, it judges and keeps the weights' running average over
    about that many epochs. `schedule` scales the learning rate by the share of the stage, or of its time, that is gone.
    """

    name: str
    batches: Callable[[np.random.Generator], Sequence[Batch]]
    loss: Callable[[Batch], Tensor]
    optimiser: Optimiser
    epochs: int
    patience: int | None = None
    averaging: float = 0.0
    schedule: Callable[[float], float] = lambda progress: 1.0
    noticeable_gain: float = _NOTICEABLE_GAIN


def train(network: nn.Module, stage: Stage[Batch], run: Run) -> int:
    """Trains `network` in place, and gives the number of epochs behind the weights that it kept."""
    steps = _Steps(network, stage, run)
    best, best_score, best_epoch, epoch = None, -math.inf, 0, 0
    mark, last_gain_epoch = -math.inf, 0
    for epoch in range(1, stage.epochs + 1):
        started, score = time.monotonic(), None
        loss = steps.run_epoch(epoch)
        seconds = time.monotonic() - started
        if run.validate is not None and stage.patience is not None:
            with _wearing(network, steps.average):
                score = run.validate()
            if score - mark > stage.noticeable_gain * abs(score):
                mark, last_gain_epoch = score, epoch
            if score > best_score:
                best, best_score, best_epoch = _copy(steps.average or network.state_dict()), score, epoch
        run.curve.append(Epoch(stage.name, epoch, loss, None if score is None else abs(score), seconds))
        validation = "" if score is None else f", validation {abs(score):.4f}"
        run.reporter.say(f"{stage.name}, epoch {epoch}: loss {loss:.4f}{validation} ({seconds:.1f} s)")
        if run.out_of_time:
            run.reporter.say(f"{stage.name} stopped at the time budget.")
            break
        if best is not None and epoch - last_gain_epoch == stage.patience:
            break
    if kept := best or steps.average:
        network.load_state_dict(kept)
    return best_epoch or epoch


class _Steps(Generic[Batch]):
    """The optimiser's progress through one stage."""

    def __init__(self, network: nn.Module, stage: Stage[Batch], run: Run) -> None:
        self._network, self._stage, self._run = network, stage, run
        self._average = RunningAverage(network) if stage.averaging else None
        self._count, self._loss_limit, self._started = 0, math.inf, time.monotonic()

    @property
    def average(self) -> dict[str, Tensor] | None:
        return None if self._average is None else self._average.weights

    def run_epoch(self, epoch: int) -> float:
        stage, losses = self._stage, []
        batches = stage.batches(self._run.rng)
        # An average costs the size of the catalogue, so it is not taken at every step.
        interval = max(1, len(batches) // _SNAPSHOTS_PER_EPOCH)
        self._network.train()
        with self._run.reporter.progress(f"{stage.name}, epoch {epoch}", len(batches)) as advance:
            for number, batch in enumerate(batches):
                losses.append(self._step(batch, (epoch - 1 + (number + 0.5) / len(batches)) / stage.epochs))
                advance(1)
                if self._average is not None and number % interval == 0:
                    self._average.add(1 - math.exp(-interval / len(batches) / stage.averaging))
                if self._run.out_of_time:
                    break
        self._network.eval()
        _changed(self._network)
        if not all(weights.isfinite().all() for weights in self._network.parameters()):
            raise self._diverged("a weight is no longer finite")
        return sum(losses) / max(1, len(losses))

    def _step(self, batch: Batch, progress: float) -> float:
        time_gone = (time.monotonic() - self._started) / max(1e-9, self._run.deadline - self._started)
        pace = self._stage.schedule(min(1.0, max(progress, time_gone)))
        loss = self._stage.optimiser.step(partial(self._stage.loss, batch), pace)
        self._count += 1
        if not abs(loss) < self._loss_limit:
            raise self._diverged(f"the loss is {loss:.3g}")
        if self._count == 1:
            self._loss_limit = _DIVERGED_FACTOR * max(1.0, abs(loss))
        return loss

    def _diverged(self, symptom: str) -> HoplightError:
        return HoplightError(
            f"{self._stage.name} diverged at step {self._count}: {symptom}. Set a lower `learning_rate`."
        )


def on_change(network: nn.Module, react: Callable[[], None]) -> None:
    """Has the method `react` called after each epoch, and whenever other weights are loaded."""
    _LISTENERS[network] = WeakMethod(react)
    network.register_load_state_dict_post_hook(lambda module, _: _changed(module))  # type: ignore[no-untyped-call]


def _changed(network: nn.Module) -> None:
    if network in _LISTENERS and (react := _LISTENERS[network]()):
        react()


def rise_and_fall(progress: float) -> float:
    """A schedule that climbs over the first tenth, and then falls to zero in a straight line."""
    return min(progress / 0.1, (1 - progress) / 0.9)


def in_batches(order: np.ndarray, size: int) -> list[np.ndarray]:
    """`order` cut into batches of at most `size`, and of nearly equal length."""
    return np.array_split(order, -(-len(order) // size)) if len(order) else []


def _copy(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name: tensor.clone() for name, tensor in weights.items()}


@contextmanager
def _wearing(network: nn.Module, weights: dict[str, Tensor] | None) -> Iterator[None]:
    if weights is None:
        yield
        return
    own = _copy(network.state_dict())
    network.load_state_dict(weights)
    yield
    network.load_state_dict(own)
