"""What a site's own lists have shown of each item, and which items still need a trial."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from hoplight.data.arrays import Floats, Ints

_PRIOR_CLICKS = 5.0
_LEAST_FACTOR = 0.5
_LARGEST_FACTOR = 4.0
_FITTING_ROUNDS = 30
_TRIAL_CLICKS = 10.0
"""An item's claim to a trial fades once an average item would have drawn this many clicks in its places."""
_PROMISE_POWER = 4
_MOST_ON_TRIAL = 500
_CACHED_FILTERS = 32


@dataclass(frozen=True)
class Appeal:
    """Each item's `clicks` in lists, and those `expected` of an average item in the same positions.

    Items that were added later lie beyond the end of both.
    """

    clicks: Floats
    expected: Floats

    @classmethod
    def unknown(cls) -> Self:
        return cls(np.zeros(0), np.zeros(0))

    @classmethod
    def fitted(cls, items: Ints, positions: Ints, shown: Floats, clicks: Floats) -> Self:
        """From counts for each item and position, by `clicks ~ Poisson(shown · attention[position] · appeal[item])`.

        Each appeal has a gamma prior with a mean of 1.
        """
        of_items = np.bincount(items, clicks)
        of_positions = np.bincount(positions, clicks)
        appeal = np.ones(len(of_items))
        for _ in range(_FITTING_ROUNDS):
            attention = of_positions / np.maximum(np.bincount(positions, shown * appeal[items]), 1e-9)
            expected = np.bincount(items, shown * attention[positions])
            appeal = (of_items + _PRIOR_CLICKS) / (expected + _PRIOR_CLICKS)
        return cls(of_items.astype(np.float64), expected.astype(np.float64))

    def factors(self, item_count: int) -> Floats:
        """What multiplies each item's odds. A pass is weaker evidence than a click, so the lower bound is nearer."""
        factors = (self.clicks + _PRIOR_CLICKS) / (self.expected + _PRIOR_CLICKS)
        return _padded(factors.clip(_LEAST_FACTOR, _LARGEST_FACTOR), item_count, 1.0)


@dataclass(frozen=True)
class Trials:
    """Each item's claim to the slots that explore. It is high while little is known, and while the item does well."""

    claims: Floats
    _known: dict[int, tuple[Ints, Ints]] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, appeal: Appeal, like_counts: Ints) -> Self:
        size = len(like_counts)
        other_likes = np.maximum(like_counts - _padded(appeal.clicks, size, 0.0), 0)
        known = 1 + _padded(appeal.expected, size, 0.0) / _TRIAL_CLICKS + other_likes
        return cls(appeal.factors(size) ** _PROMISE_POWER / known**2)

    def among(self, permitted: Ints) -> Ints:
        """Those of the `1 × C` items that are on trial. Of equal claims, the item that was added last wins."""
        known = self._known.get(id(permitted))
        if known is None:
            if len(self._known) >= _CACHED_FILTERS:
                self._known.clear()
            newest_first = permitted[0, ::-1]
            strongest = np.argsort(-self.claims[newest_first], kind="stable")[:_MOST_ON_TRIAL]
            # Holding the array keeps its id from being used again.
            known = self._known[id(permitted)] = permitted, newest_first[strongest]
        return known[1]


def _padded(values: Floats, size: int, filling: float) -> Floats:
    return np.append(values, np.full(size - len(values), filling))
