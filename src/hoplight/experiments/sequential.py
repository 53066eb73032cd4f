"""Intervals and tests that hold however often one looks, with the visitor as the unit.

A rate is `Σ outcomes / Σ requests` over visitors, and its variance comes from the delta method. In place of 1.96 stands
Robbins' normal mixture boundary, which a random walk ever crosses with a probability of α at most.
"""

import math
import operator
from collections.abc import Mapping, Sequence
from typing import NamedTuple

ALPHA = 0.05
_SPLIT_ALPHA = 0.001
_MIXTURE_REQUESTS = 600
"""The boundary is lowest at about eight times as many requests, and rises very slowly after that."""
_LEAST_VISITORS = 30
_SPLIT_PRIOR_VISITORS = 100


class Sample(NamedTuple):
    """Sums over visitors, of each one's requests `n` and outcome `y`: `Σ1, Σn, Σn², Σy, Σy², Σyn`."""

    visitors: float
    requests: float
    squared_requests: float
    total: float
    squares: float
    products: float

    @property
    def rate(self) -> float:
        return self.total / self.requests

    @property
    def residual_squares(self) -> float:
        """`Σ (y - rate · n)²`."""
        return max(0.0, self.squares - 2 * self.rate * self.products + self.rate**2 * self.squared_requests)


def boundary(requests: float, alpha: float = ALPHA) -> float:
    """How many standard errors an estimate may stray, either way."""
    time = requests / _MIXTURE_REQUESTS
    return math.sqrt((1 + 1 / time) * (math.log1p(time) - 2 * math.log(alpha)))


def interval(sample: Sample, unit: float = 1.0) -> tuple[float, float]:
    """For the rate. As in Wilson's, the variance grows with the rate, so a count of 0 still has an upper bound.

    `unit` is the size of a typical outcome.
    """
    dispersion = (sample.residual_squares + unit**2) / (max(sample.total, 0) + unit)
    reach = boundary(sample.requests) ** 2 * dispersion / sample.requests
    half_width = math.sqrt(reach * max(sample.rate, 0) + reach**2 / 4)
    return max(0.0, sample.rate + reach / 2 - half_width), sample.rate + reach / 2 + half_width


def winner(samples: Mapping[str, Sample]) -> str | None:
    """The variant that is clearly ahead of every other."""
    if len(samples) < 2 or any(sample.visitors < _LEAST_VISITORS for sample in samples.values()):
        return None
    best = max(samples, key=lambda name: samples[name].rate)
    # Any of the variants might lead by chance, and only one side of the boundary counts for each.
    alpha = 2 * ALPHA / len(samples)
    return best if all(_is_ahead(samples[best], one, alpha) for name, one in samples.items() if name != best) else None


def _is_ahead(first: Sample, second: Sample, alpha: float) -> bool:
    both = Sample(*map(operator.add, first, second))
    of_a_visitor = both.residual_squares / both.visitors
    # A small variant with few outcomes would seem to have almost no variance of its own.
    variance = sum(max(one.residual_squares, of_a_visitor * one.visitors) / one.requests**2 for one in (first, second))
    effective_requests = 4 / (1 / first.requests + 1 / second.requests)
    return first.rate - second.rate > boundary(effective_requests, alpha) * math.sqrt(variance) > 0


def is_split_wrong(visitors: Sequence[float], shares: Sequence[float]) -> bool:
    """By the Bayes factor of a Dirichlet around the shares, which a right split ever takes past 1/α with chance α."""
    if any(count and not share for count, share in zip(visitors, shares, strict=True)):
        return True
    log_factor = math.lgamma(_SPLIT_PRIOR_VISITORS) - math.lgamma(_SPLIT_PRIOR_VISITORS + sum(visitors))
    for count, share in zip(visitors, shares, strict=True):
        if share:
            prior = _SPLIT_PRIOR_VISITORS * share
            log_factor += math.lgamma(prior + count) - math.lgamma(prior) - count * math.log(share)
    return log_factor > -math.log(_SPLIT_ALPHA)
