"""Measurements on the models' pages that no command gives. Each prints JSON lines.

SPLIT is a folder with `train/` and `test.parquet`, as `hoplight prepare` writes it.
"""

from pathlib import Path

import numpy as np
import polars as pl
import torch
from cyclopts import App

import hoplight
from benchmarks.figures import show
from hoplight.data.held_out import HeldOut
from hoplight.data.tasks import task_named
from hoplight.ensemble.settings import settings_for
from hoplight.evaluation.evaluators import evaluator_for
from hoplight.features.tokens import tokenize
from hoplight.models.dkn.embedding import Translation, embed
from hoplight.models.dkn.linking import Linker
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
def linker(split: Path):
    """The name matcher against the `mentions` table, over distinct (item, entity) pairs."""
    catalogue = hoplight.Dataset.read(split / "train").catalogue
    tokens = tokenize(catalogue.texts)
    linker = Linker(catalogue, tokens)
    given, found = (
        {
            pair
            for pair in zip(tokens.words.rows, linker.link(catalogue, tokens, use_mentions), strict=True)
            if pair[1] >= 0
        }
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


if __name__ == "__main__":
    app()
