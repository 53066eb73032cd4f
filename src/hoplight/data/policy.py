"""How a log is to be understood. It is found when the log is read, and a model keeps it through every update."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any, Self

import numpy as np

from hoplight.data.arrays import Bools, Floats, Ints

SECOND = 1_000_000
HOUR = 3600 * SECOND
DAY = 24 * HOUR
WEEK = 7 * DAY
NO_TIME = -(2**62)
"""Earlier than any time."""
EARLIEST_CLOCK = 100_000_000 * SECOND
"""In 1973. Smaller times are counts."""
AFTER_ALL = 2**62
"""The time of an event that came with the request, and so follows all others."""
LONGEST_SILENCE = 2
"""In horizons. A longer gap with no events is more likely a gap in the data than in people's lives."""


class Timing(StrEnum):
    """What a log's times are."""

    CLOCK = "clock"
    COUNTER = "counter"
    """Small numbers that all users share, such as the number of the day."""
    ORDER = "order"
    """0, 1, 2 and so on, for each user apart."""
    NONE = "none"

    @property
    def is_shared(self) -> bool:
        return self in (Timing.CLOCK, Timing.COUNTER)


@dataclass(frozen=True)
class Policy:
    """What holds for training, validation and serving alike.

    Attributes:
        meanings: The `Meaning` of each name in the `event` column.
        target: The names of the events to predict. With none, every conversion is.
        allows_repeats: Whether people convert on the same item again, so that a feed may hold it.
        repeat_share: The share of later targets that were repeats.
        takes_back: Whether returns and refusals cancel earlier interest. In a model of format 1 they do not.
        span: The length of the log when it was read, in microseconds.
        horizon: How far ahead validation looks, in microseconds. It is the unit of ages in features.
        has_baskets: Whether people convert on several items at once.
        is_orders: Whether the rows are the lines of orders, whose sequence within an order means nothing.
    """

    meanings: Mapping[str, int] = field(default_factory=dict)
    target: tuple[str, ...] = ()
    allows_repeats: bool = False
    repeat_share: float = 0.0
    takes_back: bool = True
    timing: Timing = Timing.NONE
    span: int = SECOND
    horizon: int = SECOND
    has_baskets: bool = False
    is_orders: bool = False

    @classmethod
    def restored(cls, fields: Mapping[str, Any]) -> Self:
        return replace(cls(**fields), target=tuple(fields["target"]), timing=Timing(fields["timing"]))

    def with_names(self, meanings: Mapping[str, int]) -> Self:
        """Known names keep their meaning and their code."""
        added = {name: meaning for name, meaning in meanings.items() if name not in self.meanings}
        return replace(self, meanings={**self.meanings, **added})

    def code_of(self, name: str | None) -> int:
        """A name's place in `meanings`, or -1."""
        return list(self.meanings).index(name) if name is not None and name in self.meanings else -1

    def flags(self, names: tuple[str, ...]) -> Bools:
        """For each code, and last for -1, whether it is one of `names`."""
        return np.array([name in names for name in self.meanings] + [False])

    def ages(self, times: Ints, log_end: Ints | int, now: Ints | int) -> Floats:
        """In horizons, as of `now`, for events from before the log's end and after it."""
        silence = np.minimum(np.maximum(now - log_end, 0), LONGEST_SILENCE * self.horizon)
        of_stored = np.minimum(log_end, now) - times + silence
        of_later = np.minimum(np.maximum(now - times, 0), silence)
        known = np.where(times <= log_end, of_stored, of_later)
        return np.asarray(np.where(times == NO_TIME, self.span, known) / self.horizon)

    def period_in_words(self, length: float) -> str:
        """A length of time in microseconds, as `fit` says it."""
        units = [("week", WEEK), ("day", DAY), ("hour", HOUR), ("minute", 60 * SECOND), ("second", SECOND)]
        if self.timing is not Timing.CLOCK:
            units = [("step", SECOND)]
        name, size = next((unit for unit in units if length >= 2 * unit[1] or length == unit[1]), units[-1])
        count = max(1, round(length / size))
        return f"{count:,} {name}{'' if count == 1 else 's'}"
