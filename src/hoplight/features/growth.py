"""Keeping the statistics that follow from the log alone, when items are added or changed and the log is not."""

from typing import Any

from scipy.sparse import csr_array

from hoplight.data.appending import padded
from hoplight.data.dataset import Dataset
from hoplight.features import cooccurrence, popularity, trends
from hoplight.features.base import Statistics
from hoplight.nn.matrices import widened

_OF_ITEMS = {*vars(popularity), *vars(trends), *vars(cooccurrence), "taste_vectors"} - {"same_item"}
"""Functions that give a value or a row for each item, whatever the catalogue says of it."""
_OF_TRAITS_AND_ITEMS = {"likes_by_trait", "log_likes_by_trait"}
_OF_NO_ITEM = {"refusals_of_users", "trait_shares"}


def over_later_catalogue(statistics: Statistics, data: Dataset) -> Statistics:
    """Statistics of `data`, which extends their own. What cannot be kept is computed again when it is asked for."""
    earlier = statistics.data
    if data.events.rows is not earlier.events.rows or data.pairs is not earlier.pairs:
        return Statistics(data, statistics.task)
    size = len(data.catalogue)
    # The lowest code then stands for no likes.
    has_unliked_item = not earlier.events.like_counts.all()
    kept: dict[str, Any] = {}
    for name, value in statistics.items():
        function = name.partition(" ")[0]
        if function in _OF_TRAITS_AND_ITEMS:
            kept[name] = widened(value, (value.shape[0], size))
        elif function in _OF_ITEMS and isinstance(value, csr_array):
            kept[name] = widened(value, (size, size))
        elif function in _OF_ITEMS and value.ndim == 2:
            kept[name] = padded(value, size)
        elif function in _OF_ITEMS and len(value) > len(earlier.catalogue):
            kept[name] = padded(value, size + 1, value[-1])
        elif function == "like_count_codes" and has_unliked_item:
            kept[name] = padded(value, size)
        elif function in _OF_NO_ITEM or (function == "distinct_like_counts" and has_unliked_item):
            kept[name] = value
    return Statistics(data, statistics.task, kept)
