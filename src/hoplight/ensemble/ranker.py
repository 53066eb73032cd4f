"""The small network that puts an ensemble's candidates in order."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from hoplight.data.arrays import Arrays, Floats
from hoplight.ensemble.drift import Drift
from hoplight.ensemble.inference import LIMIT as _LIMIT
from hoplight.ensemble.inference import TrainedRanker, logits
from hoplight.nn.layers import Dense

_WIDTHS = (64, 32)


class MLPRanker(nn.Module):
    """The weights of a `TrainedRanker`, as PyTorch trains them. `inference.py` has the equations."""

    def __init__(self, input_names: Sequence[str]) -> None:
        super().__init__()
        self.input_names = list(input_names)
        width = len(input_names)
        self.centre = nn.Buffer(torch.zeros(width))
        self.spread = nn.Buffer(torch.ones(width))
        self.mean = nn.Buffer(torch.zeros(width))
        self.gain = nn.Buffer(torch.ones(width))
        self.direct = Dense(width, 1)
        # Saved rankers know the layers by these names.
        self.deep = nn.ModuleDict(
            {"0": Dense(width, _WIDTHS[0]), "2": Dense(*_WIDTHS), "4": Dense(_WIDTHS[1], 1, bias=False)}
        )
        nn.init.zeros_(self.direct.weight)
        nn.init.zeros_(self.deep.get_parameter("4.weight"))

    @classmethod
    def restored(cls, input_names: Sequence[str], state: Arrays) -> Self:
        with torch.random.fork_rng(devices=[]):
            ranker = cls(input_names).eval()
        ranker.load_state_dict({name: torch.from_numpy(array) for name, array in state.items()})
        return ranker

    def state(self) -> Arrays:
        return {name: weights.numpy() for name, weights in self.state_dict().items()}

    def as_arrays(self) -> TrainedRanker:
        """It shares this one's memory."""
        return TrainedRanker(self.input_names, self.state())

    def without_unused_inputs(self) -> Self:
        """The same function of those inputs alone whose gain is not 0."""
        used = self.as_arrays().without_unused_inputs()
        return self.restored(used.input_names, used.weights)

    def measure(self, sample: Floats) -> None:
        """Sets the scaling from a sample of inputs, `rows × F`. An input that never varies gets no gain."""
        for column, values in enumerate(sample.T):
            values = values[~np.isnan(values)].astype(np.float64)
            centre = np.median(values) if len(values) else 0.0
            gaps = np.abs(values - centre)
            if not (gaps > 1e-9).any():
                self.gain[column] = 0
                continue
            spread = 2 * np.median(gaps[gaps > 1e-9])
            tamed = np.arcsinh((values - centre) / spread)
            self.centre[column] = centre
            self.spread[column] = spread
            self.mean[column] = tamed.mean()
            # An input that is mostly 0 varies little, and its largest values must not all end at the limit.
            largest = np.quantile(np.abs(tamed[gaps > 1e-9]), 0.999)
            self.gain[column] = 1 / max(tamed.std(), largest / _LIMIT, 0.1)

    def follow(self, name: str, drift: Drift) -> None:
        self.as_arrays().follow(name, drift)

    def forward(self, standardised: Tensor) -> Tensor:
        scores: Tensor = logits(
            standardised,
            rectified=lambda layer, inputs: self.get_submodule(layer)(inputs).relu(),
            summed=lambda layer, inputs: self.get_submodule(layer)(inputs)[..., 0].float(),
        )
        return scores

    def score(self, inputs: Floats) -> Floats:
        return self.as_arrays().score(inputs)
