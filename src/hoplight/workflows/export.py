"""A model's answers as Parquet files, for systems that do not run Hoplight."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from hoplight.console import Reporter
from hoplight.errors import HoplightError, cause_of
from hoplight.recommender.recommender import Recommender

_RESULTS_AT_ONCE = 200_000


def export(
    model: Recommender,
    folder: str | os.PathLike[str],
    *,
    k: int = 10,
    where: str | Sequence[str] = (),
    related: bool | None = None,
    quiet: bool = False,
) -> list[Path]:
    """Writes `item_vectors.parquet`, each user's `top_k.parquet` and each item's `related.parquet`, and names them.

    Args:
        model: A fitted model.
        folder: Where to write the files.
        k: The length of each list.
        where: Conditions such as `"genre=Comedy"`.
        related: Whether to write related items. By default, if the model has no users or was fitted for them.
        quiet: Say nothing.
    """
    out, reporter, data = Path(folder), Reporter(quiet), model.data
    # Asking nothing checks the options before any file is touched.
    model.recommend([], k=k, where=where)
    users = data.users.ids.filter(data.events.seen.lengths[: len(data.users)] > 0)
    users = users.filter(~users.is_in(model.metadata.masked_users))
    wants_related = (model.pipeline.task.starts_from_item or not len(users)) if related is None else related
    lists = {
        "top_k": users.alias("user"),
        "related": data.catalogue.items.ids.alias("item").head(len(data.catalogue) if wants_related else 0),
    }
    try:
        out.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=out, prefix=".export-") as scratch:
            drafts = Path(scratch)
            if model.pipeline.item_vectors() is None:
                reporter.say(f"{model.settings.name} has no item vectors.")
            else:
                model.item_vectors().write_parquet(drafts / "item_vectors.parquet")
            for name, askers in lists.items():
                if len(askers):
                    _write_lists(model, askers, k, where, drafts / f"{name}.parquet", reporter)
            written = [draft.replace(out / draft.name) for draft in sorted(drafts.glob("*.parquet"))]
    except OSError as error:
        raise HoplightError(f"Cannot write to {out}: {cause_of(error)}. Choose another folder.") from None
    reporter.say(f"Wrote {', '.join(file.name for file in written)} in {out}.")
    return written


def _write_lists(
    model: Recommender, askers: pl.Series, k: int, where: str | Sequence[str], file: Path, reporter: Reporter
) -> None:
    """In parts, so that memory does not grow with the number of users."""
    step, parts = max(1, _RESULTS_AT_ONCE // k), []
    answer = pl.col("item").alias("related" if askers.name == "item" else "item")
    with reporter.progress(file.name, len(askers)) as advance:
        for start in range(0, len(askers), step):
            ids = askers.slice(start, step)
            lists = model.recommend([{askers.name: one} for one in ids], k=k, where=where)
            parts.append(file.with_suffix(f".{start}"))
            lists.select(ids.gather(lists["query"]), "rank", answer, "score", "source").write_parquet(parts[-1])
            advance(len(ids))
    pl.scan_parquet(parts, glob=False, hive_partitioning=False).sink_parquet(file)
