"""From a source to a clean table: open it, find the roles, type the cells, drop and count what is unusable."""

import re
from collections.abc import Callable, Mapping

import polars as pl

from hoplight.errors import HoplightError, cause_of, unknown_name
from hoplight.query import QUERY_FIELDS, FieldKind
from hoplight.tables.cells import to_ids, to_labels, to_lists, to_number_lists, to_numbers, to_offsets, to_text
from hoplight.tables.events import in_time_order, settle_interactions
from hoplight.tables.exports import EXPORTED_ROLES, item_columns, items_of
from hoplight.tables.items import with_attributes
from hoplight.tables.people import as_attributes, person_columns
from hoplight.tables.raw import RawTable
from hoplight.tables.records import TABLES, ItemSource, ReadOptions, Source, TableReport, Tables
from hoplight.tables.roles import NEEDS, ROLES, TO_PREDICT, assign_roles, check_role_names, matching, name_key
from hoplight.tables.sources import open_source
from hoplight.tables.times import to_times

_DEFAULTS = ReadOptions()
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
    "history": to_lists,
    "ratings": to_number_lists,
}
_ROW_NUMBERS = re.compile(r"Unnamed: \d+|__index_level_\d+__|")  # What pandas calls a saved index.


def read_tables(sources: Mapping[str, Source], options: ReadOptions = _DEFAULTS) -> Tables:
    """Read a data set, given as table name -> source."""
    for table in sources:
        if table not in TABLES:
            raise unknown_name("table", table, TABLES)
    if "interactions" not in sources:
        raise HoplightError("There are no interactions. Give a table with an item column and a user or session column.")
    check_role_names(options.columns)
    raws = _open_all(sources, options)
    may_hold_items = "items" not in raws
    _check_columns(options, list(raws.values()), may_hold_items)
    results = {"interactions": _clean(raws["interactions"], may_hold_items)}
    raws = raws["interactions"].companions | raws
    results |= {table: _clean(raws[table]) for table in TABLES[1:] if table in raws}
    frames = {table: frame for table, (frame, _) in results.items()}
    reports = tuple(report for _, report in results.values())
    item_source = _item_source(raws["items"], is_derived=may_hold_items) if "items" in raws else None
    return Tables(**frames, report=reports, item_source=item_source, schema={})


def read_items(source: Source, options: ReadOptions = _DEFAULTS) -> tuple[pl.DataFrame, ItemSource, TableReport]:
    """Read an items table that is to join a catalogue."""
    check_role_names(options.columns)
    raw = open_source("items", source, options)
    items, report = _clean(raw)
    return items, _item_source(raw, is_derived=False), report


def _item_source(raw: RawTable, is_derived: bool) -> ItemSource:
    return ItemSource(raw.spellings, raw.written_at, is_derived)


def _open_all(sources: Mapping[str, Source], options: ReadOptions) -> dict[str, RawTable]:
    """The tables given, and those that their files hold besides."""
    raws = {table: open_source(table, sources[table], options) for table in TABLES if table in sources}
    for raw in list(raws.values()):
        for table, companion in raw.companions.items():
            if raws.setdefault(table, companion).source != companion.source:
                raw.count(companion.frame.height, f"Left out its {{}} of {table}, which come from elsewhere.")
    return raws


def _check_columns(options: ReadOptions, raws: list[RawTable], may_hold_items: bool) -> None:
    for key, name in options.columns.items():
        able = [raw for raw in raws if any(key in (role, f"{raw.table}.{role}") for role in ROLES[raw.table])]
        if may_hold_items and key.removeprefix("items.") in EXPORTED_ROLES:
            able = raws[:1]
        headers = list(dict.fromkeys(header for raw in able for header in raw.frame.columns))
        if not able:
            raise HoplightError(f"--column {key}={name} fits none of the tables given. Add the table, or remove it.")
        if name and not matching(name, headers):
            raise HoplightError(f"--column {key}={name}: {unknown_name('column', name, headers)}")


def read_table(table: str, source: Source, options: ReadOptions = _DEFAULTS) -> tuple[pl.DataFrame, TableReport]:
    """Read one of `TABLES`, or `queries` or `candidates`."""
    if table not in (known := (*TABLES, "queries", "candidates")):
        raise unknown_name("table", table, known)
    check_role_names(options.columns)
    return _clean(open_source(table, source, options))


def read_pairs_to_predict(
    source: Source, options: ReadOptions = _DEFAULTS
) -> tuple[pl.DataFrame, pl.DataFrame, TableReport]:
    """The rows as given, and the same rows as `item` with `user`, `history` or both."""
    check_role_names(options.columns)
    raw = open_source(TO_PREDICT, source, options)
    pairs, report = _clean(raw)
    return raw.frame, pairs, report


def _clean(raw: RawTable, may_hold_items: bool = False) -> tuple[pl.DataFrame, TableReport]:
    rows_read = raw.frame.height
    try:
        frame = _clean_rows(raw, assign_roles(raw), may_hold_items)
    except pl.exceptions.PolarsError as error:
        raise raw.error(
            f"cannot read a column ({cause_of(error)}). Store it as text, numbers, times or lists."
        ) from error
    return frame, TableReport(raw.table, raw.source, rows_read, frame.height, tuple(raw.notes))


def _clean_rows(raw: RawTable, roles: dict[str, str], may_hold_items: bool) -> pl.DataFrame:
    others = [name for name in raw.frame.columns if name not in roles.values()]
    if "time" in roles:
        others = _join_date_and_clock(raw, roles["time"], others)
    named = [name for name in others if not _ROW_NUMBERS.fullmatch(name)]
    is_described = raw.table in ("items", "users")
    attributes = named if is_described else item_columns(raw, roles["item"], named) if may_hold_items else []
    owners = [roles[role] for role in ("user", "session") if role in roles and raw.table == "interactions"]
    about_people = person_columns(raw, owners, [name for name in named if name not in attributes])
    if raw.table != TO_PREDICT and (ignored := [name for name in others if name not in attributes + about_people]):
        raw.notes.append(f"Ignored the {_listed(ignored)}.")
    is_request = raw.table in ("queries", TO_PREDICT)  # The answer refers to these rows by number.
    if not is_request:
        _drop_unusable(raw, roles)
    elif raw.is_grid:
        blank = pl.DataFrame([_is_blank(raw, cells) for cells in raw.frame]).select(pl.all_horizontal(pl.all()))
        raw.drop(blank.to_series(), "Dropped {} with no values. The answer does not count such rows.")
    if raw.table == "items" and attributes:
        _drop_total(raw, roles)
    frame = pl.DataFrame(
        {
            role: _CONVERTERS.get(f"{raw.table}.{role}", _CONVERTERS.get(role, to_ids))(raw, raw.frame[name])
            for role, name in roles.items()
        }
    )
    if is_request:
        raw.count(frame.select(pl.all_horizontal(pl.all().is_null()).sum()).item(), "Kept {} with nothing in it.")
        return frame
    if is_described:
        return with_attributes(raw, frame, attributes)
    if raw.table == "interactions":
        if attributes:
            raw.notes.append(f"Took the {_listed(attributes)} as facts about the item.")
            raw.companions["items"] = items_of(raw, frame["item"], attributes)
        if about_people:
            raw.notes.append(f"Took the {_listed(about_people)} as facts about the user.")
        return settle_interactions(raw, frame.with_columns(as_attributes(raw, about_people)))
    if raw.table == "impressions":
        return in_time_order(raw, frame)
    distinct = frame.unique("entity" if raw.table == "entities" else None, keep="first", maintain_order=True)
    repeat = "an entity; its first name counts" if raw.table == "entities" else "an earlier row"
    raw.count(frame.height - distinct.height, f"Dropped {{}} repeating {repeat}.")
    return distinct


def _listed(columns: list[str]) -> str:
    return f"column{'s' if len(columns) > 1 else ''} {', '.join(map(repr, columns))}"


def _join_date_and_clock(raw: RawTable, time: str, others: list[str]) -> list[str]:
    """Spreadsheets often keep the date in one column and the time of day in another. Returns the columns left."""
    date = next((name for name in others if name_key(name).endswith("date")), None)
    if date is None:
        return others
    clock = to_text(raw, raw.frame[time]).str.strip_prefix("1899-12-31 ")  # A workbook's time of day has this date.
    if not clock.str.contains(r"^\d\d?:\d\d").any():
        return others
    day = to_text(raw, raw.frame[date]).str.replace(r"[ T]00:00:00[.0]*$", "")
    raw.frame = raw.frame.with_columns((day + " " + clock.fill_null("")).alias(time))
    raw.notes.append(f"Joined column {date!r} to the time of day in column {time!r}.")
    return [name for name in others if name != date]


def _drop_unusable(raw: RawTable, roles: dict[str, str]) -> None:
    """Before typing the cells, so that a footer or a second header is counted and is not an error."""
    if len(roles) > 1 and all(raw.frame[name].dtype == pl.String for name in roles.values()):
        is_header = pl.all_horizontal(pl.lit(raw.frame[name]).eq_missing(name) for name in roles.values())
        raw.drop(pl.select(is_header).to_series(), "Dropped {} repeating the header.")
    blank = pl.DataFrame({role: _is_blank(raw, raw.frame[name]) for role, name in roles.items()})
    needs = [[role for role in group if role in roles] for group in NEEDS[raw.table]]
    if raw.table == "interactions" and "label" in roles and not blank["label"].all():
        needs.append(["label"])
    if raw.table == "interactions" and "event" in roles and not blank["event"].all():
        needs.append(["event"])
    for group in [list(roles), *needs] if len(roles) > 1 else needs:
        unusable = blank.select(pl.all_horizontal(group)).to_series()
        lacking = "values" if len(group) == len(roles) > 1 else " or ".join(group)
        raw.drop(unusable, f"Dropped {{}} with no {lacking}.")
        blank = blank.filter(~unusable)
    if raw.table == "interactions":
        if blank.is_empty():
            reasons = "".join(f" {note}" for note in raw.notes if note.startswith("Dropped"))
            raise raw.error(f"there are no usable rows.{reasons} A row needs an item, and a user or a session.")
        for role in [role for role in roles if blank[role].all()]:
            raw.notes.append(f"Ignored the column {roles.pop(role)!r}, which is empty.")


def _drop_total(raw: RawTable, roles: dict[str, str]) -> None:
    """A spreadsheet's last row of sums has the word Total for an id, and no title."""
    if raw.is_grid and raw.frame.height > 1:
        last = {role: (raw.frame[name][-1] or "").strip() for role, name in roles.items()}
        if name_key(last["item"]) in ("total", "totals", "grandtotal") and not last.get("title"):
            raw.drop(raw.positions == raw.positions[-1], "Dropped {} of totals.")


def _is_blank(raw: RawTable, cells: pl.Series) -> pl.Series:
    if (cells.dtype.is_integer() or cells.dtype.is_temporal()) and not raw.options.missing:
        return cells.is_null()
    return to_text(raw, cells).is_null()
