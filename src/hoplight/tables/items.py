"""The items and users tables: typed attributes, and one row for each id."""

import polars as pl

from hoplight.tables.attributes import as_values, null_if_empty, typed_attribute
from hoplight.tables.headers import unique_names
from hoplight.tables.raw import RawTable
from hoplight.tables.roles import ROLES


def with_attributes(raw: RawTable, items: pl.DataFrame, headers: list[str]) -> pl.DataFrame:
    reserved = ROLES[raw.table]
    key = reserved[0]
    names = unique_names([*reserved, *(header.strip().lower() for header in headers)])[len(reserved) :]
    declared = {header.strip().lower(): kind for header, kind in raw.declared.get("attributes", {}).items()}
    kinds = dict(raw.declared.get("attributes", {}))
    attributes, spellings = [], []
    for header, name in zip(headers, names, strict=True):
        attribute, kind = typed_attribute(raw, raw.frame[header], declared.get(header.strip().lower()))
        attributes.append(attribute.alias(name))
        if attribute.count():
            kinds[header] = kind
        if kind in ("number", "date"):
            spellings.append(as_values(raw, raw.frame[header]).alias(name))
    raw.learned["attributes"] = kinds
    raw.spellings = items.select(key).hstack(spellings).unique(key, keep="first", maintain_order=True)
    return _merge_repeats(raw, items.hstack(attributes), key)


def _merge_repeats(raw: RawTable, items: pl.DataFrame, key: str) -> pl.DataFrame:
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
