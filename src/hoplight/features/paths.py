"""The short paths through the graph that tie one item to another."""

from typing import Any

import numpy as np

from hoplight.data.arrays import Floats, Ints
from hoplight.data.graph import Edges
from hoplight.data.kernels import kernel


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
