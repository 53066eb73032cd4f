"""The items and users tables: an id, and typed attributes."""

import polars as pl

from hoplight.tables.assignment import Assignment, assign_by_name
from hoplight.tables.attributes.keys import LogIds, check_ids_match, find_key
from hoplight.tables.attributes.merging import merge_repeats
from hoplight.tables.attributes.pivot import pivot_features
from hoplight.tables.attributes.types import as_values, typed_attribute
from hoplight.tables.names import ROW_NUMBERS, unique_names
from hoplight.tables.raw import RawTable
from hoplight.tables.roles import ROLES
from hoplight.tables.rows import drop_repeated_headers, drop_totals, drop_units, drop_unusable, note_ignored, typed
from hoplight.tables.shapes import flatten


def clean_attributes(raw: RawTable, log: LogIds | None) -> pl.DataFrame:
    """One row for each id. With `log`, the ids must be those of its events."""
    drop_repeated_headers(raw)
    flatten(raw)
    key = ROLES[raw.table][0]
    before_pivot = Assignment(raw)
    find_key(before_pivot, key, log)
    key_column = before_pivot.found.get(key)
    if key_column:
        pivot_features(raw, key_column.name)
    assignment = Assignment(raw)
    if key_column:
        assignment.found[key] = key_column
    roles = assign_by_name(assignment)

    unwanted = [name for name, kind in raw.declared.get("attributes", {}).items() if kind == "ignored"]
    others = [name for name in raw.frame.columns if name not in roles.values()]
    attributes = [name for name in others if name not in unwanted and not ROW_NUMBERS.fullmatch(name)]
    note_ignored(raw, [*roles.values(), *attributes])
    drop_unusable(raw, roles)
    if attributes and raw.is_grid and raw.frame.height:
        drop_units(raw, roles[key])
        if "title" not in roles or raw.frame[roles["title"]][-1] is None:
            drop_totals(raw, roles[key])
    rows = typed(raw, roles)
    frame = merge_repeats(raw, rows.hstack(_typed_attributes(raw, rows[key], attributes)), key)
    if log is not None:
        check_ids_match(raw, frame[key].alias(roles[key]), log, is_chosen=key in before_pivot.chosen)
    return frame


def _typed_attributes(raw: RawTable, ids: pl.Series, headers: list[str]) -> list[pl.Series]:
    """Under their names in lower case. Their types go into the schema."""
    reserved = ROLES[raw.table]
    names = unique_names([*reserved, *(header.strip().lower() for header in headers)])[len(reserved) :]
    kinds = dict(raw.declared.get("attributes", {}))
    declared = {header.strip().lower(): kind for header, kind in kinds.items()}
    attributes = []
    spellings = [ids]
    for header, name in zip(headers, names, strict=True):
        attribute, kind = typed_attribute(raw, raw.frame[header], declared.get(header.strip().lower()))
        attributes.append(attribute.alias(name))
        if attribute.count():
            kinds[header] = kind
        if kind in ("number", "date"):
            spellings.append(as_values(raw, raw.frame[header]).alias(name))
    raw.learned["attributes"] = kinds
    raw.spellings = pl.DataFrame(spellings).unique(ids.name, keep="first", maintain_order=True)
    return attributes
