"""Training examples from likes: a history, and a few of the same owner's likes to predict from it."""

import numpy as np

from hoplight.data.arrays import Bools
from hoplight.data.events import Events
from hoplight.data.ragged import Ragged, spans
from hoplight.training.loop import in_batches
from hoplight.training.samplers import with_replay

_MOST_TARGETS = 5
_LIKES_PER_TARGET = 8
REPLAY = 4


class Likes:
    """Examples that predict a few likes: from the likes before them, or where there is no order from all others."""

    def __init__(self, events: Events, window: int, fresh: Bools | None) -> None:
        self._histories = events.histories
        self._ordered = events.ordered
        self._window = window
        self._owners = self._histories.rows
        self._fresh = None if fresh is None else fresh[events.likes.values]

    def batches(self, size: int, rng: np.random.Generator) -> list[Ragged]:
        """Groups of targets, as places in `Events.histories`."""
        groups = self._groups(rng)
        if self._fresh is None:
            order = rng.permutation(len(groups))
        else:
            order = with_replay(groups.filter(self._fresh[groups.values]).lengths > 0, REPLAY, rng)
        return [groups.take(rows) for rows in in_batches(order, size)]

    def _groups(self, rng: np.random.Generator) -> Ragged:
        """Cuts each history into groups of targets. A short history cannot spare many at once."""
        histories = self._histories
        owners = self._owners
        places = np.arange(len(owners))
        ranks = places - histories.offsets[owners]
        sizes = np.clip(histories.lengths // _LIKES_PER_TARGET, 1, _MOST_TARGETS)
        first_rank = 1 if self._ordered else 0
        opens = ((ranks + rng.integers(sizes)[owners]) % sizes[owners] == 0) | (ranks == first_rank)
        usable = ranks > 0 if self._ordered else histories.lengths[owners] > 1
        if not self._ordered:
            places = np.argsort(owners + rng.random(len(owners)))
        return Ragged(np.append(np.flatnonzero(opens[usable]), usable.sum()), places[usable])

    def histories(self, targets: Ragged, rng: np.random.Generator) -> Ragged:
        """What each group is predicted from. It never holds the group's own targets."""
        firsts = targets.values[targets.offsets[:-1]]
        starts = self._histories.offsets[self._owners[firsts]]
        ends = self._histories.offsets[self._owners[firsts] + 1]
        if self._ordered:
            lengths = np.minimum(firsts - starts, self._window)
            return Ragged.from_lengths(lengths, self._histories.values[spans(firsts - lengths, lengths)])
        lengths = np.minimum(ends - starts, self._window)
        places = Ragged.from_lengths(lengths, spans(rng.integers(starts, ends - lengths + 1), lengths))
        places = places.filter((places.values[:, None] != targets.padded()[places.rows]).all(1))
        return Ragged(places.offsets, self._histories.values[places.values])
