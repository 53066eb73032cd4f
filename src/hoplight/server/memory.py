"""Keeping a server's memory at what it uses, through any number of swaps and changes to the catalogue."""

import ctypes
import gc
import platform

_ARENA_MAX = -8
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def use_one_heap() -> None:
    """glibc would give each thread its own, which stays as large as it has ever been and cannot be trimmed whole."""
    if _GLIBC is not None:
        _GLIBC.mallopt(_ARENA_MAX, 1)


def release_garbage() -> None:
    """A model refers to itself, so one that is done with would hold its memory until a rare full collection."""
    gc.collect()
    if _GLIBC is not None:
        _GLIBC.malloc_trim(0)


def freeze_objects() -> None:
    """Collections then pass over the libraries' own objects, which would stall requests and unshare their pages."""
    gc.collect()
    gc.freeze()
