"""A file, gzipped or not, on disk or in a zip -> its text."""

import gzip
import io
import re
import zipfile
from collections.abc import Iterable
from typing import cast

from hoplight.errors import HoplightError
from hoplight.tables.limits import check_size
from hoplight.tables.raw import RawTable
from hoplight.tables.records import File

_CHUNK = 1 << 24
_PUBLISHED_IN_LATIN_1 = re.compile(r"u\.item|bx-(books|users|book-ratings)\.csv")


def plain_name(path: File) -> str:
    """In lower case, and without `.gz`."""
    return path.name.lower().removesuffix(".gz")


def stored_size(path: File) -> int:
    return path.root.getinfo(path.at).file_size if isinstance(path, zipfile.Path) else path.stat().st_size


def read_bytes(raw: RawTable, path: File, first: int | None = None) -> bytes:
    """The whole file, or the whole lines among its `first` bytes."""
    is_gzip = path.name.lower().endswith(".gz")
    with path.open("rb") as stored, gzip.GzipFile(fileobj=stored) if is_gzip else stored as file:
        if first is not None:
            start: bytes = file.read(first)
            return start if len(start) < first else start[: start.rfind(b"\n") + 1]
        check_size(raw, stored_size(path))
        if not is_gzip:
            return bytes(file.read())
        unpacked = io.BytesIO()
        while unpacked.write(file.read(_CHUNK)):  # A gzip file does not tell its true size.
            check_size(raw, unpacked.tell())
        return unpacked.getvalue()


def as_utf8(raw: RawTable, path: File, data: bytes) -> bytes:
    """The text in the form that Polars parses: UTF-8, with line feeds and no byte-order mark."""
    encoding = raw.options.encoding or _published_encoding(raw, path) or "utf-8"
    if encoding == "utf-8" and data.isascii() and b"\r" not in data:
        return data  # It is in that form, and two copies would take as long as parsing it.
    try:
        return io.TextIOWrapper(io.BytesIO(data), encoding).read().removeprefix("\ufeff").encode()
    except UnicodeError:
        raise not_in(raw, encoding) from None
    except LookupError:
        raise HoplightError(f"--encoding {encoding} is unknown. Try utf-8, cp1252 or utf-16.") from None


def not_in(raw: RawTable, encoding: str) -> HoplightError:
    return raw.error(
        f"the file is not {encoding} text. Pass the encoding it was saved in, "
        "such as --encoding utf-8, --encoding cp1252 or --encoding utf-16."
    )


def _published_encoding(raw: RawTable, path: File) -> str | None:
    # Of the two MovieLens releases with a movies.dat, 1M has a users.dat and is in Latin-1, and 10M is in UTF-8.
    is_1m = plain_name(path) == "movies.dat" and "users.dat" in map(plain_name, _beside(path))
    if not is_1m and not _PUBLISHED_IN_LATIN_1.fullmatch(plain_name(path)):
        return None
    raw.notes.append("Decoded the file as latin-1, as it is published.")
    return "latin-1"


def _beside(path: File) -> Iterable[File]:
    return cast(File, path.parent).iterdir()
