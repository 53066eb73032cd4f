"""Connections to SQLite, for the store and the list log."""

import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from filelock import FileLock

from hoplight.store.contract import StoreError

_BUSY_SECONDS = 10
_ERASING_SECONDS = 5


class Connection:
    """One thread at a time, in a transaction."""

    def __init__(self, path: Path) -> None:
        self.raw = sqlite3.connect(path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False)
        self._lock = threading.Lock()
        # In old versions of SQLite, a write can race with another process's checkpoint.
        self._writers_turn = FileLock(f"{path.resolve()}-lock", timeout=_BUSY_SECONDS, mode=0o600, thread_local=False)

    def reading(self) -> AbstractContextManager[sqlite3.Connection]:
        return self._transaction("DEFERRED", nullcontext())

    def value(self, query: str, values: Sequence[object]) -> Any:
        """Of a query that gives one, and so needs no transaction."""
        with _reaching(), self._lock:
            return self.raw.execute(query, values).fetchone()[0]

    def writing(self) -> AbstractContextManager[sqlite3.Connection]:
        return self._transaction("IMMEDIATE", self._writers_turn)

    @contextmanager
    def _transaction(self, kind: str, turn: AbstractContextManager[object]) -> Iterator[sqlite3.Connection]:
        with _reaching(), self._lock, turn, self.raw:
            self.raw.execute(f"BEGIN {kind}")
            yield self.raw

    def empty_log(self) -> bool:
        """Moves the write-ahead log into the file, and says whether it could. Others may write between the attempts."""
        deadline = time.monotonic() + _ERASING_SECONDS
        while True:
            with _reaching(), self._lock, self._writers_turn:
                self.raw.execute("PRAGMA busy_timeout = 50")
                try:
                    is_busy = self.raw.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
                finally:
                    self.raw.execute(f"PRAGMA busy_timeout = {1000 * _BUSY_SECONDS}")
            if not is_busy or time.monotonic() > deadline:
                return not is_busy
            time.sleep(0.05)

    def erase_bytes(self) -> None:
        """After a deletion, the write-ahead log and the file still hold the pages as they were."""
        if not self.empty_log():
            raise StoreError(
                "The user is deleted, but another program is reading the store, so the bytes are not erased yet. "
                "Send the deletion again."
            )

    def close(self) -> None:
        with self._lock:
            self.raw.close()


@contextmanager
def _reaching() -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        raise StoreError(f"The event store failed: {str(error).rstrip('.')}.") from error
