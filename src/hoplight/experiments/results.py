"""What a test's counts show."""

from collections.abc import Mapping
from datetime import UTC, datetime

from pydantic_core import from_json
from typing_extensions import TypedDict

from hoplight.data.policy import HOUR, SECOND
from hoplight.errors import unknown_name
from hoplight.experiments.sequential import Sample, interval, is_split_wrong, winner
from hoplight.experiments.tallies import NO_SUMS, Design, Goal, Sums, Totals, read_totals, sample_of, series_table
from hoplight.store.list_log import ListLog

_MOST_HOURS = 72


class VariantResults(TypedDict):
    """Each rate is per request, and null before the first. `rate` is that of clicks. Revenue is null without prices."""

    name: str
    share: float
    users: int
    requests: int
    clicks: int
    conversions: int
    rate: float | None
    low: float | None
    high: float | None
    conversion_rate: float | None
    conversion_low: float | None
    conversion_high: float | None
    revenue: float | None
    revenue_rate: float | None
    revenue_low: float | None
    revenue_high: float | None


class Standing(TypedDict):
    """With `split_mismatch`, the users are not split as the shares ask, and no winner is named."""

    variants: list[VariantResults]
    winner: str | None
    split_mismatch: bool


class Moment(Standing):
    time: str


class Results(Standing):
    """`series` has the results as they stood at the end of each hour, or of each day of a long test."""

    placement: str
    test: str
    since: str
    earlier_tests: list[str]
    goal: Goal
    series: list[Moment]


def read_results(log: ListLog, placement: str, test: str | None = None, with_series: bool = False) -> Results:
    """Of one test, by default the one that has listed last."""
    everything = sorted(read_totals(log).values(), key=lambda totals: -totals.last_listed)
    tests = {totals.design.id: totals for totals in everything if totals.design.placement == placement}
    if not tests:
        raise unknown_name("placement", placement, sorted({totals.design.placement for totals in everything}))
    if test is not None and test not in tests:
        raise unknown_name("test", test, tests)
    totals = tests[test or next(iter(tests))]
    return {
        "placement": placement,
        "test": totals.design.id,
        "since": _written(totals.since),
        "earlier_tests": [other for other, one in tests.items() if one is not totals],
        "goal": totals.design.goal,
        **standing(totals.design, totals.sums),
        "series": _series(log, totals) if with_series else [],
    }


def standing(design: Design, sums: Mapping[str, Sums]) -> Standing:
    sums = {name: sums.get(name, NO_SUMS) for name in design.shares or sums}
    revenue, conversions = (
        sum(sample_of(one, goal).total for one in sums.values()) for goal in ("revenue", "conversions")
    )
    order_value = revenue / conversions if revenue > 0 and conversions else None
    variants = [_variant(name, design.shares.get(name, 0.0), one, order_value) for name, one in sums.items()]
    is_wrong = is_split_wrong([one["users"] for one in variants], [one["share"] for one in variants])
    samples = {name: sample_of(one, design.goal) for name, one in sums.items() if design.shares.get(name)}
    return {"variants": variants, "winner": None if is_wrong else winner(samples), "split_mismatch": is_wrong}


def _variant(name: str, share: float, sums: Sums, order_value: float | None) -> VariantResults:
    clicks, conversions, revenue = sample_of(sums, "clicks"), sample_of(sums, "conversions"), sample_of(sums, "revenue")
    rate, low, high = _estimate(clicks, 1.0)
    conversion_rate, conversion_low, conversion_high = _estimate(conversions, 1.0)
    revenue_rate, revenue_low, revenue_high = _estimate(revenue, order_value)
    return {
        "name": name,
        "share": share,
        "users": round(clicks.visitors),
        "requests": round(clicks.requests),
        "clicks": round(clicks.total),
        "conversions": round(conversions.total),
        "rate": rate,
        "low": low,
        "high": high,
        "conversion_rate": conversion_rate,
        "conversion_low": conversion_low,
        "conversion_high": conversion_high,
        "revenue": None if order_value is None else round(revenue.total, 6),
        "revenue_rate": revenue_rate,
        "revenue_low": revenue_low,
        "revenue_high": revenue_high,
    }


def _estimate(sample: Sample, unit: float | None) -> tuple[float | None, float | None, float | None]:
    return (None, None, None) if unit is None or not sample.requests else (sample.rate, *interval(sample, unit))


def _series(log: ListLog, totals: Totals) -> list[Moment]:
    hours = sorted((int(hour), text) for hour, text in log.read(series_table(totals.design.id)).items())
    step = 24 if hours and hours[-1][0] - hours[0][0] > _MOST_HOURS else 1
    ends = {(hour // step + 1) * step * HOUR: text for hour, text in hours}
    return [{"time": _written(end), **standing(totals.design, from_json(text))} for end, text in ends.items()]


def _written(time: int) -> str:
    return datetime.fromtimestamp(time // SECOND, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
