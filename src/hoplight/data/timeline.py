"""When a log's rows happened, how long ago that is, and which of them happened together."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property

import numpy as np
import polars as pl

from hoplight import scratch
from hoplight.data.arrays import Bools, Floats, Ints
from hoplight.data.blocks import blockwise, gathered, slices
from hoplight.data.event_rows import EventRows, Origin
from hoplight.data.policy import AFTER_ALL, DAY, LONGEST_SILENCE, NO_TIME, SECOND, Timing
from hoplight.data.ragged import first_places
from hoplight.tables.long_columns import mapped_column

SESSION_GAP = 30.0


@dataclass(frozen=True)
class Timeline(EventRows):
    """The rows, with their times, ages and occasions."""

    @cached_property
    def times(self) -> Ints:
        """In microseconds since 1970. A row with no time counts as simultaneous with the one before it."""
        times = self.rows["time"].to_physical()
        return (mapped_column(times.forward_fill().fill_null(NO_TIME)) if times.has_nulls() else times).to_numpy()

    @cached_property
    def sessions(self) -> Ints:
        return self.rows["session"].to_numpy()

    @cached_property
    def end(self) -> int:
        """The time of the latest row."""
        return int(self.times.max(initial=NO_TIME))

    @property
    def is_in_last_horizon(self) -> Bools:
        return self.times > self.end - self.policy.horizon

    @cached_property
    def owner_ends(self) -> Ints:
        """For each owner, and last for nobody, the time of the latest row."""
        ends = np.full(self.owner_count + 1, NO_TIME)
        owners = self.rows["owner"].to_numpy()
        for block in slices(len(self)):
            np.maximum.at(ends, owners[block], self.times[block])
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
        dates = self.times if self.policy.timing.is_shared else self.times[:0]
        latest = dates[:0]
        all_ends, all_excesses = [], []
        for block in slices(len(dates)):
            times = dates[block]
            latest = np.maximum.accumulate(np.append(latest[-1:], times[times != NO_TIME]))
            excesses = np.diff(latest) / self.policy.horizon - LONGEST_SILENCE
            all_ends.append(latest[1:][excesses > 0])
            all_excesses.append(excesses[excesses > 0])
        return np.concatenate(all_ends), np.concatenate(all_excesses)

    @cached_property
    def elapsed(self) -> Floats:
        """The horizons since each row. Times that are only an order count from their owner's latest."""
        if self.policy.timing is Timing.ORDER:
            ends = gathered(self.owner_ends, self.rows["owner"].to_numpy())
            return blockwise(self.horizons_since, self.times, ends, ends)
        if self.policy.timing is not Timing.NONE:
            return blockwise(lambda times: self.horizons_since(times, self.end, self.end), self.times)
        # With no times, sessions are in the order of the file, and users' rows in none.
        first = self.policy.span / self.policy.horizon if self.ordered else 0.0
        return np.linspace(first, 0, len(self))

    def ages_of(self, rows: Ints) -> Floats:
        """The same for some rows, as a share of the log's span, up to 1."""
        return blockwise(lambda some: self.as_shares_of_span(self.elapsed[some]), rows)

    def as_shares_of_span(self, horizons: Floats) -> Floats:
        return np.asarray(np.minimum(horizons * (self.policy.horizon / self.policy.span), 1.0))

    def decayed_counts(self, chosen: Bools, decay: Callable[[Floats], Floats]) -> Floats:
        """For each item, the sum of `decay(elapsed)` over its chosen rows."""
        items = self.rows["item"].to_numpy()
        counts = np.zeros(self.item_count)
        for block in slices(len(self)):
            rows = np.flatnonzero(chosen[block])
            np.add.at(counts, items[block][rows], decay(self.elapsed[block][rows]))
        return counts

    @cached_property
    def occasions(self) -> Ints:
        """For each row, a number that it shares with the rest of its session or impression, or else of its moment."""
        all_impressions = self.rows["impression"].to_numpy()
        lacks_time = self.rows["time"].is_null().to_numpy()
        occasions = scratch.empty(len(self), np.int32)
        for block in self.by_owner.blocks():
            rows = block.values.astype(np.int64)
            sessions = self.sessions[rows].astype(np.int64)
            impressions = all_impressions[rows]
            keys = (sessions + 1) << 32 | (impressions + 1)
            is_alone = (sessions < 0) & (impressions < 0)
            alone = rows[is_alone]
            keys[is_alone] = np.where(lacks_time[alone], AFTER_ALL + alone, self.times[alone])
            occasions[rows] = rows[first_places(2 * block.rows + is_alone, keys)]
        return occasions

    @cached_property
    def file_time_step(self) -> int:
        """What the files' times are rounded to, in microseconds."""
        is_counted = (self.rows["origin"] == Origin.FILE).to_numpy() & (self.times != NO_TIME)

        def divides_all(step: int) -> bool:
            return not any((self.times[block][is_counted[block]] % step).any() for block in slices(len(self)))

        return next(filter(divides_all, (DAY, 60 * SECOND, SECOND, 1000)), 1)

    def session_numbers(self, gap: float = SESSION_GAP) -> Ints:
        """Each row's session, or -1. With no `session` column, `gap` minutes without a row end one of a user's."""
        if self.has("session") or not self.has("time"):
            return self.ints("session")
        time = pl.when("is_timed").then("time").cast(pl.Datetime("us"))
        opens = (time.diff() > timedelta(minutes=gap)).fill_null(True)
        first_row = pl.when(opens).then(pl.col("row").cast(pl.Int64)).forward_fill().over("owner")
        numbers = pl.when("is_timed").then(first_row).otherwise(-1)
        return self._over_owners(numbers, time=self.times, is_timed=self.rows["time"].is_not_null().to_numpy())
