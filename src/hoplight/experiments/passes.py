"""How often a visitor has passed each item over, and how far it then sinks for them."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache

from pydantic_core import from_json, to_json

from hoplight.data.policy import DAY
from hoplight.store.list_log import Listing, ListLog

SUNK = "sunk"
"""The list log's table of each visitor's sunk items, which requests read."""
_WHOLE_PASS = 100
"""One at the top of a list. Whole numbers are quicker to store."""
_SINKS_AT = 3 * _WHOLE_PASS
_HALF_LIFE = 7 * DAY
_LEAST_FACTOR = 0.01
_MOST_ITEMS = 200


@dataclass
class Passes:
    """`counts` are as of `time`, and fade."""

    time: int = 0
    counts: dict[str, int] = field(default_factory=dict)

    def add(self, listing: Listing) -> None:
        """Every item counts as passed over until an event says otherwise."""
        if listing.time > self.time + DAY:
            self.counts = _faded(self.counts, listing.time - self.time)
            self.time = listing.time
        counts = self.counts
        for item, attention in zip(listing.items, _attention(listing.offset, len(listing.items)), strict=True):
            if item not in listing.outcomes:
                counts[item] = counts.get(item, 0) + attention
        if len(counts) > _MOST_ITEMS:
            self.counts = dict(sorted(counts.items(), key=lambda pair: -pair[1])[: _MOST_ITEMS // 2])

    def encoded_sunk(self) -> str | None:
        sunk = {item: count for item, count in self.counts.items() if count >= _SINKS_AT}
        return to_json([self.time, sunk]).decode() if sunk else None


@lru_cache(256)
def _attention(offset: int, length: int) -> list[int]:
    """An item far down the list may not have been looked at."""
    return [round(_WHOLE_PASS / math.log2(place + 2)) for place in range(offset, offset + length)]


def _faded(counts: dict[str, int], age: int) -> dict[str, int]:
    share = 0.5 ** (age // DAY * DAY / _HALF_LIFE)
    return {item: faded for item, count in counts.items() if (faded := int(count * share))}


@lru_cache(4096)
def _factor(count: int) -> float:
    return round(max(_LEAST_FACTOR, 0.5 ** (1 + (count - _SINKS_AT) / _WHOLE_PASS)), 3)


def read_sunk(log: ListLog, visitors: Iterable[str], now: int) -> dict[str, dict[str, float]]:
    """For those who have any, each sunk item's factor. It is a half at first, and halves with each further pass."""
    found = {}
    for visitor, text in log.read(SUNK, visitors).items():
        time, counts = from_json(text)
        found[visitor] = {
            item: _factor(count)
            for item, count in (_faded(counts, now - time) if now > time + DAY else counts).items()
            if count >= _SINKS_AT
        }
    return found
