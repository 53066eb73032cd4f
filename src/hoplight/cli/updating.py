"""The command that teaches a saved model."""

import os
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from hoplight.cli.options import READING, TABLE_FILES, Ids, Reading, TableFiles, read_data, tell
from hoplight.errors import HoplightError

if TYPE_CHECKING:
    from hoplight.recommender.recommender import Recommender

StorePlace = Annotated[str | None, Parameter(env_var="HOPLIGHT_STORE")]


def update(
    model: Path,
    new_data: str | None = None,
    /,
    *,
    store: StorePlace = None,
    forget: Ids = None,
    seed: int = 0,
    device: str = "cpu",
    time_budget: str | None = None,
    quiet: bool = False,
    tables: TableFiles = TABLE_FILES,
    reading: Reading = READING,
) -> None:
    """Teach a model new data, and replace its folder atomically.

    Args:
        model: A model folder.
        new_data: An interactions file, or a folder of files named after the tables. By default, the store's events.
        store: The server's event store: an SQLite file or a Redis URL. By default MODEL.events.sqlite.
        forget: Users whose events to drop.
        seed: The same seed gives the same model.
        device: A PyTorch device, such as cuda.
        time_budget: The most time to train for, such as 90s or 5m.
        quiet: Say nothing.
    """
    from hoplight.console import Reporter
    from hoplight.recommender.recommender import load
    from hoplight.store import default_place, names_a_store, open_store
    from hoplight.workflows import update as workflow

    if new_data is not None and names_a_store(new_data):
        store, new_data = new_data, None
    if store is None and default_place(model).exists():
        store = str(default_place(model))
    has_tables, forget = any(asdict(tables).values()), forget or []
    data = None if new_data is None else read_data(Path(new_data), tables, reading, quiet)
    with _turn(model):
        loaded = load(model, device)
        if data is None and has_tables:
            _add_items(loaded, tables, reading, quiet)
        elif data is None and store is None and not forget:
            raise HoplightError(f"There is no event store at {default_place(model)}. Give new data, or --store.")
        if data is not None and store is not None:
            # Files often hold the same events as the store, so with files only its deletions count.
            with open_store(store) as opened:
                forget, store = forget + opened.deleted(), None
        updated = workflow.update(
            loaded, data, store=store, forget=forget, seed=seed, time_budget=time_budget, quiet=quiet
        )
        updated.save(model)
    Reporter(quiet).say(f"Saved the model in {model}.")


def _turn(model: Path) -> AbstractContextManager[object]:
    """Two updates at once would each start from the same model, and the later would undo the earlier."""
    from filelock import FileLock

    from hoplight.recommender.folder import current_version

    return (
        FileLock(model / ".hoplight-updating")
        if current_version(model) and os.access(model, os.W_OK)
        else nullcontext()
    )


def _add_items(model: "Recommender", tables: TableFiles, reading: Reading, quiet: bool) -> None:
    from hoplight.console import Reporter
    from hoplight.tables import read_table

    if tables.items is None or tables.impressions or tables.pairs:
        raise HoplightError("With no interactions, an update takes --items, and perhaps the graph's tables with it.")
    read = {name: read_table(name, path, reading.options()) for name, path in asdict(tables).items() if path}
    tell((report for _, report in read.values()), quiet)
    before = len(model.data.catalogue)
    model.add_items(**{name: frame for name, (frame, _) in read.items()})
    Reporter(quiet).say(f"Added {len(model.data.catalogue) - before:,} items.")
