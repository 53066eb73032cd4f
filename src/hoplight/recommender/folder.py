"""A folder that is replaced whole or not at all, and that notices damage.

Its files lie in a subfolder named after their version. `manifest.json` names that version and each file's checksum,
so replacing that one file switches to a new model.
"""

import hashlib
import json
import os
import re
import shutil
import time
import uuid
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from filelock import FileLock
from polars.exceptions import PolarsError
from safetensors import SafetensorError

from hoplight.errors import HoplightError, cause_of

FORMAT = 1
MANIFEST = "manifest.json"
_PRODUCT = "hoplight-model"
_VERSION = re.compile(r"\d{8}T\d{6}Z-[0-9a-f]{8}")
_LOCK = ".hoplight-lock"


def check_destination(folder: Path) -> None:
    """Refuses a place that holds anything but a model, or what an interrupted save left."""
    if not folder.exists():
        nearest = next(parent for parent in folder.absolute().parents if parent.exists())
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise HoplightError(f"Cannot write a model to {folder}: {nearest} is not a folder that you may write in.")
    elif not folder.is_dir() or (any(folder.iterdir()) and not (folder / _LOCK).exists() and not _has_manifest(folder)):
        raise HoplightError(f"{folder} exists and is not a Hoplight model, so it is left alone. Choose another place.")


def claim(folder: Path) -> FileLock:
    """Makes the folder a model's, and gives the lock that its writers hold."""
    check_destination(folder)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _LOCK).touch()
    return FileLock(folder / f"{_LOCK}-held")


def write_folder(folder: Path, description: Mapping[str, Any], fill: Callable[[Path], None]) -> str:
    """`fill` writes the files into the subfolder that it is given. Gives the new version."""
    version = f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{uuid.uuid4().hex[:8]}"
    place = folder / version
    try:
        with claim(folder):
            try:
                place.mkdir()
                fill(place)
                files = {file.name: _synced_checksum(file) for file in sorted(place.iterdir())}
                manifest = {"product": _PRODUCT, "format": FORMAT, "version": version, **description, "files": files}
                (place / MANIFEST).write_text(json.dumps(manifest | {"checksum": _checksum_of(manifest)}, indent=1))
                _synced_checksum(place / MANIFEST)
                _sync_folders(place, folder)
                (place / MANIFEST).replace(folder / MANIFEST)
                _sync_folders(folder)
            finally:
                # The version in use stays, whether that is now the new one or still the old.
                current = current_version(folder)
                for entry in folder.iterdir():
                    if _VERSION.fullmatch(entry.name) and entry.name != current and (current or entry == place):
                        shutil.rmtree(entry, ignore_errors=True)
    except (OSError, SafetensorError, PolarsError) as error:
        raise HoplightError(
            f"Cannot write the model to {folder}: {cause_of(error)}. An earlier model there is unchanged."
        ) from error
    return version


def current_version(folder: Path) -> str | None:
    try:
        return str(_read_manifest(folder)["version"])
    except HoplightError:
        return None


def read_folder(folder: Path) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The manifest, and the checked content of each file."""
    while True:
        manifest = _read_manifest(folder)
        try:
            files = {name: (folder / manifest["version"] / name).read_bytes() for name in manifest["files"]}
            break
        except OSError as error:
            # A save that finishes meanwhile takes the old files away.
            if current_version(folder) == manifest["version"]:
                raise _damaged(folder, f"{Path(error.filename).name} cannot be read ({error.strerror})") from None
    for name, content in files.items():
        if hashlib.sha256(content).hexdigest() != manifest["files"][name]:
            raise _damaged(folder, f"{name} was cut short or altered")
    return manifest, files


def _read_manifest(folder: Path) -> dict[str, Any]:
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
    except OSError:
        raise HoplightError(f"There is no model at {folder}. Make one with: hoplight fit DATA --out {folder}") from None
    except ValueError:
        raise _damaged(folder, f"{MANIFEST} was cut short or altered") from None
    if not isinstance(manifest, dict) or manifest.get("product") != _PRODUCT:
        raise HoplightError(f"{folder} is not a Hoplight model. Give the folder that `hoplight fit --out` wrote.")
    if manifest.get("format") != FORMAT:
        raise HoplightError(
            f"The model at {folder} has format {manifest.get('format')}, and this Hoplight reads format {FORMAT}. "
            "Upgrade Hoplight."
        )
    if manifest.pop("checksum", None) != _checksum_of(manifest):
        raise _damaged(folder, f"{MANIFEST} was altered")
    if not _VERSION.fullmatch(manifest["version"]) or not all(
        re.fullmatch(r"\w+\.\w+", name) for name in manifest["files"]
    ):
        raise _damaged(folder, f"{MANIFEST} names a file outside the model")
    return manifest


def _has_manifest(folder: Path) -> bool:
    try:
        with (folder / MANIFEST).open("rb") as file:
            return _PRODUCT.encode() in file.read(100)
    except OSError:
        return False


def _damaged(folder: Path, cause: str) -> HoplightError:
    return HoplightError(f"The model at {folder} is damaged: {cause}. Restore it from a copy, or fit it again.")


def _checksum_of(manifest: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(manifest, sort_keys=True).encode()).hexdigest()


def _synced_checksum(path: Path) -> str:
    with path.open("r+b") as file:
        os.fsync(file.fileno())
        return hashlib.file_digest(file, "sha256").hexdigest()


def _sync_folders(*folders: Path) -> None:
    # Windows cannot open a folder, and journals its renames.
    for folder in folders if os.name == "posix" else ():
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
