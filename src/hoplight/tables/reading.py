"""From a source to a clean table: open it, find the roles, type the cells, drop and count what is unusable."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

import polars as pl

from hoplight.errors import HoplightError, cause_of, unknown_name
from hoplight.tables.assignment import Assignment, assign_by_name
from hoplight.tables.attributes import clean_attributes
from hoplight.tables.attributes.keys import LogIds
from hoplight.tables.cells import is_blank
from hoplight.tables.log import clean_log
from hoplight.tables.log.events import in_time_order
from hoplight.tables.log.exports import EXPORTED_ROLES
from hoplight.tables.log.impressions import with_clicks_once
from hoplight.tables.raw import RawTable
from hoplight.tables.records import TABLES, ItemSource, ReadOptions, Source, TableReport, Tables
from hoplight.tables.roles import ROLES, TO_PREDICT, check_role_names, matching
from hoplight.tables.rows import drop_repeated_headers, drop_unusable, note_ignored, typed, with_text_ids
from hoplight.tables.schema import schema_of, with_schema
from hoplight.tables.shapes import as_event_rows, unnest
from hoplight.tables.sources import open_source

_DEFAULTS = ReadOptions()


def read_tables(sources: Mapping[str, Source], options: ReadOptions = _DEFAULTS) -> Tables:
    """Read a data set, given as table name -> source."""
    tables = _read_all(sources, options)
    return replace(tables, interactions=with_text_ids(tables.interactions))


def read_compact_tables(sources: Mapping[str, Source], options: ReadOptions = _DEFAULTS) -> Tables:
    """The same, ready to be numbered.

    The interactions' ids are integers where they came as such, `event` is categorical, and no click is in two tables.
    """
    tables = _read_all(sources, options)
    if tables.impressions is None:
        return tables
    is_one_source = "shown" in tables.schema["interactions"]["columns"] and "impressions" not in sources
    interactions, impressions = with_clicks_once(tables.interactions, tables.impressions, is_one_source)
    return replace(tables, interactions=interactions, impressions=impressions)


def _read_all(sources: Mapping[str, Source], options: ReadOptions) -> Tables:
    for table in sources:
        if table not in TABLES:
            raise unknown_name("table", table, TABLES)
    if "interactions" not in sources:
        raise HoplightError("There are no interactions. Give a table with an item column and a user or session column.")
    check_role_names(options.columns)
    options = with_schema(options)
    raws = _open_all(sources, options)
    log = raws["interactions"]
    may_hold_items = "items" not in raws
    with _column_errors(log):
        unnest(log)
    _check_columns(options, list(raws.values()), may_hold_items)
    frames = {}
    reports = {}
    frames["interactions"], reports["interactions"] = _clean(log, may_hold_items=may_hold_items)
    given = set(raws)
    raws = log.companions | raws
    for table in (table for table in TABLES[1:] if table in raws):
        raw = raws[table]
        raw.options = replace(raw.options, date_order=options.date_order or log.learned.get("date_order"))
        # Impressions may name the items that the interactions do not.
        must_match_log = table in given and "impressions" not in given
        log_ids = LogIds.of(table, log, frames["interactions"]) if must_match_log else None
        frames[table], reports[table] = _clean(raw, log_ids)
    item_source = _item_source(raws["items"], is_derived=may_hold_items) if "items" in raws else None
    schema = schema_of(options, [raws[table] for table in frames if table in given or table == "items"])
    return Tables(
        **frames, report=tuple(reports.values()), item_source=item_source, schema=schema, cancelled=log.cancelled
    )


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
    """Each `--column` must name a column of a table that has its role."""
    for key, name in options.columns.items():
        holders = [raw for raw in raws if any(key in (role, f"{raw.table}.{role}") for role in ROLES[raw.table])]
        if may_hold_items and key.removeprefix("items.") in EXPORTED_ROLES:
            holders = raws[:1]
        headers = list(dict.fromkeys(header for raw in holders for header in raw.frame.columns))
        if not holders:
            raise HoplightError(f"--column {key}={name} fits none of the tables given. Add the table, or remove it.")
        is_nested = any(name.startswith(f"{header}.") for header in headers)
        if name and not matching(name, headers) and not is_nested:
            raise HoplightError(f"--column {key}={name}: {unknown_name('column', name, headers)}")


def read_table(table: str, source: Source, options: ReadOptions = _DEFAULTS) -> tuple[pl.DataFrame, TableReport]:
    """Read one of `TABLES`, or `queries` or `candidates`."""
    if table not in (known := (*TABLES, "queries", "candidates")):
        raise unknown_name("table", table, known)
    check_role_names(options.columns)
    frame, report = _clean(open_source(table, source, options))
    return with_text_ids(frame), report


def read_pairs_to_predict(
    source: Source, options: ReadOptions = _DEFAULTS
) -> tuple[pl.DataFrame, pl.DataFrame, TableReport]:
    """The rows as given, and the same rows as `item` with `user`, `history` or both."""
    check_role_names(options.columns)
    raw = open_source(TO_PREDICT, source, options)
    pairs, report = _clean(raw)
    return raw.frame, pairs, report


def _clean(raw: RawTable, log: LogIds | None = None, may_hold_items: bool = False) -> tuple[pl.DataFrame, TableReport]:
    with _column_errors(raw):
        if raw.table == "interactions":
            as_event_rows(raw)
        rows_read = raw.frame.height
        if raw.is_clean:
            frame = raw.frame
        elif raw.table == "interactions":
            frame = clean_log(raw, may_hold_items)
        elif raw.table in ("items", "users"):
            frame = clean_attributes(raw, log)
        elif raw.table in ("queries", TO_PREDICT):
            frame = _clean_requests(raw)
        else:
            frame = _clean_facts(raw)
    return frame, TableReport(raw.table, raw.source, rows_read, frame.height, tuple(raw.notes))


@contextmanager
def _column_errors(raw: RawTable) -> Iterator[None]:
    try:
        yield
    except pl.exceptions.PolarsError as error:
        raise raw.error(
            f"cannot read a column ({cause_of(error)}). Store it as text, numbers, times or lists."
        ) from error


def _clean_requests(raw: RawTable) -> pl.DataFrame:
    """The answer refers to these rows by number, so they stay even where they are of no use."""
    roles = assign_by_name(Assignment(raw))
    if raw.table != TO_PREDICT:
        for name in [name for name in raw.frame.columns if name.lower() in ("where", "candidates")]:
            raise raw.error(
                f"a filter holds for all the queries, so it cannot be a column. Give `{name}` as an option."
            )
        note_ignored(raw, list(roles.values()))
    if raw.is_grid:
        blank = pl.DataFrame([is_blank(raw, cells) for cells in raw.frame]).select(pl.all_horizontal(pl.all()))
        raw.drop(blank.to_series(), "Dropped {} with no values. The answer does not count such rows.")
    frame = typed(raw, roles)
    raw.count(frame.select(pl.all_horizontal(pl.all().is_null()).sum()).item(), "Kept {} with nothing in it.")
    return frame


def _clean_facts(raw: RawTable) -> pl.DataFrame:
    drop_repeated_headers(raw)
    roles = assign_by_name(Assignment(raw))
    note_ignored(raw, list(roles.values()))
    drop_unusable(raw, roles)
    frame = typed(raw, roles)
    if raw.table == "impressions":
        return in_time_order(raw, frame)
    distinct = frame.unique("entity" if raw.table == "entities" else None, keep="first", maintain_order=True)
    repeat = "an entity; its first name counts" if raw.table == "entities" else "an earlier row"
    raw.count(frame.height - distinct.height, f"Dropped {{}} repeating {repeat}.")
    return distinct
