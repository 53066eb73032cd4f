"""What belongs to one training run rather than to a model's settings."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from hoplight.console import Reporter

if TYPE_CHECKING:
    from hoplight.training.checkpoints import Checkpoints


@dataclass(frozen=True)
class Epoch:
    """A point of the learning curve."""

    stage: str
    epoch: int
    loss: float
    validation: float | None
    seconds: float


@dataclass(frozen=True)
class GradientMemory:
    """Where each stage leaves its optimiser's `gradient_sizes`. In an update, stages also start from them."""

    sizes: dict[Any, Any]
    """From weights to their sizes. Both are tensors, but baselines import this module and do without PyTorch."""
    is_update: bool


@dataclass(frozen=True)
class Run:
    """`validate` measures the model as it stands on held-out data; higher is better. It is None without such data."""

    rng: np.random.Generator
    reporter: Reporter = field(default_factory=lambda: Reporter(quiet=True))
    deadline: float = math.inf
    validate: Callable[[], float] | None = None
    curve: list[Epoch] = field(default_factory=list)
    checkpoints: "Checkpoints | None" = None
    memory: GradientMemory | None = None
    is_end_of_fit: bool = False
    """Whether what an update learns is the part that `fit` held out, and no further update is to follow."""

    @property
    def out_of_time(self) -> bool:
        return bool(time.monotonic() > self.deadline)  # A checkpoint's JSON takes no NumPy truth value.

    def choose(
        self, values: Sequence[float], apply: Callable[[float], None], otherwise: float, tie: float = 0.0
    ) -> None:
        """Applies the first value whose validation is within `tie` of the best."""
        if self.validate is None:
            return apply(otherwise)
        scores = np.zeros(len(values))
        for place, value in enumerate(values):
            apply(value)
            scores[place] = self.validate()
        return apply(values[int(np.argmax(scores >= scores.max() - tie))])

    def within(self, share: float) -> "Run":
        """The same run, with this share of the time that is left."""
        now = time.monotonic()
        return replace(self, deadline=now + share * (self.deadline - now))
