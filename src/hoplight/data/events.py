"""The log of what people did, as integers in time order."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import timedelta
from enum import IntEnum
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from hoplight.data.arrays import Bools, Floats, Ints
from hoplight.data.ragged import Ragged
from hoplight.data.vocabulary import Vocabulary
from hoplight.tables import Tables

SESSION_GAP = 30.0
NO_TIME = -(2**62)
"""Earlier than any time."""
SECOND = 1_000_000
DAY = 86_400 * SECOND
GROUPS = ("session", "impression")
_IDS = ("user", "session", "impression")
_FACTS = {"time": pl.Datetime("us"), "rating": pl.Float64(), "label": pl.Boolean(), "weight": pl.Float64()}


class Origin(IntEnum):
    """By which route an event came. A store's event has its client's time, or else the server's."""

    FILE = 0
    STORE_CLIENT_TIME = 1
    STORE_SERVER_TIME = 2
    BOTH = 3


def with_every_column(rows: pl.DataFrame) -> pl.DataFrame:
    """Interactions or impressions, with nulls in the optional columns that they lack."""
    kinds = {**dict.fromkeys(("item", *_IDS), pl.String()), **_FACTS}
    return rows.select(name if name in rows.columns else pl.lit(None, kind).alias(name) for name, kind in kinds.items())


def rating_scale(ratings: pl.Series) -> tuple[float, float] | None:
    """The ends of the scale. It reaches down to 1 at least, so that a file of 4s and 5s holds only likes."""
    given = ratings.drop_nulls().to_numpy()
    if not len(given):
        return None
    high = float(given.max())
    return min(float(given.min()), 1.0 if high > 1 else 0.0), high


def is_liked(scale: tuple[float, float] | None) -> pl.Expr:
    """Whether a row shows interest: it is not a refusal, a return, or a rating below the midpoint."""
    liked = pl.col("label").fill_null(True) & (pl.col("weight") > 0).fill_null(True)
    return liked if scale is None else liked & (pl.col("rating") >= sum(scale) / 2).fill_null(True)


@dataclass(frozen=True)
class Events:
    """Interactions and impressions together.

    `rows` has `item`, `user`, `session` and `impression` (-1 where absent), and `time`, `rating`, `label` and
    `weight` (null where absent), `origin`, and `event_id` if any row has one. `group_ids` has the raw id of each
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

    @classmethod
    def build(cls, tables: Tables, items: Vocabulary, users: Vocabulary) -> Self:
        rows = with_every_column(tables.interactions)
        rows = rows.with_columns(column for column in tables.interactions if column.name == "event_id")
        ordered = rows["time"].count() > 0 or rows["user"].count() == 0
        if tables.impressions is not None:
            shown = with_every_column(tables.impressions)
            rows = pl.concat([rows, shown], how="diagonal").sort("time", maintain_order=True)
        rows = rows.with_columns(
            item=items.encode(rows["item"]), user=users.encode(rows["user"]), origin=pl.lit(int(Origin.FILE), pl.Int8)
        )
        group_ids = {}
        for name in GROUPS:
            numbers, group_ids[name] = _numbered(rows, name)
            rows = rows.with_columns(numbers)
        return cls.of(rows, len(items), len(users), ordered, group_ids)

    @classmethod
    def of(
        cls, rows: pl.DataFrame, item_count: int, user_count: int, ordered: bool, group_ids: Mapping[str, pl.Series]
    ) -> Self:
        """From numbered rows, whose owners it works out."""
        anonymous = pl.when(pl.col("user") < 0).then("session").rank("dense").cast(pl.Int64) + user_count - 1
        rows = rows.with_columns(owner=anonymous.fill_null(pl.col("user")))
        rows = rows.with_columns(pl.col("item", "owner", *_IDS).cast(pl.Int32))
        owner_count = max(user_count, int(rows["owner"].to_numpy().max(initial=-1)) + 1)
        return cls(rows, item_count, user_count, owner_count, ordered, rating_scale(rows["rating"]), group_ids)

    def __len__(self) -> int:
        return len(self.rows)

    def filter(self, keep: Bools | Ints) -> Self:
        """The rows with a flag set, or at these places."""
        return replace(self, rows=self.rows.filter(keep) if keep.dtype == np.bool_ else self.rows[keep])

    def ints(self, column: str) -> Ints:
        return self.rows[column].to_numpy().astype(np.int64)

    def has(self, column: str) -> bool:
        values = self.rows[column]
        return bool((values >= 0).any()) if column in _IDS else values.count() > 0

    def raw_ids(self, group: str) -> pl.Series:
        """Each row's session or impression as the user named it, or null."""
        return self.group_ids[group].gather(self.rows[group].replace(-1, None)).alias(group)

    @cached_property
    def times(self) -> Ints:
        """In microseconds since 1970. A row with no time counts as simultaneous with the one before it."""
        return self.rows["time"].cast(pl.Int64).forward_fill().fill_null(NO_TIME).to_numpy()

    @cached_property
    def ages(self) -> Floats:
        """How long before the end of the log each row came, from 0 to 1. Without times, by its place in the log."""
        times = self.times[self.times != NO_TIME]
        if not len(times) or times[0] == times[-1]:
            return np.linspace(1, 0, len(self))
        return np.asarray((times[-1] - np.maximum(self.times, times[0])) / (times[-1] - times[0]))

    @cached_property
    def file_time_step(self) -> int:
        """What the files' times are rounded to, in microseconds."""
        times = self.times[(self.rows["origin"] == Origin.FILE).to_numpy() & (self.times != NO_TIME)]
        return next((step for step in (DAY, 60 * SECOND, SECOND, 1000) if not (times % step).any()), 1)

    @cached_property
    def user_row_counts(self) -> Ints:
        """For each user, the number of rows, and a 0 for user -1."""
        users = self.ints("user")
        return np.bincount(users[users >= 0], minlength=self.user_count + 1)

    @cached_property
    def by_owner(self) -> Ragged:
        """For each owner, the rows."""
        return self._by_owner(np.ones(len(self), np.bool_))

    @cached_property
    def liked(self) -> Bools:
        return self.rows.select(is_liked(self.scale)).to_series().to_numpy()

    @property
    def has_refusals(self) -> bool:
        return not self.rows["label"].all()

    @cached_property
    def likes(self) -> Ragged:
        """For each owner, the row of the latest like of each item, oldest first."""
        rows = self._by_owner(self.liked)
        return rows.filter(self.items_of(rows).lasts())

    @cached_property
    def histories(self) -> Ragged:
        """For each owner, the distinct items liked, oldest first."""
        return self.items_of(self.likes)

    def _by_owner(self, chosen: Bools) -> Ragged:
        rows = np.flatnonzero(chosen)
        return Ragged.from_rows(self.rows["owner"].to_numpy()[rows], rows, self.owner_count)

    def items_of(self, rows: Ragged) -> Ragged:
        return Ragged(rows.offsets, self.rows["item"].to_numpy()[rows.values].astype(np.int64))

    def session_numbers(self, gap: float = SESSION_GAP) -> Ints:
        """Each row's session, or -1. With no `session` column, `gap` minutes without a row end one of a user's."""
        if self.has("session") or not self.has("time"):
            return self.ints("session")
        is_timed = pl.col("time").is_not_null()
        opens = (pl.col("time").diff() > timedelta(minutes=gap)).fill_null(True)
        first_row = pl.when(opens).then(pl.col("row")).forward_fill().over("owner")
        numbers = pl.when(is_timed).then(first_row).otherwise(-1)
        rows = self.rows.with_columns(row=pl.int_range(pl.len()))
        return rows.select(numbers).to_series().to_numpy().astype(np.int64)

    def session_rows(self, gap: float = SESSION_GAP) -> Ragged:
        """For each session, the rows that show interest, repeats included."""
        numbers = self.session_numbers(gap)
        rows = np.flatnonzero(self.liked & (numbers >= 0))
        sessions = Ragged.from_rows(numbers[rows], rows, 0)
        return Ragged(np.unique(sessions.offsets), sessions.values)

    @cached_property
    def strengths(self) -> Floats:
        """For each value of `histories`, the log of its summed weights, scaled to a mean of 1."""
        if not self.has("weight") or not len(self.likes.values):
            return np.ones(len(self.likes.values), np.float32)
        totals = self.rows.select((pl.col("weight").fill_null(1.0) * is_liked(self.scale)).sum().over("owner", "item"))
        strengths = np.log1p(totals.to_series().to_numpy()[self.likes.values])
        return np.asarray(strengths / strengths.mean(), np.float32)

    @cached_property
    def seen(self) -> Ragged:
        """For each owner, the items liked, rated or refused. Passing over an item in an impression is not seeing it."""
        is_seen = self.rows.select((pl.col("impression") < 0) | pl.col("label").fill_null(False))
        return self.items_of(self._by_owner(is_seen.to_series().to_numpy()))

    @cached_property
    def like_counts(self) -> Ints:
        """For each item, the number of owners who liked it."""
        return np.bincount(self.histories.values, minlength=self.item_count)

    @cached_property
    def log_like_counts(self) -> Floats:
        return np.log1p(self.like_counts, dtype=np.float32)

    @cached_property
    def is_new(self) -> Bools:
        """Which items have no rows at all."""
        return np.asarray(np.bincount(self.ints("item"), minlength=self.item_count) == 0)

    @property
    def repeat_share(self) -> float:
        """The share of users' likes that return to an item which they had liked before, outside of that session."""
        likes = self.rows.filter(self.liked & (self.ints("user") >= 0) & (self.ints("impression") < 0))
        visits = likes.n_unique(["user", "item", "session"]) if self.has("session") else len(likes)
        return 1 - likes.n_unique(["user", "item"]) / visits if visits else 0.0


def _numbered(rows: pl.DataFrame, name: str) -> tuple[pl.Expr, pl.Series]:
    """Numbers a column's ids by their first row, and gives the id of each number."""
    if not rows[name].count():
        return pl.lit(-1).alias(name), pl.Series(name, dtype=pl.String)
    # Visit numbers such as 1, 2, 3 recur for each user, so the user is part of the key.
    first_row = pl.when(pl.col(name).is_not_null()).then(pl.int_range(pl.len()))
    firsts = rows.select(name, "user", row=first_row).select(pl.col("row").min().over(name, "user")).to_series()
    numbers = (firsts.rank("dense").cast(pl.Int64) - 1).fill_null(-1)
    return pl.lit(numbers).alias(name), rows[name].gather(firsts.drop_nulls().unique().sort())
