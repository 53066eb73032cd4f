"""Where the marks of a plot go. The page's template draws them as SVG."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

_TICKS = 5
_WIDEST_DODGE = 14.0

Figure = tuple[float | None, float | None, float | None]
"""A value and the ends of its interval."""


@dataclass(frozen=True)
class Mark:
    """A point, and the ends of its error bar, in the drawing's units."""

    x: float
    y: float
    bar: tuple[float, float] | None
    tip: str


@dataclass(frozen=True)
class Plot:
    """`series` has the marks of each model, and `guide` the ends of a line to compare them with."""

    title: str
    x_label: str
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    series: Mapping[str, list[Mark]]
    is_joined: bool = False
    guide: tuple[float, float, float, float] | None = None

    width: ClassVar[int] = 520
    height: ClassVar[int] = 290
    left: ClassVar[int] = 52
    right: ClassVar[int] = 505
    top: ClassVar[int] = 10
    bottom: ClassVar[int] = 245


@dataclass(frozen=True)
class _Axis:
    ticks: list[float]
    start: float
    end: float

    @classmethod
    def around(cls, values: Iterable[float | None], start: float, end: float, least_step: float = 0) -> Self:
        """From one round number to another."""
        known = [value for value in values if value is not None] or [0.0]
        rough = max((max(known) - min(known)) / _TICKS, least_step) or 0.1
        power = 10 ** math.floor(math.log10(rough))
        step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= rough * 0.999)
        first = math.floor(min(known) / step)
        return cls([n * step for n in range(first, max(first + 1, math.ceil(max(known) / step)) + 1)], start, end)

    def __call__(self, value: float) -> float:
        share = (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return round(self.start + share * (self.end - self.start), 1)

    @property
    def labels(self) -> list[tuple[float, str]]:
        return [(self(tick), f"{tick:g}") for tick in self.ticks]


def dots(title: str, x_label: str, figures: Mapping[tuple[str, str], Figure], has_zero: bool = False) -> Plot:
    """A dot with an error bar for each (category, model). The models of one category stand side by side."""
    categories = list(dict.fromkeys(category for category, _ in figures))
    ends = [end for figure in figures.values() for end in figure]
    y, slot = _Axis.around(ends + [0.0] * has_zero, Plot.bottom, Plot.top), (Plot.right - Plot.left) / len(categories)
    centres = {category: Plot.left + (place + 0.5) * slot for place, category in enumerate(categories)}
    series: dict[str, list[Mark]] = {}
    for (category, model), (value, low, high) in figures.items():
        beside = [other for same, other in figures if same == category]
        shift = (beside.index(model) - (len(beside) - 1) / 2) * min(_WIDEST_DODGE, 0.8 * slot / len(beside))
        if value is not None:
            bar = None if low is None or high is None else (y(low), y(high))
            series.setdefault(model, []).append(Mark(centres[category] + shift, y(value), bar, f"{value:.4f}"))
    guide = (Plot.left, y(0), Plot.right, y(0)) if has_zero else None
    return Plot(title, x_label, [(x, name) for name, x in centres.items()], y.labels, series, guide=guide)


def lines(
    title: str, x_label: str, points: Mapping[str, Sequence[tuple[float, float]]], is_square: bool = False
) -> Plot:
    """A line for each model. A square plot has one range on both axes, and a diagonal. Any other counts along x."""
    xs, ys = ([point[axis] for line in points.values() for point in line] for axis in (0, 1))
    x = _Axis.around(xs + ys * is_square, Plot.left, Plot.right, least_step=not is_square)
    y = _Axis.around(ys + xs * is_square, Plot.bottom, Plot.top)
    series = {
        model: [Mark(x(across), y(up), None, f"{up:.4f} at {across:.4g}") for across, up in line]
        for model, line in points.items()
    }
    guide = (Plot.left, Plot.bottom, Plot.right, Plot.top) if is_square else None
    return Plot(title, x_label, x.labels, y.labels, series, is_joined=True, guide=guide)
