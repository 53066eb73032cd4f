"""Turning what a folder of format 1 holds into what today's holds. The folder itself changes when it is next saved."""

from typing import Any

import polars as pl

from hoplight.data.catalogue import times_of
from hoplight.data.events import GROUPS, Origin


def tables_from_format_1(tables: dict[str, pl.DataFrame]) -> None:
    """Converts in place. Format 1 kept neither sessions' ids nor the age of the catalogue's values."""
    events = tables["events"] = tables["events"].with_columns(origin=pl.lit(int(Origin.FILE), pl.Int8))
    for name in GROUPS:
        count = int(events[name].to_numpy().max(initial=-1)) + 1
        tables[f"{name}_ids"] = pl.select(pl.repeat(None, count, dtype=pl.String).alias(name))
    tables["item_times"] = times_of(tables["items"], 0)


def metadata_from_format_1(facts: dict[str, Any]) -> dict[str, Any]:
    kept = {name: value for name, value in facts.items() if name != "marks"}
    return kept | {"event_offsets": facts["marks"], "change_offsets": facts["marks"]}
