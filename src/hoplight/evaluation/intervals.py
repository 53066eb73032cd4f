"""A model's metrics with their uncertainty: overall, by how active the user is, and by how popular the item is."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from hoplight.data.arrays import Bools, Ints
from hoplight.data.dataset import Dataset
from hoplight.evaluation.evaluators import EvalResult, ListEvaluator, PairEvaluator
from hoplight.evaluation.resampling import Estimate, Resampler

_ITEMS = "item popularity"
_CALIBRATION_BINS = 10


@dataclass(frozen=True)
class Group:
    """`size` counts its queries, relevant items or rows."""

    by: str
    name: str
    metric: str
    size: int
    estimate: Estimate


@dataclass(frozen=True)
class Bin:
    """What a model expected and what happened. `weight` is what the gap between them counts for in a sum over bins."""

    name: str
    predicted: float
    observed: float
    weight: float


class MetricIntervals(ABC):
    @abstractmethod
    def overall(self, result: EvalResult) -> dict[str, Estimate]: ...

    @abstractmethod
    def groups(self, result: EvalResult) -> Iterator[Group]: ...

    @abstractmethod
    def calibration(self, result: EvalResult) -> Iterator[Bin]: ...


def intervals_for(evaluator: Any, seed: int) -> MetricIntervals:
    return (_ListIntervals if evaluator.task.ranks_items else _PairIntervals)(evaluator, evaluator.train, seed)


def bands(counts: Ints) -> dict[str, tuple[int, float]]:
    """Ranges, each without its upper end: one for 0, and up to three that hold about equally many of the rest."""
    known = counts[counts > 0]
    cuts = np.unique(np.quantile(known, [1 / 3, 2 / 3], method="lower")) + 1 if len(known) else known
    lows = [1, *cuts[cuts <= known.max(initial=0)].tolist()]
    named = {f"{low:,}" if high == low + 1 else f"{low:,} to {high - 1:,}": (low, high) for low, high in pairwise(lows)}
    return {"new": (0, 1), **named, f"{lows[-1]:,} or more": (lows[-1], np.inf)}


def _within(counts: Ints, band: tuple[int, float]) -> Bools:
    return (counts >= band[0]) & (counts < band[1])


def _banded(counts: Ints) -> Iterator[tuple[str, Bools]]:
    return ((name, chosen) for name, band in bands(counts).items() if (chosen := _within(counts, band)).any())


def _row_counts(train: Dataset, column: str, size: int) -> Ints:
    """The training rows of each user or item, and a 0 for the unknown one, -1."""
    codes = train.events.ints(column)
    return np.bincount(codes[codes >= 0], minlength=size + 1)


class _ListIntervals(MetricIntervals):
    def __init__(self, evaluator: ListEvaluator, train: Dataset, seed: int) -> None:
        self._evaluator = evaluator
        self._popularity = _row_counts(train, "item", len(train.catalogue))
        self._units = np.arange(len(evaluator))
        queries = evaluator.queries
        if evaluator.task.starts_from_user:
            self._by = "user activity"
            self._activity = _row_counts(train, "user", len(train.users))[queries.users]
        elif evaluator.task.starts_from_session:
            self._by = "session length"
            self._activity = queries.items.lengths
            # The prefixes of one session are not independent, and they share their first two clicks.
            clicks = evaluator.questions.starts.followed_by(evaluator.questions.relevant)
            openings = clicks.values[clicks.offsets[:-1, None] + np.arange(2)]
            self._units = np.unique(openings, axis=0, return_inverse=True)[1].ravel()
        else:
            asked = np.minimum(evaluator.questions.starts.values, len(train.catalogue))
            self._by = "popularity of the item asked about"
            self._activity = self._popularity[asked]
        self._resampler = Resampler(int(self._units.max()) + 1, seed)

    def overall(self, result: EvalResult) -> dict[str, Estimate]:
        return {name: self._resampler.mean(values, self._units) for name, values in result.values.items()}

    def groups(self, result: EvalResult) -> Iterator[Group]:
        evaluator = self._evaluator
        mean = self._resampler.mean
        for name, chosen in _banded(self._activity):
            estimate = mean(result.values[evaluator.headline][chosen], self._units[chosen])
            yield Group(self._by, name, evaluator.headline, int(chosen.sum()), estimate)
        found = evaluator.found(result.answers).astype(np.float64)
        units = self._units[evaluator.relevant.rows]
        for name, chosen in _banded(self._popularity[evaluator.relevant.values]):
            yield Group(_ITEMS, name, f"found@{evaluator.k}", int(chosen.sum()), mean(found[chosen], units[chosen]))

    def calibration(self, result: EvalResult) -> Iterator[Bin]:
        """The share of the lists that goes to each band of popularity, and the share of people's choices."""
        listed = self._popularity[result.answers[result.answers >= 0]]
        chosen = self._popularity[self._evaluator.relevant.values]
        for name, band in bands(chosen).items():
            shares = [_within(counts, band).sum() / max(1, len(counts)) for counts in (listed, chosen)]
            if any(shares):
                # A share that one band has too much is counted again where another lacks it.
                yield Bin(name, float(shares[0]), float(shares[1]), weight=0.5)


class _PairIntervals(MetricIntervals):
    def __init__(self, evaluator: PairEvaluator, train: Dataset, seed: int) -> None:
        self._evaluator = evaluator
        self._units = evaluator.pairs.rows
        self._resampler = Resampler(int(self._units.max()) + 1, seed)
        self._activity = _row_counts(train, "user", len(train.users))[
            evaluator.pairs.queries.users[evaluator.pairs.rows]
        ]
        self._popularity = _row_counts(train, "item", len(train.catalogue))[evaluator.pairs.items]
        self._first_rows = np.unique(evaluator.impressions, return_index=True)[1]

    def overall(self, result: EvalResult) -> dict[str, Estimate]:
        headline, other = result.values
        return {
            headline: self._headline(result, np.ones(len(self._units), np.bool_), self._evaluator.is_pooled),
            other: self._resampler.mean(result.values[other], self._units),
        }

    def groups(self, result: EvalResult) -> Iterator[Group]:
        evaluator = self._evaluator
        for name, chosen in _banded(self._activity):
            estimate = self._headline(result, chosen, evaluator.is_pooled)
            yield Group("user activity", name, evaluator.headline, int(chosen.sum()), estimate)
        # One band's items seldom meet in an impression.
        metric = "pooled auc" if evaluator.task.predicts_clicks and not evaluator.is_pooled else evaluator.headline
        for name, chosen in _banded(self._popularity):
            yield Group(_ITEMS, name, metric, int(chosen.sum()), self._headline(result, chosen, is_pooled=True))

    def _headline(self, result: EvalResult, chosen: Bools, is_pooled: bool) -> Estimate:
        if self._evaluator.task.predicts_ratings:
            return self._resampler.mean(result.values["rmse"][chosen], self._units[chosen]).sqrt()
        if is_pooled:
            return self._resampler.pooled_auc(
                result.answers[chosen], self._evaluator.truth[chosen], self._units[chosen]
            )
        impressions = chosen[self._first_rows]
        return self._resampler.mean(result.values["auc"][impressions], self._units[self._first_rows[impressions]])

    def calibration(self, result: EvalResult) -> Iterator[Bin]:
        """The mean prediction and the mean outcome, in tenths of the rows. Equal predictions stay together."""
        cuts = np.quantile(result.answers, np.arange(1, _CALIBRATION_BINS) / _CALIBRATION_BINS)
        bins = np.searchsorted(cuts, result.answers)
        for number in np.unique(bins):
            predicted, observed = result.answers[bins == number], self._evaluator.truth[bins == number]
            name = f"{predicted.min():.3f} to {predicted.max():.3f}"
            yield Bin(name, float(predicted.mean()), float(observed.mean()), len(predicted) / len(bins))
