"""Windows on sequences: cutting them, and laying those of like length side by side."""

from dataclasses import dataclass
from itertools import starmap
from typing import Self

import numpy as np

from hoplight.data.arrays import Bools, Floats, Ints
from hoplight.data.blocks import each_joined, gathered
from hoplight.data.ragged import Ragged, spans

_LONGEST_PAST = 1024


@dataclass(frozen=True)
class Windows:
    """Stretches of some sequences. Window `b` has `lengths[b]` places of their values, from `starts[b]` on.

    `earlier[b]` counts the values of its sequence that come before it.
    """

    starts: Ints
    lengths: Ints
    earlier: Ints

    @classmethod
    def latest(cls, sequences: Ragged, width: int) -> Self:
        """The end of each sequence."""
        lengths = np.minimum(sequences.lengths, width)
        return cls(sequences.offsets[1:] - lengths, lengths, sequences.lengths - lengths)

    @classmethod
    def covering(cls, sequences: Ragged, width: int, rng: np.random.Generator) -> Self:
        """Windows that hold, once each, every value that another follows. Long sequences are cut at random."""

        def windows_of(start: int, block: Ragged) -> tuple[Ints, Ints, Ints]:
            inputs = np.maximum(block.lengths - 1, 0)
            shifts = np.where(inputs > width, rng.integers(width, size=len(inputs)), 0)
            counts = -(-(inputs + shifts) // width)
            rows = np.repeat(np.arange(len(inputs)), counts)
            cuts = spans(np.zeros_like(counts), counts) * width - shifts[rows]
            earlier = np.maximum(cuts, 0)
            return start + block.offsets[rows] + earlier, np.minimum(cuts + width, inputs[rows]) - earlier, earlier

        return cls(*each_joined(starmap(windows_of, sequences.placed_blocks()), len(sequences.values)))

    def __len__(self) -> int:
        return len(self.starts)

    def take(self, rows: Ints) -> Self:
        return type(self)(gathered(self.starts, rows), gathered(self.lengths, rows), gathered(self.earlier, rows))

    @property
    def places(self) -> Ints:
        """`B × L`. A short window is filled up with its last place, which causal attention keeps from the others."""
        return self.starts[:, None] + np.minimum(np.arange(self.lengths.max()), self.lengths[:, None] - 1)

    @property
    def is_filled(self) -> Bools:
        """`B × L`: the cells that are not padding."""
        return np.asarray(np.arange(self.lengths.max()) < self.lengths[:, None])

    def has_target(self, flags: Bools) -> Bools:
        """Whether any value that follows one of a window's has its flag set."""
        flagged = np.flatnonzero(flags)
        before, after = (flagged.searchsorted(places, "right") for places in (self.starts, self.starts + self.lengths))
        return np.asarray(after > before)

    def groups(self, cells: int) -> list[Ints]:
        """The windows that are not empty, in groups of like length with about `cells` cells each. Ties keep order."""
        order = np.argsort(-self.lengths, kind="stable")[: np.count_nonzero(self.lengths)]
        groups = []
        start = 0
        while start < len(order):
            count = max(1, cells // int(self.lengths[order[start]]))
            groups.append(order[start : start + count])
            start += count
        return groups

    def seen_among(self, values: Ints, wanted: Ints) -> tuple[Ints, Ints]:
        """Each time that one of the sorted `wanted` is at or before a filled cell in its sequence.

        Gives the cell's number among the filled cells, and the place in `wanted`.
        """
        earlier = np.minimum(self.earlier, _LONGEST_PAST)
        places = spans(self.starts - earlier, earlier + self.lengths)
        found, columns = Ragged.singles(values[places]).places_in(wanted)
        rows = np.repeat(np.arange(len(self)), earlier + self.lengths)[found]
        first_cells = np.maximum(places[found] - self.starts[rows], 0)
        counts = self.lengths[rows] - first_cells
        return spans(np.cumsum(self.lengths)[rows] - counts, counts), np.repeat(columns, counts)


@dataclass(frozen=True)
class Timeline:
    """Where the cells of some windows stand, as `B × L`.

    `depths` counts the earlier items of the sequence. `seconds` has the times, with NaN for an unknown one.
    """

    depths: Ints
    seconds: Floats | None = None

    @classmethod
    def of(cls, windows: Windows, seconds: Floats | None) -> Self:
        """`seconds` lies beside the sequences' values."""
        places = windows.places
        depths = places + (windows.earlier - windows.starts)[:, None]
        return cls(depths, None if seconds is None else seconds[places])
