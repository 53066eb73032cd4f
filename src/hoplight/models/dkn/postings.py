"""The items that share a rare word or node with a history, found without a pass over the catalogue."""

import copy
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from hoplight.data.arrays import Floats, Ints
from hoplight.data.kernels import as_ints, kernel
from hoplight.data.ragged import Ragged
from hoplight.nn.matrices import averages, profile_dots

# A commoner feature weighs little in a bag, and would take most of the time.
_MOST_HOLDERS = 1000


class Postings:
    def __init__(self, bags: csr_array) -> None:
        self._bags = bags
        self._holders = bags.T.tocsr()

    def with_bags(self, bags: csr_array) -> Self:
        """For bags that have had rows appended. Those are compared with each history one by one."""
        grown = copy.copy(self)
        grown._bags = bags
        return grown

    def add_similarities(self, scores: Floats, weight: float, histories: Ragged, columns: Ints) -> None:
        """Adds `weight` times the mean cosine with each history. `columns` has each item's place in `scores`, or -1."""
        bags, holders = ((matrix.indptr, matrix.indices, matrix.data) for matrix in (self._bags, self._holders))
        _add(scores, weight, histories.offsets, as_ints(histories.values), columns, *bags, *holders)
        first_added = self._holders.shape[1]
        if len(added := first_added + np.flatnonzero(columns[first_added:] >= 0)):
            means = averages(histories, len(columns))
            scores[:, columns[added]] += weight * profile_dots(means, self._bags, added[None])


@kernel
def _add(
    scores: Floats, weight: float, starts: Ints, history: Ints, columns: Ints,
    bag_starts: Ints, features: Ints, strengths: Floats, holder_starts: Ints, holders: Ints, held: Floats,
) -> None:  # fmt: skip
    for row in range(len(scores)):
        for item in history[starts[row] : starts[row + 1]]:
            for at in range(bag_starts[item], bag_starts[item + 1]):
                first = holder_starts[features[at]]
                end = holder_starts[features[at] + 1]
                if end - first > _MOST_HOLDERS:
                    continue
                share = weight * strengths[at] / (starts[row + 1] - starts[row])
                for entry in range(first, end):
                    if columns[holders[entry]] >= 0:
                        scores[row, columns[holders[entry]]] += share * held[entry]
