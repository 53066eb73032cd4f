"""Training examples from likes: a history, and a few of the same owner's likes to predict from it."""

from dataclasses import dataclass

import numpy as np

from hoplight.data.arrays import Bools
from hoplight.data.events import Events
from hoplight.data.ragged import Ragged, spans
from hoplight.training.loop import in_batches
from hoplight.training.samplers import with_replay

_MOST_TARGETS = 5
_LIKES_PER_TARGET = 8
REPLAY = 4


@dataclass(frozen=True)
class LikeBatch:
    """`targets` are places in `Events.histories`. In a `cold` batch they stand in for new items."""

    targets: Ragged
    cold: bool


class Likes:
    """Examples that predict a few likes: from the likes before them, or where there is no order from all others."""

    def __init__(self, events: Events, window: int, cold_share: float, fresh: Bools | None) -> None:
        self._histories = events.histories
        self._ordered = events.ordered
        self._window = window
        self._cold_share = cold_share
        self._owners = self._histories.rows
        self._fresh = None if fresh is None else fresh[events.likes.values]

    def batches(self, size: int, rng: np.random.Generator) -> list[LikeBatch]:
        batches = []
        for cold, share in ((False, 1.0), (True, self._cold_share)):
            groups = self._groups(self._ordered and not cold, rng)
            if self._fresh is None:
                order = rng.permutation(len(groups))
            else:
                order = with_replay(groups.filter(self._fresh[groups.values]).lengths > 0, REPLAY, rng)
            chosen = order[: round(share * len(order))]
            batches += [LikeBatch(groups.take(rows), cold) for rows in in_batches(chosen, size)]
        return [batches[number] for number in rng.permutation(len(batches))]

    def _groups(self, in_order: bool, rng: np.random.Generator) -> Ragged:
        """Cuts each history into groups of targets. A short history cannot spare many at once."""
        histories = self._histories
        owners = self._owners
        places = np.arange(len(owners))
        ranks = places - histories.offsets[owners]
        sizes = np.clip(histories.lengths // _LIKES_PER_TARGET, 1, _MOST_TARGETS)
        first_rank = 1 if in_order else 0
        opens = ((ranks + rng.integers(sizes)[owners]) % sizes[owners] == 0) | (ranks == first_rank)
        usable = ranks > 0 if in_order else histories.lengths[owners] > 1
        if not in_order:
            places = np.argsort(owners + rng.random(len(owners)))
        return Ragged(np.append(np.flatnonzero(opens[usable]), usable.sum()), places[usable])

    def histories(self, batch: LikeBatch, rng: np.random.Generator) -> Ragged:
        """What each group is predicted from. It never holds the group's own targets."""
        firsts = batch.targets.values[batch.targets.offsets[:-1]]
        starts = self._histories.offsets[self._owners[firsts]]
        ends = self._histories.offsets[self._owners[firsts] + 1]
        if self._ordered and not batch.cold:
            lengths = np.minimum(firsts - starts, self._window)
            return Ragged.from_lengths(lengths, self._histories.values[spans(firsts - lengths, lengths)])
        lengths = np.minimum(ends - starts, self._window)
        places = Ragged.from_lengths(lengths, spans(rng.integers(starts, ends - lengths + 1), lengths))
        places = places.filter((places.values[:, None] != batch.targets.padded()[places.rows]).all(1))
        return Ragged(places.offsets, self._histories.values[places.values])
