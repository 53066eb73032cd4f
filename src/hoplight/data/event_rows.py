"""The rows of a log, as integers in time order."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from hoplight.data.arrays import Bools, Floats, Ints
from hoplight.data.policy import Policy
from hoplight.data.ragged import Ragged
from hoplight.data.vocabulary import Vocabulary, as_enum
from hoplight.tables import Tables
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
    given = ratings.drop_nulls().to_numpy()
    if not len(given):
        return None
    high = float(given.max())
    return min(float(given.min()), 1.0 if high > 1 else 0.0), high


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
            rows = rows.with_columns(pl.Series(name, vocabulary.encode(rows[name]), pl.Int32))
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
        rows = rows.with_columns(pl.col("item", "owner", *_IDS).cast(pl.Int32)).rechunk()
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
        return replace(self, rows=self.rows.head(count) if keep[:count].all() else self.rows.filter(keep))

    def ints(self, column: str) -> Ints:
        return self.rows[column].to_numpy().astype(np.int64)

    def with_id(self, column: str) -> Bools:
        """Which rows have a user, a session or an impression."""
        return np.asarray(self.rows[column].to_numpy() >= 0)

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
        np.add.at(counts, self.rows["user"].to_numpy(), 1)
        counts[-1] = 0
        return counts

    @cached_property
    def by_owner(self) -> Ragged:
        """For each owner, the rows."""
        return Ragged.places_by_key(self.rows["owner"].to_numpy(), self.owner_count)

    def _numbers(self, column: str) -> Floats:
        """NaN where there is none. A column with none at all takes no memory."""
        return self.rows[column].to_numpy() if self.has(column) else np.broadcast_to(np.nan, len(self))

    def _by_owner(self, chosen: Bools) -> Ragged:
        return self.by_owner.filter(chosen[self.by_owner.values], np.int32)

    def items_of(self, rows: Ragged) -> Ragged:
        return Ragged(rows.offsets, self.rows["item"].to_numpy()[rows.values].astype(np.int64))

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
    # Visit numbers such as 1, 2, 3 recur for each user, so the user is part of the key.
    codes = _codes_of(rows[name]).cast(pl.Int32).fill_null(-1).to_numpy()
    numbers, first_rows = _by_first_row(codes, rows["user"].to_numpy())
    return pl.lit(pl.Series(name, numbers)), rows[name].gather(first_rows).cast(pl.String)


def _codes_of(ids: pl.Series) -> pl.Series:
    if ids.dtype.is_integer():
        return ids.rank("dense")
    return (ids if isinstance(ids.dtype, pl.Enum) else as_enum(ids)).to_physical()


def _by_first_row(codes: Ints, users: Ints) -> tuple[Ints, Ints]:
    """Numbers each row's pair of code and user in order of appearance, and gives each number's first row."""
    first_rows = np.full(codes.max() + 2, len(codes), np.int32)  # The last is for the code -1.
    np.minimum.at(first_rows, codes, np.arange(len(codes), dtype=np.int32))
    firsts = first_rows[codes]
    others = np.flatnonzero((users != users[firsts]) & (codes >= 0))
    pairs = codes[others].astype(np.int64) << 32 | (users[others] + 1)
    _, first_others, places = np.unique(pairs, return_index=True, return_inverse=True)
    firsts[others] = others[first_others][places]
    is_first = (firsts == np.arange(len(codes), dtype=np.int32)) & (codes >= 0)
    numbers = is_first.cumsum(dtype=np.int32)[firsts]
    numbers -= 1
    numbers[codes < 0] = -1
    return numbers, np.flatnonzero(is_first)
