"""Evidence for a recommendation, and the short paths through the graph that it consists of."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hoplight.data.arrays import Floats, Ints
from hoplight.data.graph import Edges

MOST_REASONS = 3


@dataclass(frozen=True)
class Evidence:
    """One of the query's items, and what it adds to a candidate's score.

    `path` leads from `source` to the candidate as (relation, node) steps. Without one, `link` says how they are tied.
    """

    source: int
    weight: float
    path: tuple[tuple[int, int], ...] = ()
    link: str = ""


def strongest(weights: Floats, count: int = MOST_REASONS) -> Ints:
    """The positions of the largest positive weights, largest first."""
    order = np.argsort(-weights, kind="stable")[:count]
    return order[weights[order] > 0]


def specificity(edges: Edges, nodes: Ints) -> Floats:
    """How much it says to share a node: 1 if it joins just two, and near 0 for a hub such as a language."""
    return np.asarray(np.minimum(1.0, (2 / np.maximum(edges.degrees[nodes], 1)) ** 0.5))


def connect(
    edges: Edges, source: int, item: int, pull: Callable[[Ints], Floats] | None = None
) -> tuple[list[int], float]:
    """The most telling walk of one or two edges from `source` to `item`, and its specificity; or no walk and 0.

    `pull` is the model's own weight for each of the nodes that the two share.
    """
    near_source = edges.neighbours[source]
    shared = np.intersect1d(near_source, edges.neighbours[item], assume_unique=True)
    if not len(shared):
        return ([source, item], 1.0) if item in near_source else ([], 0.0)
    telling = specificity(edges, shared)
    best = int((telling if pull is None else telling * pull(shared)).argmax())
    if item in near_source and telling[best] < 0.5:
        return [source, item], 0.5
    return [source, int(shared[best]), item], float(telling[best])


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
