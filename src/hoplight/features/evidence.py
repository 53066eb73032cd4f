"""Evidence for a recommendation, and the short paths through the graph that it consists of."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import numpy as np

from hoplight.data.arrays import Floats, Ints
from hoplight.data.graph import Edges
from hoplight.data.kernels import kernel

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
        names: What the reason names if this piece is first: `one` source, `two` with the next piece's, or the path's
            value as one that `several` of the query's items share.
    """

    source: int
    weight: float
    path: tuple[tuple[int, int], ...] = ()
    key: str = "similar"
    values: Mapping[str, str | float] = field(default_factory=dict)
    names: Literal["one", "two", "several"] = "one"

    @classmethod
    def of_item(cls, key: str, weight: float = 1.0, **values: str | float) -> Self:
        """A fact about the listed item alone, such as `in_cart`, `viewed` or `new`."""
        return cls(NO_ITEM, weight, key=key, values=values)

    @classmethod
    def converted_before(cls, count: int, gap_seconds: float | None = None, weight: float = 1.0) -> Self:
        """The user took the item `count` times, usually `gap_seconds` apart. It takes two gaps to make a habit."""
        if count == 1:
            return cls.of_item("converted_once", weight)
        if count == 2:
            return cls.of_item("converted_twice", weight)
        if gap_seconds is None or not 0 < gap_seconds < np.inf:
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


def specificity(edges: Edges, nodes: Ints) -> Floats:
    """How much it says to share a node: 1 if it joins just two, and near 0 for a hub such as a language."""
    return np.asarray(_specificity(edges.degrees[nodes]))


@kernel
def _specificity(degrees: Any) -> Any:
    """Of one degree, or of an array."""
    return np.sqrt(2 / np.maximum(degrees, 2))


def connect(edges: Edges, source: int, item: int, pulls: Floats | None = None) -> tuple[list[int], float]:
    """The most telling walk of one or two edges from `source` to `item`, and its specificity; or no walk and 0.

    `pulls` has the model's own weight for each of the item's neighbours.
    """
    neighbours = edges.neighbours
    are_joined, node, telling = _most_telling(neighbours.offsets, neighbours.values, source, item, pulls)
    if node < 0:
        return ([source, item], 1.0) if are_joined else ([], 0.0)
    if are_joined and telling < 0.5:
        return [source, item], 0.5
    return [source, node, item], telling


@kernel
def _most_telling(offsets: Ints, nodes: Ints, source: int, item: int, pulls: Floats | None) -> tuple[bool, int, float]:
    """Whether an edge joins the two, and the best node that they share, or -1, with its specificity."""
    near_source = nodes[offsets[source] : offsets[source + 1]]
    best = -1
    best_specificity = 0.0
    best_weight = -1.0
    for place, node in enumerate(nodes[offsets[item] : offsets[item + 1]]):
        if _holds(near_source, node):
            telling = _specificity(offsets[node + 1] - offsets[node])
            weight = telling if pulls is None else telling * pulls[place]
            if weight > best_weight:
                best = node
                best_specificity = telling
                best_weight = weight
    return _holds(near_source, item), best, best_specificity


@kernel
def _holds(in_order: Ints, value: int) -> bool:
    place = np.searchsorted(in_order, value)
    return bool(place < len(in_order) and in_order[place] == value)


def bridge(edges: Edges, source: int, item: int) -> list[int]:
    """The most telling walk of three edges, through a neighbour of each; or no walk."""
    near_source, near_item = (
        edges.neighbours[one][~np.isin(edges.neighbours[one], (source, item))] for one in (source, item)
    )
    second = edges.neighbours.take(near_source)
    meets = np.flatnonzero(np.isin(second.values, near_item))
    if not len(meets):
        return []
    firsts, seconds = near_source[second.rows[meets]], second.values[meets]
    best = (specificity(edges, firsts) * specificity(edges, seconds)).argmax()
    return [source, int(firsts[best]), int(seconds[best]), item]
