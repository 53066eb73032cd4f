"""The rows of a log, as integers in time order."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import Any, Self, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hoplight import scratch
from hoplight.data.arrays import Bools, Floats, Ints
from hoplight.data.blocks import blockwise, gathered, joined, slices
from hoplight.data.policy import Policy
from hoplight.data.ragged import Ragged
from hoplight.data.vocabulary import Vocabulary
from hoplight.tables import Tables
from hoplight.tables.long_columns import by_blocks, filtered, mapped_column, mapped_frame, parts_by
from hoplight.tables.people import ATTRIBUTE

GROUPS = ("session", "impression")
_IDS = ("user", "session", "impression")
_FACTS = {"time": pl.Datetime("us"), "rating": pl.Float64(), "label": pl.Boolean(), "weight": pl.Float64()}
_RARE_COLUMNS = ("event_id", "event", "meaning")


class Origin(IntEnum):
    """By which route an event came. A store's event has its client's time, or else the server's."""

    FILE = 0
    STORE_CLIENT_TIME = 1
    STORE_SERVER_TIME = 2
    BOTH = 3


def with_every_column(rows: pl.DataFrame) -> pl.DataFrame:
    """Interactions or impressions, with nulls in the usual columns that they lack."""
    types = {**dict.fromkeys(("item", *_IDS), pl.String()), **_FACTS}
    usual = [name if name in rows.columns else pl.lit(None, dtype).alias(name) for name, dtype in types.items()]
    return rows.select(*usual, *(name for name in rows.columns if name in _RARE_COLUMNS or name.startswith(ATTRIBUTE)))


def rating_scale(ratings: pl.Series) -> tuple[float, float] | None:
    """The ends of the scale. It reaches down to 1 at least, so that a file of 4s and 5s holds only likes."""
    if not ratings.count():
        return None
    low, high = (float(cast(float, end)) for end in (ratings.min(), ratings.max()))
    return min(low, 1.0 if high > 1 else 0.0), high


@dataclass(frozen=True)
class EventRows:
    """Interactions and impressions together.

    `rows` has `item`, `user`, `session` and `impression` (-1 where absent), and `time`, `rating`, `label` and
    `weight` (null where absent), and `origin`. Only where the log has them, it has `event_id`, `event`, `meaning` and
    the owner's attributes. `group_ids` has the raw id of each
    session and impression. A row's `owner` is its user, or else its session, numbered after the users.
    `ordered` tells whether the order of an owner's rows means anything.
    """

    rows: pl.DataFrame
    item_count: int
    user_count: int
    owner_count: int
    ordered: bool
    scale: tuple[float, float] | None
    group_ids: Mapping[str, pl.Series]
    policy: Policy

    @classmethod
    def build(cls, tables: Tables, items: Vocabulary, users: Vocabulary) -> Self:
        rows = with_every_column(tables.interactions)
        ordered = rows["time"].count() > 0 or rows["user"].count() == 0
        if tables.impressions is not None:
            shown = with_every_column(tables.impressions)
            rows = pl.concat([rows, shown], how="diagonal_relaxed").sort("time", maintain_order=True)
        for name, vocabulary in (("item", items), ("user", users)):
            rows = rows.with_columns(vocabulary.codes_of(rows[name]))
        rows = rows.with_columns(origin=pl.lit(int(Origin.FILE), pl.Int8))
        group_ids = {}
        for name in GROUPS:
            numbers, group_ids[name] = _numbered(rows, name)
            rows = rows.with_columns(numbers)
        return cls.of(rows, len(items), len(users), ordered, group_ids, Policy())

    @classmethod
    def of(
        cls,
        rows: pl.DataFrame,
        item_count: int,
        user_count: int,
        ordered: bool,
        group_ids: Mapping[str, pl.Series],
        policy: Policy,
    ) -> Self:
        """From numbered rows, whose owners it works out."""
        anonymous = pl.when(pl.col("user") < 0).then("session").rank("dense").cast(pl.Int64) + user_count - 1
        owners = anonymous.fill_null(pl.col("user")) if (rows["user"] < 0).any() else pl.col("user")
        words = [name for name in rows.columns if name == "event" or name.startswith(ATTRIBUTE)]
        rows = rows.with_columns(pl.col(words).cast(pl.Categorical), owner=owners)
        # NumPy would copy a column of several chunks each time that it is read.
        rows = rows.with_columns(pl.col("item", "owner", *_IDS).cast(pl.Int32))
        rows = mapped_frame(rows) if scratch.is_long(len(rows)) else rows.rechunk()
        owner_count = max(user_count, int(rows["owner"].to_numpy().max(initial=-1)) + 1)
        if "event" in rows.columns:
            policy = policy.with_names(dict(rows.select("event", "meaning").drop_nulls().unique().sort("event").rows()))
        return cls(rows, item_count, user_count, owner_count, ordered, rating_scale(rows["rating"]), group_ids, policy)

    def __len__(self) -> int:
        return len(self.rows)

    def filter(self, keep: Bools | Ints) -> Self:
        """The rows with a flag set, or at these places."""
        if keep.dtype != np.bool_:
            return replace(self, rows=self.rows[keep])
        count = int(np.count_nonzero(keep))
        # What precedes a moment shares the log's memory.
        if keep[:count].all():
            return replace(self, rows=self.rows.head(count))
        if not scratch.is_long(count):
            return replace(self, rows=self.rows.filter(keep))
        is_kept = pl.Series(keep)
        return replace(self, rows=pl.DataFrame(filtered(cells, is_kept) for cells in self.rows))

    def ints(self, column: str) -> Ints:
        return blockwise(lambda values: values.astype(np.int64), self.rows[column].to_numpy())

    def with_id(self, column: str) -> Bools:
        """Which rows have a user, a session or an impression."""
        return blockwise(lambda ids: ids >= 0, self.rows[column].to_numpy())

    def has(self, column: str) -> bool:
        values = self.rows[column]
        return bool((values >= 0).any()) if column in _IDS else values.count() > 0

    @cached_property
    def has_users(self) -> bool:
        return self.has("user")

    def raw_ids(self, group: str) -> pl.Series:
        """Each row's session or impression as the user named it, or null."""
        return self.group_ids[group].gather(self.rows[group].replace(-1, None)).alias(group)

    @cached_property
    def user_row_counts(self) -> Ints:
        """For each user, the number of rows, and a 0 for user -1."""
        counts = np.zeros(self.user_count + 1, np.int64)
        users = self.rows["user"].to_numpy()
        for block in slices(len(self)):
            np.add.at(counts, users[block], 1)
        counts[-1] = 0
        return counts

    @cached_property
    def by_owner(self) -> Ragged:
        """For each owner, the rows."""
        return Ragged.places_by_key(self.rows["owner"].to_numpy(), self.owner_count)

    def numbers(self, column: str) -> Floats:
        """NaN where there is none. A column with none at all takes no memory."""
        if not self.has(column):
            return np.broadcast_to(np.nan, len(self))
        cells = self.rows[column]
        return (by_blocks(lambda some: some.fill_null(np.nan), cells) if cells.has_nulls() else cells).to_numpy()

    def _by_owner(self, chosen: Bools) -> Ragged:
        return self.by_owner.filter(gathered(chosen, self.by_owner.values), np.int32)

    def _over_owners(self, expression: pl.Expr, **columns: NDArray[Any]) -> NDArray[Any]:
        """Each row's value of a window within its `owner`. For all owners at once, groups would outweigh the log."""

        def values_of(block: Ragged) -> NDArray[Any]:
            frame = pl.DataFrame({name: column[block.values] for name, column in columns.items()})
            return frame.with_columns(owner=block.rows, row=block.values).select(expression).to_series().to_numpy()

        in_owners_order = joined(map(values_of, self.by_owner.blocks()), len(self))
        values = scratch.empty(len(self), in_owners_order.dtype)
        values[self.by_owner.values] = in_owners_order
        return values

    def items_of(self, rows: Ragged) -> Ragged:
        items = self.rows["item"].to_numpy()
        return Ragged(rows.offsets, blockwise(lambda places: items[places].astype(np.int64), rows.values))

    @cached_property
    def is_new(self) -> Bools:
        """Which items have no rows at all."""
        is_new = np.ones(self.item_count, np.bool_)
        is_new[self.rows["item"].to_numpy()] = False
        return is_new


def _numbered(rows: pl.DataFrame, name: str) -> tuple[pl.Expr, pl.Series]:
    """Numbers a column's ids by their first row, and gives the id of each number."""
    if not rows[name].count():
        return pl.lit(-1).alias(name), pl.Series(name, dtype=pl.String)
    numbers = scratch.empty(len(rows), np.int32)
    # Visit numbers such as 1, 2, 3 recur for each user, so the user is part of the key.
    first_row = pl.when(pl.col(name).is_not_null()).then(pl.col("row").first().over(name, "user")).otherwise(-1)
    for part in parts_by(name, rows.select(name, "user")):
        numbers[part["row"].to_numpy()] = part.select(first_row).to_series().to_numpy()
    is_first = _renumber(numbers)
    # A copy of the text lets go of the bytes of all the other rows.
    ids = rows.select(pl.concat_str(pl.col(name).filter(pl.Series(is_first)), pl.lit(""))).to_series()
    return pl.lit(pl.Series(name, numbers)), mapped_column(ids)


def _renumber(first_rows: Ints) -> Bools:
    """In place, from each row's first row to the number of first rows before that. Marks the first rows."""
    is_first = scratch.empty(len(first_rows), np.bool_)
    count = 0
    for block in slices(len(first_rows)):
        firsts = first_rows[block].copy()
        is_first[block] = opens = firsts == np.arange(block.start, block.start + len(firsts))
        first_rows[block] = count - 1 + opens.cumsum()
        first_rows[block] = np.where(firsts < 0, -1, first_rows[firsts])
        count += int(np.count_nonzero(opens))
    return is_first
