"""Lists of integers of unequal length, packed without padding."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise
from typing import Any, Self

import numpy as np
import polars as pl

from hoplight.data.arrays import Bools, Ints
from hoplight.data.blocks import BLOCK_SIZE, blockwise, joined, selected, slices


def spans(starts: Ints, lengths: Ints) -> Ints:
    """The ranges `start .. start + length`, one after another."""
    shifts = (starts + lengths - lengths.cumsum()).repeat(lengths)
    return np.asarray(shifts + np.arange(len(shifts)))


def stable_order(keys: Ints) -> Ints:
    """A stable `argsort` of 32-bit keys."""
    packed = _with_places(keys, 0)
    packed.sort()
    packed &= 0xFFFFFFFF
    return packed


def _with_places(keys: Ints, first: int) -> Ints:
    """NumPy sorts plain numbers many times faster than it finds an order, so each key has its place in the low bits."""
    packed = np.left_shift(keys, 32, dtype=np.int64)
    packed |= np.arange(first, first + len(keys), dtype=np.uint32)
    return packed


def first_places(groups: Ints, keys: Ints) -> Ints:
    """For each place, the first one with the same group and key. Groups have 32 bits. It needs no hash table."""
    order = np.argsort(keys, kind="stable")
    order = order[stable_order(groups[order])]
    opens = np.arange(len(order)) == 0
    for values in (groups, keys):
        in_order = values[order]
        opens[1:] |= in_order[1:] != in_order[:-1]
    firsts = np.empty_like(order)
    firsts[order] = order[opens].repeat(np.diff(np.flatnonzero(opens), append=len(order)))
    return firsts


@dataclass(frozen=True)
class Ragged:
    """Row `i` is `values[offsets[i]:offsets[i + 1]]`."""

    offsets: Ints
    values: Ints

    @classmethod
    def from_lengths(cls, lengths: Ints, values: Ints) -> Self:
        offsets = np.zeros(len(lengths) + 1, np.int64)
        lengths.cumsum(out=offsets[1:])
        return cls(offsets, values.astype(np.int64, copy=False))

    @classmethod
    def from_rows(cls, rows: Ints, values: Ints, size: int) -> Self:
        """Groups `values` by `rows`. Values keep their order within a row."""
        return cls.from_lengths(np.bincount(rows, minlength=size), values[stable_order(rows)])

    @classmethod
    def places_by_key(cls, keys: Ints, size: int) -> Self:
        """For each key, the places that have it. They take 32 bits each, as there may be one for each event."""
        packed = joined((_with_places(keys[block], block.start) for block in slices(len(keys))), len(keys))
        packed.sort()
        offsets = blockwise(packed.searchsorted, np.arange(size + 1) << 32)
        return cls(offsets, blockwise(lambda some: some.astype(np.int32), packed))

    @classmethod
    def chosen_by_key(cls, keys: Ints, chosen: Bools) -> Self:
        """The chosen places, in a row for each 32-bit key that they have. Rows are in the order of their keys."""
        parts = (_with_places(keys[block], block.start)[chosen[block]] for block in slices(len(keys)))
        packed = joined(parts, int(np.count_nonzero(chosen)))
        packed.sort()
        before, after = packed[:-1], packed[1:]
        starts = (
            1 + block.start + np.flatnonzero((before[block] ^ after[block]) >> 32) for block in slices(len(after))
        )
        # With no values there are no rows, and the start is also the end.
        ends = np.array([len(packed)] if len(packed) else [], np.int64)
        offsets = joined(chain([np.zeros(1, np.int64)], starts, [ends]), len(packed) + 1)
        packed &= 0xFFFFFFFF
        return cls(offsets, packed)

    @classmethod
    def from_rectangle(cls, rectangle: Ints) -> Self:
        return cls(np.arange(len(rectangle) + 1) * rectangle.shape[1], rectangle.ravel())

    @classmethod
    def one(cls, values: Ints) -> Self:
        """A copy of the values as its only row."""
        return cls(np.array([0, len(values)]), values.astype(np.int64))

    @classmethod
    def singles(cls, values: Ints) -> Self:
        """One value in each row."""
        return cls(np.arange(len(values) + 1), values)

    @classmethod
    def from_series(cls, lists: pl.Series) -> Self:
        """From a column of lists of integers, with no nulls."""
        values = lists.explode().drop_nulls().cast(pl.Int64).to_numpy(writable=True)
        return cls.from_lengths(lists.list.len().to_numpy().astype(np.int64), values)

    def to_series(self) -> pl.Series:
        grouped = pl.DataFrame({"row": self.rows, "value": self.values}).group_by("row").agg("value")
        rows = pl.DataFrame({"row": np.arange(len(self))}).join(grouped, "row", "left", maintain_order="left")
        return rows["value"].fill_null([])

    @classmethod
    def empty(cls, size: int) -> Self:
        return cls(np.zeros(size + 1, np.int64), np.zeros(0, np.int64))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: int) -> Ints:
        return self.values[self.offsets.item(row) : self.offsets.item(row + 1)]

    @cached_property
    def lengths(self) -> Ints:
        return self.offsets[1:] - self.offsets[:-1]

    @property
    def rows(self) -> Ints:
        """The row of each value."""
        if len(self.offsets) == 2:
            return np.zeros(len(self.values), np.int64)
        return np.arange(len(self.lengths)).repeat(self.lengths)

    @property
    def ages(self) -> Ints:
        """How many values follow each value in its row: 0 for the latest."""
        if len(self.offsets) == 2:
            return np.arange(len(self.values) - 1, -1, -1)
        return (self.offsets[1:] - 1).repeat(self.lengths) - np.arange(len(self.values))

    def blocks(self) -> Iterator[Self]:
        """Runs of whole rows, with about `BLOCK_SIZE` values each. There is at least one."""
        return (block for _, block in self.placed_blocks())

    def placed_blocks(self) -> Iterator[tuple[int, Self]]:
        """The same, each with the place of its first value."""
        cuts = np.unique(self.offsets.searchsorted(np.arange(BLOCK_SIZE, len(self.values), BLOCK_SIZE)))
        for first, end in pairwise([0, *cuts[cuts < len(self)], len(self)]):
            offsets = self.offsets[first : end + 1]
            yield int(offsets[0]), type(self)(offsets - offsets[0], self.values[offsets[0] : offsets[-1]])

    def take(self, rows: Ints, latest: int | None = None) -> Self:
        """The given rows, or the `latest` few values of each. Row -1 is empty."""
        if len(rows) == 1 and latest is None and (row := rows.item()) >= 0:
            return self.one(self[row])
        ends = self.offsets[rows + 1]
        lengths = (ends - self.offsets[rows]) * (rows >= 0)
        lengths = lengths if latest is None else np.minimum(lengths, latest)
        return self.from_lengths(lengths, self.values[spans(ends - lengths, lengths)])

    def filter(self, keep: Bools, dtype: type[np.signedinteger[Any]] = np.int64) -> Self:
        if len(keep) > BLOCK_SIZE:
            marks = type(self)(self.offsets, keep.view(np.int8)).blocks()
            counts = (np.diff(block.values.nonzero()[0].searchsorted(block.offsets)) for block in marks)
            offsets = joined(chain([np.zeros(1, np.int64)], counts), len(self.offsets))
            return type(self)(offsets.cumsum(out=offsets), selected(self.values, keep, dtype))
        kept = keep.nonzero()[0]
        return type(self)(kept.searchsorted(self.offsets), self.values[kept].astype(dtype, copy=False))

    def latest(self, count: int) -> Self:
        if len(self.values) <= count:
            return self
        if len(self.offsets) == 2:
            return self.one(self.values[len(self.values) - count :])
        lengths = np.minimum(self.lengths, count)
        return self.from_lengths(lengths, self.values[spans(self.offsets[1:] - lengths, lengths)])

    def lasts(self) -> Bools:
        """Marks the last occurrence of each value in each row."""
        if len(self.values) <= BLOCK_SIZE:
            return self._lasts()
        return joined((block._lasts() for block in self.blocks()), len(self.values))

    def _lasts(self) -> Bools:
        order = stable_order(self.values)
        values, rows, keep = self.values[order], self.rows[order], np.ones(len(order), np.bool_)
        keep[order[:-1][(values[1:] == values[:-1]) & (rows[1:] == rows[:-1])]] = False
        return keep

    def distinct(self) -> Self:
        return self.filter(self.lasts())

    def followed_by(self, other: "Ragged") -> Self:
        """Each row with the same row of `other` appended."""
        if not len(other.values):
            return self
        if not len(self.values):
            return type(self)(other.offsets, other.values.astype(np.int64, copy=False))
        values = np.empty(len(self.values) + len(other.values), np.int64)
        offsets = self.offsets + other.offsets
        values[spans(offsets[:-1], self.lengths)] = self.values
        values[spans(offsets[:-1] + self.lengths, other.lengths)] = other.values
        return type(self)(offsets, values)

    def places_in(self, wanted: Ints) -> tuple[Ints, Ints]:
        """For each value that is among the sorted, distinct `wanted`: its row, and its place there."""
        places = np.minimum(np.searchsorted(wanted, self.values), len(wanted) - 1)
        is_wanted = wanted[places] == self.values
        return self.rows[is_wanted], places[is_wanted]

    def contains(self, wanted: Ints) -> Bools:
        """Whether each row holds each wanted value: `rows × wanted`."""
        values, columns = np.unique(wanted, return_inverse=True)
        found = np.zeros((len(self), len(values)), np.bool_)
        found[self.filter(np.isin(self.values, values)).places_in(values)] = True
        return found[:, columns]

    def among(self, others: "Ragged") -> Bools:
        """For each value, whether the same row of `others` has it. -1 is never there."""
        width = max(self.values.max(initial=0), others.values.max(initial=0)) + 2
        return np.isin(self.rows * width + self.values, others.rows * width + others.values) & (self.values >= 0)

    def holds(self, wanted: Ints) -> Bools:
        """Whether each row holds each value in its own row of the rectangle `wanted`."""
        return self.from_rectangle(wanted).among(self).reshape(wanted.shape)

    def has_any(self, flags: Bools) -> Bools:
        """Whether each row holds a value whose flag is set."""
        if len(self.offsets) == 2:
            return np.array([True in flags[self.values].tolist()])
        return np.bincount(self.rows[flags[self.values]], minlength=len(self)) > 0

    def padded(self) -> Ints:
        """A rectangle, filled up with -1."""
        lengths = self.lengths
        rectangle = np.full((len(self), lengths.max(initial=0)), -1)
        rectangle[np.arange(rectangle.shape[1]) < lengths[:, None]] = self.values
        return rectangle

    def chunked(self, width: int) -> tuple[Self, Ints]:
        """Cuts rows into pieces of at most `width` values. Also gives the row that each piece came from."""
        counts = -(-self.lengths // width)
        origins = np.repeat(np.arange(len(self)), counts)
        starts = self.offsets[origins] + width * spans(np.zeros_like(counts), counts)
        return type(self)(np.append(starts, len(self.values)), self.values), origins
