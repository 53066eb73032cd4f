"""Several rows of one item or user."""

import polars as pl

from hoplight.tables.attributes.types import null_if_empty
from hoplight.tables.raw import RawTable


def merge_repeats(raw: RawTable, items: pl.DataFrame, key: str) -> pl.DataFrame:
    """Lists are joined, and of any other values the first stays."""
    if items[key].n_unique() == items.height:
        return items
    lists = [name for name, dtype in items.schema.items() if dtype == pl.List(pl.String)]
    singles = [name for name in items.columns[1:] if name not in lists]
    groups = items.group_by(key, maintain_order=True)
    merged = groups.agg(
        *(pl.col(name).explode().drop_nulls().unique(maintain_order=True) for name in lists),
        *(pl.col(name).drop_nulls().first() for name in singles),
    )
    raw.count(items.height - merged.height, f"Merged {{}} into an earlier row of the same {key}.")
    for name in singles:
        differing = (groups.agg(pl.col(name).drop_nulls().n_unique())[name] > 1).sum()
        raw.count(differing, f"Kept the first {name} of {{}} whose rows disagree.", key)
    return merged.with_columns(null_if_empty(merged[name]) for name in lists).select(items.columns)
