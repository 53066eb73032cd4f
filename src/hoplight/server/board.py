"""Memory that forked processes share, in which each keeps one note for the others to read."""

import mmap
import struct
import threading
import zlib
from typing import Any

from pydantic_core import from_json, to_json

_HEAD = struct.Struct("II")
"""The note's length and checksum."""
_SLOT_BYTES = 1 << 20


class Board:
    """It has no lock between processes, which one that is killed would hold for ever.

    Each place has two slots, and a note goes into the one that is not in force. So a writer that stalls or dies in the
    middle of a note leaves its last one whole.
    """

    def __init__(self, size: int) -> None:
        self._memory = mmap.mmap(-1, 2 * size * _SLOT_BYTES)
        self._in_force = mmap.mmap(-1, size)
        self._writing = threading.Lock()

    def write(self, place: int, note: Any) -> None:
        text = b"" if note is None else to_json(note, inf_nan_mode="constants")
        content = _HEAD.pack(len(text), zlib.crc32(text)) + text
        assert len(content) <= _SLOT_BYTES
        with self._writing:
            spare = 1 - self._in_force[place]
            start = _start_of(place, spare)
            self._memory[start : start + len(content)] = content
            self._in_force[place] = spare

    def read(self, place: int) -> Any:
        """None if there is no note. One that its writer has overtaken meanwhile is read again."""
        while True:
            start = _start_of(place, self._in_force[place])
            length, checksum = _HEAD.unpack_from(self._memory, start)
            text = self._memory[start + _HEAD.size : start + min(_HEAD.size + length, _SLOT_BYTES)]
            if zlib.crc32(text) == checksum:
                return from_json(text) if text else None


def _start_of(place: int, slot: int) -> int:
    return (2 * place + slot) * _SLOT_BYTES
