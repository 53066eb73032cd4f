"""A large model's files are in the system's cache before its first list."""

import ctypes
import mmap
import sys

import numpy as np
import pytest

from hoplight.recommender.prefetch import prefetch


def cached_share(content):
    flags = np.zeros(len(content) // mmap.PAGESIZE, np.uint8)
    start, answer = (ctypes.c_void_p(array.ctypes.data) for array in (content, flags))
    assert ctypes.CDLL(None).mincore(start, ctypes.c_size_t(len(content)), answer) == 0
    return (flags & 1).mean()


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux prefetches.")
def test_a_large_file_is_read_into_the_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("hoplight.recommender.prefetch._LONGEST_WAIT_SECONDS", 60)
    if tmp_path.stat().st_blocks == 0:
        pytest.skip("A file system in memory does not cache the holes of a file.")
    with (tmp_path / "weights").open("wb") as file:
        file.truncate(17 << 20)
    content = np.memmap(tmp_path / "weights", mode="r")
    assert cached_share(content) == 0
    prefetch([tmp_path / "weights"])
    assert cached_share(content) == 1
