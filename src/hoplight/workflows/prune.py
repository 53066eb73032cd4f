"""Removing old events from a store, without taking any from a model that has yet to learn it."""

import math
import os
import time
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import polars as pl

from hoplight.console import Reporter
from hoplight.data.policy import DAY
from hoplight.errors import HoplightError
from hoplight.experiments.counting import count_all
from hoplight.experiments.servers import await_lists, served_models
from hoplight.recommender.storage import read_metadata
from hoplight.store import Store, find_store, open_list_log, open_store
from hoplight.store.histories import as_rows
from hoplight.tables import check_output, write_table
from hoplight.tables.people import ATTRIBUTE

_ROWS_AT_ONCE = 100_000


def prune(
    models: Sequence[str | os.PathLike[str]],
    older_than_days: float,
    *,
    archive: str | os.PathLike[str] | None = None,
    store: str | os.PathLike[str] | None = None,
    quiet: bool = False,
) -> int:
    """Removes the older events that these models, and those of the placements, have learned. Counts them."""
    if not models:
        raise HoplightError("Name the model folders that learn from the store.")
    if not 0 <= older_than_days < math.inf:
        raise HoplightError(f"The age must be 0 days or more, not {older_than_days}.")
    if archive is not None:
        check_output(archive)
        if Path(archive).exists():
            raise HoplightError(f"{archive} exists, and may be the only copy of earlier events. Give a new file.")
    place = find_store(Path(models[0]), store)
    if place is None:
        raise HoplightError(f"There is no event store beside {models[0]}. Name the server's with --store.")
    reporter = Reporter(quiet)
    until = max(0, int(time.time_ns() // 1000 - min(older_than_days, 1e6) * DAY))
    with open_store(place) as opened:
        offsets = _offsets(opened, place, [Path(model) for model in models], until)
        laggard = min(offsets, key=lambda folder: offsets[folder])
        if opened.entries(offsets[laggard], until, 1):
            reporter.say(f"Keeping the older events that {laggard} has not learned. Update it from this store first.")
        until = min(until, offsets[laggard])
        if archive is not None:
            _write_archive(opened, until, Path(archive))
        count = opened.prune(until)
    reporter.say(f"Removed {count:,} events.")
    return count


def _offsets(store: Store, place: str, folders: Sequence[Path], served_since: int) -> dict[str, int]:
    """How far each model has learned. Events are credited to lists first, since that needs them too."""
    offsets = {str(folder.resolve()): read_metadata(folder).event_offsets.get(store.identity, 0) for folder in folders}
    log = open_list_log(place)
    if log is None:
        return offsets
    with log:
        await_lists(log, served_since)
        count_all(store, log)
        # A server notes its models every minute.
        served = served_models(log, min(served_since, time.time_ns() // 1000 - DAY))
        # What a server last noted of a folder is out of date if that was updated since.
        return served | offsets


def _write_archive(store: Store, until: int, file: Path) -> None:
    source = store.events(0, until)
    parts = [as_rows(part) for part in iter(lambda: list(islice(source, _ROWS_AT_ONCE)), [])]
    if parts:
        rows = pl.concat(parts, how="diagonal").drop("has_client_time", "origin", "meaning")
        rows = rows.select(column for column in rows if column.count())
        write_table(rows.rename(lambda name: name.removeprefix(ATTRIBUTE), strict=False), file)
        with file.open("rb") as written:
            os.fsync(written.fileno())
