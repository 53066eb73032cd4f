"""A store in one file, for one server."""

import json
import sqlite3
import threading
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from hoplight.errors import HoplightError
from hoplight.store.contract import MOST_LIVE_EVENTS, Change, Event, Store, StoreError, Trail, digest

_APPLICATION = 0x484F504C
_FORMAT = 1
_PAGE = 10_000
_SCHEMA = (
    "CREATE TABLE log (identity TEXT NOT NULL, position INTEGER NOT NULL)",
    "CREATE TABLE events (position INTEGER PRIMARY KEY, user TEXT, session TEXT, event TEXT NOT NULL)",
    "CREATE INDEX by_user ON events (user) WHERE user IS NOT NULL",
    "CREATE INDEX by_session ON events (session) WHERE session IS NOT NULL",
    "CREATE TABLE ids (digest TEXT PRIMARY KEY) WITHOUT ROWID",
    "CREATE TABLE changes (position INTEGER PRIMARY KEY, change TEXT NOT NULL)",
    "CREATE TABLE deleted (user TEXT PRIMARY KEY) WITHOUT ROWID",
    f"PRAGMA application_id = {_APPLICATION}",
    f"PRAGMA user_version = {_FORMAT}",
)


class _Connection:
    """One thread at a time, in a transaction."""

    def __init__(self, path: Path) -> None:
        self.raw = sqlite3.connect(path, timeout=10, isolation_level=None, check_same_thread=False)
        self.lock = threading.Lock()

    @contextmanager
    def transaction(self, kind: str = "DEFERRED") -> Iterator[sqlite3.Connection]:
        with _reaching(), self.lock, self.raw:
            self.raw.execute(f"BEGIN {kind}")
            yield self.raw


class SQLiteStore(Store):
    """One connection writes, since old versions of SQLite have a race between writers. Reads never wait for it."""

    def __init__(self, path: Path, create: bool) -> None:
        if not create and not path.exists():
            raise HoplightError(f"There is no event store at {path}. Name the one that the server uses with --store.")
        try:
            if not path.exists():
                path.touch(0o600)
            self._writer, self._reader = _Connection(path), _Connection(path)
            self._set_up(path)
        except (OSError, sqlite3.Error, StoreError) as error:
            cause = getattr(error, "strerror", None) or error.__cause__ or error
            raise HoplightError(f"Cannot use {path} as an event store: {cause}. Choose a place with --store.") from None

    def _set_up(self, path: Path) -> None:
        writer = self._writer.raw
        if not path.stat().st_size or not writer.execute("SELECT 1 FROM sqlite_master").fetchone():
            with self._writer.transaction("IMMEDIATE"):
                for statement in _SCHEMA:
                    writer.execute(statement)
                writer.execute("INSERT INTO log VALUES (?, 0)", [uuid.uuid4().hex])
        if writer.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION:
            raise StoreError("it is another program's database")
        if writer.execute("PRAGMA user_version").fetchone()[0] != _FORMAT:
            raise StoreError("a later Hoplight wrote it")
        writer.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON;")
        self.identity = writer.execute("SELECT identity FROM log").fetchone()[0]

    @contextmanager
    def _writing(self, entries: int) -> Iterator[tuple[sqlite3.Connection, int]]:
        """Also gives the first of as many new positions."""
        with self._writer.transaction("IMMEDIATE") as database:
            first = max(database.execute("SELECT position FROM log").fetchone()[0] + 1, time.time_ns() // 1000)
            database.execute("UPDATE log SET position = ?", [first + entries - 1])
            yield database, first

    def append(self, events: Sequence[tuple[str | None, Event]]) -> list[bool]:
        with self._writing(len(events)) as (database, first):
            fresh = [
                key is None or database.execute("INSERT OR IGNORE INTO ids VALUES (?)", [digest(key)]).rowcount > 0
                for key, _ in events
            ]
            rows = [
                (first + at, one.user, one.session, one.encoded()) for at, (_, one) in enumerate(events) if fresh[at]
            ]
            database.executemany("INSERT INTO events VALUES (?, ?, ?, ?)", rows)
        return fresh

    def change(self, change: Change) -> int:
        with self._writing(1) as (database, position):
            database.execute("INSERT INTO changes VALUES (?, ?)", [position, json.dumps(change)])
        return position

    def delete(self, user: str) -> int:
        with self._writing(1) as (database, _):
            database.execute("INSERT OR IGNORE INTO deleted VALUES (?)", [user])
            count = database.execute("DELETE FROM events WHERE user = ?", [user]).rowcount
        # The write-ahead log still holds the pages as they were.
        with self._writer.lock, _reaching():
            database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        return count

    def trails(self, users: Sequence[str], mark: int) -> list[Trail]:
        with self._reader.transaction() as database:
            gone = [bool(database.execute("SELECT 1 FROM deleted WHERE user = ?", [one]).fetchone()) for one in users]
            return [
                Trail(_latest(database, "user", user, 0 if deleted else mark), deleted)
                for user, deleted in zip(users, gone, strict=True)
            ]

    def clicks(self, sessions: Sequence[str]) -> list[list[Event]]:
        with self._reader.transaction() as database:
            return [_latest(database, "session", session, 0) for session in sessions]

    def events(self, after: int, until: int) -> Iterator[Event]:
        query = "SELECT position, event FROM events WHERE position > ? AND position <= ? ORDER BY position LIMIT ?"
        while rows := self._rows(query, after, until, _PAGE):
            yield from (Event.decoded(text) for _, text in rows)
            after = rows[-1][0]

    def changes(self, after: int) -> list[tuple[int, Change]]:
        rows = self._rows("SELECT position, change FROM changes WHERE position > ? ORDER BY position", after)
        return [(position, json.loads(text)) for position, text in rows]

    def deleted(self) -> list[str]:
        return [user for (user,) in self._rows("SELECT user FROM deleted")]

    def end(self) -> int:
        return int(self._rows("SELECT position FROM log")[0][0])

    def close(self) -> None:
        for connection in (self._reader, self._writer):
            with connection.lock:
                connection.raw.close()

    def _rows(self, query: str, *values: int) -> list[sqlite3.Row]:
        with self._reader.transaction() as database:
            return database.execute(query, values).fetchall()


def _latest(database: sqlite3.Connection, column: str, owner: str, after: int) -> list[Event]:
    query = f"SELECT event FROM events WHERE {column} = ? AND position > ? ORDER BY position DESC LIMIT ?"
    return [Event.decoded(text) for (text,) in database.execute(query, [owner, after, MOST_LIVE_EVENTS])][::-1]


@contextmanager
def _reaching() -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise StoreError(f"The event store failed: {error}.") from error
