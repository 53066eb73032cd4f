"""Features of an item alone: how much it is liked and refused, at several time scales, and how old it is.

What takes a pass over the log ends with one more value, which is that of an item with no events.
"""

import numpy as np

from hoplight.data.arrays import Floats
from hoplight.data.events import Events
from hoplight.features.base import Statistics, item_feature

HALF_LIVES = {"ever": np.inf, "just now": 0.01, "lately": 0.05, "this season": 0.25}
"""As shares of the time that the log spans."""
_PRIOR_SHOWINGS = 30


def _decayed_counts(events: Events, chosen: np.ndarray, period: str) -> Floats:
    half_life = HALF_LIVES[period]
    counts = events.decayed_counts(chosen, lambda elapsed: 0.5 ** (events.as_shares_of_span(elapsed) / half_life))
    return np.append(counts, 0).astype(np.float32)


def _is_labelled(events: Events) -> np.ndarray:
    return events.rows["label"].is_not_null().to_numpy()


def log_likes(statistics: Statistics) -> Floats:
    return statistics.data.events.log_like_counts


def decayed_likes(statistics: Statistics, period: str) -> Floats:
    events = statistics.data.events
    return np.log1p(_decayed_counts(events, events.liked, period))


def click_rate(statistics: Statistics, period: str) -> Floats:
    events = statistics.data.events
    is_labelled = _is_labelled(events)
    overall = float(events.liked[is_labelled].mean()) if is_labelled.any() else 0.0
    clicks = _decayed_counts(events, is_labelled & events.liked, period)
    return (clicks + _PRIOR_SHOWINGS * overall) / (_decayed_counts(events, is_labelled, period) + _PRIOR_SHOWINGS)


def decayed_refusals(statistics: Statistics, period: str) -> Floats:
    events = statistics.data.events
    return np.log1p(_decayed_counts(events, _is_labelled(events) & ~events.liked, period))


def age_of_event(statistics: Statistics, which: str) -> Floats:
    """Of each item's `first` or `latest`."""
    events = statistics.data.events
    order = slice(None, None, -1 if which == "first" else 1)
    found = np.zeros(events.item_count + 1)
    found[events.rows["item"].to_numpy()[order]] = events.elapsed[order]
    return np.asarray(np.log(events.as_shares_of_span(found) + 1e-3), np.float32)


def is_new(statistics: Statistics) -> Floats:
    return statistics.data.events.is_new.astype(np.float32)


FEATURES = [
    item_feature("people who liked it", log_likes),
    *(item_feature(f"likes {period}", decayed_likes, period) for period in HALF_LIVES),
    *(item_feature(f"click rate {period}", click_rate, period) for period in HALF_LIVES),
    *(item_feature(f"refusals {period}", decayed_refusals, period) for period in HALF_LIVES),
    *(item_feature(f"age of {which} event", age_of_event, which) for which in ("first", "latest")),
    item_feature("is new", is_new),
]
