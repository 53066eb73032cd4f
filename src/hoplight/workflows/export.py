"""A model's answers as Parquet files, for systems that do not run Hoplight."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import polars as pl

from hoplight.console import Reporter
from hoplight.errors import HoplightError, cause_of
from hoplight.nn.matrices import averages
from hoplight.query import ListOptions
from hoplight.recommender.recommender import Recommender
from hoplight.tables import read_table
from hoplight.training.sharing import done_by_first, is_first, json_from_first
from hoplight.workflows.handover import table_from_first
from hoplight.workflows.sharing import answered_in_parts

_RESULTS_AT_ONCE = 200_000


def export(
    model: Recommender,
    folder: str | os.PathLike[str],
    *,
    related: bool | None = None,
    quiet: bool = False,
    **options: Unpack[ListOptions],
) -> list[Path]:
    """Writes each user's `top_k.parquet`, each item's `related.parquet` and the vectors of both, and names the files.

    Args:
        model: A fitted model.
        folder: Where to write the files.
        related: Whether to write related items. By default, if the model has no users or was fitted for them.
        quiet: Say nothing.
        options: As for `recommend`: `k`, filters, rules, and `explain` for a reason beside each item.
    """
    out = Path(folder)
    reporter = Reporter(quiet)
    if isinstance(candidates := options.get("candidates"), str | os.PathLike):
        options["candidates"] = table_from_first(lambda: read_table("candidates", candidates)[0])
    # Asking nothing checks the options before any file is touched.
    model.recommend([], **options)
    lists = done_by_first(lambda: _askers(model, related)) or {}
    list_count = json_from_first(lambda: len(lists))
    if not is_first():
        # This process answers its share, and the first one writes.
        for _ in range(list_count):
            list(_lists_in_parts(model, None, options))
        return []
    try:
        out.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=out, prefix=".export-") as scratch:
            drafts = Path(scratch)
            if model.pipeline.item_vectors() is None:
                reporter.say(f"{model.settings.name} has no item vectors.")
            else:
                _write_vectors(model, lists.get("top_k", pl.Series(dtype=pl.String)), drafts)
            for name, askers in lists.items():
                _write_lists(model, askers, options, drafts / f"{name}.parquet", reporter)
            written = [draft.replace(out / draft.name) for draft in sorted(drafts.glob("*.parquet"))]
    except OSError as error:
        raise HoplightError(f"Cannot write to {out}: {cause_of(error)}. Choose another folder.") from None
    reporter.say(f"Wrote {', '.join(file.name for file in written)} in {out}.")
    return written


def _askers(model: Recommender, related: bool | None) -> dict[str, pl.Series]:
    """The users or items of each file of lists."""
    users, items = model.known_users(), model.data.catalogue.items.ids
    wants_related = (model.pipeline.task.starts_from_item or not len(users)) if related is None else related
    lists = {"top_k": users.alias("user"), "related": items.alias("item").head(len(items) if wants_related else 0)}
    return {name: askers for name, askers in lists.items() if len(askers)}


def _origin(model: Recommender) -> dict[str, str]:
    """For a file's metadata. A model that has changed since it was saved has no version."""
    version = None if model.provenance.is_changed else model.metadata.version
    return {"hoplight.model": model.settings.name} | ({"hoplight.version": version} if version else {})


def _write_vectors(model: Recommender, users: pl.Series, folder: Path) -> None:
    """A user's vector is the mean of those of the items that they liked."""
    items = model.item_vectors()
    source = pl.lit(model.pipeline.source_of_vectors()).alias("source")
    items.with_columns(source).write_parquet(folder / "item_vectors.parquet", metadata=_origin(model))
    likes = model.data.events.histories.take(model.data.users.encode(users))
    if len(likes.values):
        means = averages(likes, len(items)) @ items["vector"].to_numpy()
        vectors = pl.DataFrame({"user": users, "vector": means.astype(np.float32)}).filter(likes.lengths > 0)
        vectors.with_columns(source).write_parquet(folder / "user_vectors.parquet", metadata=_origin(model))


def _lists_in_parts(model: Recommender, askers: pl.Series | None, options: Any) -> Iterator[tuple[range, pl.DataFrame]]:
    """In parts, so that memory does not grow with the number of users."""

    def answer(part: pl.DataFrame) -> pl.DataFrame:
        ids = part.to_series()
        lists = model.recommend([{ids.name: one} for one in ids], **options)
        answers = lists.rename({"item": "related"}) if ids.name == "item" else lists
        # The title comes after the columns that readers may know by their places.
        return answers.select(ids.gather(lists["query"]), pl.exclude("query", "title", "paths", "skipped"), "title")

    most_rows = max(1, _RESULTS_AT_ONCE // ((options.get("k") or 10) + (options.get("offset") or 0)))
    return answered_in_parts(model, None if askers is None else askers.to_frame(), options, answer, most_rows)


def _write_lists(model: Recommender, askers: pl.Series, options: Any, file: Path, reporter: Reporter) -> None:
    drafts = []
    with reporter.progress(file.name, len(askers)) as advance:
        for part, lists in _lists_in_parts(model, askers, options):
            drafts.append(file.with_suffix(f".{part.start}"))
            lists.write_parquet(drafts[-1])
            advance(len(part))
    pl.scan_parquet(drafts, glob=False, hive_partitioning=False).sink_parquet(file, metadata=_origin(model))
