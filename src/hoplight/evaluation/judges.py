"""A model's marks with their uncertainty: overall, by how active the user is, and by how popular the item is."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl

from hoplight.data.arrays import Bools, Ints
from hoplight.data.dataset import Dataset
from hoplight.evaluation.bootstrap import Bootstrap, Draws
from hoplight.evaluation.exams import Exam, Marks, PairExam, RankingExam

_ITEMS = "item popularity"
_CALIBRATION_BINS = 10


@dataclass(frozen=True)
class Group:
    """`size` counts its queries, relevant items or rows."""

    by: str
    name: str
    metric: str
    size: int
    draws: Draws


@dataclass(frozen=True)
class Bin:
    """What a model expected and what happened. `weight` is what the gap between them counts for in a sum over bins."""

    name: str
    predicted: float
    observed: float
    weight: float


class Judge(ABC):
    @abstractmethod
    def overall(self, marks: Marks) -> dict[str, Draws]: ...

    @abstractmethod
    def groups(self, marks: Marks) -> Iterator[Group]: ...

    @abstractmethod
    def calibration(self, marks: Marks) -> Iterator[Bin]: ...


def judge_for(exam: Exam, train: Dataset, seed: int) -> Judge:
    if isinstance(exam, RankingExam):
        return _RankingJudge(exam, train, seed)
    assert isinstance(exam, PairExam)
    return _PairJudge(exam, train, seed)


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


def _numbered(rows: pl.DataFrame, key: pl.Expr) -> Ints:
    return rows.select(key.fill_null("").rank("dense")).to_series().to_numpy().astype(np.int64) - 1


class _RankingJudge(Judge):
    def __init__(self, exam: RankingExam, train: Dataset, seed: int) -> None:
        self._exam, self._popularity = exam, _row_counts(train, "item", len(train.catalogue))
        self._units, queries = np.arange(len(exam)), exam.queries
        if exam.task == "feed":
            self._by, self._activity = "user activity", _row_counts(train, "user", len(train.users))[queries.users]
        elif exam.task == "next":
            self._by, self._activity = "session length", queries.items.lengths
            # The prefixes of one session are not independent, and they share their first two clicks.
            opening = pl.concat_list("session", "relevant").list.head(2).list.join("\0")
            self._units = _numbered(exam.questions, opening)
        else:
            asked = train.catalogue.items.encode(exam.questions["item"])
            self._by, self._activity = "popularity of the item asked about", self._popularity[asked]
        self._bootstrap = Bootstrap(int(self._units.max()) + 1, seed)

    def overall(self, marks: Marks) -> dict[str, Draws]:
        return {name: self._bootstrap.mean(values, self._units) for name, values in marks.values.items()}

    def groups(self, marks: Marks) -> Iterator[Group]:
        exam, mean = self._exam, self._bootstrap.mean
        for name, chosen in _banded(self._activity):
            draws = mean(marks.values[exam.headline][chosen], self._units[chosen])
            yield Group(self._by, name, exam.headline, int(chosen.sum()), draws)
        found, units = exam.found(marks.answers), self._units[exam.relevant.rows]
        for name, chosen in _banded(self._popularity[exam.relevant.values]):
            yield Group(_ITEMS, name, f"found@{exam.k}", int(chosen.sum()), mean(found[chosen] * 1.0, units[chosen]))

    def calibration(self, marks: Marks) -> Iterator[Bin]:
        """The share of the lists that goes to each band of popularity, and the share of people's choices."""
        listed = self._popularity[marks.answers[marks.answers >= 0]]
        chosen = self._popularity[self._exam.relevant.values]
        for name, band in bands(chosen).items():
            shares = [_within(counts, band).sum() / max(1, len(counts)) for counts in (listed, chosen)]
            if any(shares):
                # A share that one band has too much is counted again where another lacks it.
                yield Bin(name, float(shares[0]), float(shares[1]), weight=0.5)


class _PairJudge(Judge):
    def __init__(self, exam: PairExam, train: Dataset, seed: int) -> None:
        self._exam, self._units = exam, _numbered(exam.rows, pl.col("user"))
        self._bootstrap = Bootstrap(int(self._units.max()) + 1, seed)
        self._activity = _row_counts(train, "user", len(train.users))[exam.pairs.queries.users[exam.pairs.rows]]
        self._popularity = _row_counts(train, "item", len(train.catalogue))[exam.pairs.items]
        self._first_rows = np.unique(exam.groups, return_index=True)[1]

    def overall(self, marks: Marks) -> dict[str, Draws]:
        headline, other = marks.values
        return {
            headline: self._headline(marks, np.ones(len(self._units), np.bool_), self._exam.is_pooled),
            other: self._bootstrap.mean(marks.values[other], self._units),
        }

    def groups(self, marks: Marks) -> Iterator[Group]:
        exam = self._exam
        for name, chosen in _banded(self._activity):
            draws = self._headline(marks, chosen, exam.is_pooled)
            yield Group("user activity", name, exam.headline, int(chosen.sum()), draws)
        # One band's items seldom meet in an impression.
        metric = "pooled auc" if exam.task == "click" and not exam.is_pooled else exam.headline
        for name, chosen in _banded(self._popularity):
            yield Group(_ITEMS, name, metric, int(chosen.sum()), self._headline(marks, chosen, is_pooled=True))

    def _headline(self, marks: Marks, chosen: Bools, is_pooled: bool) -> Draws:
        if self._exam.task == "rating":
            return np.sqrt(self._bootstrap.mean(marks.values["rmse"][chosen], self._units[chosen]))
        if is_pooled:
            return self._bootstrap.pooled_auc(marks.answers[chosen], self._exam.truth[chosen], self._units[chosen])
        impressions = chosen[self._first_rows]
        return self._bootstrap.mean(marks.values["auc"][impressions], self._units[self._first_rows[impressions]])

    def calibration(self, marks: Marks) -> Iterator[Bin]:
        """The mean prediction and the mean outcome, in tenths of the rows. Equal predictions stay together."""
        cuts = np.quantile(marks.answers, np.arange(1, _CALIBRATION_BINS) / _CALIBRATION_BINS)
        bins = np.searchsorted(cuts, marks.answers)
        for number in np.unique(bins):
            predicted, observed = marks.answers[bins == number], self._exam.truth[bins == number]
            name = f"{predicted.min():.3f} to {predicted.max():.3f}"
            yield Bin(name, float(predicted.mean()), float(observed.mean()), len(predicted) / len(bins))
