"""Opening each kind of source."""

import os
import sys
from dataclasses import replace
from pathlib import Path

import polars as pl

from hoplight.errors import HoplightError
from hoplight.tables.formats.clicks import is_diginetica, settle_diginetica
from hoplight.tables.limits import check_width
from hoplight.tables.names import unique_names
from hoplight.tables.raw import RawTable
from hoplight.tables.records import Files, Query, ReadOptions, Source
from hoplight.tables.roles import TO_PREDICT
from hoplight.tables.schema import with_schema
from hoplight.tables.sources.databases import fill_from_database, is_database, without_password
from hoplight.tables.sources.files import fill_from_files
from hoplight.tables.sources.frames import from_matrix, from_pandas
from hoplight.tables.sources.paths import files_at
from hoplight.tables.sources.queries import fill_from_query, tables_in


def open_source(table: str, source: Source, options: ReadOptions) -> RawTable:
    options = with_schema(options)
    sql = options.query_for(table)
    if isinstance(source, str | os.PathLike) and is_database(source):
        raw = RawTable(table, without_password(source), options)
        fill_from_database(raw, os.fspath(source), sql or f"select * from {table}")
    elif isinstance(source, Query):
        raw = _open_query(table, source, options)
    elif sql:
        # A lone file answers to any name, so that one query serves each day's export.
        label = os.fspath(source) if isinstance(source, str | os.PathLike) else f"the {table} query"
        raw = _open_query(table, Query(label, sql, dict.fromkeys(tables_in(sql)[:1], source)), options)
    else:
        raw = _open(table, source, options)
    check_width(raw, raw.frame.width)
    raw.frame = pl.DataFrame(dict(zip(unique_names(raw.frame.columns), raw.frame, strict=True)))
    if table == "interactions" and is_diginetica(raw):
        settle_diginetica(raw)
    return raw


def _open_query(table: str, query: Query, options: ReadOptions) -> RawTable:
    raw = RawTable(table, query.label, options, notes=list(query.notes))
    plain = replace(options, schema=None)
    fill_from_query(raw, query, lambda source: _open(table, source, plain))
    return raw


def _open(table: str, source: Source, options: ReadOptions) -> RawTable:
    if isinstance(source, str | os.PathLike):
        source = Files(os.fspath(source), tuple(files_at(Path(source))))
    if isinstance(source, Files):
        raw = RawTable(table, source.label, options, notes=list(source.notes))
        fill_from_files(raw, source.paths)
        return _table_asked_for(raw)
    raw = RawTable(table, f"the {table} frame", options)
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        raw.fill(source.lazy().collect(), 0)
    elif "pandas" in sys.modules and isinstance(source, sys.modules["pandas"].DataFrame):
        raw.fill(from_pandas(source), 0)
    elif "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(source):
        raw.fill(from_matrix(source), 0)
    else:
        raise HoplightError(
            f"Give {table} as a path, a Polars or pandas frame or a SciPy sparse matrix, not {type(source).__name__}."
        )
    return raw


def _table_asked_for(raw: RawTable) -> RawTable:
    """A publisher's file may hold several tables. What it asks to have predicted are its impressions."""
    other = raw.companions.get("impressions" if raw.table == TO_PREDICT else raw.table)
    return replace(other, table=raw.table) if other else raw
