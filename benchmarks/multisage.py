"""What MultiSage's contexts and walks add: the tables on its page.

SPLIT is a folder with `train/` and `test.parquet`, as `hoplight prepare` writes it. The test rows are pairs.
"""

from pathlib import Path

import numpy as np
import polars as pl
from cyclopts import App

import hoplight
from benchmarks.figures import show
from benchmarks.paired import show_differences, with_settings
from hoplight.ensemble.settings import settings_for
from hoplight.evaluation.resampling import Resampler
from hoplight.models.multisage.network import PathAttention

app = App(help=__doc__)


def questions(split):
    """Each test pair from both ends, with the query's known pairs, which its list leaves out."""
    test, known = (
        pl.concat([pairs, pairs.select(item="related", related="item")]).unique().sort("item", "related")
        for pairs in map(pl.read_parquet, (split / "test.parquet", split / "train/pairs.parquet"))
    )
    excluded = known.group_by("item").agg(exclude="related")
    return test.join(excluded, "item", "left", maintain_order="left").with_columns(pl.col("exclude").fill_null([]))


def hits_of(fitted, cases, *fields, **options):
    """1 for each case whose answer is among the first ten."""
    queries = cases.select("item", "exclude", *fields)
    lists = fitted.recommend(queries, **options).select("query", related="item", is_hit=1.0)
    answers = cases.select("related", query=pl.int_range(pl.len()))
    return answers.join(lists, ["query", "related"], "left", maintain_order="left")["is_hit"].fill_null(0)


def recall(hits, cases):
    """The queries' items are resampled."""
    items = np.unique(cases["item"], return_inverse=True)[1]
    return Resampler(items.max() + 1, seed=0).mean(hits.to_numpy(), items)


def with_untrained_attention(fitted):
    copy = fitted.copy()
    network = copy.pipeline.best_member.network
    network.path_attention = PathAttention(len(network.views))
    return copy


@app.command
def context(split: Path, model: Path, attribute: str = "tag", least: int = 50, count: int = 20_000):
    """Pairs that share a value of LEAST items or more, asked about under each such value. The filter comes first."""
    fitted = hoplight.load(model)
    values = fitted.data.catalogue.table.select("item", value=attribute).explode("value").drop_nulls()
    values = values.filter(pl.len().over("value") >= least)
    cases = questions(split).join(values, "item").join(values.rename({"item": "related"}), ["related", "value"])
    cases = cases.sort("item", "related", "value").sample(min(count, len(cases)), seed=0).sort("value", "item")
    cases = cases.with_columns(context=f"{attribute}=" + pl.col("value"))
    show(cases=len(cases))
    hits = {
        "filter": pl.concat(hits_of(fitted, alike, where=alike["context"][0]) for alike in cases.partition_by("value")),
        "context": hits_of(fitted, cases, "context"),
        "context, untrained attention": hits_of(with_untrained_attention(fitted), cases, "context"),
        "plain": hits_of(fitted, cases),
    }
    show_differences({name: recall(each, cases) for name, each in hits.items()})


@app.command
def related(split: Path, model: Path, *variants: str):
    """The plain query of MODEL, of the same without its walks' visits, and of variants such as `variant=plain`."""
    fitted = hoplight.load(model)
    cases = questions(split)
    hits = {"model": hits_of(fitted, cases), "no visits": hits_of(with_settings(fitted, walk_weight=0.0), cases)}
    for variant in variants:
        settings = settings_for("multisage", dict(part.split("=") for part in variant.split(";")))
        hits[variant] = hits_of(hoplight.fit(fitted.data, settings, quiet=True), cases)
    show_differences({name: recall(each, cases) for name, each in hits.items()})


if __name__ == "__main__":
    app()
