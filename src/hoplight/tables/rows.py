"""What all tables go through once their roles are known: dropping unusable rows, and typing the cells."""

from collections.abc import Callable, Collection

import polars as pl
import polars.selectors as cs

from hoplight.query import QUERY_FIELDS, FieldKind
from hoplight.scratch import is_long
from hoplight.tables.cells import (
    is_blank,
    to_compact_ids,
    to_ids,
    to_labels,
    to_lists,
    to_number_lists,
    to_numbers,
    to_offsets,
    to_text,
    trim,
)
from hoplight.tables.column_files import is_in_a_file
from hoplight.tables.long_columns import mapped_column
from hoplight.tables.names import name_key
from hoplight.tables.raw import RawTable
from hoplight.tables.roles import LOG_IDS, NEEDS
from hoplight.tables.times import to_times

# Every other role holds ids.
_CONVERTERS: dict[str, Callable[[RawTable, pl.Series], pl.Series]] = {
    "time": to_times,
    "label": to_labels,
    **dict.fromkeys(("rating", "weight"), to_numbers),
    **dict.fromkeys(("start", "end"), to_offsets),
    **dict.fromkeys(("title", "text", "name", "event"), to_text),
    **{
        f"queries.{name}": to_lists
        for name, field in QUERY_FIELDS.items()
        if field.kind in (FieldKind.IDS, FieldKind.ATTRIBUTES)
    },
    **{f"interactions.{role}": to_compact_ids for role in LOG_IDS},
    "history": to_lists,
    "ratings": to_number_lists,
}


def typed(raw: RawTable, roles: dict[str, str]) -> pl.DataFrame:
    def converter(role: str) -> Callable[[RawTable, pl.Series], pl.Series]:
        return _CONVERTERS.get(f"{raw.table}.{role}") or _CONVERTERS.get(role, to_ids)

    columns = (converter(role)(raw, raw.frame[name]) for role, name in roles.items())
    is_on_disk = is_long(len(raw.frame)) and any(map(is_in_a_file, raw.frame))
    return pl.DataFrame(dict(zip(roles, map(mapped_column, columns) if is_on_disk else columns, strict=True)))


def with_text_ids(rows: pl.DataFrame) -> pl.DataFrame:
    """A log keeps integer ids and the names of events compact. Here they are text, as in every other table."""
    compact = cs.categorical() | (cs.integer() & cs.by_name(*LOG_IDS, require_all=False))
    return rows.with_columns(compact.cast(pl.String))


def listed(columns: list[str]) -> str:
    return f"column{'s' if len(columns) > 1 else ''} {', '.join(map(repr, columns))}"


def note_ignored(raw: RawTable, used: Collection[str]) -> None:
    if ignored := [name for name in raw.frame.columns if name not in used]:
        raw.notes.append(f"Ignored the {listed(ignored)}.")


def drop_repeated_headers(raw: RawTable) -> None:
    """As where files were joined end to end."""
    names = [name for name in raw.frame.columns if not name.startswith("Unnamed: ")][:3]
    if len(names) < 2 or not raw.has_header or any(raw.frame.schema[name] != pl.String for name in names):
        return
    if (raw.frame[names[1]] == names[1]).any():
        # A byte-order mark may come with the first.
        cells = [raw.frame[name].str.strip_chars('\ufeff" ').eq_missing(name) for name in names]
        raw.drop(pl.select(pl.all_horizontal(cells)).to_series(), "Dropped {} repeating the header.")


def drop_unusable(raw: RawTable, roles: dict[str, str]) -> None:
    """Before typing the cells, so that a footer is counted and is not an error. Takes empty columns out of `roles`."""
    trim(raw, roles.values())
    blank = pl.DataFrame({role: is_blank(raw, raw.frame[name]) for role, name in roles.items()})
    needs = [[role for role in group if role in roles] for group in NEEDS[raw.table]]
    if raw.table == "interactions":
        needs += [[role] for role in ("label", "event") if role in roles and not blank[role].all()]
    reasons = [(list(roles), "values")] if len(roles) > 1 else []
    reasons += [(group, " or ".join(group)) for group in needs]
    for group, lacking in reasons:
        unusable = blank.select(pl.all_horizontal(group)).to_series()
        raw.drop(unusable, f"Dropped {{}} with no {lacking}.")
        blank = blank.filter(~unusable) if unusable.any() else blank
    if raw.table == "interactions":
        if blank.is_empty():
            drops = "".join(f" {note}" for note in raw.notes if note.startswith("Dropped"))
            raise raw.error(f"there are no usable rows.{drops} A row needs an item, and a user or a session.")
        for role in [role for role in roles if blank[role].all()]:
            raw.notes.append(f"Ignored the column {roles.pop(role)!r}, which is empty.")


def drop_totals(raw: RawTable, key: str) -> None:
    """A spreadsheet's last row of sums has the word Total in this column."""
    if raw.frame.height > 1 and name_key(str(raw.frame[key][-1])) in ("total", "totals", "grandtotal"):
        raw.drop(raw.positions == raw.positions[-1], "Dropped {} of totals.")


def drop_units(raw: RawTable, key: str) -> None:
    """A spreadsheet's row of units, under its header, has a dash in this column."""
    if raw.frame.height > 1 and raw.frame[key][0] in ("-", "–", "—"):
        raw.drop(raw.positions == raw.positions[0], "Dropped {} of units.")
