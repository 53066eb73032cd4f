"""Intervals from random halves of the test's units, such as its users.

The means of random halves spread as the bootstrap's do. Unlike the bootstrap's, their quantiles invert the paired
sign-flip test (Hartigan's typical values), so the error rate of a comparison holds for a handful of users too.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.stats import norm, rankdata, t

from hoplight.data.arrays import Bools, Floats, Ints

ERROR_RATE = 0.05
HALVES = 9999
_MOST_BUCKETS = 500


class Interval(NamedTuple):
    """A figure and the ends of its interval, each None where there is too little to go by."""

    value: float | None
    low: float | None
    high: float | None

    @property
    def sign(self) -> int:
        """1 or -1 where the whole interval lies on one side of zero, else 0."""
        if self.low is None or self.high is None or self.low <= 0 <= self.high:
            return 0
        return 1 if self.low > 0 else -1


@dataclass(frozen=True)
class Estimate:
    """A figure on the whole test set, and on each random half. A half with no rows gives NaN.

    Two estimates from one `Resampler` subtract to give their paired difference.

    Attributes:
        lows, highs: `halves`, had the test held one more row, as low or as high as rows can be. Without that row, a few
            users who all score 0 would prove that the metric is 0.
    """

    value: float
    halves: Floats
    lows: Floats
    highs: Floats

    @classmethod
    def of(cls, value: float, halves: Floats) -> "Estimate":
        return cls(float(value), halves, halves, halves)

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate.of(self.value - other.value, self.halves - other.halves)

    def sqrt(self) -> "Estimate":
        return Estimate(float(np.sqrt(self.value)), np.sqrt(self.halves), np.sqrt(self.lows), np.sqrt(self.highs))

    def interval(self, comparisons: int = 1) -> Interval:
        """An interval such that `comparisons` of them all hold the truth 95 times in 100 (Bonferroni)."""
        if np.isnan(self.value):
            return Interval(None, None, None)
        tail = ERROR_RATE / 2 / max(1, comparisons)
        low = _lower_end(self.value, self.lows, tail)
        high = -_lower_end(-self.value, -self.highs, tail)
        return Interval(self.value, low, high) if np.isfinite([low, high]).all() else Interval(self.value, None, None)


def _lower_end(value: float, halves: Floats, tail: float) -> float:
    ordered = np.sort(np.where(np.isnan(halves), -np.inf, halves))
    resolution = 1 / (len(halves) + 1)
    if tail >= resolution:
        return float(ordered[int(tail / resolution + 1e-9) - 1])
    # No half lies that far out, so the lowest is carried on as a normal tail would go.
    return float(value + (ordered[0] - value) * norm.isf(tail) / norm.isf(resolution))


class Resampler:
    """Takes whole units into each half, and the same ones for every model.

    Many units are first dealt into buckets at random, which keeps the variance and bounds the cost.
    """

    def __init__(self, unit_count: int, seed: int) -> None:
        rng = np.random.default_rng(seed)
        self._bucket_count = min(unit_count, _MOST_BUCKETS)
        self._buckets = rng.permutation(unit_count) % self._bucket_count
        self._is_in_half = rng.integers(2, size=(HALVES, self._bucket_count), dtype=np.int8).astype(np.float64)
        self._uniform = rng.random(HALVES)

    def mean(self, values: Floats, units: Ints) -> Estimate:
        """The mean of values that are 0 or more, and as a rule at most 1. NaN values are left out."""
        is_given = ~np.isnan(values)
        given = values[is_given]
        buckets = self._buckets[units[is_given]]
        sums = self._is_in_half @ np.bincount(buckets, given, self._bucket_count)
        counts = self._is_in_half @ np.bincount(buckets, minlength=self._bucket_count)
        with np.errstate(invalid="ignore"):
            estimate = Estimate.of(given.mean() if len(given) else np.nan, sums / counts)
        return self._with_extreme_row(estimate, len(given), given.max(initial=1.0))

    def pooled_auc(self, scores: Floats, labels: Bools, units: Ints) -> Estimate:
        """Resamples each row's share of contests won (DeLong's placements), so that no half needs a sort."""
        ranks = rankdata(scores)
        clicks, refusals = (
            self.mean((ranks[side] - rankdata(scores[side])) / max(1, (~side).sum()), units[side])
            for side in (labels, ~labels)
        )
        halves = clicks.halves + refusals.value - refusals.halves
        auc = Estimate.of(np.nan if np.isnan(refusals.value) else clicks.value, halves)
        widened = self._with_extreme_row(auc, int(min(labels.sum(), (~labels).sum())), 1.0)
        return replace(widened, lows=widened.lows.clip(0, 1), highs=widened.highs.clip(0, 1))

    def _with_extreme_row(self, estimate: Estimate, rows: int, highest: float) -> Estimate:
        """The row's weight is Beta(1, rows), which gives Clopper and Pearson's interval where every value is 0."""
        weight = 1 - self._uniform ** (1 / max(1, rows))
        lows = estimate.halves * (1 - weight)
        return replace(estimate, lows=lows, highs=lows + weight * highest)


def gain_over(real: Estimate, controls: Sequence[Estimate]) -> Estimate:
    """`real` less the controls' mean. Where they differ among themselves, its interval widens to that of one more."""
    values = [control.value for control in controls]
    gain = real - Estimate.of(float(np.mean(values)), np.mean([control.halves for control in controls], axis=0))
    _, low, high = gain.interval()
    count = len(controls)
    if count == 1 or low is None or high is None or high == low:
        return gain
    spread = np.std(values, ddof=1) * np.sqrt(1 + 1 / count)
    widening = max(1, 2 * t.isf(ERROR_RATE / 2, count - 1) * spread / (high - low))
    return Estimate.of(gain.value, gain.value + (gain.halves - gain.value) * widening)
