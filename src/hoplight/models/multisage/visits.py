"""Which items the walks from a query end at. A vector of a few hundred numbers cannot tell such items apart."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import matmul
from typing import Self

import numpy as np
from scipy.sparse import csr_array, diags_array

from hoplight.data.arrays import Ints
from hoplight.models.multisage.walks import Neighbours
from hoplight.nn.matrices import thinned, widened

# Each step leads to so many items at most, so that a hub costs no more than any other item.
_MOST_STEPS = 32
_PAIR_SCALE = 5.0
_SHARE_SCALE = 100.0


@dataclass(frozen=True)
class Visits:
    """`visits(q, i) = log(1 + scale · (q S₁ S₂ …)[i])`, for sparse `steps` from items to items."""

    steps: Sequence[csr_array]
    scale: float

    @classmethod
    def along_pairs(cls, pairs: Ints, item_count: int) -> Self:
        """Three steps, each divided by the fourth root of both ends' counts of pairs.

        One step finds only the known pairs, and two find items that are like the query, which its vector does too.
        """
        first, second = pairs.T
        paired = csr_array((np.ones(len(pairs)), (first, second)), (item_count, item_count))
        paired = (paired + paired.T).sign()
        damping = diags_array(np.maximum(paired.sum(axis=1), 1) ** -0.25)
        return cls([thinned(csr_array(damping @ paired @ damping), _MOST_STEPS)] * 3, _PAIR_SCALE)

    @classmethod
    def among_neighbours(cls, walks: Sequence[Neighbours], item_count: int) -> Self:
        """One step, by the share of each item's walks that reached the other."""
        shares = csr_array((item_count, item_count))
        for neighbours in walks:
            is_real = neighbours.items >= 0
            ends = np.nonzero(is_real)[0], neighbours.items[is_real]
            shares = shares + csr_array((neighbours.shares[is_real], ends), shares.shape)
        return cls([thinned(shares + shares.T, _MOST_STEPS)], _SHARE_SCALE)

    def with_items(self, count: int) -> Self:
        return type(self)([widened(step, (count, count)) for step in self.steps], self.scale)

    def of(self, starts: csr_array) -> csr_array:
        """Queries by items. `starts` has the weights of each query's own items."""
        return csr_array((self.scale * reduce(matmul, self.steps, starts)).log1p())
