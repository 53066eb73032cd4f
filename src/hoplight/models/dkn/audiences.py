"""Who will like each new item, as guessed by a regression on what it is."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from torch import Tensor

from hoplight.data.appending import followed_by
from hoplight.data.arrays import Bools, Floats, Ints
from hoplight.features.regression import ContentRegression, Inputs
from hoplight.models.base.new_items import predicted_vectors
from hoplight.nn.item_table import ItemTable
from hoplight.nn.layers import tensor

_TYPICAL_ITEMS = 1000


@dataclass(frozen=True)
class Audiences:
    """`table` has a row for each new item, after one of zeros for all the others. `rows` has each item's.

    A `typical` known item's guess is taken off, so that new items do not gain on the others as a whole.
    """

    regression: ContentRegression
    typical: Floats
    table: ItemTable
    rows: Ints

    @classmethod
    def of(cls, regression: ContentRegression, inputs: Inputs, is_new: Bools, like: Tensor) -> Self:
        known = np.flatnonzero(~is_new)
        of_known = predicted_vectors(regression, inputs, known[:: 1 + len(known) // _TYPICAL_ITEMS])
        typical = of_known.sum(0) / max(1, len(of_known))
        guesses = predicted_vectors(regression, inputs, np.flatnonzero(is_new)) - typical
        vectors = tensor(np.pad(guesses, ((1, 0), (0, 0))), like)
        table = ItemTable(vectors, vectors.new_zeros(len(vectors)), np.arange(len(vectors))[None])
        return cls(regression, typical, table, is_new.cumsum() * is_new)

    def with_items(self, inputs: Inputs, added: Ints) -> Self:
        """`added` are their rows in `inputs`."""
        offsets = self.table.offsets
        vectors = tensor(predicted_vectors(self.regression, inputs, added) - self.typical, offsets)
        rows = np.arange(len(offsets) + len(added))
        table = self.table.followed_by(vectors, vectors.new_zeros(len(added)), rows[None])
        return replace(self, table=table, rows=followed_by(self.rows, rows[len(offsets) :]))
