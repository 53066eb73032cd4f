"""Measuring fitted models on one evaluator, and saying what the differences amount to."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from hoplight.data.metrics import LOWER_IS_BETTER
from hoplight.evaluation.bootstrap import Draws, gain_over, interval
from hoplight.evaluation.diagnostics import Diagnostics
from hoplight.evaluation.evaluators import Evaluator
from hoplight.evaluation.intervals import Bin, Group, intervals_for
from hoplight.evaluation.report.figures import SCHEMAS
from hoplight.evaluation.report.report import Report
from hoplight.recommender.recommender import Recommender


@dataclass(frozen=True)
class _Result:
    """All that is kept of a model, so that only one need be in memory at a time."""

    is_baseline: bool
    draws: Mapping[str, Draws]
    facts: Mapping[str, Any]
    settings: Mapping[str, Any]
    groups: list[Group]
    calibration: list[Bin]
    curve: list[dict[str, Any]]
    samples: list[dict[str, Any]]


class Comparison:
    def __init__(self, evaluator: Evaluator, seed: int) -> None:
        self._evaluator, self._intervals, self._diagnostics = (
            evaluator,
            intervals_for(evaluator, seed),
            Diagnostics(evaluator, seed),
        )
        self._sign = -1 if evaluator.headline in LOWER_IS_BETTER else 1
        self._results: dict[str, _Result] = {}
        self._shuffled: dict[str, list[Draws]] = {}

    def add(self, name: str, model: Recommender, fit_seconds: float, is_baseline: bool) -> float:
        """Gives the headline figure."""
        # This goes first, so that the batch is not charged for what a first call prepares.
        query_seconds, started = self._diagnostics.query_seconds(model), time.perf_counter()
        result = self._evaluator.evaluate(model)
        per_second = len(self._evaluator) / (time.perf_counter() - started)
        bins = [*self._intervals.calibration(result)]
        facts = self._diagnostics.variety(model, result) | {
            "calibration gap": sum(one.weight * abs(one.predicted - one.observed) for one in bins),
            "fallbacks": result.fallbacks,
            "fit seconds": fit_seconds,
            "query ms": 1000 * query_seconds,
            "batch per second": round(per_second),
        }
        self._results[name] = _Result(
            is_baseline, self._intervals.overall(result), facts,
            {"model": model.settings.name, **model.settings.model_dump(mode="json")},
            [*self._intervals.groups(result)], bins, model.metadata.curve, [*self._diagnostics.samples(model)],
        )  # fmt: skip
        return result.summary[self._evaluator.headline]

    def add_shuffled(self, name: str, model: Recommender) -> float:
        """`model` is the one of this name, fitted again with the graph shuffled."""
        draws = self._intervals.overall(self._evaluator.evaluate(model))[self._evaluator.headline]
        self._shuffled.setdefault(name, []).append(draws)
        return float(draws[0])

    def report(self, split: str, counts: Mapping[str, int], notes: list[str]) -> Report:
        names = sorted(self._results, key=lambda name: -self._sign * self._headline(name)[0])
        results = {name: self._results[name] for name in names}
        reference = next((name for name in names if results[name].is_baseline), names[0])
        rows: dict[str, list[Any]] = {table: [] for table in SCHEMAS}
        for name, result in results.items():
            rows["metrics"] += [(name, metric, *interval(draws)) for metric, draws in result.draws.items()]
            rows["differences"] += [
                (name, other, *interval(self._headline(name) - self._headline(other)))
                for other in names
                if other != name
            ]
            rows["groups"] += [
                (name, one.by, one.name, one.size, one.metric, *interval(one.draws), *interval(one.draws - same.draws))
                for one, same in zip(result.groups, results[reference].groups, strict=True)
            ]
            rows["calibration"] += [(name, one.name, one.predicted, one.observed) for one in result.calibration]
            rows["curves"] += [{"model": name, **row} for row in result.curve]
            rows["samples"] += [{"model": name, **row} for row in result.samples]
            if name in self._shuffled:
                real = self._headline(name)
                gain = gain_over(real, self._shuffled[name])
                rows["graph"].append(
                    (name, real[0], real[0] - gain[0], *interval(gain), self._graph_answer(name, gain))
                )
        summary = [
            {"model": name, **{metric: float(draws[0]) for metric, draws in result.draws.items()}, **result.facts}
            for name, result in results.items()
        ]
        return Report(
            task=self._evaluator.task.name, headline=self._evaluator.headline, split=split, reference=reference,
            verdicts=[*self._verdicts(names, reference)], counts={**counts, **self._evaluator.counts}, notes=notes,
            settings={name: dict(result.settings) for name, result in results.items()}, summary=pl.DataFrame(summary),
            **{table: pl.DataFrame(rows[table], SCHEMAS[table], orient="row") for table in SCHEMAS},
        )  # fmt: skip

    def _headline(self, name: str) -> Draws:
        return self._results[name].draws[self._evaluator.headline]

    def _verdicts(self, names: list[str], reference: str) -> Iterator[str]:
        rivals = [name for name in names if not self._results[name].is_baseline]
        contests = [(name, reference, f"the best baseline, {reference}") for name in rivals if reference not in rivals]
        if len(names) > 1 and (not contests or names[:2] == rivals[:2]):
            contests.insert(0, (names[0], names[1], f"the runner-up, {names[1]}"))
        for name, other, described in contests:
            difference = self._headline(name) - self._headline(other)
            verb = {1: "beats", 0: "cannot be told apart from", -1: "is worse than"}[self._direction(difference)]
            yield f"{name} {verb} {described}: {self._evidence(name, difference)}."

    def _graph_answer(self, name: str, gain: Draws) -> str:
        if interval(gain) == (0, 0, 0):
            return f"No, {name} scores exactly the same with the graph shuffled."
        if interval(gain)[1] is None:
            return f"The test set cannot tell, for {name}: {self._evidence(name, gain)}."
        opening = {
            1: f"Yes, {name} does better",
            0: f"No, {name} does not do measurably better",
            -1: f"No, {name} does worse",
        }[self._direction(gain)]
        return f"{opening} with your graph than with a shuffled one: {self._evidence(name, gain)}."

    def _direction(self, difference: Draws) -> int:
        """1 or -1 where the whole interval lies on the better side or the worse one, else 0."""
        _, low, high = interval(self._sign * difference)
        return 0 if low is None or high is None else (low > 0) - (high < 0)

    def _evidence(self, name: str, difference: Draws) -> str:
        own, (_, low, high) = self._headline(name)[0], interval(difference)
        spread = "too few cases for an interval" if low is None else f"95% interval {low:+.4f} to {high:+.4f}"
        return (
            f"{self._evaluator.headline} {own:.4f} against {own - difference[0]:.4f} ({difference[0]:+.4f}, {spread})"
        )
