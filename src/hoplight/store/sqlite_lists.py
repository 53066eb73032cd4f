"""A list log in a file of its own, so that no event waits for it.

Each call is one statement over a JSON array. Python gives up its lock for every row that a statement takes or gives,
and on a busy server it is slow to get it back.
"""

import sqlite3
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from pydantic_core import from_json, to_json

from hoplight.errors import HoplightError, cause_of
from hoplight.store.contract import StoreError
from hoplight.store.list_log import Edits, Listing, ListLog
from hoplight.store.sqlite_connection import Connection

_TABLES = (
    """CREATE TABLE IF NOT EXISTS listings (
        position INTEGER PRIMARY KEY AUTOINCREMENT,
        id TEXT NOT NULL UNIQUE, visitor TEXT NOT NULL, listing TEXT NOT NULL
    )""",
    "CREATE INDEX IF NOT EXISTS by_visitor ON listings (visitor)",
    "CREATE TABLE IF NOT EXISTS cells (name TEXT, key TEXT, text TEXT NOT NULL, PRIMARY KEY (name, key))",
)
_GIVEN = "(SELECT value FROM json_each(?))"
_FIRST, _SECOND, _THIRD = (f"json_extract(value, '$[{place}]')" for place in range(3))
_APPEND = (
    f"INSERT OR IGNORE INTO listings (id, visitor, listing) SELECT {_FIRST}, {_SECOND}, {_THIRD} FROM json_each(?)"
)
_REWRITE = f"UPDATE listings SET listing = {_SECOND} FROM json_each(?) WHERE listings.id = {_FIRST}"
_REMOVE = f"DELETE FROM listings WHERE id IN {_GIVEN}"
_SET_CELLS = f"""
    INSERT INTO cells SELECT {_FIRST}, {_SECOND}, {_THIRD} FROM json_each(?) WHERE true
    ON CONFLICT (name, key) DO UPDATE SET text = excluded.text
"""
_REMOVE_CELLS = f"DELETE FROM cells WHERE (name, key) IN (SELECT {_FIRST}, {_SECOND} FROM json_each(?))"


class SQLiteListLog(ListLog):
    def __init__(self, path: Path) -> None:
        try:
            if not path.exists():
                path.touch(0o600)
            self._writer = Connection(path)
            self._reader = Connection(path)
            # A power cut may take the latest commits, but leaves the file whole.
            self._writer.raw.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON;"
            )
            with self._writer.writing() as database:
                for statement in _TABLES:
                    database.execute(statement)
        except (OSError, sqlite3.Error, StoreError) as error:
            raise HoplightError(
                f"Cannot use {path} as the list log: {cause_of(error).rstrip('.')}. Let this user write it, or move it."
            ) from None

    def append(self, listings: Sequence[Listing]) -> None:
        rows = [(one.request_id, _key(one.visitor), one.encoded()) for one in listings]
        with self._writer.writing() as database:
            database.execute(_APPEND, [_text(rows)])

    def after(self, position: int, most: int) -> list[tuple[int, Listing]]:
        query = "SELECT '[' || position || ',' || listing || ']' AS json FROM listings WHERE position > ?"
        rows = self._parsed(f"{query} ORDER BY position LIMIT ?", position, most)
        return sorted((position, Listing(*fields)) for position, fields in rows)

    def end(self) -> int:
        return int(self._parsed("SELECT coalesce(max(position), 0) AS json FROM listings")[0])

    def with_ids(self, request_ids: Iterable[str]) -> list[Listing]:
        rows = self._parsed(f"SELECT listing AS json FROM listings WHERE id IN {_GIVEN}", _text(list(request_ids)))
        return [Listing(*fields) for fields in rows]

    def of_visitors(self, visitors: Iterable[str], most: int = -1) -> list[Listing]:
        query = """
            SELECT listing AS json FROM json_each(?) AS wanted JOIN listings ON position IN (
                SELECT position FROM listings WHERE visitor = wanted.value ORDER BY position DESC LIMIT ?
            )
        """
        return [Listing(*fields) for fields in self._parsed(query, _text([_key(one) for one in visitors]), most)]

    def read(self, table: str, keys: Iterable[str] | None = None) -> dict[str, str]:
        query = "SELECT json_array(key, text) AS json FROM cells WHERE name = ?"
        if keys is None:
            rows = self._parsed(query, table)
        else:
            rows = self._parsed(f"{query} AND key IN {_GIVEN}", table, _text([_key(key) for key in keys]))
        return {unquote(key): text for key, text in rows}

    def put(self, table: str, key: str, text: str | None) -> None:
        with self._writer.writing() as database:
            database.execute(_REMOVE_CELLS if text is None else _SET_CELLS, [_text([(table, _key(key), text)])])

    def now(self) -> int:
        return time.time_ns() // 1000

    def revision(self) -> int:
        return int(self._parsed("SELECT user_version AS json FROM pragma_user_version")[0])

    def commit(self, revision: int, edits: Edits) -> bool:
        cells = [(table, _key(key), text) for (table, key), text in edits.values.items()]
        statements: dict[str, Sequence[Any]] = {
            _SET_CELLS: [cell for cell in cells if cell[2] is not None],
            _REMOVE_CELLS: [cell for cell in cells if cell[2] is None],
            _REWRITE: [(one.request_id, one.encoded()) for one in edits.rewritten],
            _REMOVE: [one.request_id for one in edits.removed],
        }
        with self._writer.writing() as database:
            if database.execute("PRAGMA user_version").fetchone()[0] != revision:
                return False
            database.execute(f"PRAGMA user_version = {revision + 1}")
            for statement, rows in statements.items():
                if rows:
                    database.execute(statement, [_text(rows)])
        return True

    def erase_bytes(self) -> None:
        self._writer.erase_bytes()

    def close(self) -> None:
        self._reader.close()
        self._writer.close()

    def _parsed(self, query: str, *values: int | str) -> list[Any]:
        """The column `json` of each row, in no order."""
        joined = self._reader.value(f"SELECT group_concat(json) FROM ({query})", values)
        rows: list[Any] = from_json(f"[{joined or ''}]")
        return rows


def _text(value: Any) -> str:
    return to_json(value).decode()


def _key(raw: str) -> str:
    """SQLite's JSON would cut an id short at a NUL."""
    return raw.replace("%", "%25").replace("\0", "%00")
