"""A folder that is replaced whole or not at all, and that notices damage.

Its files lie in a subfolder named after their version. `manifest.json` names that version and each file's checksum,
so replacing that one file switches to a new model.
"""

import hashlib
import io
import json
import mmap
import os
import re
import shutil
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from polars.exceptions import PolarsError
from safetensors import SafetensorError

from hoplight.errors import HoplightError, cause_of
from hoplight.recommender.checksums import is_intact, synced_checksum
from hoplight.recommender.copies import checked_copy
from hoplight.recommender.leases import keep_from_writers, take_lease
from hoplight.recommender.mapped import Content

FORMAT = 2
MANIFEST = "manifest.json"
_PRODUCT = "hoplight-model"
_VERSION = re.compile(r"\d{8}T\d{6}Z-[0-9a-f]{8}")
_CLAIM = ".hoplight-lock"
_LOCK = ".hoplight-lock-held"
# A mapping holds two of the process's file handles, which a small file is not worth.
_LEAST_MAPPED_BYTES = 1 << 20


def check_destination(folder: Path) -> None:
    """Refuses a place that holds anything but a model, or what an interrupted save left."""
    try:
        if not folder.exists():
            nearest = next(parent for parent in folder.absolute().parents if parent.exists())
            if not nearest.is_dir() or not os.access(nearest, os.W_OK):
                raise HoplightError(
                    f"Cannot write a model to {folder}: {nearest} is not a folder that you may write in."
                )
        elif not folder.is_dir() or (any(folder.iterdir()) and not _is_claimed(folder)):
            raise HoplightError(
                f"{folder} exists and is not a Hoplight model, so it is left alone. Choose another place."
            )
    except OSError as error:
        raise _unwritable(folder, error) from None


def claim(folder: Path) -> None:
    """Makes the folder a model's."""
    check_destination(folder)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _CLAIM).touch()


@contextmanager
def writers_turn(folder: Path, say: Callable[[str], None] = lambda _: None) -> Iterator[None]:
    """Within it no other fit, update or save writes the model in `folder`, if there is one. A thread may nest it."""
    with ExitStack() as held:
        try:
            if folder.is_dir() and _is_claimed(folder):
                lock = FileLock(folder.resolve() / _LOCK, is_singleton=True)
                try:
                    held.enter_context(lock.acquire(blocking=False))
                except Timeout:
                    say(f"Waiting for another fit or update of {folder} to end.")
                    held.enter_context(lock)
        except OSError as error:
            raise _unwritable(folder, error) from None
        yield


def write_folder(
    folder: Path, description: Mapping[str, Any], fill: Callable[[Path], None], replaces: str | None = None
) -> str:
    """`fill` writes the files into the subfolder that it is given. Gives the new version."""
    version = f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{uuid.uuid4().hex[:8]}"
    try:
        claim(folder)
        with writers_turn(folder):
            if replaces is not None and current_version(folder) not in (None, replaces):
                raise HoplightError(
                    f"The model at {folder} was replaced after this one was loaded, and saving would undo that. "
                    "Load it again and repeat the changes, or save to another folder."
                )
            _write_version(folder / version, description, fill)
    except (OSError, SafetensorError, PolarsError) as error:
        raise _unwritable(folder, error) from error
    return version


def _write_version(place: Path, description: Mapping[str, Any], fill: Callable[[Path], None]) -> None:
    folder = place.parent
    try:
        place.mkdir()
        fill(place)
        files = {file.name: synced_checksum(file) for file in sorted(place.iterdir())}
        manifest = {"product": _PRODUCT, "format": FORMAT, "version": place.name, **description, "files": files}
        (place / MANIFEST).write_text(json.dumps(manifest | {"checksum": _checksum_of(manifest)}, indent=1))
        synced_checksum(place / MANIFEST)
        _sync_folders(place, folder)
    except BaseException:
        shutil.rmtree(place, ignore_errors=True)
        raise
    (place / MANIFEST).replace(folder / MANIFEST)
    _sync_folders(folder)
    for entry in folder.iterdir():
        if _VERSION.fullmatch(entry.name) and entry != place:
            shutil.rmtree(entry, ignore_errors=True)


def current_version(folder: Path) -> str | None:
    try:
        return str(read_manifest(folder)["version"])
    except HoplightError:
        return None


def read_folder(folder: Path) -> tuple[dict[str, Any], dict[str, Content]]:
    """The manifest, and the checked content of each file, which outlasts the file's removal."""
    while True:
        manifest = read_manifest(folder)
        place = folder / manifest["version"]
        try:
            return manifest, {name: _checked(folder, place / name, known) for name, known in manifest["files"].items()}
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError) as error:
            # A save that finishes meanwhile takes the old files away.
            if read_manifest(folder)["version"] == manifest["version"]:
                raise _damaged(folder, f"{Path(error.filename).name} cannot be read ({error.strerror})") from None
        except OSError as error:
            raise _unreadable(folder, error) from None


def _checked(folder: Path, path: Path, checksum: str) -> Content:
    with path.open("rb") as file:
        content = _content_of(path, file, checksum)
    if content is None:
        raise _damaged(folder, f"{path.name} was cut short or altered")
    return content


def _content_of(path: Path, file: io.BufferedReader, checksum: str) -> Content | None:
    """In a form that no write into the file can change, as `cp` over it would. None if it is not intact."""
    if os.fstat(file.fileno()).st_size >= _LEAST_MAPPED_BYTES:
        # The lease comes first, so that what is checked is what is mapped. Windows lets nobody cut a mapped file.
        if (has_lease := take_lease(file.fileno())) or os.name == "nt":
            content = _mapped(file) if is_intact(path, file, checksum) else None
            if has_lease and content is not None:
                keep_from_writers(content, file)
            return content
        # If the temporary folder cannot take a copy, memory has to.
        with suppress(OSError):
            if (copy := checked_copy(path, file, checksum)) is None:
                return None
            with copy:
                return _mapped(copy)
        file.seek(0)
    whole = bytearray(file.read())
    file.seek(0)
    return whole if is_intact(path, file, checksum) else None


def _mapped(file: io.BufferedIOBase) -> mmap.mmap:
    return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)


def read_manifest(folder: Path) -> dict[str, Any]:
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        raise HoplightError(f"There is no model at {folder}. Make one with: hoplight fit DATA --out {folder}") from None
    except OSError as error:
        raise _unreadable(folder, error) from None
    except ValueError:
        raise _damaged(folder, f"{MANIFEST} was cut short or altered") from None
    if not isinstance(manifest, dict) or manifest.get("product") != _PRODUCT:
        raise HoplightError(f"{folder} is not a Hoplight model. Give the folder that `hoplight fit --out` wrote.")
    if manifest.get("format") not in range(1, FORMAT + 1):
        raise HoplightError(
            f"The model at {folder} has format {manifest.get('format')}, and this Hoplight reads up to {FORMAT}. "
            "Upgrade Hoplight."
        )
    if manifest.pop("checksum", None) != _checksum_of(manifest):
        raise _damaged(folder, f"{MANIFEST} was altered")
    if not _VERSION.fullmatch(manifest["version"]) or not all(
        re.fullmatch(r"\w+\.\w+", name) for name in manifest["files"]
    ):
        raise _damaged(folder, f"{MANIFEST} names a file outside the model")
    return manifest


def _is_claimed(folder: Path) -> bool:
    if (folder / _CLAIM).exists():
        return True
    if not (folder / MANIFEST).is_file():
        return False
    with (folder / MANIFEST).open("rb") as file:
        return _PRODUCT.encode() in file.read(100)


def _unwritable(folder: Path, error: Exception) -> HoplightError:
    return HoplightError(f"Cannot write the model to {folder}: {cause_of(error)}. An earlier model there is unchanged.")


def _unreadable(folder: Path, error: OSError) -> HoplightError:
    cure = "Let this user read its files." if isinstance(error, PermissionError) else "Try again once that has passed."
    return HoplightError(f"Cannot open the model at {folder}: {cause_of(error)}. {cure}")


def _damaged(folder: Path, cause: str) -> HoplightError:
    return HoplightError(f"The model at {folder} is damaged: {cause}. Restore it from a copy, or fit it again.")


def _checksum_of(manifest: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(manifest, sort_keys=True).encode()).hexdigest()


def _sync_folders(*folders: Path) -> None:
    # Windows cannot open a folder, and journals its renames.
    for folder in folders if os.name == "posix" else ():
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
