"""The ranker's equations, and a trained one as plain arrays, which is quicker than PyTorch and does not import it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from hoplight.data.arrays import Arrays, Floats
from hoplight.data.kernels import float_kernel, kernel
from hoplight.ensemble.drift import Drift

T = TypeVar("T")

LIMIT = 8
"""Of a standardised input."""
_CANDIDATES_AT_ONCE = 512
# Along its last axis, each of these has a value for each input.
_BY_INPUT = ("centre", "spread", "mean", "gain", "direct.weight", "deep.0.weight")
_MANTISSA_BITS = 23
_BITS_OF_LEAST_MANTISSA = np.float32(0.5**0.5).view(np.int32)
_NEAR_0 = np.linspace(0.5**0.5, 2**0.5, 100) - 1
_LOG_SERIES = tuple(np.polyfit(_NEAR_0, np.log1p(_NEAR_0) / _NEAR_0, 8).astype(np.float32))
"""`log(1 + x) / x` to a float's precision, from the highest power down."""


def logits(standardised: T, rectified: Callable[[str, T], T], summed: Callable[[str, T], Any]) -> Any:
    """`w · z + MLP(z)`, for tensors in training and for arrays in serving.

    Both functions apply a layer by its name: `rectified` with a ReLU after it, and `summed` one with a single output.
    """
    hidden = rectified("deep.2", rectified("deep.0", standardised))
    return summed("direct", standardised) + summed("deep.4", hidden)


@dataclass(eq=False)
class TrainedRanker:
    """For the inputs `x` of each candidate (`… × F`):

    z = gain · (asinh((x - centre) / spread) - mean)      … × F
    score = logits(z)                                     …

    The asinh tames counts and similarities with long tails. A missing input is NaN, and counts as average.
    """

    input_names: list[str]
    weights: Arrays

    def score(self, inputs: Floats) -> Floats:
        """From `… × F`. It is quickest if each input's values lie side by side in memory."""
        by_input = _by_input(inputs)
        scores = np.empty(by_input.shape[1], np.float32)
        for start in range(0, len(scores), _CANDIDATES_AT_ONCE):
            standardised = self._standardised(by_input, start)
            scores[start : start + _CANDIDATES_AT_ONCE] = logits(standardised, self._rectified, self._summed)
        return scores.reshape(inputs.shape[:-1])

    def standardised(self, inputs: Floats) -> Floats:
        """`z`, from `rows × F`."""
        standardised = np.empty(inputs.shape, np.float32)
        for start in range(0, len(inputs), _CANDIDATES_AT_ONCE):
            rows = slice(start, start + _CANDIDATES_AT_ONCE)
            standardised[rows] = self._standardised(_by_input(inputs[rows]), 0).T
        return standardised

    def _standardised(self, by_input: Floats, start: int) -> Floats:
        weights = self.weights
        standardised = np.empty((len(by_input), min(_CANDIDATES_AT_ONCE, by_input.shape[1] - start)), np.float32)
        scaling = weights["centre"], weights["spread"], weights["mean"], weights["gain"]
        _standardise(by_input, start, *scaling, standardised)
        return standardised

    def _rectified(self, layer: str, inputs: Floats) -> Floats:
        outputs = np.asarray(self.weights[f"{layer}.weight"] @ inputs)
        _add_and_rectify(outputs, self.weights[f"{layer}.bias"])
        return outputs

    def _summed(self, layer: str, inputs: Floats) -> Floats:
        return np.asarray(self.weights[f"{layer}.weight"][0] @ inputs + self.weights.get(f"{layer}.bias", 0))

    def without_unused_inputs(self) -> "TrainedRanker":
        """The same function of those inputs alone whose gain is not 0."""
        used = np.flatnonzero(self.weights["gain"])
        weights = {name: one.take(used, axis=-1) if name in _BY_INPUT else one for name, one in self.weights.items()}
        return TrainedRanker([self.input_names[place] for place in used], weights)

    def follow(self, name: str, drift: Drift) -> None:
        if name in self.input_names:
            column = self.input_names.index(name)
            self.weights["centre"][column] = drift.gain * self.weights["centre"][column] + drift.shift
            self.weights["spread"][column] *= drift.gain

    def state(self) -> Arrays:
        return self.weights


def _by_input(inputs: Floats) -> Floats:
    return np.ascontiguousarray(inputs.reshape(-1, inputs.shape[-1]).T, np.float32)


@float_kernel
def _standardise(
    inputs: Floats, start: int, centres: Floats, spreads: Floats, means: Floats, gains: Floats, standardised: Floats
) -> None:
    limit = np.float32(LIMIT)
    for row in range(len(standardised)):
        centre, factor, mean, gain = centres[row], np.float32(1) / spreads[row], means[row], gains[row]
        given, values = inputs[row, start:], standardised[row]
        for at in range(len(values)):
            scaled = (given[at] - centre) * factor
            asinh = np.copysign(_log(np.abs(scaled) + np.sqrt(scaled * scaled + np.float32(1))), scaled)
            values[at] = np.float32(0) if np.isnan(scaled) else np.fmin(np.fmax((asinh - mean) * gain, -limit), limit)


@float_kernel
def _log(value: np.float32) -> np.float32:
    """`e · log 2 + log m`, for `value = m · 2^e` with `m` near 1. Unlike numba's, it runs on vector instructions."""
    bits = np.float32(value).view(np.int32)
    exponent = np.int32(bits - _BITS_OF_LEAST_MANTISSA) >> _MANTISSA_BITS
    rest = np.int32(bits - (exponent << _MANTISSA_BITS)).view(np.float32) - np.float32(1)
    series = np.float32(0)
    for coefficient in _LOG_SERIES:
        series = series * rest + coefficient
    return np.float32(np.float32(np.int32(exponent)) * np.float32(np.log(2)) + series * rest)


@kernel
def _add_and_rectify(hidden: Floats, biases: Floats) -> None:
    for row in range(len(hidden)):
        bias, values = biases[row], hidden[row]
        for at in range(len(values)):
            values[at] = np.fmax(values[at] + bias, np.float32(0))
