"""A column of lists of words, such as genres, as numbers."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from hoplight.data.appending import followed_by
from hoplight.data.arrays import Ints
from hoplight.data.ragged import Ragged
from hoplight.data.vocabulary import Vocabulary


@dataclass(frozen=True)
class AttributeValues:
    """`of_items` has each item's values as codes of `names`. `groups` has its first code plus 1, or else 0."""

    names: Vocabulary
    of_items: Ragged
    groups: Ints

    @classmethod
    def of(cls, column: pl.Series) -> Self:
        return cls(Vocabulary.of(), Ragged.empty(0), np.zeros(0, np.int64)).extended(column)

    def extended(self, column: pl.Series) -> Self:
        """With the values of further items."""
        given = column.to_frame("name").with_row_index("item").explode("name").drop_nulls()
        names = self.names.extended(Vocabulary.of(given["name"]).ids)
        given = given.select("item", code=names.encode(given["name"])).unique(maintain_order=True)
        added = Ragged.from_lengths(np.bincount(given["item"], minlength=len(column)), given["code"].to_numpy())
        firsts = np.append(added.values, -1)[added.offsets[:-1]]
        groups = np.where(added.lengths > 0, firsts + 1, 0)
        return type(self)(names, followed_by(self.of_items, added), followed_by(self.groups, groups))
