"""Evidence for a recommendation."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, Self, TypeAlias

import numpy as np

from hoplight.data.arrays import Floats, Ints

Names: TypeAlias = Literal["one", "two", "three", "several"]

MOST_REASONS = 3
NO_ITEM = -1
# The keys for what is popular, each with the longest window that it is true of, in days.
_POPULAR_WITHIN = (("popular_now", 0.25), ("popular_today", 1), ("popular_this_week", 7), ("popular_this_month", 31))


@dataclass(frozen=True)
class Evidence:
    """One fact that raised a listed item's score.

    Attributes:
        source: The query's item that it starts from, or `NO_ITEM` for a fact about the listed item alone.
        weight: How much it counts beside the other evidence for the same item.
        path: (relation, node) steps from `source` to the listed item, if the graph ties them.
        key: Its sentence in `recommender/wording.toml`, for when there is no path that a customer could read.
        values: That sentence's fields, apart from `item`, which is the source's title.
        names: What the reason names if this piece is first: `one` source, `two` or `three` with the next pieces', or
            the path's value as one that `several` of the query's items share.
    """

    source: int
    weight: float
    path: tuple[tuple[int, int], ...] = ()
    key: str = "similar"
    values: Mapping[str, str | float] = field(default_factory=dict)
    names: Names = "one"

    @classmethod
    def of_item(cls, key: str, weight: float = 1.0, **values: str | float) -> Self:
        """A fact about the listed item alone, such as `in_cart`, `viewed` or `new`."""
        return cls(NO_ITEM, weight, key=key, values=values)

    @classmethod
    def converted_before(cls, count: int, gap_seconds: float | None = None, weight: float = 1.0) -> Self:
        """The user took the item `count` times, and `gap_seconds` apart if they have a rhythm."""
        if count == 1:
            return cls.of_item("converted_once", weight)
        if count == 2:
            return cls.of_item("converted_twice", weight)
        if gap_seconds is None:
            return cls.of_item("converted", weight, count=count)
        return cls.of_item("converted_regularly", weight, count=count, gap=gap_seconds)

    @classmethod
    def popular(cls, days: float | None = None, weight: float = 1.0) -> Self:
        """The item was popular in the last `days`, or else over the whole log."""
        keys = (key for key, longest in _POPULAR_WITHIN if days is not None and days <= longest)
        return cls.of_item(next(keys, "popular"), weight)

    @classmethod
    def popular_among(cls, attribute: str, value: str, weight: float = 1.0) -> Self:
        """The item is popular among the users who share this value with the query's user."""
        return cls.of_item("popular_among", weight, attribute=attribute, value=value)


def strongest(weights: Floats, count: int = MOST_REASONS) -> Ints:
    """The positions of the largest positive weights, largest first."""
    order = np.argsort(-weights, kind="stable")[:count]
    return order[weights[order] > 0]


def strongest_by_column(weights: Floats) -> list[list[int]]:
    """`strongest` for each column."""
    order = np.argsort(-weights.T, kind="stable")[:, :MOST_REASONS]
    counts = np.count_nonzero(weights > 0, axis=0)
    return [rows[:count] for rows, count in zip(order.tolist(), counts.tolist(), strict=True)]
