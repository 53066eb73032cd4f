"""The log of what people did, as integers in time order."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from datetime import timedelta
from enum import IntEnum
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from hoplight.data.arrays import Bools, Floats, Ints
from hoplight.data.kinds import Kind, given_kinds, is_barred, is_low, quantities_of, settle, shows_interest
from hoplight.data.policy import AFTER_ALL, DAY, LONGEST_SILENCE, NO_TIME, SECOND, Policy, Timing
from hoplight.data.ragged import Ragged, first_places
from hoplight.data.vocabulary import Vocabulary, as_enum
from hoplight.tables import Tables
from hoplight.tables.people import ATTRIBUTE

SESSION_GAP = 30.0
GROUPS = ("session", "impression")
_IDS = ("user", "session", "impression")
_FACTS = {"time": pl.Datetime("us"), "rating": pl.Float64(), "label": pl.Boolean(), "weight": pl.Float64()}
_RARE_COLUMNS = ("event_id", "event", "meaning")
_KINDS_OF_ROWS = ("times", "name_codes", "given_kinds", "given_quantities", "_settled", "converted", "is_target")
_LEAST_WEIGHT = 0.05
_UNLEARNED_WEIGHT = 0.3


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
class Events:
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
        rows = rows.with_columns(pl.col("item", "owner", *_IDS).cast(pl.Int32))
        owner_count = max(user_count, int(rows["owner"].to_numpy().max(initial=-1)) + 1)
        if "event" in rows.columns:
            policy = policy.with_names(dict(rows.select("event", "meaning").drop_nulls().unique().sort("event").rows()))
        return cls(rows, item_count, user_count, owner_count, ordered, rating_scale(rows["rating"]), group_ids, policy)

    def __len__(self) -> int:
        return len(self.rows)

    def filter(self, keep: Bools | Ints) -> Self:
        """The rows with a flag set, or at these places."""
        return replace(self, rows=self.rows.filter(keep) if keep.dtype == np.bool_ else self.rows[keep])

    def forget_derived(self) -> None:
        """Frees what has been worked out from the rows, but for their kinds. It comes back when it is asked for."""
        for name in vars(self).keys() - {*(one.name for one in fields(self)), *_KINDS_OF_ROWS}:
            del vars(self)[name]

    def under(self, policy: Policy) -> Self:
        """The same rows under another policy. What each row counts as is kept, unless the policy could change it."""
        events = replace(self, policy=policy)
        if self._rules_of_kinds == events._rules_of_kinds:
            vars(events).update({name: value for name, value in vars(self).items() if name in _KINDS_OF_ROWS})
        return events

    @property
    def _rules_of_kinds(self) -> tuple[object, ...]:
        policy = self.policy
        voids_zero_weights = policy.allows_repeats and (self.rows["weight"] == 0).any()
        return list(policy.meanings.items()), policy.target, policy.takes_back, voids_zero_weights

    def ints(self, column: str) -> Ints:
        return self.rows[column].to_numpy().astype(np.int64)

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
    def times(self) -> Ints:
        """In microseconds since 1970. A row with no time counts as simultaneous with the one before it."""
        return self.rows["time"].cast(pl.Int64).forward_fill().fill_null(NO_TIME).to_numpy()

    @cached_property
    def sessions(self) -> Ints:
        return self.rows["session"].to_numpy()

    @cached_property
    def end(self) -> int:
        """The time of the latest row."""
        return int(self.times.max(initial=NO_TIME))

    @cached_property
    def owner_ends(self) -> Ints:
        """For each owner, and last for nobody, the time of the latest row."""
        ends = np.full(self.owner_count + 1, NO_TIME)
        np.maximum.at(ends, self.ints("owner"), self.times)
        return ends

    def horizons_since(self, times: Ints, log_end: Ints | int, now: Ints | int) -> Floats:
        """`Policy.ages`, with the log's own long silences cut short too."""
        ages = self.policy.ages(times, log_end, now)
        ends, excesses = self._silences
        if not len(ends):
            return ages
        after = np.append(excesses[::-1].cumsum()[::-1], 0)
        skipped = after[ends.searchsorted(times, "right")] - after[ends.searchsorted(now, "right")]
        return np.asarray(ages - np.where(times == NO_TIME, 0, skipped.clip(0)))

    @cached_property
    def _silences(self) -> tuple[Ints, Floats]:
        """When each ended, and by how many horizons it was too long."""
        times = self.times[self.times != NO_TIME] if self.policy.timing.is_shared else np.zeros(0, np.int64)
        latest = np.maximum.accumulate(times)
        excesses = np.diff(latest) / self.policy.horizon - LONGEST_SILENCE
        return latest[1:][excesses > 0], excesses[excesses > 0]

    @cached_property
    def elapsed(self) -> Floats:
        """The horizons since each row. Times that are only an order count from their owner's latest."""
        end = self.owner_ends[self.ints("owner")] if self.policy.timing is Timing.ORDER else self.end
        if self.policy.timing is not Timing.NONE:
            return self.horizons_since(self.times, end, end)
        # With no times, sessions are in the order of the file, and users' rows in none.
        first = self.policy.span / self.policy.horizon if self.ordered else 0.0
        return np.linspace(first, 0, len(self))

    @property
    def ages(self) -> Floats:
        """The same as a share of the log's span, up to 1."""
        return np.asarray(np.minimum(self.elapsed * (self.policy.horizon / self.policy.span), 1.0))

    @cached_property
    def occasions(self) -> Ints:
        """For each row, a number that it shares with the rest of its session or impression, or else of its moment."""
        sessions, impressions = self.sessions.astype(np.int64), self.rows["impression"].to_numpy()
        is_alone = (sessions < 0) & (impressions < 0)
        keys = np.where(is_alone, self.times, (sessions + 1) << 32 | (impressions + 1))
        has_no_moment = np.flatnonzero(is_alone & self.rows["time"].is_null().to_numpy())
        keys[has_no_moment] = AFTER_ALL + has_no_moment
        return first_places(2 * self.rows["owner"].to_numpy() + is_alone, keys)

    @cached_property
    def baskets(self) -> Ragged:
        """For each occasion with a conversion, the rows of the distinct items that were converted on."""
        rows = np.flatnonzero(self.converted)
        grouped = Ragged.from_rows(self.occasions[rows], rows, 0)
        grouped = Ragged(np.unique(grouped.offsets), grouped.values)
        return grouped.filter(self.items_of(grouped).lasts())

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
        """The rows that show interest, and were not taken back."""
        return shows_interest(self.kinds)

    @cached_property
    def converted(self) -> Bools:
        return np.asarray(self.kinds == Kind.CONVERSION)

    @cached_property
    def is_target(self) -> Bools:
        """The conversions that are to be predicted: those that the policy names, and any of a stronger meaning."""
        policy = self.policy
        weakest = min((policy.meanings[name] for name in policy.target), default=0)
        stronger = tuple(name for name, meaning in policy.meanings.items() if meaning > weakest)
        return self.converted & (policy.flags(policy.target + stronger)[self.name_codes] | (self.name_codes < 0))

    @cached_property
    def name_codes(self) -> Ints:
        """Each row's event name, as the policy numbers it."""
        if "event" not in self.rows.columns:
            return np.full(len(self), -1, np.int16)
        names = self.rows["event"].cast(pl.Enum(list(self.policy.meanings)), strict=False)
        return names.to_physical().cast(pl.Int16).fill_null(-1).to_numpy()

    @cached_property
    def given_kinds(self) -> Ints:
        """Each row's kind, before any is taken back."""
        rows = self.rows
        meanings = np.full(len(rows), Kind.CONVERSION, np.int8)
        if "meaning" in rows.columns:
            meanings = rows["meaning"].fill_null(int(Kind.CONVERSION)).to_numpy()
        is_declined = ~rows["label"].fill_null(True).to_numpy()
        kinds = given_kinds(meanings, self.name_codes, is_declined, self._numbers("weight"), self.policy)
        is_low_rating = is_low(self._numbers("rating"), self.scale)
        kinds[is_low_rating] = Kind.REFUSAL if self.policy.takes_back else Kind.NOT_TAKEN
        kinds[is_declined & (rows["impression"].to_numpy() >= 0)] = Kind.SHOWN
        return kinds

    @cached_property
    def given_quantities(self) -> Floats:
        return quantities_of(self._numbers("weight")) if self.has("weight") else np.broadcast_to(1.0, len(self))

    def _numbers(self, column: str) -> Floats:
        """NaN where there is none. A column with none at all takes no memory."""
        return self.rows[column].to_numpy() if self.has(column) else np.broadcast_to(np.nan, len(self))

    @cached_property
    def _settled(self) -> tuple[Ints, Floats, int]:
        owners, items = self.rows["owner"].to_numpy(), self.rows["item"].to_numpy()
        return settle(owners, items, self.times, self.given_kinds, self.given_quantities)

    @property
    def kinds(self) -> Ints:
        """What each row counts as in the end."""
        return self._settled[0]

    @property
    def quantities(self) -> Floats:
        """What is left of each row's weight after returns."""
        return self._settled[1]

    @property
    def unmatched_returns(self) -> int:
        """The returns of what the log has no purchase of."""
        return self._settled[2]

    @cached_property
    def has_weaker_kinds(self) -> bool:
        """Whether it has views or intents beside its conversions."""
        return bool((self.liked & ~self.converted).any())

    @cached_property
    def conversion_rates(self) -> Floats:
        """For each name's code, and last for no name: the share of such events that a target on the item follows."""
        rows = np.flatnonzero(self.liked)
        frame = self.rows[rows].select("owner", "item", time=self.times[rows], is_target=self.is_target[rows])
        last_target = pl.col("time").filter("is_target").max().over("owner", "item")
        # An event at the moment of a purchase led to it, unless it is a purchase itself.
        is_followed = (last_target > pl.col("time")) | ((last_target == pl.col("time")) & ~pl.col("is_target"))
        followed = frame.select(is_followed.fill_null(False)).to_series().to_numpy()
        size = len(self.policy.meanings) + 1
        codes = self.name_codes[rows] % size
        return np.asarray((np.bincount(codes, followed, size) + 1) / (np.bincount(codes, minlength=size) + 10))

    @cached_property
    def weaker_interest(self) -> Floats:
        """For each name's code, what such a view or intent counts beside a conversion: the root of its rate."""
        if not self.has_weaker_kinds:
            return np.full(len(self.policy.meanings) + 1, _UNLEARNED_WEIGHT)
        return np.asarray(np.maximum(np.sqrt(self.conversion_rates), _LEAST_WEIGHT))

    @cached_property
    def interest(self) -> Floats:
        """How much interest each row shows, where a conversion shows 1."""
        if not self.has_weaker_kinds:
            return self.liked.astype(np.float32)
        weaker = self.weaker_interest[self.name_codes]
        return np.asarray(np.where(self.converted, 1, weaker) * self.liked, np.float32)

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
        """For each value of `histories`, the log of its summed weights and interest, scaled to a mean of 1."""
        if not (self.has("weight") or self.has_weaker_kinds) or not len(self.likes.values):
            return np.ones(len(self.likes.values), np.float32)
        amounts = self.rows.select("owner", "item", amount=self.quantities * self.interest)
        totals = amounts.select(pl.col("amount").sum().over("owner", "item")).to_series().to_numpy()
        strengths = np.log1p(totals[self.likes.values])
        return np.asarray(strengths / strengths.mean(), np.float32)

    @cached_property
    def strongest_interest(self) -> Floats:
        """For each value of `histories`, the `interest` of its strongest row."""
        if not self.has_weaker_kinds:
            return np.ones(len(self.likes.values), np.float32)
        rows = self.rows.select("owner", "item", interest=self.interest)
        return rows.select(pl.col("interest").max().over("owner", "item")).to_series().to_numpy()[self.likes.values]

    @cached_property
    def seen(self) -> Ragged:
        """For each owner, the items of all events but mere showings."""
        return self.items_of(self._by_owner(self.kinds != Kind.SHOWN))

    @cached_property
    def barred(self) -> Ragged:
        """For each owner, the items that a default feed leaves out."""
        return self.items_of(self._by_owner(is_barred(self.kinds, not self.policy.allows_repeats)))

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


def _numbered(rows: pl.DataFrame, name: str) -> tuple[pl.Expr, pl.Series]:
    """Numbers a column's ids by their first row, and gives the id of each number."""
    if not rows[name].count():
        return pl.lit(-1).alias(name), pl.Series(name, dtype=pl.String)
    # Visit numbers such as 1, 2, 3 recur for each user, so the user is part of the key.
    ids = rows[name] if isinstance(rows[name].dtype, pl.Enum) else as_enum(rows[name])
    codes = ids.to_physical().cast(pl.Int32).fill_null(-1).to_numpy()
    numbers, first_rows = _by_first_row(codes, rows["user"].to_numpy())
    return pl.lit(pl.Series(name, numbers)), ids.gather(first_rows).cast(pl.String)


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
    numbers = is_first.cumsum(dtype=np.int32) - 1
    return np.where(codes >= 0, numbers[firsts], -1), np.flatnonzero(is_first)
