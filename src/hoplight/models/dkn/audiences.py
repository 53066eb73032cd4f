"""Who will like each new item, and how many, as guessed by a regression on what it is.

Training never meets an item without its likes, so the network cannot tell.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from torch import Tensor

from hoplight.data.appending import followed_by
from hoplight.data.arrays import Bools, Floats, Ints
from hoplight.data.events import Events
from hoplight.data.ragged import Ragged
from hoplight.features.regression import ContentRegression, Inputs
from hoplight.models.base.new_items import fit_new_items, predicted_vectors
from hoplight.models.dkn.titles import Titles
from hoplight.nn.item_table import ItemTable
from hoplight.nn.layers import tensor, unit
from hoplight.nn.matrices import averages
from hoplight.nn.sparse import mix

_TYPICAL_ITEMS = 1000
_POPULARITY_WEIGHT = 0.75
_AUDIENCE_WEIGHT = 6.0


def regress_audiences(titles: Titles, events: Events, item_vectors: Tensor) -> ContentRegression | None:
    """None with no likes, or with impressions, which teach the network itself about new items."""
    if not events.like_counts.any() or events.has("impression"):
        return None
    return fit_new_items(titles.content(), events, _tastes(events.histories, item_vectors), 1.0)


def popularity_gains(regression: ContentRegression | None, titles: Titles, items: Ints, like: Tensor) -> Tensor:
    """What new items' offsets gain by how popular they promise to be."""
    if regression is None:
        return like.new_zeros(len(items))
    return _POPULARITY_WEIGHT * tensor(regression.predict(titles.content(), items)[:, -1], like)


def _tastes(histories: Ragged, item_vectors: Tensor) -> Tensor:
    return unit(mix(averages(histories, len(item_vectors)), item_vectors))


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

    def added_to(self, scores: Tensor, histories: Ragged, item_vectors: Tensor, candidates: Ints) -> Tensor:
        """A new item gains with the whole histories that are like those of its guessed audience."""
        if not (rows := self.rows[candidates]).any():
            return scores
        products: Tensor = self.table.scores(_tastes(histories.distinct(), item_vectors), rows)
        return scores + _AUDIENCE_WEIGHT * products
