"""SQLite files and PostgreSQL servers. Both are opened read-only."""

import json
import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl

from hoplight.errors import HoplightError, cause_of, missing_extra
from hoplight.tables.cells import to_plain_text
from hoplight.tables.limits import check_cells, check_size, check_width
from hoplight.tables.names import unique_names
from hoplight.tables.raw import RawTable
from hoplight.tables.records import ReadOptions
from hoplight.tables.sources.frames import from_objects

_URL = re.compile(r"[a-z][\w+]+:/", re.IGNORECASE)
_POSTGRESQL = re.compile(r"postgres(ql)?(\+\w+)?://?", re.IGNORECASE)  # `Path` makes one slash of two.
_SQLITE_SUFFIXES = (".sqlite", ".sqlite3", ".db")
_PASSWORD = re.compile(r"(?s):/+[^:]*:(.*)@|password=([^&]*)")
_BATCH_ROWS = 20_000
_CONNECT_SECONDS = 10


def is_database(place: str | os.PathLike[str]) -> bool:
    """Any URL counts, so that none is printed as a path."""
    text = os.fspath(place)
    return bool(_URL.match(text)) or (text.lower().endswith(_SQLITE_SUFFIXES) and not Path(text).is_dir())


def without_password(place: str | os.PathLike[str]) -> str:
    """A path as it is, and a URL without its credentials and parameters."""
    text = os.fspath(place)
    if not _URL.match(text):
        return text
    text = re.sub(r"(?s)\?\w+=.*", "", text)
    return re.sub(r"(?s)(:/+).*@", r"\1", text)


def table_names(place: str) -> list[str]:
    raw = RawTable("interactions", without_password(place), ReadOptions())
    listing = "select name from sqlite_master where type in ('table', 'view')"
    if _POSTGRESQL.match(place):
        listing = (
            "select table_name::text from information_schema.tables where table_schema = any(current_schemas(false))"
        )
    fill_from_database(raw, place, listing)
    return sorted(raw.frame.to_series())


def fill_from_database(raw: RawTable, place: str, sql: str) -> None:
    with (_postgresql if _POSTGRESQL.match(place) else _sqlite)(raw, place) as cursor:
        cursor.execute(sql.strip().removesuffix(";"))
        names = unique_names(column[0] for column in cursor.description or ())
        check_width(raw, len(names))
        batches = [pl.DataFrame(schema=dict.fromkeys(names, pl.String))]
        size = cell_count = 0
        while rows := cursor.fetchmany(_BATCH_ROWS):
            # As text, since a column's type may differ from one batch to the next.
            columns = zip(names, zip(*rows, strict=True), strict=True)
            batches.append(pl.DataFrame({name: _as_text(raw, values) for name, values in columns}))
            size += int(batches[-1].estimated_size())
            cell_count += len(rows) * len(names)
            check_size(raw, size)
            check_cells(raw, cell_count)
    raw.fill(pl.concat(batches), 1)


def _as_text(raw: RawTable, values: tuple[Any, ...]) -> pl.Series:
    cells = from_objects([json.dumps(value) if isinstance(value, dict) else value for value in values])
    return cells.bin.encode("hex") if cells.dtype == pl.Binary else to_plain_text(raw, cells)


@contextmanager
def _sqlite(raw: RawTable, place: str) -> Iterator[Any]:
    path = re.sub(r"^sqlite:(///|/)", "", place)
    if _URL.match(path):
        raise raw.error("only PostgreSQL and SQLite are read by URL. Download or export the table to a file.")
    try:
        with closing(sqlite3.connect(f"{Path(path).resolve().as_uri()}?mode=ro", uri=True)) as connection:
            connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
            yield connection.cursor()
    except sqlite3.Error as error:
        raise _failure(raw, cause_of(error)) from None


@contextmanager
def _postgresql(raw: RawTable, place: str) -> Iterator[Any]:
    try:
        import psycopg
    except ImportError:
        raise missing_extra("Reading from PostgreSQL", "postgres") from None
    url = _POSTGRESQL.sub("postgresql://", place, count=1)
    password = next(("".join(found) for found in _PASSWORD.findall(url.partition("?")[0]) + _PASSWORD.findall(url)), "")
    try:
        settings: dict[str, Any] = {"connect_timeout": _CONNECT_SECONDS} | psycopg.conninfo.conninfo_to_dict(url)
    except (psycopg.Error, ValueError):
        settings = {}
    # The driver would take a part of such a password for the host, and quote it.
    if not settings or settings.get("password", "") != unquote(password):
        raise raw.error("cannot read the URL. Percent-encode @, / and % in a password, or put it in PGPASSWORD.")
    try:
        with psycopg.connect(**settings) as connection:
            connection.read_only = True
            with connection.cursor("hoplight") as cursor:  # A named cursor sends its rows in batches.
                yield cursor
    except psycopg.Error as error:
        raise _failure(raw, cause_of(error)) from None


def _failure(raw: RawTable, cause: str) -> HoplightError:
    return raw.error(f"cannot read the database ({cause}). Check its address and the query.")
