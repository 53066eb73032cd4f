"""The small network that puts an ensemble's candidates in order."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from hoplight.data.arrays import Arrays, Floats
from hoplight.ensemble.drift import Drift
from hoplight.ensemble.inference import LIMIT as _LIMIT
from hoplight.ensemble.inference import TrainedRanker
from hoplight.nn.layers import Dense

_WIDTHS = (64, 32)


class MLPRanker(nn.Module):
    """For the inputs `x` of each candidate (`… × F`):

    z = gain · (asinh((x - centre) / spread) - mean)      … × F
    score = w · z + MLP(z)                                …

    The asinh tames counts and similarities with long tails. A missing input is NaN, and counts as average.
    """

    def __init__(self, input_names: Sequence[str]) -> None:
        super().__init__()
        self.input_names = list(input_names)
        width = len(input_names)
        self.centre = nn.Buffer(torch.zeros(width))
        self.spread = nn.Buffer(torch.ones(width))
        self.mean = nn.Buffer(torch.zeros(width))
        self.gain = nn.Buffer(torch.ones(width))
        self.direct = Dense(width, 1)
        self.deep = nn.Sequential(
            Dense(width, _WIDTHS[0]), nn.ReLU(), Dense(*_WIDTHS), nn.ReLU(), Dense(_WIDTHS[1], 1, bias=False)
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

    def without_unused_inputs(self) -> Self:
        """The same function of those inputs alone whose gain is not 0."""
        used = TrainedRanker(self.input_names, self.state()).without_unused_inputs()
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
        """The arrays of its state are its own memory."""
        TrainedRanker(self.input_names, self.state()).follow(name, drift)

    def standardised(self, inputs: Tensor) -> Tensor:
        scaled = (inputs - self.centre) / self.spread
        # PyTorch's own asinh is not vectorised.
        tamed = (scaled.abs() + (scaled.square() + 1).sqrt()).log().copysign(scaled)
        return torch.nan_to_num((tamed - self.mean) * self.gain).clamp(-_LIMIT, _LIMIT)

    def forward(self, standardised: Tensor) -> Tensor:
        scores: Tensor = self.direct(standardised)[..., 0].float() + self.deep(standardised)[..., 0].float()
        return scores

    def score(self, inputs: Floats) -> Floats:
        return TrainedRanker(self.input_names, self.state()).score(inputs)
