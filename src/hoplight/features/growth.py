"""Keeping statistics when items are added or changed and the log is not."""

from collections.abc import Callable
from functools import update_wrapper
from typing import Any

from scipy.sparse import csr_array

from hoplight.data.appending import followed_by, padded
from hoplight.data.dataset import Dataset
from hoplight.features import cooccurrence, popularity, trends
from hoplight.features.base import Statistic, Statistics, name_of
from hoplight.features.item_content import GrownContent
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
    # An added item takes code 0 of `like_count_codes`, which means no likes only if an earlier item had none.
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
            # Its last value is that of an unknown item.
            kept[name] = padded(value, size + 1, value[-1])
        elif function == "like_count_codes" and has_unliked_item:
            kept[name] = padded(value, size)
        elif function in _OF_NO_ITEM or (function == "distinct_like_counts" and has_unliked_item):
            kept[name] = value
    return Statistics(data, statistics.task, kept)


class GrownStatistics(Statistics):
    """Of `data`, whose catalogue has had items appended. One that goes `by_item` is lengthened, and not computed."""

    def __init__(self, earlier: Statistics, data: Dataset) -> None:
        super().__init__(data, earlier.task, dict(over_later_catalogue(earlier, data).items()))
        self._indexed = earlier.indexed
        self.shorter: dict[str, Any] = earlier.shorter if isinstance(earlier, GrownStatistics) else {}
        self.shorter = self.shorter | dict(earlier.items())

    @property
    def indexed(self) -> Statistics:
        return self._indexed


def by_item(rows_of: Callable[..., Statistic]) -> Callable[..., Statistic]:
    """The statistic whose rows for some items are `rows_of(statistics, their content, *arguments)`.

    What they need of the other items must come from `statistics.indexed`, so that an added item changes no other row.
    """

    def compute(statistics: Statistics, *arguments: str | float) -> Statistic:
        content = statistics.content
        if not isinstance(statistics, GrownStatistics):
            return rows_of(statistics, content, *arguments)
        assert isinstance(content, GrownContent)
        shorter: Any = statistics.shorter.get(name_of(rows_of.__name__, *arguments))
        shorter = statistics.indexed.get(compute, *arguments) if shorter is None else shorter
        longer: Statistic = followed_by(shorter, rows_of(statistics, content.since(shorter.shape[0]), *arguments))
        return longer

    update_wrapper(compute, rows_of)
    return compute
