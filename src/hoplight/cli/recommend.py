"""The commands that put questions to a model."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from hoplight.cli.options import READING, Reading, StorePlace, emit, tell
from hoplight.cli.request import NO_REQUEST, RequestOptions
from hoplight.errors import HoplightError
from hoplight.query import PredictionKind

if TYPE_CHECKING:
    import polars as pl

    from hoplight.recommender.recommender import Recommender

Count = Annotated[int, Parameter(name="-k")]


def recommend(
    model: Path,
    /,
    *,
    request: RequestOptions = NO_REQUEST,
    queries: Path | None = None,
    out: Path | None = None,
    store: StorePlace = None,
    device: str = "cpu",
    approximate: bool = False,
    wording: Path | None = None,
    reading: Reading = READING,
) -> None:
    """Recommend items for a user, a history, a session, a basket or an item.

    Args:
        model: A model folder.
        queries: A table of queries, with a column for any of the options from --user to --exclude.
        out: A .csv, .parquet or .jsonl file to write.
        device: A PyTorch device, such as cuda.
        approximate: Search a very large catalogue by an index. It needs the `ann` extra.
        wording: A TOML file that rewords or translates the reasons.
    """
    from hoplight.tables import check_output
    from hoplight.training.sharing import done_by_first, is_first, is_shared, joined
    from hoplight.workflows.handover import model_from_first, table_from_first

    with joined(device) as own_device:
        if is_shared() and queries is None:
            raise HoplightError("Several processes can only share out --queries. Start one for a single query.")
        asked = None if queries is None else done_by_first(partial(_read, "queries", queries, reading))
        candidates = request.candidates and table_from_first(partial(_read, "candidates", request.candidates, reading))
        fields: Any = asdict(request) | {"candidates": candidates}
        if out is not None:
            done_by_first(lambda: check_output(out))
        loaded = model_from_first(model, own_device, approximate, store=store, wording=wording)
        lists = _shared_out(loaded, asked, fields) if is_shared() else loaded.recommend(asked, **fields)
        if is_first():
            show_lists(lists, out)


def _shared_out(model: "Recommender", queries: "pl.DataFrame | None", fields: Any) -> "pl.DataFrame":
    import polars as pl

    from hoplight.workflows.sharing import answered_in_parts

    parts = answered_in_parts(model, queries, fields, lambda part: model.recommend(part, **fields))
    return pl.concat([lists.with_columns(pl.col("query") + rows.start) for rows, lists in parts] or [pl.DataFrame()])


def contexts(
    model: Path,
    /,
    *,
    item: str,
    most: int = 5,
    k: Count = 5,
    explain: bool = False,
    out: Path | None = None,
    store: StorePlace = None,
) -> None:
    """List an item's main contexts, with the related items under each.

    Args:
        model: A model folder.
        item: The item.
        most: The number of contexts.
        k: The related items under each.
        explain: Say why.
        out: A .csv, .parquet or .jsonl file to write.
    """
    from hoplight.workflows.load import load

    show_lists(load(model, store=store).contexts(item, most, k, explain), out)


def predict(
    model: Path,
    pairs: Path,
    /,
    *,
    kind: PredictionKind | None = None,
    out: Path | None = None,
    store: StorePlace = None,
    device: str = "cpu",
    reading: Reading = READING,
) -> None:
    """Predict a rating, a probability or a score for each pair, and say which it is.

    Args:
        model: A model folder.
        pairs: A table with item, and user or history.
        kind: The kind of figure. By default a rating from a model of ratings, and else the best that it has.
        out: A .csv, .parquet or .jsonl file to write.
        device: A PyTorch device, such as cuda.
    """
    from hoplight.console import Reporter
    from hoplight.tables import check_output
    from hoplight.workflows.load import load

    if out is not None:
        check_output(out)
    recommender = load(model, device, store=store)
    rows = recommender.predict(pairs, reading.options(), kind)
    kind = kind or next(iter(recommender.prediction_kinds))
    Reporter().say(f"Each prediction is a `{kind}`: {recommender.prediction_kinds[kind]}.")
    if fallbacks := rows["source"].str.starts_with("fallback").sum():
        Reporter().say(f"The fallback answered {fallbacks:,} of {len(rows):,} rows, whose user or item is unknown.")
    emit(rows, out)


def show_lists(lists: "pl.DataFrame", out: Path | None) -> None:
    import polars as pl

    from hoplight.console import Reporter

    if len(skipped := lists["skipped"].drop_nulls().explode().drop_nulls().unique(maintain_order=True)):
        more = f" and {len(skipped) - 10:,} more" if len(skipped) > 10 else ""
        Reporter().say(f"Skipped what the model does not know: {', '.join(skipped.head(10))}{more}.")
    if out is not None:
        emit(lists if out.suffix.lower() in (".parquet", ".jsonl") else lists.drop("paths", strict=False), out)
        return
    readable = lists.drop("paths", "skipped", strict=False)
    if "rules" in readable.columns:
        readable = readable.with_columns(pl.col("rules").list.join("; "))
    dull = [
        name
        for name in ("query", "title")
        if name in lists.columns and readable[name].n_unique() == 1 and not readable[name][0]
    ]
    emit(lists.drop("paths", strict=False), None, readable.drop(dull))


def _read(table: str, path: Path, reading: Reading) -> "pl.DataFrame":
    from hoplight.tables import read_table

    frame, report = read_table(table, path, reading.options())
    tell([report], quiet=not report.notes)
    return frame
