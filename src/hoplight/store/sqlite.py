"""A store in one file, for one server."""

import json
import shutil
import sqlite3
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from hoplight.data.vocabulary import digest
from hoplight.errors import HoplightError
from hoplight.store.contract import FORMAT, MOST_LIVE_EVENTS, Change, Deletions, Event, Store, StoreError, UserEvents
from hoplight.store.sqlite_connection import Connection

_APPLICATION = 0x484F504C
_PRUNED_AT_ONCE = 5000
_PAUSE_SECONDS = 0.06
_PROBE_BYTES = 1_000_000
_PROBE_SECONDS = 2
# The statements that lead to each format from the one before.
_MIGRATIONS = (
    (
        "CREATE TABLE log (identity TEXT NOT NULL, position INTEGER NOT NULL)",
        "CREATE TABLE events (position INTEGER PRIMARY KEY, user TEXT, session TEXT, event TEXT NOT NULL)",
        "CREATE INDEX by_user ON events (user) WHERE user IS NOT NULL",
        "CREATE INDEX by_session ON events (session) WHERE session IS NOT NULL",
        "CREATE TABLE ids (digest TEXT PRIMARY KEY) WITHOUT ROWID",
        "CREATE TABLE changes (position INTEGER PRIMARY KEY, change TEXT NOT NULL)",
        "CREATE TABLE deleted (user TEXT PRIMARY KEY) WITHOUT ROWID",
        "INSERT INTO log VALUES (:identity, 0)",
        f"PRAGMA application_id = {_APPLICATION}",
    ),
    (
        "CREATE TABLE deleted_users (user TEXT PRIMARY KEY, position INTEGER NOT NULL) WITHOUT ROWID",
        "CREATE TABLE deleted_sessions (digest TEXT PRIMARY KEY, position INTEGER NOT NULL) WITHOUT ROWID",
        "CREATE INDEX users_by_position ON deleted_users (position)",
        "CREATE INDEX sessions_by_position ON deleted_sessions (position)",
        "CREATE TABLE probe (bytes BLOB)",
        # Format 1 does not say when a user was deleted, so every model takes it as news.
        "UPDATE log SET position = position + 1",
        "INSERT INTO deleted_users SELECT user, position FROM deleted, log",
        "DROP TABLE deleted",
    ),
)


class SQLiteStore(Store):
    """One connection writes, since old versions of SQLite have a race between writers. Reads never wait for it."""

    def __init__(self, path: Path, create: bool) -> None:
        if not create and not path.exists():
            raise HoplightError(f"There is no event store at {path}. Name the one that the server uses with --store.")
        self._path = path.absolute()
        self._has_written = False
        self._write_failure: StoreError | None = None
        self._probed_at = 0.0
        try:
            if not path.exists():
                path.touch(0o600)
            self._inode = path.stat().st_ino
            self._writer = Connection(path)
            self._reader = Connection(path)
            self._set_up()
        except (OSError, sqlite3.Error, StoreError) as error:
            cause = getattr(error, "strerror", None) or error.__cause__ or error
            cure = "Choose a place with --store" if create else "Let this user write it, or pass --store none"
            raise HoplightError(f"Cannot use {path} as an event store: {cause}. {cure}.") from None

    def _set_up(self) -> None:
        writer = self._writer.raw
        if self._format() < FORMAT:
            with self._writer.writing():
                for statements in _MIGRATIONS[self._format() :]:
                    for statement in statements:
                        writer.execute(statement, {"identity": uuid.uuid4().hex})
                writer.execute(f"PRAGMA user_version = {FORMAT}")
        # On macOS, only `fullfsync` waits for the disk itself.
        writer.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON;"
        )
        self.identity = writer.execute("SELECT identity FROM log").fetchone()[0]

    def _format(self) -> int:
        """0 for an empty file."""
        writer = self._writer.raw
        if not writer.execute("SELECT 1 FROM sqlite_master").fetchone():
            return 0
        if writer.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION:
            raise StoreError("it is another program's database")
        found = int(writer.execute("PRAGMA user_version").fetchone()[0])
        if found > FORMAT:
            raise StoreError("a later Hoplight wrote it")
        return found

    @contextmanager
    def _writing(self, entries: int) -> Iterator[tuple[sqlite3.Connection, int]]:
        """Also gives the first of as many new positions."""
        self._check_file()
        self._has_written = True
        try:
            with self._writer.writing() as database:
                first = max(database.execute("SELECT position FROM log").fetchone()[0] + 1, time.time_ns() // 1000)
                database.execute("UPDATE log SET position = ?", [first + entries - 1])
                yield database, first
        except StoreError as error:
            self._write_failure = error
            raise

    def append(self, events: Sequence[Event]) -> list[bool]:
        with self._writing(len(events)) as (database, first):
            remember = "INSERT OR IGNORE INTO ids VALUES (?)"
            fresh = [one.id is None or database.execute(remember, [digest(one.id)]).rowcount > 0 for one in events]
            rows = [(first + at, one.user, one.session, one.encoded()) for at, one in enumerate(events) if fresh[at]]
            database.executemany("INSERT INTO events VALUES (?, ?, ?, ?)", rows)
        return fresh

    def change(self, change: Change) -> int:
        with self._writing(1) as (database, position):
            database.execute("INSERT INTO changes VALUES (?, ?)", [position, json.dumps(change)])
        return position

    def delete(self, user: str, sessions: Sequence[str] = ()) -> int:
        with self._writing(1) as (database, position):
            stored = database.execute("SELECT session FROM events WHERE user = ? AND session IS NOT NULL", [user])
            erased = {*sessions, *(session for (session,) in stored)}
            database.execute("INSERT OR REPLACE INTO deleted_users VALUES (?, ?)", [user, position])
            count = database.execute("DELETE FROM events WHERE user = ?", [user]).rowcount
            for session in erased:
                database.execute("INSERT OR REPLACE INTO deleted_sessions VALUES (?, ?)", [digest(session), position])
                count += database.execute("DELETE FROM events WHERE session = ? AND user IS NULL", [session]).rowcount
        self._writer.erase_bytes()
        return count

    def latest_of_users(self, offsets: Sequence[tuple[str, int]]) -> list[UserEvents]:
        deletion = "SELECT coalesce(max(position), 0) FROM deleted_users WHERE user = ?"
        with self._reader.reading() as database:
            return [
                UserEvents(_latest(database, "user", user, offset), database.execute(deletion, [user]).fetchone()[0])
                for user, offset in offsets
            ]

    def latest_of_sessions(self, sessions: Sequence[str]) -> list[list[Event]]:
        with self._reader.reading() as database:
            return [_latest(database, "session", session, 0) for session in sessions]

    def entries(self, after: int, until: int, most: int, user: str | None = None) -> list[tuple[int, Event]]:
        of_user = "" if user is None else "user = :user AND"
        query = f"""
            SELECT position, event FROM events WHERE {of_user} position > :after AND position <= :until
            ORDER BY position LIMIT :most
        """
        rows = self._rows(query, after=after, until=until, most=most, user=user)
        return [(position, Event.decoded(text)) for position, text in rows]

    def prune(self, until: int) -> int:
        oldest = f"SELECT position FROM events WHERE position <= ? ORDER BY position LIMIT {_PRUNED_AT_ONCE}"
        count = 0
        while True:
            started = time.monotonic()
            with self._writer.writing() as database:
                removed = database.execute(f"DELETE FROM events WHERE position IN ({oldest})", [until]).rowcount
            count += removed
            if removed < _PRUNED_AT_ONCE:
                return count
            # A server that waits for its turn to write must get it.
            time.sleep(max(_PAUSE_SECONDS, time.monotonic() - started))

    def changes(self, after: int) -> list[tuple[int, Change]]:
        rows = self._rows("SELECT position, change FROM changes WHERE position > :after ORDER BY position", after=after)
        return [(position, json.loads(text)) for position, text in rows]

    def deletions(self, after: int = 0) -> Deletions:
        with self._reader.reading() as database:
            users = dict(database.execute("SELECT * FROM deleted_users WHERE position > ?", [after]))
            sessions = dict(database.execute("SELECT * FROM deleted_sessions WHERE position > ?", [after]))
        return Deletions(users, sessions)

    def end(self) -> int:
        return int(self._rows("SELECT position FROM log")[0][0])

    def check(self) -> None:
        self._check_file()
        if shutil.disk_usage(self._path.parent).free < _PROBE_BYTES:
            raise StoreError("The event store's disk is full.")
        if self._write_failure is not None and time.monotonic() > self._probed_at + _PROBE_SECONDS:
            self._probed_at = time.monotonic()
            # A small write can succeed where events do not, and no event comes while the server is not ready.
            with self._writing(1) as (database, _):
                database.execute("INSERT INTO probe VALUES (zeroblob(?))", [_PROBE_BYTES])
            with self._writing(1) as (database, _):
                database.execute("DELETE FROM probe")
            self._write_failure = None
        if self._write_failure is not None:
            raise StoreError(str(self._write_failure))

    def _check_file(self) -> None:
        """SQLite would go on writing to a file that nobody can open again."""
        if not self._path.exists() or self._path.stat().st_ino != self._inode:
            raise StoreError("The event store's file was removed or replaced. Restart the server.")

    def close(self) -> None:
        if self._has_written:
            self._has_written = False
            # Closing does this only if no other program has the store open.
            with suppress(StoreError):
                self._writer.empty_log()
        for connection in (self._reader, self._writer):
            connection.close()

    def _rows(self, query: str, **values: int | str | None) -> list[sqlite3.Row]:
        with self._reader.reading() as database:
            return database.execute(query, values).fetchall()


def _latest(database: sqlite3.Connection, column: str, owner: str, after: int) -> list[Event]:
    query = f"SELECT event FROM events WHERE {column} = ? AND position > ? ORDER BY position DESC LIMIT ?"
    return [Event.decoded(text) for (text,) in database.execute(query, [owner, after, MOST_LIVE_EVENTS])][::-1]
