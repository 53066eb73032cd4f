"""Keeping a mapped file's content when something writes into the file, as `cp` does.

A process dies if it reads a page that has been cut from its file. Under a lease, Linux holds back whoever opens the
file for writing. A thread here notices that, maps a copy at the same address, and then lets the writer go on.

Only a file's owner and root get a lease, so `copies` protects the others.
"""

import ctypes
import io
import mmap
import os
import signal
import sys
import tempfile
import threading
import time
import weakref
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import IO

if sys.platform == "linux":
    import fcntl

_POLL_SECONDS = 0.2
_MAP_FIXED = 0x10
_leases: weakref.WeakKeyDictionary[mmap.mmap, int] = weakref.WeakKeyDictionary()
"""The descriptor that has each mapping's lease."""


def take_lease(descriptor: int) -> bool:
    """Only a file's owner and root get one, and not on every file system."""
    if sys.platform != "linux":
        return False
    try:
        # The usual signal would end the process, and this one is ignored.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except OSError:
        return False
    return True


def keep_from_writers(content: mmap.mmap, leased: io.BufferedIOBase) -> None:
    """For as long as this mapping of the file lasts."""
    _leases[content] = descriptor = os.dup(leased.fileno())
    # At exit the watching thread may still be using the descriptor.
    weakref.finalize(content, _close, descriptor).atexit = False
    _start_watching()


@cache
def _start_watching() -> None:
    threading.Thread(target=_watch, name="leases", daemon=True).start()


def _watch() -> None:
    while True:
        time.sleep(_POLL_SECONDS)
        for reference in _leases.keyrefs():
            _make_way_for_writer(reference())


def _make_way_for_writer(content: mmap.mmap | None) -> None:
    """If one is waiting."""
    if content is not None and content in _leases and fcntl.fcntl(_leases[content], fcntl.F_GETLEASE) != fcntl.F_RDLCK:
        _leave_file(content)


def _leave_file(content: mmap.mmap) -> None:
    """For a copy that has no name, and is in memory only if the temporary folder cannot take it."""
    for open_copy in (tempfile.TemporaryFile, _file_in_memory):
        with suppress(OSError), open_copy() as copy:
            _move(content, copy)
            break
    _release(_leases.pop(content))


def _file_in_memory() -> IO[bytes]:
    return os.fdopen(os.memfd_create("hoplight"), "w+b")


def _move(content: mmap.mmap, copy: IO[bytes]) -> None:
    """The pages change places in one step, so other threads can go on reading."""
    copy.write(content)
    copy.flush()
    address = ctypes.byref(ctypes.c_char.from_buffer(content))
    access, flags = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_PRIVATE | _MAP_FIXED
    map_file = ctypes.CDLL(None, use_errno=True).mmap
    map_file.restype = ctypes.c_ssize_t
    if map_file(address, ctypes.c_size_t(len(content)), access, flags, copy.fileno(), ctypes.c_long(0)) == -1:
        raise OSError(ctypes.get_errno(), "mmap failed")


def _release(descriptor: int) -> None:
    with suppress(OSError):
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)


def _close(descriptor: int) -> None:
    _release(descriptor)
    os.close(descriptor)


def _take_own_leases() -> None:
    """A forked child has no thread, and its parent gives up the leases that they share without waiting for it."""
    _start_watching.cache_clear()
    for content, descriptor in list(_leases.items()):
        with suppress(OSError), Path(f"/proc/self/fd/{descriptor}").open("rb") as own:
            os.dup2(own.fileno(), descriptor, inheritable=False)
        if take_lease(descriptor):
            _start_watching()
        else:
            _leave_file(content)


if sys.platform == "linux":
    os.register_at_fork(after_in_child=_take_own_leases)
