"""A file, gzipped or not -> its text."""

import gzip
import io
from pathlib import Path

from hoplight.errors import HoplightError
from hoplight.tables.limits import check_size
from hoplight.tables.raw import RawTable

_CHUNK = 1 << 24


def read_bytes(raw: RawTable, path: Path) -> bytes:
    check_size(raw, path.stat().st_size)
    if path.suffix.lower() != ".gz":
        return path.read_bytes()
    unpacked = io.BytesIO()
    with gzip.open(path) as file:
        while unpacked.write(file.read(_CHUNK)):  # A gzip file does not tell its true size.
            check_size(raw, unpacked.tell())
    return unpacked.getvalue()


def decode(raw: RawTable, data: bytes, encoding: str) -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(data), encoding).read().removeprefix("\ufeff")
    except UnicodeError:
        raise raw.error(
            f"the file is not {encoding} text. Pass the encoding it was saved in, "
            "such as --encoding cp1252 or --encoding utf-16."
        ) from None
    except LookupError:
        raise HoplightError(f"--encoding {encoding} is unknown. Try utf-8, cp1252 or utf-16.") from None
