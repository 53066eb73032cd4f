"""Interactions and impressions: their order, and which rating counts."""

from typing import cast

import numpy as np
import polars as pl

from hoplight.tables.long_columns import blocks_of, by_blocks, filtered, mapped_column, parts_by, sorted_with_rows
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
    """A stable order by as many of the times' leading bits as fit beside the row's number. Whole seconds all do."""
    micros = times.to_physical()
    before_all = cast(int, micros.min()) - _DAY
    spare_bits = 64 - (cast(int, micros.max()) - before_all).bit_length()
    blocks = (block.fill_null(before_all) if block.has_nulls() else block for block in blocks_of(micros))
    keys = ((block.to_numpy() - before_all).view(np.uint64) << spare_bits for block in blocks)
    packed, row_mask = sorted_with_rows(keys, len(times))
    packed &= row_mask
    return by_blocks(lambda rows: rows.cast(pl.UInt32), pl.Series(packed))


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
    is_suspect = _may_be_rated_twice(interactions)
    suspects = pl.DataFrame(filtered(interactions[name], is_suspect) for name in ("user", "item", "rating"))
    earlier = pl.concat(map(_earlier_ratings, parts_by("user", suspects)))
    if earlier.is_empty():
        return interactions
    rows = is_suspect.arg_true().gather(earlier["row"])
    if "session" in interactions:
        raw.count(earlier.height, "Gave {} the rating that the same user later gave the same item.")
        latest = interactions["rating"].clone().scatter(rows, earlier["rating"])
        return interactions.with_columns(mapped_column(latest))
    raw.count(earlier.height, "Dropped {} whose user rated the same item again; the latest rating counts.")
    stays = pl.repeat(True, interactions.height, eager=True).scatter(rows, False)
    return take_rows(interactions, lambda cells: filtered(cells, stays))


def _may_be_rated_twice(interactions: pl.DataFrame) -> pl.Series:
    """Hashes narrow the search cheaply; the ids themselves then decide."""
    pairs = zip(blocks_of(interactions["user"]), blocks_of(interactions["item"]), strict=True)
    hashes = (users.hash(1).to_numpy() ^ items.hash(2).to_numpy() for users, items in pairs)
    packed, row_mask = sorted_with_rows(hashes, len(interactions))
    is_suspect = np.zeros(len(packed), np.bool_)
    for blocks in zip(blocks_of(pl.Series(packed[:-1])), blocks_of(pl.Series(packed[1:])), strict=True):
        keys, next_keys = (block.to_numpy() for block in blocks)
        is_repeated = keys ^ next_keys <= row_mask
        is_suspect[keys[is_repeated] & row_mask] = True
        is_suspect[next_keys[is_repeated] & row_mask] = True
    return pl.Series(is_suspect)


def _earlier_ratings(rows: pl.DataFrame) -> pl.DataFrame:
    """Each `row` whose user rated its item again, with their latest `rating`."""
    latest = rows.drop_nulls(["user", "rating"]).with_columns(pl.col("rating").last().over("user", "item"))
    return latest.filter(~pl.struct("user", "item").is_last_distinct()).select("row", "rating")
