"""The counts that the list log keeps: each visitor's, and their sums for each test."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, Self, TypeAlias

import numpy as np
from pydantic_core import from_json, to_json

from hoplight.data.arrays import Floats
from hoplight.experiments.passes import Passes
from hoplight.experiments.sequential import Sample
from hoplight.store.list_log import ListLog

Goal: TypeAlias = Literal["clicks", "conversions", "revenue"]
GOALS: tuple[Goal, ...] = ("clicks", "conversions", "revenue")
Tally: TypeAlias = Sequence[float]
"""A visitor's requests, and then each of `GOALS`."""
NO_TALLY: Tally = (0, 0, 0, 0)
Sums: TypeAlias = list[float]
"""Over visitors: `Σ1, Σn, Σn²` of their requests, and then `Σy, Σy², Σyn` for each of `GOALS`."""
NO_SUMS: Sums = [0.0] * (3 + 3 * len(GOALS))

VISITORS = "visitors"
TESTS = "tests"


def series_table(test: str) -> str:
    """The table of a test's sums, as they stood at the end of each hour."""
    return f"series:{test}"


def sums_of(tallies: Sequence[Tally]) -> Floats:
    requests, *outcomes = np.array(tallies, np.float64).T
    terms = [requests > 0, requests, requests**2]
    terms += [term for outcome in outcomes for term in (outcome, outcome**2, outcome * requests)]
    return np.asarray(np.sum(terms, axis=1))


def sample_of(sums: Sums, goal: Goal) -> Sample:
    start = 3 + 3 * GOALS.index(goal)
    return Sample(*sums[:3], *sums[start : start + 3])


@dataclass
class Visitor:
    """`tallies` are keyed by `TEST:VARIANT`."""

    last_listed: int = 0
    tallies: dict[str, Tally] = field(default_factory=dict)
    passes: Passes = field(default_factory=Passes)

    def encoded(self) -> str:
        return to_json([self.last_listed, self.tallies, self.passes.time, self.passes.counts]).decode()

    @classmethod
    def decoded(cls, text: str) -> Self:
        last_listed, tallies, time, counts = from_json(text)
        return cls(last_listed, tallies, Passes(time, counts))


@dataclass(frozen=True)
class Design:
    """A placement's variants and their shares. Any change to those has another `id`, and so starts another test."""

    id: str
    placement: str
    shares: dict[str, float]
    goal: Goal


@dataclass
class Totals:
    """One test's sums, by variant. Times are in microseconds since 1970."""

    design: Design
    since: int
    last_listed: int
    sums: dict[str, Sums] = field(default_factory=dict)
    last_hour: int = 0
    """The latest key of its series."""

    def encoded(self) -> str:
        return to_json(self).decode()

    @classmethod
    def decoded(cls, text: str) -> Self:
        fields = from_json(text)
        return cls(**fields | {"design": Design(**fields["design"])})


def read_totals(log: ListLog) -> dict[str, Totals]:
    return {test: Totals.decoded(text) for test, text in log.read(TESTS).items()}
