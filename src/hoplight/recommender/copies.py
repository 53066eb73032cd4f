"""Copies of a model's files that nothing else writes into, for where `leases` cannot protect the files themselves.

They cannot take the place of leases, since each load would then copy and check a large model's gigabytes.
"""

import io
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from hoplight.data.vocabulary import digest
from hoplight.recommender.checksums import has_checksum

_BLOCK_BYTES = 1 << 20
_shared_places: list[Path] = []


@contextmanager
def shared_copies() -> Iterator[None]:
    """The processes that are forked within it make one copy of each file between them."""
    with tempfile.TemporaryDirectory(prefix="hoplight-") as place:
        _shared_places.append(Path(place))
        try:
            yield
        finally:
            _shared_places.pop()


def checked_copy(path: Path, file: io.BufferedIOBase, checksum: str) -> io.BufferedIOBase | None:
    """An open copy of `file`, which is `path` in a version's folder. None if what was copied has another checksum."""
    if not _shared_places:
        return _filled(tempfile.TemporaryFile(), file, checksum)
    versions = _shared_places[-1] / digest(str(path.parents[1].resolve()))
    copy = versions / path.parent.name / path.name
    with FileLock(versions.with_suffix(".lock")):
        if copy.exists():
            return copy.open("rb")
        if not copy.parent.exists():
            shutil.rmtree(versions, ignore_errors=True)  # Those who have an earlier version mapped keep it.
            copy.parent.mkdir(parents=True)
        unchecked = copy.with_name("unchecked")
        try:
            if (filled := _filled(unchecked.open("w+b"), file, checksum)) is not None:
                unchecked.rename(copy)
        finally:
            unchecked.unlink(missing_ok=True)
        return filled


def _filled(copy: io.BufferedIOBase, file: io.BufferedIOBase, checksum: str) -> io.BufferedIOBase | None:
    is_whole = False
    try:
        shutil.copyfileobj(file, copy, _BLOCK_BYTES)
        copy.seek(0)
        is_whole = has_checksum(copy, checksum)
    finally:
        if not is_whole:
            copy.close()
    return copy if is_whole else None
