"""Noticing that a file is not as it was saved, without reading a large one through at every load.

A large file that has passed gets a stamp beside it, with its inode, size and times. Copying or writing changes those.
"""

import hashlib
import io
import os
import zlib
from contextlib import suppress
from pathlib import Path

_CRC = "crc32:"
_BLOCK_BYTES = 1 << 20
_LEAST_STAMPED_BYTES = 1 << 24


def synced_checksum(path: Path) -> str:
    """Of a file that has just been written, once it is on disk."""
    with path.open("r+b") as file:
        os.fsync(file.fileno())
        checksum = _crc_of(file)
        _leave(path, _stamp_of(file, checksum))
    return checksum


def is_intact(path: Path, file: io.BufferedIOBase, checksum: str) -> bool:
    """`file` is `path`, open at its start."""
    stamp = _stamp_of(file, checksum)
    with suppress(OSError):
        if stamp is not None and _stamp_path(path).read_bytes() == stamp:
            return True
    if is_whole := has_checksum(file, checksum):
        _leave(path, stamp)
    return is_whole


def has_checksum(file: io.BufferedIOBase, checksum: str) -> bool:
    """Reads it through, from its start."""
    # Format 1 has SHA-256, which takes several times as long.
    return checksum == (_crc_of(file) if checksum.startswith(_CRC) else hashlib.file_digest(file, "sha256").hexdigest())


def _crc_of(file: io.BufferedIOBase) -> str:
    crc = 0
    while block := file.read(_BLOCK_BYTES):
        crc = zlib.crc32(block, crc)
    return f"{_CRC}{crc:08x}:{file.tell()}"


def _stamp_of(file: io.BufferedIOBase, checksum: str) -> bytes | None:
    status = os.fstat(file.fileno())
    if status.st_size < _LEAST_STAMPED_BYTES:
        return None
    return f"{checksum} {status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}".encode()


def _stamp_path(path: Path) -> Path:
    return path.with_name(f".{path.name}.checked")


def _leave(path: Path, stamp: bytes | None) -> None:
    # In a folder that cannot be written, every load reads the file through.
    with suppress(OSError):
        if stamp is not None:
            _stamp_path(path).unlink(missing_ok=True)
            with _stamp_path(path).open("xb") as file:
                file.write(stamp)
