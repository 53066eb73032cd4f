"""Room on disk for arrays as long as a large log. The system caches their pages, and drops them when memory is short.

The files have no names, so each goes with its last array, or with the process however that ends.
"""

import errno
import mmap
import os
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from hoplight.errors import HoplightError, cause_of

_LEAST_LENGTH = 4_000_000
_OF_WRITING = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_addresses: weakref.WeakKeyDictionary[mmap.mmap, range] = weakref.WeakKeyDictionary()


def is_long(length: int) -> bool:
    return length >= _LEAST_LENGTH


def empty(length: int, dtype: DTypeLike) -> NDArray[Any]:
    """`np.empty`, in a file if it is long."""
    if not is_long(length):
        return np.empty(length, dtype)
    size = length * np.dtype(dtype).itemsize
    with unnamed_file() as file:
        # Writing into a hole of a mapped file would end the process if the disk were full.
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(file.fileno(), 0, size)
        file.truncate(size)
        return np.frombuffer(mapped(file), dtype)


def holds(address: int) -> bool:
    """Whether the memory at this address is one of these files'."""
    return any(address in addresses for addresses in list(_addresses.values()))


def folder() -> Path:
    """`TMPDIR` if it is set, and else the first usual place that is on a disk. `/tmp` is often in memory."""
    usual = Path(tempfile.gettempdir())
    places = () if "TMPDIR" in os.environ else (usual, Path("/var/tmp"), Path(os.environ.get("HOME", usual)))
    return next((place for place in places if os.access(place, os.W_OK) and not _is_in_memory(place)), usual)


def lack_of_room(error: Exception) -> HoplightError:
    return HoplightError(
        f"Cannot keep a working copy of the data in {folder()}: {cause_of(error)}. "
        "Set TMPDIR to a folder with room for it."
    )


@contextmanager
def unnamed_file() -> Iterator[IO[bytes]]:
    try:
        with tempfile.TemporaryFile(dir=folder()) as file:
            _allow_more_files_than(file.fileno())
            yield file
    except OSError as error:
        # Whatever makes the pieces may fail to read, and says so itself.
        if error.errno in _OF_WRITING:
            raise lack_of_room(error) from None
        raise


def mapped(file: IO[bytes]) -> mmap.mmap:
    file.flush()
    content = mmap.mmap(file.fileno(), 0)
    # Filling it a small page at a time takes three times as long.
    with suppress(AttributeError, OSError):
        content.madvise(mmap.MADV_HUGEPAGE)
    start = np.frombuffer(content, np.uint8).ctypes.data
    _addresses[content] = range(start, start + len(content))
    return content


def _allow_more_files_than(count: int) -> None:
    """Each column of a wide log is a file, and a shell's limit may be as low as 256."""
    with suppress(ImportError, ValueError, OSError):
        import resource

        allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= allowed < 2 * count:
            resource.setrlimit(resource.RLIMIT_NOFILE, (2 * allowed if most < 0 else min(2 * allowed, most), most))


def _is_in_memory(place: Path) -> bool:
    mounts = Path("/proc/self/mountinfo")
    if not mounts.exists():
        return False
    device = place.stat().st_dev
    own = f" {os.major(device)}:{os.minor(device)} ".encode()
    return any(own in line and b" - tmpfs " in line for line in mounts.read_bytes().splitlines())
