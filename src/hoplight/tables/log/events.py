"""Interactions and impressions: their order, and which rating counts."""

import numpy as np
import polars as pl

from hoplight.tables.meanings import with_meanings
from hoplight.tables.raw import RawTable

_LEAST_DISTINCT_IDS = 0.5
_SECOND = 1_000_000


def in_time_order(raw: RawTable, events: pl.DataFrame) -> pl.DataFrame:
    if "time" not in events:
        return events
    raw.count(events["time"].null_count(), "Put {} with no time first.")
    if events["time"].is_sorted():
        return events
    # A whole second and a row number fit in one integer, and NumPy sorts those several times as fast.
    micros = events["time"].to_physical().to_numpy()
    if events["time"].null_count() or (micros % _SECOND).any() or np.ptp(micros) >= _SECOND << 32:
        return events.sort("time", maintain_order=True)
    keys = ((micros - micros.min()) // _SECOND).astype(np.uint64) << np.uint64(32) | np.arange(
        len(micros), dtype=np.uint64
    )
    keys.sort()
    return events.rechunk().select(pl.all().gather(keys.astype(np.uint32)))


def settle_interactions(raw: RawTable, interactions: pl.DataFrame) -> pl.DataFrame:
    if "weight" in interactions:
        raw.count(interactions["weight"].null_count(), "Gave a weight of 1 to {} with none.")
        raw.count((interactions["weight"] == 0).sum(), "Found {} with a weight of 0, which is no interest.")
        raw.count((interactions["weight"] < 0).sum(), "Took {} with a negative weight as returns.")
        interactions = interactions.with_columns(pl.col("weight").fill_null(1.0))
    if "event_id" in interactions:
        interactions = _once_each(raw, interactions)
    if "event" in interactions:
        interactions = with_meanings(raw, interactions)
    interactions = in_time_order(raw, interactions)
    if "rating" in interactions and "user" in interactions:
        return _keep_latest_ratings(raw, interactions)
    return interactions


def _once_each(raw: RawTable, interactions: pl.DataFrame) -> pl.DataFrame:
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


def _keep_latest_ratings(raw: RawTable, interactions: pl.DataFrame) -> pl.DataFrame:
    pair = pl.struct("user", "item")
    # Hashes narrow the search cheaply; the ids themselves then decide.
    hashes = interactions.select(pl.col("user").hash(1) ^ pl.col("item").hash(2)).to_series()
    ordered = np.sort(hashes.to_numpy())
    repeats = pl.Series(ordered[1:][ordered[1:] == ordered[:-1]])
    if repeats.is_empty():
        return interactions
    suspects = interactions.with_row_index("row").filter(hashes.is_in(repeats.implode())).drop_nulls(["user", "rating"])
    earlier = suspects.with_columns(pl.col("rating").last().over("user", "item")).filter(~pair.is_last_distinct())
    if earlier.is_empty():
        return interactions
    if "session" in interactions:
        raw.count(earlier.height, "Gave {} the rating that the same user later gave the same item.")
        return interactions.with_columns(interactions["rating"].clone().scatter(earlier["row"], earlier["rating"]))
    raw.count(earlier.height, "Dropped {} whose user rated the same item again; the latest rating counts.")
    return interactions.filter(pl.repeat(True, interactions.height, eager=True).scatter(earlier["row"], False))
