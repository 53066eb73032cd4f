"""How alike two items are, for diversity. It rests on the data alone, so it is the same for every model."""

import numpy as np
from scipy.sparse import csr_array, diags_array

from hoplight.data.dataset import Dataset
from hoplight.data.ragged import Ragged
from hoplight.features.item_content import ItemContent, side_by_side

_SAMPLED_FANS = 64


def likeness_vectors(data: Dataset) -> csr_array:
    """Unit rows, of an item's words, attributes and vectors, or else of who liked it."""
    content = ItemContent.of(data.catalogue)
    rows = side_by_side([content.words, content.nodes, content.vectors, _fans(data, ~content.has_any)])
    lengths = np.sqrt((rows * rows).sum(axis=1))
    unit = csr_array(diags_array(1 / np.maximum(lengths, 1e-12)) @ rows)
    parts = unit.data.astype(np.float32), unit.indices.astype(np.int64), unit.indptr.astype(np.int64)
    return csr_array(parts, shape=unit.shape)


def _fans(data: Dataset, is_wanted: np.ndarray) -> csr_array:
    """Every item keeps its fans with the highest numbers, so two samples overlap about as the whole sets do."""
    likes = data.events.histories
    likes = likes.filter(is_wanted[likes.values])
    fans = Ragged.from_rows(likes.values, likes.rows, len(data.catalogue)).latest(_SAMPLED_FANS)
    ones = np.ones(len(fans.values), np.float32)
    return csr_array((ones, fans.values, fans.offsets), shape=(len(fans), max(1, len(likes))))
