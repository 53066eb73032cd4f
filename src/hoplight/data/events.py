"""The log of what people did, as integers in time order."""

from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from hoplight.data.arrays import Bools, Floats, Ints
from hoplight.data.ragged import Ragged
from hoplight.data.vocabulary import Vocabulary
from hoplight.tables import Tables

SESSION_GAP = 30.0
_IDS = ("user", "session", "impression")
_FACTS = {"time": pl.Datetime("us"), "rating": pl.Float64(), "label": pl.Boolean(), "weight": pl.Float64()}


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
    `weight` (null where absent). A row's `owner` is its user, or else its session, numbered after the users.
    `ordered` tells whether the order of an owner's rows means anything.
    """

    rows: pl.DataFrame
    item_count: int
    user_count: int
    owner_count: int
    ordered: bool
    scale: tuple[float, float] | None

    @classmethod
    def build(cls, tables: Tables, items: Vocabulary, users: Vocabulary) -> Self:
        rows = with_every_column(tables.interactions)
        ordered = rows["time"].count() > 0 or rows["user"].count() == 0
        if tables.impressions is not None:
            rows = pl.concat([rows, with_every_column(tables.impressions)]).sort("time", maintain_order=True)
        rows = rows.with_columns(item=items.encode(rows["item"]), user=users.encode(rows["user"]))
        # Visit numbers such as 1, 2, 3 recur for each user, so the user is part of the key.
        rows = rows.with_columns(_numbered(rows, name) for name in ("session", "impression"))
        return cls.of(rows, len(items), len(users), ordered)

    @classmethod
    def of(cls, rows: pl.DataFrame, item_count: int, user_count: int, ordered: bool) -> Self:
        """From numbered rows, whose owners it works out."""
        anonymous = pl.when(pl.col("user") < 0).then("session").rank("dense").cast(pl.Int64) + user_count - 1
        rows = rows.with_columns(owner=anonymous.fill_null(pl.col("user")))
        rows = rows.with_columns(pl.col("item", "owner", *_IDS).cast(pl.Int32))
        owner_count = max(user_count, int(rows["owner"].to_numpy().max(initial=-1)) + 1)
        return cls(rows, item_count, user_count, owner_count, ordered, rating_scale(rows["rating"]))

    def extended(self, later: "Events", items: Ints, users: Ints) -> tuple[Self, Bools]:
        """With the rows of `later`, whose items and users have these numbers here. Also says which rows are fresh.

        Rows that are here already are passed over, so that giving a file twice does no harm.
        """
        new = later.rows.with_columns(
            *(
                pl.when(pl.col(name) < 0)
                .then(-1)
                .otherwise(pl.col(name) + self.ints(name).max(initial=-1) + 1)
                .alias(name)
                for name in ("session", "impression")
            ),
            item=items[later.ints("item")],
            user=np.append(users, -1)[later.ints("user")],
        ).cast(self.rows.schema)
        facts = ["user", "item", *_FACTS]
        # With neither user nor time, one click on an item cannot be told from another.
        known = self.rows.filter((pl.col("user") >= 0) | pl.col("time").is_not_null()).select(facts)
        known = known.filter(pl.col("item").is_in(new["item"].unique().implode()))
        new = new.join(known, on=facts, how="anti", nulls_equal=True, maintain_order="left")
        rated = new.filter(pl.col("rating").is_not_null() & (pl.col("user") >= 0))
        rows = pl.concat([self.rows.with_columns(fresh=False), new.with_columns(fresh=True)])
        if new["time"].null_count() == 0:
            rows = rows.sort(pl.col("time").forward_fill(), maintain_order=True)
        if len(rated):
            judged = pl.col("rating").is_not_null() & (pl.col("user") >= 0) & (pl.col("session") < 0)
            rows = rows.filter(~judged | pl.struct("user", "item", judged.alias("judged")).is_last_distinct())
        sizes = max(self.item_count, items.max(initial=0) + 1), max(self.user_count, users.max(initial=-1) + 1)
        return self.of(rows.drop("fresh"), int(sizes[0]), int(sizes[1]), self.ordered), rows["fresh"].to_numpy()

    def __len__(self) -> int:
        return len(self.rows)

    def filter(self, keep: Bools) -> Self:
        return replace(self, rows=self.rows.filter(keep))

    def ints(self, column: str) -> Ints:
        return self.rows[column].to_numpy().astype(np.int64)

    def has(self, column: str) -> bool:
        values = self.rows[column]
        return bool((values >= 0).any()) if column in _IDS else values.count() > 0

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
        return rows.filter(self._items_of(rows).lasts())

    @cached_property
    def histories(self) -> Ragged:
        """For each owner, the distinct items liked, oldest first."""
        return self._items_of(self.likes)

    def _by_owner(self, chosen: Bools) -> Ragged:
        rows = np.flatnonzero(chosen)
        return Ragged.from_rows(self.rows["owner"].to_numpy()[rows], rows, self.owner_count)

    def _items_of(self, rows: Ragged) -> Ragged:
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
        return self._items_of(self._by_owner(is_seen.to_series().to_numpy()))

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


def _numbered(rows: pl.DataFrame, name: str) -> pl.Expr:
    """Numbers a column's ids by their first row."""
    if not rows[name].count():
        return pl.lit(-1).alias(name)
    first_row = pl.when(pl.col(name).is_not_null()).then(pl.int_range(pl.len()))
    firsts = rows.select(name, "user", row=first_row).select(pl.col("row").min().over(name, "user")).to_series()
    return pl.lit((firsts.rank("dense").cast(pl.Int64) - 1).fill_null(-1)).alias(name)
