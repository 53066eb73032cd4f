"""Making a list for a session, a basket or an item personal, where its own model takes no account of the user."""

import numpy as np

from hoplight.data.arrays import Floats, Ints

REORDERED = 50
"""The head of a list that its user's taste reorders. It is the same for any k, so that lists agree."""
_DAMPING = 10
_TASTE_WEIGHT = 0.5


def fused_with_taste(items: Ints, tastes: Floats) -> Ints:
    """Reciprocal rank fusion of each list's own order with that of `tastes`, the scores of its user's feed."""
    taste_ranks = np.argsort(np.argsort(-np.where(items < 0, -np.inf, tastes), axis=1, kind="stable"), axis=1)
    fused = 1 / (_DAMPING + np.arange(items.shape[1])) + _TASTE_WEIGHT / (_DAMPING + taste_ranks)
    return np.take_along_axis(items, np.argsort(-fused, axis=1, kind="stable"), axis=1)
