"""Impressions as training examples. Each one's history holds only the clicks that came before it."""

from dataclasses import dataclass

import numpy as np

from hoplight.data.arrays import Bools, Floats, Ints
from hoplight.data.events import Events
from hoplight.data.ragged import Ragged, spans
from hoplight.training.examples import REPLAY
from hoplight.training.loop import in_batches
from hoplight.training.samplers import with_replay

_ROWS_PER_HISTORY = 16


@dataclass(frozen=True)
class Examples:
    """`B` histories, each with `T` items.

    `clicked` and `refused` mark the real ones, and `offsets` is added to their logits.
    """

    histories: Ragged
    items: Ints
    clicked: Bools
    refused: Bools
    offsets: Floats | None = None


class Impressions:
    def __init__(self, events: Events, window: int, fresh: Bools | None) -> None:
        self._items = events.ints("item")
        self._liked = events.liked
        rows = np.flatnonzero(events.ints("impression") >= 0)
        shown = Ragged.from_rows(events.ints("impression")[rows], rows, 0)
        self._shown = Ragged(np.unique(shown.offsets), shown.values)
        self._passed = self._shown.filter(~self._liked[self._shown.values])
        firsts = self._shown.values[self._shown.offsets[:-1]]
        owners = events.ints("owner")
        clicks = Ragged.from_rows(owners[self._liked], np.flatnonzero(self._liked), events.owner_count)
        ends = np.searchsorted(clicks.rows * len(events) + clicks.values, owners[firsts] * len(events) + firsts)
        lengths = np.minimum(ends - clicks.offsets[owners[firsts]], window)
        earlier_clicks = clicks.values[spans(ends - lengths, lengths)]
        self._histories = Ragged.from_lengths(lengths, self._items[earlier_clicks]).distinct()
        self._fresh = None if fresh is None else fresh[firsts]

    def clicks_with_negatives(self, negatives: int, size: int, rng: np.random.Generator) -> list[Examples]:
        """Each click against some of the items that its impression passed over."""
        impressions = self._shown.rows
        places = np.flatnonzero(self._liked[self._shown.values] & (self._passed.lengths[impressions] > 0))
        shuffled = self._passed.values[np.argsort(self._passed.rows + rng.random(len(self._passed.values)))]
        batches = []
        for batch in in_batches(places[self._order(impressions[places], rng)], size):
            counts = self._passed.lengths[impressions[batch], None]
            steps = np.arange(negatives)
            drawn = shuffled[self._passed.offsets[impressions[batch], None] + (rng.integers(counts) + steps) % counts]
            items = self._items[np.column_stack([self._shown.values[batch], drawn])]
            refused = np.column_stack([np.zeros(len(batch), np.bool_), steps < counts])
            clicked = np.broadcast_to(np.arange(negatives + 1) == 0, items.shape)
            batches.append(Examples(self._histories.take(impressions[batch]), items, clicked, refused))
        return batches

    def rows(self, size: int, rng: np.random.Generator) -> list[Examples]:
        """Every row, a few of one impression together."""
        pieces, impressions = self._shown.chunked(_ROWS_PER_HISTORY)
        batches = []
        for batch in in_batches(self._order(impressions, rng), size):
            layout = pieces.take(batch).padded()
            clicked = self._liked[layout]
            is_real = layout >= 0
            histories = self._histories.take(impressions[batch])
            batches.append(Examples(histories, self._items[layout], clicked & is_real, ~clicked & is_real))
        return batches

    def _order(self, impressions: Ints, rng: np.random.Generator) -> Ints:
        if self._fresh is None:
            return rng.permutation(len(impressions))
        return with_replay(self._fresh[impressions], REPLAY, rng)


def click_lifts(events: Events, precision: float) -> Floats:
    """How far each item's log odds of a click lie above the average, under a normal prior of this precision."""
    is_shown = events.ints("impression") >= 0
    items = events.ints("item")[is_shown]
    clicked = events.liked[is_shown]
    rate = clicked.sum() / max(1, len(clicked))
    surplus = np.bincount(items, clicked - rate, events.item_count)
    showings = np.bincount(items, minlength=events.item_count)
    return np.asarray(surplus / (showings * rate * (1 - rate) + precision))
