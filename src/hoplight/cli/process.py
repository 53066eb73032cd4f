"""Settings for the whole process, which a library must leave alone and the command line may choose."""

import atexit
import ctypes
import gc
import io
import os
import platform
import sys

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3


def tune_memory() -> None:
    # Importing PyTorch makes objects by the hundred thousand, and the collector would go over them again and again,
    # and once more on the way out.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # With huge pages for large tensors, rows scattered over a big table are found sooner.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    # glibc hands large freed blocks back to the system, so each step pays to fault them in again: up to half its time.
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_TRIM_THRESHOLD, 256 << 20)


def tune_threads() -> None:
    """After each product, NumPy's threads would spin for 30 ms on the cores that the next step needs."""
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "18")  # The log of a number of cycles.


def limit_threads(count: int) -> None:
    """NumPy and PyTorch each read this when they are imported, and many models never need PyTorch."""
    os.environ["OMP_NUM_THREADS"] = str(count)


def tolerate_narrow_encodings() -> None:
    """Windows redirects output as cp1252, in which a title may have no spelling."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
