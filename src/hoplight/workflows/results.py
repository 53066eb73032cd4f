"""Reading a site's results and its list log, with or without a server running."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from hoplight.errors import HoplightError
from hoplight.experiments.counting import count_all
from hoplight.experiments.results import Results, read_results
from hoplight.experiments.servers import await_lists
from hoplight.experiments.showings import showings
from hoplight.experiments.tallies import read_totals
from hoplight.store import find_store, open_list_log, open_store
from hoplight.store.list_log import ListLog

Place = str | os.PathLike[str]


def results(
    model: Place | None = None,
    placement: str | None = None,
    *,
    test: str | None = None,
    series: bool = False,
    store: Place | None = None,
) -> list[Results]:
    """The results of one placement, or of each.

    Args:
        model: The served model folder, beside which the store lies.
        placement: Its name.
        test: The id of an earlier test.
        series: Also give the results as they stood at each hour or day.
        store: The server's store, if it lies elsewhere.
    """
    with _counted_log(model, store) as log:
        designs = [totals.design for totals in read_totals(log).values()]
        names = sorted({one.placement for one in designs if one.id == test} or {one.placement for one in designs})
        return [read_results(log, name, test, series) for name in (names if placement is None else [placement])]


def listed(model: Place | None = None, placement: str | None = None, *, store: Place | None = None) -> pl.DataFrame:
    """A row for each item that was shown, with its position, its chance of being there, and what became of it."""
    is_wanted = pl.lit(True) if placement is None else pl.col("placement") == placement
    with _counted_log(model, store) as log:
        return pl.concat(part.filter(is_wanted) for part in showings(log))


@contextmanager
def _counted_log(model: Place | None, store: Place | None) -> Iterator[ListLog]:
    place = find_store(None if model is None else Path(model), store)
    if place is None:
        raise HoplightError("There is no store to read. Name the model folder that is served, or give --store.")
    with open_store(place) as events:
        log = open_list_log(place)
        if log is None:
            raise HoplightError("No placement has been served from this store. Serve with --config site.toml.")
        with log:
            await_lists(log, log.now())
            count_all(events, log)
            yield log
