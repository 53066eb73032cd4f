"""Bringing a model's mapped files into the system's cache, so that no request waits for the disk page by page."""

import os
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

_LEAST_BYTES = 1 << 24
_BYTES_AT_ONCE = 1 << 30
_LONGEST_WAIT_SECONDS = 1.5


def prefetch(paths: Sequence[Path]) -> None:
    """Reads the large ones through, in this order. It is a hint, so a failure is passed over.

    A request that misses the cache queues behind this reading. So only what takes long is left to the background.
    """
    with suppress(OSError, RuntimeError):
        if large := [path for path in paths if path.stat().st_size >= _LEAST_BYTES]:
            reader = threading.Thread(target=_read_through, args=(large,), name="prefetch", daemon=True)
            reader.start()
            reader.join(_LONGEST_WAIT_SECONDS)


def _read_through(paths: Sequence[Path]) -> None:
    if sys.platform != "linux":
        return
    with suppress(OSError), Path(os.devnull).open("wb") as nowhere:
        for path in paths:
            with path.open("rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_SEQUENTIAL)
                # This copies nothing and holds no lock of Python's. For a cached file it takes milliseconds.
                while os.sendfile(nowhere.fileno(), file.fileno(), None, _BYTES_AT_ONCE):
                    pass
