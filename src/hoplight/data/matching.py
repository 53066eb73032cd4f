"""Telling which new events are known already, whether they come by a file or by the store.

Two rows are one event if they have the same id. Where either has none, they must agree in user, session, item, meaning
and time. A file may have rounded a time down, and a time that the server gave may be a few minutes off the file's.
Each known row accounts for one new row at most, so that events which only look alike all count.
"""

import numpy as np
import polars as pl

from hoplight.data.arrays import Bools, Ints
from hoplight.data.event_rows import Origin
from hoplight.data.kernels import kernel
from hoplight.data.policy import NO_TIME, SECOND

SERVER_TIME_SLACK = 300 * SECOND
_CONTENT = ("user", "item", "is_liked", "rating", "is_shown")


def possible_matches(known: pl.DataFrame, new: pl.DataFrame, file_time_step: int) -> Ints:
    """The known rows that `match_events` needs to see. For a new day's events there are as a rule none."""
    rows = np.arange(len(known))
    has_ids = "event_id" in new.columns and new["event_id"].count() > 0
    if not has_ids and len(new) and not new["time"].has_nulls():
        earliest = new["time"].to_physical().to_numpy().min() - 2 * SERVER_TIME_SLACK - file_time_step
        rows = np.flatnonzero((known["time"].to_physical() >= earliest).fill_null(False).to_numpy())
    for name in ("item", "user"):
        rows = rows[np.isin(known[name].to_numpy()[rows], new[name].to_numpy())]
    return rows


def match_events(known: pl.DataFrame, new: pl.DataFrame, file_time_step: int) -> Ints:
    """For each new row, the known row that is the same event, or -1.

    Both have the columns of `Events.rows`, but with `session` and `impression` as raw ids. The new rows come all from
    files, or all from a store.
    """
    keys = _keys(pl.concat([known, new], how="diagonal_relaxed"))
    is_new = np.arange(len(keys)) >= len(known)
    origins = keys["origin"].to_numpy()
    is_stored = (origins == Origin.STORE_CLIENT_TIME) | (origins == Origin.STORE_SERVER_TIME)
    is_from_store = bool(is_stored[is_new].any())
    has_other_route = is_new | (origins == Origin.FILE if is_from_store else is_stored)
    partners = np.full(len(keys), -1)

    def match(usable: Bools, by: tuple[str, ...], starts: Ints, ends: Ints) -> None:
        rows = np.flatnonzero(usable & (partners < 0))
        if is_new[rows].all() or not is_new[rows].any():
            return
        groups = np.zeros(len(keys), np.int64)
        groups[rows] = keys[rows].select(pl.struct(by).rank("dense")).to_series().to_numpy()
        rows = rows[np.lexsort((starts[rows], groups[rows]))]
        labels = keys.select("event_id", "group", "meaning").to_numpy(order="c", writable=True)
        _pair_up(rows[~is_new[rows]], rows[is_new[rows]], groups, starts, ends, labels, partners)

    times = keys["time"].to_numpy(writable=True)
    no_times = np.zeros_like(times)
    match(keys["event_id"].to_numpy() > 0, ("event_id", "item", "user"), no_times, no_times)
    slack = np.where(origins == Origin.STORE_SERVER_TIME, SERVER_TIME_SLACK, 0)
    rounding = np.where(is_stored, 0, file_time_step - 1)
    exactly = (has_other_route | (not is_from_store), times, times)
    roughly = (has_other_route, times - slack, times + slack + rounding)
    # With neither user nor time, only its session tells one click on an item from another.
    has_user, has_group = keys["user"].to_numpy() >= 0, keys["group"].to_numpy() > 0
    may_lack_group = has_user | ((times != NO_TIME) & (is_new | ~has_group))
    for usable, starts, ends in (exactly, roughly):
        match(usable & (has_user | has_group), (*_CONTENT, "group"), starts, ends)
        match(usable & may_lack_group, _CONTENT, starts, ends)
    return partners[is_new]


def _keys(rows: pl.DataFrame) -> pl.DataFrame:
    """`event_id`, `group` and `meaning` become numbers, with 0 for none."""
    event_id = pl.col("event_id") if "event_id" in rows.columns else pl.lit(None, pl.String)
    meaning = pl.col("meaning") if "meaning" in rows.columns else pl.lit(None, pl.Int8)
    rows = rows.with_columns(meaning=meaning, event_id=event_id, group=pl.coalesce("impression", "session"))
    return rows.select(
        "user",
        "item",
        "rating",
        "origin",
        pl.col("event_id", "group", "meaning").rank("dense").cast(pl.Int64).fill_null(0),
        pl.col("time").cast(pl.Int64).fill_null(NO_TIME),
        is_liked=pl.col("label").fill_null(True) & (pl.col("weight") > 0).fill_null(True),
        is_shown=pl.col("impression").is_not_null(),
    )


@kernel
def _pair_up(known: Ints, new: Ints, groups: Ints, starts: Ints, ends: Ints, labels: Ints, partners: Ints) -> None:
    """Gives each new row the earliest free known row of its group whose span of time overlaps its own.

    Both lists are sorted by group and start. Two rows with different `labels` in a column, neither 0, never pair up.
    """
    first = 0
    for row in new:
        while first < len(known):
            other = known[first]
            is_spent = partners[other] >= 0 or ends[other] < starts[row]
            if groups[other] > groups[row] or (groups[other] == groups[row] and not is_spent):
                break
            first += 1
        for other in known[first:]:
            if groups[other] != groups[row] or starts[other] > ends[row]:
                break
            differ = False
            for column in range(labels.shape[1]):
                one, another = labels[row, column], labels[other, column]
                differ |= one != 0 and another != 0 and one != another
            if partners[other] < 0 and ends[other] >= starts[row] and not differ:
                partners[row] = other
                partners[other] = row
                break
