"""Where the points of a plot go, in percent of its width and height.

The page's template draws them unscaled, so that text keeps its size on a phone and on paper.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from hoplight.evaluation.resampling import Interval

_TICKS = 4


@dataclass(frozen=True)
class Tick:
    place: float
    label: str


@dataclass(frozen=True)
class Dot:
    """One row of a dot plot. `bar` has the ends of its interval."""

    name: str
    place: float
    bar: tuple[float, float] | None
    tip: str


@dataclass(frozen=True)
class DotPlot:
    """Named rows under headings, along one axis. `zero` is the place of a line to compare them with."""

    title: str
    ticks: list[Tick]
    sections: Mapping[str, list[Dot]]
    zero: float | None


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    tip: str


@dataclass(frozen=True)
class LinePlot:
    title: str
    x_label: str
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    lines: Mapping[str, list[Point]]
    has_diagonal: bool


@dataclass(frozen=True)
class _Axis:
    round_values: list[float]
    is_upward: bool

    @classmethod
    def around(cls, values: Iterable[float | None], is_upward: bool = False, least_step: float = 0) -> Self:
        """From one round number to another."""
        known = [value for value in values if value is not None and math.isfinite(value)] or [0.0]
        rough_step = max((max(known) - min(known)) / _TICKS, least_step) or 0.1
        power = 10 ** math.floor(math.log10(rough_step))
        step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= rough_step * 0.999)
        first = math.floor(min(known) / step)
        last = max(first + 1, math.ceil(max(known) / step))
        return cls([number * step for number in range(first, last + 1)], is_upward)

    def place(self, value: float) -> float:
        share = (value - self.round_values[0]) / (self.round_values[-1] - self.round_values[0])
        return round(100 * (1 - share if self.is_upward else share), 2)

    @property
    def ticks(self) -> list[Tick]:
        return [Tick(self.place(value), f"{value:g}") for value in self.round_values]


def dot_plot(title: str, sections: Mapping[str, Mapping[str, Interval]], shows_zero: bool = False) -> DotPlot:
    """A dot with an error bar for each name, under each heading."""
    ends = [end for figures in sections.values() for figure in figures.values() for end in figure]
    axis = _Axis.around([*ends, 0.0] if shows_zero else ends)
    dots: dict[str, list[Dot]] = {}
    for heading, figures in sections.items():
        for name, (value, low, high) in figures.items():
            if value is not None:
                bar = None if low is None or high is None else (axis.place(low), axis.place(high))
                dots.setdefault(heading, []).append(Dot(name, axis.place(value), bar, f"{value:.4f}"))
    return DotPlot(title, axis.ticks, dots, axis.place(0) if shows_zero else None)


def line_plot(
    title: str, x_label: str, lines: Mapping[str, Sequence[tuple[float, float]]], has_diagonal: bool = False
) -> LinePlot:
    """With a diagonal, both axes have one range. Without, x counts whole steps."""
    xs = [x for line in lines.values() for x, _ in line]
    ys = [y for line in lines.values() for _, y in line]
    across = _Axis.around(xs + ys) if has_diagonal else _Axis.around(xs, least_step=1)
    upward = _Axis.around(xs + ys if has_diagonal else ys, is_upward=True)
    points = {
        name: [Point(across.place(x), upward.place(y), f"{y:.4f} at {x:.4g}") for x, y in line if math.isfinite(y)]
        for name, line in lines.items()
    }
    return LinePlot(title, x_label, across.ticks, upward.ticks, points, has_diagonal)
