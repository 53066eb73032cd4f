"""The ripple along likes: from a history's items, to the people who liked them, to what else those people liked."""

import copy
from typing import Self

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from hoplight.data.arrays import Floats, Ints
from hoplight.data.events import Events
from hoplight.data.ragged import Ragged
from hoplight.features.cooccurrence import like_matrix, over_root_of_sums
from hoplight.nn.decomposition import leading_axes, singular_values
from hoplight.nn.gram import GramMatrix
from hoplight.nn.layers import unit
from hoplight.nn.matrices import averages


class CoLikes:
    """For likes `X` with row sums `D_u` and column sums `D_i`, `N = D_u^-½ X D_i^-½` and `flow(j, c) = (NᵀN)[j, c]`.

    It is summed over all paths. A few drawn at random, as in the graph's ripples, would seldom meet the candidate.
    """

    def __init__(self, events: Events) -> None:
        self._gram = GramMatrix.of(_normalised(events))

    def with_items(self, count: int) -> Self:
        grown = copy.copy(self)
        grown._gram = self._gram.with_items(count)
        return grown

    def flows(self, histories: Ragged, weights: Floats, candidates: Ints) -> Floats:
        """Each history's weighted mean flow to the candidates: `B × C`."""
        return self._gram.sums_at(averages(histories, self._gram.by_item.shape[0], weights), candidates)


def spectral_vectors(events: Events, dim: int) -> Tensor:
    """Unit vectors whose dot products follow the flow between items. An item with no likes has zeros."""
    likes = _normalised(events)
    axes = leading_axes(likes, dim)
    return unit(torch.from_numpy(axes * singular_values(likes, axes)))


def _normalised(events: Events) -> csr_array:
    likes = like_matrix(events)
    return csr_array(over_root_of_sums(likes) * np.maximum(likes.sum(axis=0), 1) ** -0.5, dtype=np.float32)
