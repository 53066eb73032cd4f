"""SR-GNN's training examples: runs of clicks that follow one another, and so share the clicks before them."""

from dataclasses import dataclass
from itertools import starmap
from typing import Self

import numpy as np

from hoplight.data.arrays import Bools, Ints
from hoplight.data.blocks import each_joined
from hoplight.data.ragged import Ragged, spans


@dataclass(frozen=True)
class Runs:
    """Run `r` has the `sizes[r]` targets up to place `lasts[r]` of some sequences' values.

    Its last target is predicted from the `depths[r]` clicks before it, and each earlier one from one click fewer.
    """

    lasts: Ints
    sizes: Ints
    depths: Ints

    @classmethod
    def covering(cls, sequences: Ragged, longest: int, window: int, fresh: Bools | None = None) -> Self:
        """Runs that hold, once each, every value that follows another. None mixes `fresh` values with old ones."""
        size = min(longest, (window + 1) // 2)

        def runs_of(start: int, block: Ragged) -> tuple[Ints, Ints, Ints]:
            earlier = np.arange(len(block.values)) - block.offsets[block.rows]
            targets = np.flatnonzero(earlier > 0)
            # Counted from the end, so that the latest click is read with its whole window.
            closes = block.ages[targets] % size == 0
            if fresh is not None:
                closes[:-1] |= np.diff(fresh[start + targets])
            ends = np.flatnonzero(closes)
            return start + targets[ends], np.diff(ends, prepend=-1), np.minimum(earlier[targets[ends]], window)

        return cls(*each_joined(starmap(runs_of, sequences.placed_blocks()), len(sequences.values)))

    def __len__(self) -> int:
        return len(self.lasts)

    def take(self, rows: Ints) -> Self:
        return type(self)(self.lasts[rows], self.sizes[rows], self.depths[rows])

    def sessions(self, values: Ints) -> Ragged:
        """The clicks before each run's last target."""
        return Ragged.from_lengths(self.depths, values[spans(self.lasts - self.depths, self.depths)])

    def targets(self, values: Ints) -> Ints:
        return values[spans(self.lasts + 1 - self.sizes, self.sizes)]
