"""A file, gzipped or not, on disk or in a zip -> its text."""

import gzip
import io
import re
import sys
import zipfile
from collections.abc import Iterator
from typing import cast

from hoplight.errors import HoplightError
from hoplight.tables.limits import check_size, most_bytes
from hoplight.tables.raw import RawTable
from hoplight.tables.records import File

FIRST_BLOCK = 200_000
BLOCK = 4_000_000
_PUBLISHED_IN_LATIN_1 = re.compile(r"u\.item|bx-(books|users|book-ratings)\.csv")


def plain_name(path: File) -> str:
    """In lower case, and without `.gz`."""
    return path.name.lower().removesuffix(".gz")


def stored_size(path: File) -> int:
    return path.root.getinfo(path.at).file_size if isinstance(path, zipfile.Path) else path.stat().st_size


def read_bytes(raw: RawTable, path: File) -> bytes:
    return b"".join(_byte_blocks(raw, path))


def read_blocks(raw: RawTable, path: File) -> Iterator[bytes]:
    """Whole lines, in the form that Polars parses: UTF-8, with line feeds and no byte-order mark.

    There is always a first block, which is small. The whole file's size is checked once more is asked for.
    """
    encoding = raw.options.encoding or _published_encoding(raw, path) or "utf-8"
    try:
        is_cut_at_lines = "\n".encode(encoding) == b"\n"  # UTF-16 is not.
        for block in _byte_blocks(raw, path) if is_cut_at_lines else [read_bytes(raw, path)]:
            if encoding == "utf-8" and block.isascii() and b"\r" not in block:
                yield block  # It is in that form, and two copies would take half as long as parsing it.
            else:
                yield io.TextIOWrapper(io.BytesIO(block), encoding).read().removeprefix("\ufeff").encode()
    except UnicodeError:
        raise not_in(raw, encoding) from None
    except LookupError:
        raise HoplightError(f"--encoding {encoding} is unknown. Try utf-8, cp1252 or utf-16.") from None


def _byte_blocks(raw: RawTable, path: File) -> Iterator[bytes]:
    is_gzip = path.name.lower().endswith(".gz")
    longest_line = int(min(most_bytes() + 1, sys.maxsize))
    with path.open("rb") as stored, gzip.GzipFile(fileobj=stored) if is_gzip else stored as file:
        block = file.read(FIRST_BLOCK) + file.readline(longest_line)
        size = len(block)
        check_size(raw, size)
        yield block
        check_size(raw, stored_size(path))
        while block := file.read(BLOCK) + file.readline(longest_line):
            size += len(block)
            check_size(raw, size)  # A gzip file does not tell its true size.
            yield block


def not_in(raw: RawTable, encoding: str) -> HoplightError:
    return raw.error(
        f"the file is not {encoding} text. Pass the encoding it was saved in, "
        "such as --encoding utf-8, --encoding cp1252 or --encoding utf-16."
    )


def _published_encoding(raw: RawTable, path: File) -> str | None:
    # Of the two MovieLens releases with a movies.dat, 1M has a users.dat and is in Latin-1, and 10M is in UTF-8.
    is_1m = plain_name(path) == "movies.dat" and "users.dat" in map(plain_name, cast(File, path.parent).iterdir())
    if not is_1m and not _PUBLISHED_IN_LATIN_1.fullmatch(plain_name(path)):
        return None
    raw.notes.append("Decoded the file as latin-1, as it is published.")
    return "latin-1"
