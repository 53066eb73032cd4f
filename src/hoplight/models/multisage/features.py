"""The towers' input: each item's words, nodes, vectors and admirers, pressed into a few hundred numbers."""

import numpy as np
from scipy.sparse import csr_array, hstack
from torch import Tensor

from hoplight.data.arrays import Ints
from hoplight.data.dataset import Dataset
from hoplight.data.ragged import Ragged
from hoplight.models.decomposition import leading_axes
from hoplight.models.features import ItemFeatures, tf_idf
from hoplight.models.layers import mix, unit

_OWNER_WEIGHT = 0.5
_NODE_WEIGHT = 1.0


class Content:
    """`matrix` has a column for each word and node that two items share, and for each number of the items' vectors."""

    def __init__(self, data: Dataset) -> None:
        self.features = features = ItemFeatures(data.catalogue)
        self._words, self._nodes = np.unique(features.words.indices), np.unique(features.nodes.indices)
        vectors = [] if features.vectors is None else [csr_array(features.vectors)]
        blocks = [features.words[:, self._words], features.nodes[:, self._nodes] * _NODE_WEIGHT, *vectors]
        self.matrix = csr_array(hstack([*blocks, csr_array((len(data.catalogue), 1))], format="csr"), dtype=np.float32)

    def origins(self, earlier: "Content") -> Ints:
        """For each column, its place in the matrix of a catalogue that this one extends, or -1."""
        words = earlier.features.tokens.vocabulary.encode(self.features.tokens.vocabulary.ids)[self._words]
        nodes = self.features.catalogue.node_origins(earlier.features.catalogue)[self._nodes]
        origins, start = [], 0
        for now, before in ((words, earlier._words), (nodes, earlier._nodes)):
            origins.append(np.where(np.isin(now, before), start + np.searchsorted(before, now), -1))
            start += len(before)
        rest = start + np.arange(self.matrix.shape[1] - len(words) - len(nodes))
        return np.concatenate([*origins, np.where(rest < earlier.matrix.shape[1] - 1, rest, -1)])


def principal_axes(data: Dataset, content: csr_array, dim: int) -> tuple[Tensor, Tensor]:
    """A randomised SVD of the content beside who liked what.

    Gives the projection of the content's columns, and what their admirers add to each item.
    """
    likes = data.events.histories
    admirers = tf_idf(Ragged.from_rows(likes.values, likes.rows, content.shape[0]), len(likes)) * _OWNER_WEIGHT
    both = csr_array(hstack([content, admirers[:, np.unique(admirers.indices)]], format="csr"), dtype=np.float32)
    axes = leading_axes(both, dim)
    projection = axes[: content.shape[1]].contiguous()
    return projection, mix(both, axes) - mix(content, projection)


def item_features(content: csr_array, projection: Tensor, from_admirers: Tensor) -> Tensor:
    return unit(mix(content, projection) + from_admirers)
