"""The list log as a table with a row for each item shown, and each item's appeal as learned from that."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from hoplight.data.vocabulary import Vocabulary
from hoplight.recommender.appeal import Appeal
from hoplight.store.list_log import Listing, ListLog

MOST_LISTS_LEARNED = 500_000
_LISTS_AT_ONCE = 10_000
_SCHEMA = pl.Schema(
    {
        "request_id": pl.String(),
        "time": pl.Int64(),
        "placement": pl.String(),
        "test": pl.String(),
        "variant": pl.String(),
        "user": pl.String(),
        "session": pl.String(),
        "position": pl.Int64(),
        "item": pl.List(pl.String),
        "chance": pl.List(pl.Float64),
    }
)
_OUTCOME_SCHEMA = pl.Schema(
    {
        "request_id": pl.String(),
        "item": pl.String(),
        "clicked": pl.Boolean(),
        "quantity": pl.Float64(),
        "revenue": pl.Float64(),
    }
)


def showings(log: ListLog, after: int = 0) -> Iterator[pl.DataFrame]:
    """In parts, oldest first. There is at least one. `position` counts from 1."""
    end = log.end()
    while True:
        found = log.after(after, _LISTS_AT_ONCE)
        yield _as_rows([listing for _, listing in found if listing.items])
        if len(found) < _LISTS_AT_ONCE or (after := found[-1][0]) >= end:
            return


def _as_rows(listings: Sequence[Listing]) -> pl.DataFrame:
    lists = [(*one[:7], one.offset, one.items, one.chances) for one in listings]
    outcomes = [(one.request_id, item, *one.outcome(item)) for one in listings for item in one.outcomes]
    rows = pl.DataFrame(lists, _SCHEMA, orient="row").with_columns(
        pl.col("time").cast(pl.Datetime("us", "UTC")),
        position=pl.int_ranges(pl.col("position") + 1, pl.col("position") + 1 + pl.col("item").list.len()),
    )
    rows = rows.explode("position", "item", "chance").join(
        pl.DataFrame(outcomes, _OUTCOME_SCHEMA, orient="row"), ["request_id", "item"], "left", maintain_order="left"
    )
    return rows.with_columns(pl.col("clicked").fill_null(False), pl.col("quantity", "revenue").fill_null(0))


def learned_appeal(log: ListLog, items: Vocabulary) -> Appeal | None:
    """From the latest lists. None if nothing in them was taken up."""
    cell = ["placement", "position", "item"]
    is_taken = pl.col("clicked") | (pl.col("quantity") > 0)
    parts = [
        rows.group_by(cell).agg(shown=pl.len(), clicks=is_taken.sum())
        for rows in showings(log, max(0, log.end() - MOST_LISTS_LEARNED))
    ]
    cells = pl.concat(parts).group_by(cell).sum().sort(cell)
    cells = cells.with_columns(code=items.encode(cells["item"])).filter(pl.col("code") >= 0)
    if not cells["clicks"].sum():
        return None
    positions = cells.select(pl.struct("placement", "position").rle_id()).to_series().to_numpy().astype(np.int64)
    shown, clicks = (cells[name].to_numpy().astype(np.float64) for name in ("shown", "clicks"))
    return Appeal.fitted(cells["code"].to_numpy(), positions, shown, clicks)
