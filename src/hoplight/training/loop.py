"""The training loop. It owns the stopping rule, the time budget, checkpoints, diverging losses and progress."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any, Generic, TypeVar
from weakref import WeakKeyDictionary, WeakMethod

import numpy as np
from torch import Tensor, nn

from hoplight.errors import HoplightError
from hoplight.training import distributed
from hoplight.training.devices import random_states, set_random_states
from hoplight.training.optimisers import Adam, Optimiser, RunningAverage
from hoplight.training.run import Epoch, Run

Batch = TypeVar("Batch")

_SNAPSHOTS_PER_EPOCH = 16
_DIVERGED_FACTOR = 30
_LISTENERS: WeakKeyDictionary[nn.Module, "WeakMethod[Callable[[], None]]"] = WeakKeyDictionary()


@dataclass(frozen=True)
class Stage(Generic[Batch]):
    """One phase of training, such as pre-training or fine-tuning.

    `batches` draws one epoch, and `last_batches` the last one if that differs. With `patience`, the stage ends once
    that many epochs have brought no noticeable gain on validation, and keeps its best weights. With `averaging`, it
    judges and keeps the weights' running average over about that many epochs. `schedule` scales the learning rate by
    the share of the stage, or of its time, that is gone. With `tolerance`, later weights count as the best unless they
    validate worse than the best by that share, so that noise does not throw away the end of a schedule.
    """

    name: str
    batches: Callable[[np.random.Generator], Sequence[Batch]]
    loss: Callable[[Batch], Tensor]
    optimiser: Optimiser
    epochs: int
    patience: int | None = None
    averaging: float = 0.0
    schedule: Callable[[float], float] = lambda progress: 1.0
    noticeable_gain: float = 0.002
    tolerance: float = 0.0
    last_batches: Callable[[np.random.Generator], Sequence[Batch]] | None = None


@dataclass
class _Progress:
    """How far a stage has come. The last gain is the last noticeable one on validation."""

    epoch: int = 0
    steps: int = 0
    loss_limit: float = math.inf
    best_epoch: int = 0
    best_score: float = -math.inf
    last_gain_epoch: int = 0
    last_gain_score: float = -math.inf
    is_done: bool = False
    curve: list[dict[str, Any]] = field(default_factory=list)


def train(network: nn.Module, stage: Stage[Batch], run: Run) -> int:
    """Trains `network` in place, and gives the number of epochs behind the weights that it kept."""
    return _Training(network, stage, run).finish()


class _Training(Generic[Batch]):
    def __init__(self, network: nn.Module, stage: Stage[Batch], run: Run) -> None:
        distributed.broadcast(list(network.state_dict().values()))
        self._network = network
        self._stage = stage
        self._run = run
        self._device = next(network.parameters()).device
        self._average = RunningAverage(network) if stage.averaging else None
        self._best: dict[str, Tensor] = {}
        self._gradient_sizes: dict[Tensor, Tensor] = {}
        self._progress = _Progress()
        self._started = time.monotonic()
        self._number = run.checkpoints.next_stage() if run.checkpoints else 0

    def finish(self) -> int:
        self._recall_gradient_sizes()
        self._resume()
        while not self._progress.is_done:
            self._epoch()
            if self._progress.is_done:
                self._keep_best()
                self._remember_gradient_sizes()
            self._checkpoint()
        self._run.curve.extend(Epoch(**point) for point in self._progress.curve)
        return self._progress.best_epoch or self._progress.epoch

    def _recall_gradient_sizes(self) -> None:
        memory = self._run.memory
        if memory is not None and memory.is_update and isinstance(self._stage.optimiser, Adam):
            self._stage.optimiser.carry_on(memory.sizes)

    def _remember_gradient_sizes(self) -> None:
        if self._run.memory is not None and isinstance(self._stage.optimiser, Adam):
            self._gradient_sizes = self._stage.optimiser.gradient_sizes()
            self._run.memory.sizes.update(self._gradient_sizes)

    def _keep_best(self) -> None:
        # Loading makes a model forget its item vectors, so it is spared where the weights are in place.
        if self._average is not None:
            self._network.load_state_dict(self._best or self._average.weights)
        elif self._best and self._progress.best_epoch < self._progress.epoch:
            self._network.load_state_dict(self._best)

    def _epoch(self) -> None:
        stage = self._stage
        run = self._run
        progress = self._progress
        progress.epoch += 1
        started = time.monotonic()
        loss = self._take_steps()
        seconds = time.monotonic() - started
        score = self._validate()
        # An error is negated so that higher is better, and is shown without its sign.
        shown = None if score is None else abs(score)
        progress.curve.append(asdict(Epoch(stage.name, progress.epoch, loss, shown, seconds)))
        validation = "" if shown is None else f", validation {shown:.4f}"
        run.reporter.say(f"{stage.name}, epoch {progress.epoch}: loss {loss:.4f}{validation} ({seconds:.1f} s)")
        if run.out_of_time:
            run.reporter.say(f"{stage.name} stopped at the time budget.")
        has_stalled = score is not None and progress.epoch - progress.last_gain_epoch == stage.patience
        progress.is_done = run.out_of_time or has_stalled or progress.epoch >= stage.epochs

    def _validate(self) -> float | None:
        if self._run.validate is None or self._stage.patience is None:
            return None
        progress = self._progress
        averaged = self._average.weights if self._average else None
        with _with_weights(self._network, averaged):
            score = distributed.agreed(self._run.validate())
        if score - progress.last_gain_score > self._stage.noticeable_gain * abs(score):
            progress.last_gain_score = score
            progress.last_gain_epoch = progress.epoch
        if score + self._stage.tolerance * abs(score) > progress.best_score:
            self._best = _copy(averaged or self._network.state_dict())
            progress.best_score = max(score, progress.best_score)
            progress.best_epoch = progress.epoch
        return score

    def _take_steps(self) -> float:
        stage = self._stage
        epoch = self._progress.epoch
        losses = []
        draw = stage.last_batches if stage.last_batches and epoch == stage.epochs else stage.batches
        batches = distributed.share_of(draw(self._run.rng))
        # An average costs the size of the catalogue, so it is not taken at every step.
        interval = max(1, len(batches) // _SNAPSHOTS_PER_EPOCH)
        self._network.train()
        with (
            _separate_draws(self._run.rng),
            self._run.reporter.progress(f"{stage.name}, epoch {epoch}", len(batches)) as advance,
        ):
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
        lr_scale = self._stage.schedule(min(1.0, max(progress, time_gone)))
        loss = self._stage.optimiser.step(partial(self._stage.loss, batch), lr_scale)
        self._progress.steps += 1
        if not abs(loss) < self._progress.loss_limit:
            raise self._diverged(f"the loss is {loss:.3g}")
        if self._progress.steps == 1:
            self._progress.loss_limit = _DIVERGED_FACTOR * max(1.0, abs(loss))
        return loss

    def _diverged(self, symptom: str) -> HoplightError:
        return HoplightError(
            f"{self._stage.name} diverged at step {self._progress.steps}: {symptom}. Set a lower `learning_rate`."
        )

    def _tensors(self) -> dict[str, Tensor]:
        """Views of all that training changes. Once it is done, only the network and its gradients' sizes matter."""
        sizes = {str(number): by_row for number, by_row in enumerate(self._gradient_sizes.values())}
        parts = {"network": self._network.state_dict(), "gradient sizes": sizes}
        if not self._progress.is_done:
            parts |= {
                "best": self._best,
                "optimiser": self._stage.optimiser.state(),
                "average": self._average.state() if self._average else {},
            }
        return {f"{part}/{name}": tensor for part, tensors in parts.items() for name, tensor in tensors.items()}

    def _checkpoint(self) -> None:
        checkpoints = self._run.checkpoints
        if checkpoints is not None and checkpoints.is_due(self._number, self._progress.is_done):
            facts = {
                "name": self._stage.name,
                "progress": asdict(self._progress),
                "rng": self._run.rng.bit_generator.state,
            }
            checkpoints.write(self._number, self._tensors() | random_states(self._device), facts)

    def _resume(self) -> None:
        checkpoint = self._run.checkpoints.read(self._number) if self._run.checkpoints else None
        if checkpoint is None:
            return
        tensors, facts = checkpoint
        if facts.get("name") != self._stage.name:
            return
        self._progress = _Progress(**facts["progress"])
        self._best = _copy(self._network.state_dict()) if self._progress.best_epoch else {}
        if self._progress.is_done:
            self._remember_gradient_sizes()  # For the checkpoint to fill.
        for name, tensor in self._tensors().items():
            tensor.copy_(tensors[name])
        self._run.rng.bit_generator.state = facts["rng"]
        set_random_states(self._device, tensors)
        _changed(self._network)
        self._run.reporter.say(f"{self._stage.name} resumes after epoch {self._progress.epoch}.")


def on_change(network: nn.Module, react: Callable[[], None]) -> None:
    """Has the method `react` called after each epoch, and whenever other weights are loaded."""
    _LISTENERS[network] = WeakMethod(react)
    network.register_load_state_dict_post_hook(lambda module, _: _changed(module))


def _changed(network: nn.Module) -> None:
    if network in _LISTENERS and (react := _LISTENERS[network]()):
        react()


def rise_and_fall(progress: float) -> float:
    """A schedule that climbs over the first tenth, and then falls to zero in a straight line."""
    return min(progress / 0.1, (1 - progress) / 0.9)


def linear_decay(progress: float) -> float:
    return 1 - progress


def in_batches(order: np.ndarray, size: int) -> list[np.ndarray]:
    """Nearly equal batches, of which one for each process add up to at most `size`."""
    if not len(order):
        return []
    size_for_each = max(1, size // distributed.size())
    return np.array_split(order, math.ceil(len(order) / size_for_each))


def _copy(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name: tensor.clone() for name, tensor in weights.items()}


@contextmanager
def _with_weights(network: nn.Module, weights: dict[str, Tensor] | None) -> Iterator[None]:
    if weights is None:
        yield
        return
    original = _copy(network.state_dict())
    network.load_state_dict(weights)
    yield
    network.load_state_dict(original)


@contextmanager
def _separate_draws(rng: np.random.Generator) -> Iterator[None]:
    """Within it each process draws its own negatives. Afterwards they draw alike again."""
    if distributed.size() == 1:
        yield
        return
    seed = int(rng.integers(2**62))
    shared = rng.bit_generator.state
    rng.bit_generator.state = np.random.default_rng([seed, distributed.rank()]).bit_generator.state
    yield
    rng.bit_generator.state = shared
