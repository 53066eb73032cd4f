"""What the first process of a job reads and hands to the others, whose hosts then need none of the files.

With one process, each function here simply reads.
"""

import json
import os
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, TypeAlias

import polars as pl

from hoplight.console import Reporter
from hoplight.data.dataset import Dataset
from hoplight.errors import HoplightError, cause_of
from hoplight.recommender.folder import read_folder, write_folder
from hoplight.recommender.mapped import Content, table_in, write_table
from hoplight.recommender.recommender import Recommender
from hoplight.recommender.storage import dataset_from, described_data, model_in, tables_of
from hoplight.recommender.wording import Wording, WordingSource
from hoplight.store import find_store, open_store
from hoplight.store.changes import Backlog
from hoplight.store.contract import Deletions
from hoplight.training.sharing import done_by_first, is_first, is_shared, json_from_first, read_by_first
from hoplight.workflows.load import load

_Folder: TypeAlias = tuple[dict[str, Any], dict[str, Content]]
"""A manifest, and the content of each file."""


def table_from_first(read: Callable[[], pl.DataFrame]) -> pl.DataFrame:
    return read_by_first(read, lambda table: table.write_ipc(None).getvalue(), pl.read_ipc)


def dataset_from_first(read: Callable[[], Dataset]) -> Dataset:
    """The others get what a fit needs, already numbered. On the first one's host they map one temporary copy of it."""
    if not is_shared():
        return read()
    data = done_by_first(read)
    with ExitStack() as cleanup:
        name = json_from_first(lambda: data and _written_to_temporary_folder(data, cleanup))
        manifest, files = _folder_from_first(Path(tempfile.gettempdir(), name))
    if data is not None:
        return data
    tables = {Path(name).stem: table_in(content) for name, content in files.items()}
    listed = tables["listed"]["listed"].to_numpy() if "listed" in tables else None
    return dataset_from(tables, {}, manifest["data"]).replaced(listed=listed)


def _written_to_temporary_folder(data: Dataset, cleanup: ExitStack) -> str:
    """Gives the folder's name."""
    tables = tables_of(data)
    # Only an update reads the events' own ids.
    tables["events"] = tables["events"].select(pl.exclude(pl.String))
    if data.listed is not None:
        tables["listed"] = pl.DataFrame({"listed": data.listed})

    def fill(place: Path) -> None:
        for name, table in tables.items():
            write_table(table, place / f"{name}.arrow")

    try:
        scratch = tempfile.TemporaryDirectory(prefix="hoplight-", ignore_cleanup_errors=True)
        folder = Path(cleanup.enter_context(scratch))
        write_folder(folder, {"data": described_data(data)}, fill)
    except (OSError, HoplightError) as error:
        cause = error.__cause__ if isinstance(error.__cause__, Exception) else error
        raise HoplightError(
            f"Cannot write a temporary copy of the data for the other processes: {cause_of(cause)}. "
            "Set TMPDIR to a folder with room for it."
        ) from None
    return folder.name


def model_from_first(
    folder: Path,
    device: str,
    approximate: bool = False,
    *,
    store: str | os.PathLike[str] | None = None,
    wording: WordingSource | None = None,
) -> Recommender:
    """`load`, with the first process's model, store and wording."""
    if not is_shared():
        return load(folder, device, approximate, store=store, wording=wording)
    pipeline, metadata = model_in(*_folder_from_first(folder), device)
    templates = json_from_first(lambda: Wording.read(wording).custom)
    model = Recommender(replace(pipeline, approximate=approximate), metadata, wording=Wording(templates))

    def read_backlog() -> dict[str, Any] | None:
        if (place := find_store(folder, store)) is None:
            return None
        with open_store(place) as opened:
            return asdict(Backlog.read(opened, model))

    if fields := json_from_first(read_backlog):
        backlog = Backlog(**fields | {"deletions": Deletions(**fields["deletions"])})
        for problem in backlog.apply_to(model):
            Reporter(quiet=not is_first()).say(problem)
    return model


def _folder_from_first(folder: Path) -> _Folder:
    """A process that finds the same version in its own `folder` maps that, so that those of one host share memory."""
    from hoplight.training import distributed

    own = done_by_first(lambda: read_folder(folder))
    manifest = json.loads(distributed.from_first(json.dumps(own and own[0]).encode()))
    own = own or _copy_in(folder, manifest)
    files = {} if own is None else own[1]
    if any(distributed.from_each(b"missing" if own is None else b"")):
        for name in manifest["files"]:
            sent = distributed.content_from(0, files.get(name, bytearray()))
            files.setdefault(name, sent)
    return manifest, files


def _copy_in(folder: Path, manifest: dict[str, Any]) -> _Folder | None:
    with suppress(HoplightError):
        if (copy := read_folder(folder))[0] == manifest:
            return copy
    return None
