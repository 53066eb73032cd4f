"""The towers' input: each item's words, nodes, vectors and likes, reduced to a few hundred numbers."""

import copy
from typing import Self

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from hoplight.data.arrays import Ints
from hoplight.data.catalogue import Catalogue
from hoplight.data.dataset import Dataset
from hoplight.data.ragged import Ragged
from hoplight.features.item_content import AddedContent, ItemContent, side_by_side, tf_idf
from hoplight.nn.decomposition import leading_axes
from hoplight.nn.layers import unit
from hoplight.nn.sparse import mix

_OWNER_WEIGHT = 0.5


class ContentMatrix:
    """`matrix` has a column for each word and node that two items share, and for each number of the items' vectors."""

    def __init__(self, data: Dataset) -> None:
        self.features = features = ItemContent(data.catalogue)
        self._words = np.unique(features.words.indices)
        self._nodes = np.unique(features.nodes.indices)
        self.matrix = self._rows_of(features)

    def _rows_of(self, items: ItemContent) -> csr_array:
        # The last column is empty, so that there is always one.
        blocks = items.words[:, self._words], items.nodes[:, self._nodes], items.vectors
        return side_by_side([*blocks, np.zeros((len(items.table), 1))])

    def with_items(self, catalogue: Catalogue) -> tuple[Self, AddedContent]:
        """One for a catalogue that has had items appended, whose `matrix` has their rows alone. Also their content."""
        grown = copy.copy(self)
        grown.features = features = self.features.with_items(catalogue)
        grown.matrix = self._rows_of(features.added)
        return grown, features.added

    def origins(self, earlier: "ContentMatrix") -> Ints:
        """For each column, its place in the matrix of a catalogue that this one extends, or -1."""
        words = earlier.features.tokens.vocabulary.encode(self.features.tokens.vocabulary.ids)[self._words]
        nodes = self.features.catalogue.node_origins(earlier.features.catalogue)[self._nodes]
        origins = []
        start = 0
        for now, before in ((words, earlier._words), (nodes, earlier._nodes)):
            origins.append(np.where(np.isin(now, before), start + np.searchsorted(before, now), -1))
            start += len(before)
        rest = start + np.arange(self.matrix.shape[1] - len(words) - len(nodes))
        return np.concatenate([*origins, np.where(rest < earlier.matrix.shape[1] - 1, rest, -1)])


def principal_axes(data: Dataset, content: csr_array, dim: int) -> tuple[Tensor, Tensor]:
    """A randomised SVD of the content beside who liked what.

    Gives the projection of the content's columns, and what its likes add to each item's features.
    """
    likes = data.events.histories
    liked_by = tf_idf(Ragged.from_rows(likes.values, likes.rows, content.shape[0]), len(likes)) * _OWNER_WEIGHT
    both = side_by_side([content, liked_by[:, np.unique(liked_by.indices)]])
    axes = torch.from_numpy(leading_axes(both, dim))
    return axes[: content.shape[1]].clone(), mix(both[:, content.shape[1] :], axes[content.shape[1] :])


def item_features(content: csr_array, projection: Tensor, from_likes: Tensor) -> Tensor:
    return unit(mix(content, projection).add_(from_likes))
