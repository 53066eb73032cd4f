"""Interactions and impressions: their order, and which rating counts."""

from typing import cast

import numpy as np
import polars as pl

from hoplight.tables.long_columns import by_blocks, mapped_column, parts_by
from hoplight.tables.raw import RawTable, take_rows

_LEAST_DISTINCT_IDS = 0.5
_DAY = 86_400_000_000


def in_time_order(raw: RawTable, events: pl.DataFrame) -> pl.DataFrame:
    """Ties keep their order. The frame that is passed may be emptied."""
    if "time" not in events:
        return events
    raw.count(events["time"].null_count(), "Put {} with no time first.")
    if events["time"].is_sorted():
        return events
    order = _rough_order(events["time"])
    events = take_rows(events, lambda cells: by_blocks(cells.rechunk().gather, order))
    return events if events["time"].is_sorted() else events.sort("time", maintain_order=True)


def _rough_order(times: pl.Series) -> pl.Series:
    """A stable order by as many of the times' leading bits as fit in an integer beside the row's number.

    NumPy sorts plain integers many times faster than anything sorts rows. Times in whole seconds lose nothing.
    """
    micros = times.to_physical()
    before_all = cast(int, micros.min()) - _DAY
    shifted = micros.fill_null(before_all).to_numpy(writable=True)
    shifted -= before_all
    keys = shifted.view(np.uint64)
    row_bits = len(keys).bit_length()
    keys >>= max(int(keys.max()).bit_length() + row_bits - 64, 0)
    keys <<= row_bits
    keys |= np.arange(len(keys), dtype=np.uint32)
    keys.sort()
    rows = keys.astype(np.uint32)
    rows &= (1 << row_bits) - 1
    return pl.Series(rows)


def with_weights(raw: RawTable, interactions: pl.DataFrame) -> pl.DataFrame:
    weights = interactions["weight"]
    raw.count(weights.null_count(), "Gave a weight of 1 to {} with none.")
    raw.count((weights == 0).sum(), "Found {} with a weight of 0, which is no interest.")
    raw.count((weights < 0).sum(), "Took {} with a negative weight as returns.")
    return interactions.with_columns(mapped_column(weights.fill_null(1.0)))


def without_retries(raw: RawTable, interactions: pl.DataFrame) -> pl.DataFrame:
    """Drops the rows that a retry wrote again. Ids that recur for different users or times name something else."""
    identified = interactions.drop_nulls("event_id")
    owners = [name for name in ("user", "session") if name in interactions]
    occasions = identified.n_unique(["event_id", *owners, *({"time"} & {*interactions.columns})])
    ids = identified["event_id"].n_unique()
    if ids < _LEAST_DISTINCT_IDS * occasions:
        raw.notes.append("Ignored the event ids, since different events share them.")
        return interactions.drop("event_id")
    is_first = pl.struct("event_id", "item", *owners).is_first_distinct() | pl.col("event_id").is_null()
    distinct = interactions.filter(is_first)
    raw.count(interactions.height - distinct.height, "Dropped {} repeating an earlier row's event id.")
    return distinct


def with_latest_ratings(raw: RawTable, interactions: pl.DataFrame) -> pl.DataFrame:
    earlier = pl.concat(map(_earlier_ratings, parts_by("user", interactions.select("user", "item", "rating"))))
    if earlier.is_empty():
        return interactions
    if "session" in interactions:
        raw.count(earlier.height, "Gave {} the rating that the same user later gave the same item.")
        latest = interactions["rating"].clone().scatter(earlier["row"], earlier["rating"])
        return interactions.with_columns(mapped_column(latest))
    raw.count(earlier.height, "Dropped {} whose user rated the same item again; the latest rating counts.")
    stays = pl.repeat(True, interactions.height, eager=True).scatter(earlier["row"], False)
    return take_rows(interactions, lambda cells: cells.filter(stays))


def _earlier_ratings(rows: pl.DataFrame) -> pl.DataFrame:
    """Each `row` whose user rated its item again, with their latest `rating`."""
    # Hashes narrow the search cheaply; the ids themselves then decide.
    hashes = rows.select(pl.col("user").hash(1) ^ pl.col("item").hash(2)).to_series()
    ordered = hashes.to_numpy(writable=True)
    ordered.sort()
    repeats = pl.Series(ordered[1:][ordered[1:] == ordered[:-1]])
    suspects = rows.filter(hashes.is_in(repeats.implode())).drop_nulls(["user", "rating"])
    latest = suspects.with_columns(pl.col("rating").last().over("user", "item"))
    return latest.filter(~pl.struct("user", "item").is_last_distinct()).select("row", "rating")
