"""The measurements behind docs/benchmarks.md that no command gives. Each prints JSON lines.

SPLIT is a folder with `train/` and `test.parquet`, as `hoplight prepare` writes it.
"""

from pathlib import Path

import numpy as np
import polars as pl
import torch
from cyclopts import App

import hoplight
from benchmarks.figures import latencies, show, timed
from hoplight.data.held_out import HeldOut
from hoplight.data.tasks import task_named
from hoplight.ensemble.settings import settings_for
from hoplight.evaluation.evaluators import evaluator_for
from hoplight.features.tokens import tokenize
from hoplight.models.dkn.embedding import Translation, embed
from hoplight.models.dkn.linking import link
from hoplight.models.multisage.contexts import context_type, default_types
from hoplight.models.multisage.walks import walk
from hoplight.training.run import Run

app = App(help=__doc__)


def evaluator_on(test, task, data):
    return evaluator_for(task_named(task), data, HeldOut.encode(data, test))


@app.command
def ablate(split: Path, model: str, task: str, *variants: str):
    """Fits each variant, such as `dim=32;hops=1`, and measures it on the test rows."""
    data = hoplight.Dataset.read(split / "train")
    evaluator = evaluator_on(pl.read_parquet(split / "test.parquet"), task, data)
    for variant in variants:
        settings = settings_for(model, dict(part.split("=") for part in variant.split(";") if part))
        fitted = hoplight.fit(data, settings, task=task, quiet=True)
        show(variant=variant, **evaluator.evaluate(fitted).summary)


@app.command
def latency(model: Path, split: Path, count: int = 2000):
    """One session at a time, in Python."""
    fitted, sessions = hoplight.load(model), pl.read_parquet(split / "test.parquet")["session"].sample(count, seed=0)
    fitted.recommend(session=sessions[0], k=20)
    show(**latencies(lambda own: fitted.recommend(session=own, k=20), sessions.to_list()))


@app.command
def pairs(model: Path, split: Path):
    """Pairs scored in a second, once the items are encoded."""
    fitted, rows = hoplight.load(model), pl.read_parquet(split / "test.parquet").select("user", "item")
    fitted.predict(rows.head(100))
    show(pairs_per_s=len(rows) / timed(lambda: fitted.predict(rows))[1])


@app.command
def update(split: Path, model: str = "srgnn"):
    """A fit on all but the latest 5% of the clicks, and then an update with those."""
    log, test = pl.read_parquet(split / "train/interactions.parquet"), pl.read_parquet(split / "test.parquet")
    is_late = log["session"].is_in(log["session"].tail(len(log) // 20).implode())
    early, fit_seconds = timed(lambda: hoplight.fit(hoplight.Dataset(log.filter(~is_late)), model, quiet=True))
    later, seconds = timed(lambda: hoplight.update(early, hoplight.Dataset(log.filter(is_late)), quiet=True))
    for name, fitted, spent in (("fit on 95%", early, fit_seconds), ("update", later, seconds)):
        show(step=name, seconds=spent, **evaluator_on(test, "next", fitted.data).evaluate(fitted).summary)


@app.command
def linker(split: Path):
    """The name matcher against the `mentions` table, over distinct (item, entity) pairs."""
    catalogue = hoplight.Dataset.read(split / "train").catalogue
    tokens = tokenize(catalogue.texts)
    given, found = (
        {pair for pair in zip(tokens.words.rows, link(catalogue, tokens, use_mentions), strict=True) if pair[1] >= 0}
        for use_mentions in (True, False)
    )
    show(
        given=len(given),
        found=len(found),
        precision=len(given & found) / len(found),
        recall=len(given & found) / len(given),
    )


@app.command
def embeddings(split: Path, dim: int = 32, epochs: int = 5, methods: str = "transe,transh,transr,transd"):
    """Ranks the tails of 2,000 held-out triples among 99 random nodes, where chance gives hits@10 of 0.1."""
    graph, rng = hoplight.Dataset.read(split / "train").catalogue.graph, np.random.default_rng(0)
    triples = graph.triples.filter(pl.col("relation") != graph.relations.look_up(["mentions"])[0])
    held, taught = np.split(rng.permutation(triples.to_numpy().astype(np.int64)), [2000])
    nodes = np.unique(taught[:, [0, 2]])
    tails = np.column_stack([held[:, 2], rng.choice(nodes, (len(held), 99))])
    for method in methods.split(","):
        torch.manual_seed(0)
        network, run = Translation(method, len(graph.nodes), len(graph.relations), dim), Run(rng)
        embed(network, tuple(taught.T.copy()), epochs, run)
        with torch.no_grad():
            distances = network.distances(held[:, 0].repeat(100), held[:, 1].repeat(100), tails.ravel()).view(-1, 100)
        ranks = (distances <= distances[:, :1]).sum(1).numpy()
        epoch = float(np.median([point.seconds for point in run.curve]))
        show(method=method, hits_at_10=float((ranks <= 10).mean()), mrr=float((1 / ranks).mean()), epoch_s=epoch)


@app.command
def walks(split: Path):
    """Steps in a second, with the choice of neighbours and of their contexts included."""
    data = hoplight.Dataset.read(split / "train")
    for name in default_types(data):
        graph = context_type(data, name)
        walk(graph, 10, 1, 1)
        seconds = timed(lambda graph=graph: walk(graph, 10, 100, 2))[1]
        show(contexts=name, million_steps_per_s=int((graph.held_by.lengths > 0).sum()) * 200 / seconds / 1e6)


@app.command
def steering(model: Path, split: Path, attribute: str = "tag", count: int = 2000):
    """For held-out pairs that share a value, recall@10 under one such value, drawn at random."""
    fitted, rng = hoplight.load(model), np.random.default_rng(0)
    values = dict(fitted.data.catalogue.table.select("item", pl.col(attribute).fill_null([])).rows())
    test = pl.read_parquet(split / "test.parquet")
    evaluator = evaluator_on(test, "related", fitted.data)
    known = pl.DataFrame([evaluator.raw_query(row) for row in range(len(evaluator))], infer_schema_length=None)
    test = test.join(known, on="item", maintain_order="left").sample(fraction=1, shuffle=True, seed=0)
    cases = [
        ({"item": item, "exclude": exclude}, related, f"{attribute}={rng.choice(shared)}")
        for item, related, exclude in test.select("item", "related", "exclude").rows()
        if (shared := sorted(set(values[item]) & set(values[related])))
    ][:count]

    def recall(ask):
        return float(np.mean([related in ask(query, context)["item"] for query, related, context in cases]))

    def under(query, context):
        return fitted.recommend(**query, context=context)

    figures = {
        "plain": recall(lambda query, _: fitted.recommend(**query)),
        "filtered": recall(lambda query, context: fitted.recommend(**query, where=context)),
        "under_context": recall(under),
    }
    fitted.pipeline.best_member.settings = fitted.settings.model_copy(update={"context_bonus": 0.0})
    show(cases=len(cases), **figures, without_bonus=recall(under))


if __name__ == "__main__":
    app()
