"""Measuring fitted models on one evaluator, and gathering their figures into a report."""

import hashlib
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import permutations
from typing import Any

import numpy as np
import polars as pl

from hoplight.data.metrics import LOWER_IS_BETTER
from hoplight.evaluation.diagnostics import Diagnostics
from hoplight.evaluation.evaluators import EvalResult, Evaluator
from hoplight.evaluation.intervals import Bin, Group, intervals_for
from hoplight.evaluation.report.figures import SCHEMAS
from hoplight.evaluation.report.report import Report
from hoplight.evaluation.resampling import Estimate, gain_over
from hoplight.evaluation.shuffling import moved_share
from hoplight.evaluation.verdicts import Standings, graph_answer
from hoplight.recommender.recommender import Recommender


@dataclass(frozen=True)
class _Measured:
    """All that is kept of a model, so that only one need be in memory at a time."""

    is_baseline: bool
    estimates: Mapping[str, Estimate]
    answers_digest: bytes
    facts: Mapping[str, Any]
    settings: Mapping[str, Any]
    groups: list[Group]
    calibration: list[Bin]
    curve: list[dict[str, Any]]
    samples: list[dict[str, Any]]


@dataclass(frozen=True)
class _Shuffled:
    """A model that was fitted again, with the share `moved` of the graph's triples shuffled."""

    headline: Estimate
    answers_digest: bytes
    moved: float


class Comparison:
    """Takes fitted models one at a time, and reports on them together."""

    def __init__(self, evaluator: Evaluator, seed: int) -> None:
        self._evaluator = evaluator
        self._seed = seed
        self._intervals = intervals_for(evaluator, seed)
        self._diagnostics = Diagnostics(evaluator, seed)
        self._models: dict[str, _Measured] = {}
        self._shuffled: dict[str, list[_Shuffled]] = {}

    def add(self, name: str, model: Recommender, fit_seconds: float, is_baseline: bool) -> float:
        """Measures a model, and returns its headline figure."""
        # This goes first, so that the batch is not charged for what a first call prepares.
        query_seconds = self._diagnostics.query_seconds(model)
        started = time.perf_counter()
        result = self._evaluator.evaluate(model)
        per_second = len(self._evaluator) / (time.perf_counter() - started)
        result = self._evaluator.in_detail(model, result)
        bins = [*self._intervals.calibration(result)]
        facts = self._diagnostics.variety(model, result) | {
            "calibration gap": sum(one.weight * abs(one.predicted - one.observed) for one in bins),
            "fallbacks": result.fallbacks,
            "fit seconds": fit_seconds,
            "query ms": 1000 * query_seconds,
            "batch per second": round(per_second),
        }
        self._models[name] = _Measured(
            is_baseline=is_baseline,
            estimates=self._intervals.overall(result),
            answers_digest=_digest(result),
            facts=facts,
            settings={"model": model.settings.name, **model.settings.model_dump(mode="json")},
            groups=[*self._intervals.groups(result)],
            calibration=bins,
            curve=model.metadata.curve,
            samples=[*self._diagnostics.samples(model)],
        )
        return result.summary[self._evaluator.headline]

    def add_shuffled(self, name: str, model: Recommender) -> float:
        """`model` is the one of this name, fitted again with the graph shuffled."""
        result = self._evaluator.evaluate(model)
        headline = self._intervals.overall(result)[self._evaluator.headline]
        moved = moved_share(self._evaluator.train.catalogue.graph, model.data.catalogue.graph)
        self._shuffled.setdefault(name, []).append(_Shuffled(headline, _digest(result), moved))
        return headline.value

    def report(
        self, split: str, counts: Mapping[str, int], notes: list[str], *, data: str, asked: Sequence[str]
    ) -> Report:
        """`data` is the data's name, and `asked` the models that the user named."""
        standings = self._standings(asked)
        models = {name: self._models[name] for name in standings.values}
        rows: dict[str, list[Any]] = {table: [] for table in SCHEMAS}
        rows["differences"] = [(*pair, *difference) for pair, difference in standings.differences.items()]
        summary = []
        for name, model in models.items():
            rows["metrics"] += [(name, metric, *estimate.interval()) for metric, estimate in model.estimates.items()]
            rows["groups"] += self._group_rows(name, standings.reference)
            rows["calibration"] += [(name, one.name, one.predicted, one.observed) for one in model.calibration]
            rows["curves"] += [{"model": name, **row} for row in model.curve]
            rows["samples"] += [{"model": name, **row} for row in model.samples]
            if name in self._shuffled:
                rows["graph"].append(self._graph_row(name))
            values = {metric: estimate.value for metric, estimate in model.estimates.items()}
            summary.append({"model": name, **values, **model.facts})
        return Report(
            task=self._evaluator.task.name,
            headline=self._evaluator.headline,
            data=data,
            date=date.today().isoformat(),
            seed=self._seed,
            split=split,
            reference=standings.reference,
            tied=standings.tied,
            verdicts=standings.verdicts(),
            counts={**counts, **self._evaluator.counts},
            notes=notes,
            settings={name: dict(model.settings) for name, model in models.items()},
            summary=pl.DataFrame(summary),
            **{table: pl.DataFrame(rows[table], SCHEMAS[table], orient="row") for table in SCHEMAS},
        )

    def _headline(self, name: str) -> Estimate:
        return self._models[name].estimates[self._evaluator.headline]

    def _standings(self, asked: Sequence[str]) -> Standings:
        metric = self._evaluator.headline
        names = sorted(self._models, key=lambda name: self._headline(name).value, reverse=metric not in LOWER_IS_BETTER)
        # The best is picked after the fact, so every pair counts as a comparison.
        pair_count = len(names) * (len(names) - 1) // 2
        differences = {
            (name, other): (self._headline(name) - self._headline(other)).interval(pair_count)
            for name, other in permutations(names, 2)
        }
        hit_rate = self._models[names[0]].estimates.get(metric.replace("ndcg", "hit"))
        return Standings(
            metric=metric,
            values={name: self._headline(name).value for name in names},
            differences=differences,
            reference=next((name for name in names if self._models[name].is_baseline), names[0]),
            asked=asked,
            hit_rate=hit_rate.value if hit_rate and self._evaluator.task.ranks_items else None,
        )

    def _group_rows(self, name: str, reference: str) -> Iterator[tuple[Any, ...]]:
        groups = self._models[name].groups
        comparisons = len(groups) * (len(self._models) - 1)
        for group, of_reference in zip(groups, self._models[reference].groups, strict=True):
            difference = (group.estimate - of_reference.estimate).interval(comparisons)
            yield name, group.by, group.name, group.size, group.metric, *group.estimate.interval(), *difference

    def _graph_row(self, name: str) -> tuple[Any, ...]:
        real = self._headline(name)
        refits = self._shuffled[name]
        gain = gain_over(real, [refit.headline for refit in refits])
        interval = gain.interval(len(self._shuffled))
        moved = float(np.mean([refit.moved for refit in refits]))
        is_unchanged = all(refit.answers_digest == self._models[name].answers_digest for refit in refits)
        answer = graph_answer(name, self._evaluator.headline, real.value, interval, moved, is_unchanged)
        return name, real.value, real.value - gain.value, *interval, answer


def _digest(result: EvalResult) -> bytes:
    return hashlib.sha256(result.answers.tobytes()).digest()
