"""Drawing negatives, and choosing what an update trains on."""

import numpy as np

from hoplight.data.arrays import Bools, Floats, Ints
from hoplight.data.blocks import blockwise, joined, slices


class Negatives:
    """Draws items in proportion to `count ** power`, and so never one that has no count.

    A new item is nobody's refusal: drawing it would only teach that new items are bad.
    """

    def __init__(self, counts: Ints | Floats, power: float) -> None:
        weights = np.where(counts > 0, counts.astype(np.float64) ** power, 0)
        shares = weights / max(weights.sum(), 1e-300)
        self.items = np.flatnonzero(shares)
        self._bounds = np.cumsum(shares[self.items])
        self.log_shares = np.log(np.maximum(shares, 1e-12)).astype(np.float32)

    def draw(self, count: int, rng: np.random.Generator) -> Ints:
        return self.items[np.minimum(np.searchsorted(self._bounds, rng.random(count)), len(self.items) - 1)]

    def draw_distinct(self, count: int, rng: np.random.Generator) -> tuple[Ints, Floats]:
        """`count` distinct items, sorted, and the log weights under which sums over them estimate sums over all."""
        draws = self.draw(3 * count, rng)
        firsts = np.sort(np.unique(draws, return_index=True)[1])
        draws = draws[: firsts[count]] if len(firsts) > count else draws
        items, repeats = np.unique(draws, return_counts=True)
        return items, np.log(repeats / len(draws)) - self.log_shares[items]


def with_replay(fresh: Bools, replay: float, rng: np.random.Generator) -> Ints:
    """The fresh examples, shuffled among `replay` times as many old ones, so that the old are not forgotten."""
    new = np.flatnonzero(fresh)
    old = np.flatnonzero(~fresh)
    replayed = rng.choice(old, min(len(old), int(replay * len(new))), replace=False)
    return rng.permutation(np.concatenate([new, replayed]))


def leaning_to_latest(ages: Floats, strength: float, rng: np.random.Generator) -> Ints:
    """A shuffled epoch in which each example comes in proportion to `exp(-strength · age)`, for ages from 0 to 1."""
    weights = blockwise(lambda some: np.exp(strength * (1 - some)), ages)
    total = max(weights.sum(), 1)
    counts = blockwise(lambda some: (some * len(weights) / total + rng.random(len(some))).astype(np.int64), weights)
    parts = (block.start + np.arange(len(counts[block])).repeat(counts[block]) for block in slices(len(counts)))
    epoch = joined(parts, int(counts.sum()))
    rng.shuffle(epoch)
    return epoch
