"""Files of a job's first process, which the processes of each host map from one copy. Hosts share no file system."""

import shutil
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, TypeAlias

from polars.exceptions import PolarsError
from safetensors import SafetensorError

from hoplight import scratch
from hoplight.data.derived import Derived
from hoplight.data.events import Events
from hoplight.errors import HoplightError
from hoplight.recommender.folder import read_folder, write_folder
from hoplight.recommender.mapped import Content, arrays_in, write_arrays
from hoplight.training.sharing import done_by_first, from_each, from_first, is_shared, json_from_first

Folder: TypeAlias = tuple[dict[str, Any], dict[str, Content]]
"""A manifest, and the content of each file."""
Fill: TypeAlias = Callable[[Path], None]

_BYTES_AT_ONCE = 1 << 24
_INDEXES = "indexes.safetensors"
_OF_ROWS = ("by_owner", "name_codes", "given_kinds", "given_quantities", "_settled", "liked", "converted", "is_target")
FOR_SPLITTING = (*_OF_ROWS, "occasions")
FOR_TRAINING = (*_OF_ROWS, "likes", "histories", "barred", "elapsed", "user_row_counts", "like_counts", "is_new")


def index_once(events: Events, names: tuple[str, ...]) -> None:
    """Of a long log, the first process works out these cached properties, and all of them map its result."""
    if not is_shared() or not scratch.is_long(len(events)):
        return
    if not any(from_each(b"" if vars(events).keys() >= set(names) else b"missing")):
        return

    def described() -> tuple[dict[str, Any], Fill]:
        derived = Derived()
        derived.note([("events", events, names)])
        return {"derived": derived.description}, lambda place: write_arrays(derived.arrays, place / _INDEXES)

    manifest, files = written_by_first(described)
    Derived(manifest["derived"], arrays_in(files[_INDEXES])).restore([("events", events, names)])


def written_by_first(describe: Callable[[], tuple[Mapping[str, Any], Fill]]) -> Folder:
    """In every process, a folder for which the first gives the arguments of `write_folder`. It leaves no trace."""
    place = _new_place()
    with ExitStack() as cleanup:
        done_by_first(lambda: _claim(place, cleanup))
        done_by_first(lambda: _write(place, *describe()))
        return folder_from_first(place)


def folder_from_first(folder: Path) -> Folder:
    """A process that finds the same version in its own `folder` maps that."""
    own = done_by_first(lambda: read_folder(folder))
    manifest = json_from_first(lambda: own and own[0])
    if own is None:
        with suppress(HoplightError):
            own = copy if (copy := read_folder(folder))[0] == manifest else None
    files = None if own is None else own[1]
    if any(from_each(b"missing" if files is None else b"")):
        files = _sent(list(manifest["files"]), files)
    assert files is not None
    return manifest, files


def _sent(names: list[str], files: dict[str, Content] | None) -> dict[str, Content]:
    """On each host, one of the processes that lack the files writes them down as they come."""

    def fill(place: Path) -> None:
        for name in names:
            with (place / name).open("wb") as file:
                file.writelines(_pieces_from_first(b""))

    place = _new_place()
    with ExitStack() as cleanup:
        if files is None and _claim(place, cleanup):
            _write(place, {}, fill)
        else:
            for name in names:
                for _ in _pieces_from_first(b"" if files is None else files[name]):
                    pass
        from_each(b"written")
        files = read_folder(place)[1] if files is None else files
        from_each(b"mapped")
    return files


def _pieces_from_first(content: Content | bytes) -> Iterator[bytes]:
    start = 0
    while piece := from_first(bytes(content[start : start + _BYTES_AT_ONCE])):
        yield piece
        start += len(piece)


def _new_place() -> Path:
    """It has the same name on every host."""
    return scratch.folder() / str(json_from_first(lambda: f"hoplight-{uuid.uuid4().hex}"))


def _claim(place: Path, cleanup: ExitStack) -> bool:
    """Makes the folder, unless another process of this host has."""
    try:
        place.mkdir(mode=0o700)
    except FileExistsError:
        return False
    except OSError as error:
        raise scratch.lack_of_room(error) from None
    cleanup.callback(shutil.rmtree, place, ignore_errors=True)
    return True


def _write(place: Path, description: Mapping[str, Any], fill: Fill) -> None:
    try:
        write_folder(place, description, fill)
    except HoplightError as error:
        if isinstance(error.__cause__, OSError | PolarsError | SafetensorError):
            raise scratch.lack_of_room(error.__cause__) from None
        raise
