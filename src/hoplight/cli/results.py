"""The commands that read and tidy what a server has stored."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from hoplight.cli.options import StorePlace, emit

if TYPE_CHECKING:
    from hoplight.experiments.results import Results


def results(
    model: Path | None = None,
    /,
    *,
    placement: str | None = None,
    test: str | None = None,
    series: bool = False,
    as_json: Annotated[bool, Parameter(name="--json")] = False,
    lists: Path | None = None,
    store: StorePlace = None,
) -> None:
    """Compare the variants of a placement. A terminal gets a table, and a pipe gets JSON.

    Args:
        model: The served model folder, beside which the store lies. With --store it is not needed.
        placement: Its name. By default each, on a line of its own.
        test: The id of an earlier test.
        series: Also give the results as they stood at each hour or day.
        as_json: Write JSON to a terminal too.
        lists: A .csv, .parquet or .jsonl file for the list log, with a row for each item that was shown.
    """
    from hoplight.tables import check_output, write_table
    from hoplight.workflows import results as workflow

    if lists is not None:
        check_output(lists)
    for one in workflow.results(model, placement, test=test, series=series, store=store):
        if sys.stdout.isatty() and not (as_json or series):
            _show(one)
        else:
            print(json.dumps(one))
    if lists is not None:
        write_table(workflow.listed(model, placement, store=store), lists)


def _show(results: "Results") -> None:
    import polars as pl

    def rate(prefix: str, style: str) -> pl.Series:
        figures = pl.DataFrame(results["variants"]).select(f"{prefix}rate", f"{prefix}low", f"{prefix}high").rows()
        texts = [
            "" if mid is None else f"{mid:{style}} ({low:{style}} to {high:{style}})" for mid, low, high in figures
        ]
        return pl.Series(texts)

    table = pl.DataFrame(results["variants"]).select(
        pl.col("name").alias("variant"),
        "users",
        "requests",
        rate("", ".2%").alias("click rate"),
        rate("conversion_", ".2%").alias("conversion rate"),
        rate("revenue_", ".3g").alias("revenue a request"),
    )
    print(f"{results['placement']}, since {results['since']}")
    emit(table if any(table[:, -1]) else table[:, :-1], None)
    if results["split_mismatch"]:
        print("The users are not split as the shares ask, so no winner is named. See that every host has one file.")
    elif results["winner"] is not None:
        print(f"{results['winner']} wins on {results['goal']}.")
    elif len(table) > 1:
        print(f"No variant is clearly ahead on {results['goal']} yet.")


def prune(
    *models: Path,
    older_than_days: float,
    archive: Path | None = None,
    store: StorePlace = None,
    quiet: bool = False,
) -> None:
    """Remove old events that every model has learned from the server's store.

    Args:
        models: The model folders that learn from the store. Those that placements use need not be named.
        older_than_days: Keep all that arrived in this many days.
        archive: A new .csv, .parquet or .jsonl file for the removed events, which `fit` can read.
        quiet: Say nothing.
    """
    from hoplight.workflows import prune as workflow

    workflow.prune(models, older_than_days, archive=archive, store=store, quiet=quiet)
