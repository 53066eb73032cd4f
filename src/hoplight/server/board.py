"""Memory that forked processes share, in which each keeps one note for the others to read."""

import mmap
import struct
import threading
import time
import zlib
from typing import Any

from pydantic_core import from_json, to_json

_HEAD = struct.Struct("II")
"""The note's length and checksum."""
_SLOT_BYTES = 1 << 20
_READING_SECONDS = 0.1


class Board:
    """It has no lock between processes, which one that is killed would hold for ever. A torn note is read again."""

    def __init__(self, size: int) -> None:
        self._memory = mmap.mmap(-1, size * _SLOT_BYTES)
        self._writing = threading.Lock()

    def write(self, place: int, note: Any) -> None:
        text = b"" if note is None else to_json(note, inf_nan_mode="constants")
        slot = _HEAD.pack(len(text), zlib.crc32(text)) + text
        assert len(slot) <= _SLOT_BYTES
        with self._writing:
            self._memory[place * _SLOT_BYTES : place * _SLOT_BYTES + len(slot)] = slot

    def read(self, place: int) -> Any:
        """None if there is no note, or its writer died in the middle of it."""
        start = place * _SLOT_BYTES + _HEAD.size
        deadline = time.monotonic() + _READING_SECONDS
        while True:
            length, checksum = _HEAD.unpack_from(self._memory, start - _HEAD.size)
            text = self._memory[start : start + min(length, _SLOT_BYTES)]
            if zlib.crc32(text) == checksum:
                return from_json(text) if text else None
            if time.monotonic() > deadline:
                return None
