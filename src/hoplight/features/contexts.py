"""Favouring the items that have a query's context."""

import numpy as np

from hoplight.data.arrays import Floats, Ints
from hoplight.data.dataset import Dataset
from hoplight.data.ragged import Ragged


def holders(data: Dataset, nodes: Ints) -> Ragged:
    """The items that each node is linked to, by any relation. An item counts as its own holder."""
    count, linked = len(data.catalogue), data.catalogue.graph.edges.neighbours.take(nodes)
    linked = Ragged(np.arange(len(nodes) + 1), nodes).followed_by(linked)
    return linked.filter((linked.values >= 0) & (linked.values < count))


def with_context_bonus(scores: Floats, data: Dataset, contexts: Ints, candidates: Ints, bonus: float) -> Floats:
    """`scores`, in which each candidate that has its query's context gains `bonus`."""
    rows = np.flatnonzero(contexts >= 0)
    scores = scores.copy() if len(rows) else scores
    for row in rows:
        scores[row] += bonus * np.isin(candidates[row % len(candidates)], holders(data, contexts[row : row + 1]).values)
    return scores
