"""How a sequence model trains on, in an update."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from torch import Tensor

from hoplight.models.base.neural import NeuralModel
from hoplight.training.loop import Batch, Stage, rise_and_fall, train
from hoplight.training.optimisers import Optimiser
from hoplight.training.run import Run

REPLAY = 3


def train_onwards(
    model: NeuralModel[Any, Any],
    name: str,
    batches: Callable[[np.random.Generator], Sequence[Batch]],
    loss: Callable[[Batch], Tensor],
    optimiser: Optimiser,
    run: Run,
    lr_scale: float = 1.0,
    epochs: int | None = None,
) -> None:
    """By default it has half the fit's epochs, and later updates replay its examples for the rest."""

    def schedule(progress: float) -> float:
        return lr_scale * rise_and_fall(progress)

    epochs = epochs or math.ceil(model.epochs_kept / 2)
    train(model.network, Stage(f"{name} update", batches, loss, optimiser, epochs, schedule=schedule), run)
