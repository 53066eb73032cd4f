"""What the first process of a job reads and hands to the others, whose hosts then need none of the files.

With one process, each function here simply reads.
"""

import os
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, cast

import polars as pl

from hoplight.console import Reporter
from hoplight.data.dataset import Dataset
from hoplight.recommender.mapped import table_in, write_table
from hoplight.recommender.recommender import Recommender
from hoplight.recommender.storage import dataset_from, described_data, model_in, tables_of
from hoplight.recommender.wording import Wording, WordingSource
from hoplight.store import find_store, open_store
from hoplight.store.changes import Backlog
from hoplight.store.contract import Deletions
from hoplight.training.sharing import done_by_first, is_first, is_shared, json_from_first, read_by_first
from hoplight.workflows.host_files import Fill, folder_from_first, written_by_first
from hoplight.workflows.load import load


def table_from_first(read: Callable[[], pl.DataFrame]) -> pl.DataFrame:
    return read_by_first(read, lambda table: table.write_ipc(None).getvalue(), pl.read_ipc)


def dataset_from_first(read: Callable[[], Dataset]) -> Dataset:
    """The others get what a fit needs, already numbered. The processes of each host map one copy of it."""
    if not is_shared():
        return read()
    data = done_by_first(read)
    manifest, files = written_by_first(lambda: _described(cast(Dataset, data)))
    tables = {Path(name).stem: table_in(content) for name, content in files.items()}
    if data is not None:
        data.events = replace(data.events, rows=data.events.rows.with_columns(tables["events"]))
        return data
    listed = tables["listed"]["listed"].to_numpy() if "listed" in tables else None
    return dataset_from(tables, {}, manifest["data"]).replaced(listed=listed)


def _described(data: Dataset) -> tuple[dict[str, Any], Fill]:
    tables = tables_of(data)
    # Only an update reads the events' own ids.
    tables["events"] = tables["events"].select(pl.exclude(pl.String))
    if data.listed is not None:
        tables["listed"] = pl.DataFrame({"listed": data.listed})

    def fill(place: Path) -> None:
        for name, table in tables.items():
            write_table(table, place / f"{name}.arrow")

    return {"data": described_data(data)}, fill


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
    pipeline, metadata = model_in(*folder_from_first(folder), device)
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
