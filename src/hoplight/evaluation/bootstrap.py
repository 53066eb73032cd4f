"""Paired bootstrap intervals."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from scipy.stats import rankdata, t

from hoplight.data.arrays import Bools, Floats, Ints

Draws: TypeAlias = Floats
"""A figure on the test set itself, and then on each resample. Two of them subtract to give a paired difference."""

RESAMPLES = 1000
_MOST_BUCKETS = 2000
_FEWEST_BUCKETS = 5


class Bootstrap:
    """Resamples whole units, such as users, and in the same way for every model.

    Many units are first dealt into buckets at random, which keeps the variance and bounds the cost.
    """

    def __init__(self, unit_count: int, seed: int) -> None:
        rng, size = np.random.default_rng(seed), min(unit_count, _MOST_BUCKETS)
        self._buckets = rng.permutation(unit_count) % size
        self._weights = np.vstack([np.ones(size), rng.multinomial(size, np.full(size, 1 / size), RESAMPLES)])

    def mean(self, values: Floats, units: Ints) -> Draws:
        """NaN values are left out."""
        is_given = ~np.isnan(values)
        buckets, size = self._buckets[units[is_given]], self._weights.shape[1]
        counts = np.bincount(buckets, minlength=size)
        with np.errstate(invalid="ignore"):
            draws: Draws = self._weights @ np.bincount(buckets, values[is_given], size) / (self._weights @ counts)
        if np.count_nonzero(counts) < _FEWEST_BUCKETS:
            draws[1:] = np.nan
        return draws

    def pooled_auc(self, scores: Floats, labels: Bools, units: Ints) -> Draws:
        """Resamples each row's share of contests won (DeLong's placements), so that no resample needs a sort."""
        ranks = rankdata(scores)
        clicks, refusals = (
            self.mean((ranks[side] - rankdata(scores[side])) / max(1, (~side).sum()), units[side])
            for side in (labels, ~labels)
        )
        return np.asarray(clicks + refusals[0] - refusals)


def gain_over(real: Draws, controls: Sequence[Draws]) -> Draws:
    """`real` less the controls' mean. Where they differ among themselves, its interval widens to that of one more."""
    gain, count = np.mean([real - one for one in controls], axis=0), len(controls)
    _, low, high = interval(gain)
    if count == 1 or low is None or high is None or high == low:
        return np.asarray(gain)
    spread = np.std([one[0] for one in controls], ddof=1) * np.sqrt(1 + 1 / count)
    return np.asarray(gain[0] + (gain - gain[0]) * max(1, 2 * t.ppf(0.975, count - 1) * spread / (high - low)))


def interval(draws: Draws) -> tuple[float | None, float | None, float | None]:
    """The figure and the ends of its 95% interval, each None where there is too little to go by."""
    resampled = draws[1:][~np.isnan(draws[1:])]
    low, high = np.quantile(resampled, [0.025, 0.975]).tolist() if len(resampled) else (None, None)
    return None if np.isnan(draws[0]) else float(draws[0]), low, high
