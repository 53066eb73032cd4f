"""The same work by Hoplight and by a peer. FIT is the folder of a finished job that fitted on SPLIT."""

import json
import os
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from cyclopts import App

import hoplight
from benchmarks.figures import RECORD, apart, cpu_seconds, hoplight_command, median_cpu_seconds, show, timed
from benchmarks.logs import generate
from benchmarks.peers import run_in
from benchmarks.results import ONE_THREAD
from hoplight.cli.process import tune_memory
from hoplight.data.tasks import task_named
from hoplight.models.registry import create
from hoplight.training.run import Run

TIMED_QUERIES = 200
FIT_TURNS = 5
RANKING_TURNS = 3

app = App(help=__doc__)


def compare(work, peer, our_seconds, their_seconds):
    show(work=work, peer=peer, ours=our_seconds, theirs=their_seconds)


def whole_fit(fit):
    return json.loads((fit / RECORD).read_text())["cpu_s"]


def clock_seconds(action, *arguments):
    return timed(action, *arguments)[1]


def srgnn_seconds(split, folder, seconds):
    """Of ranking the test sessions by the command line, and of one query in Python."""
    sessions = pl.read_parquet(split / "test.parquet").select("session")
    with tempfile.TemporaryDirectory() as scratch:
        sessions.write_parquet(queries := Path(scratch, "queries.parquet"))
        options = ("--queries", queries, "-k", 20, "--out", Path(scratch, "lists.parquet"))
        ranking = np.median([seconds(hoplight_command, "recommend", folder, *options) for _ in range(RANKING_TURNS)])
    model = hoplight.load(folder)
    asked = sessions["session"].sample(TIMED_QUERIES, seed=0).to_list()
    query = np.median([seconds(lambda session: model.recommend(session=session, k=20), one) for one in asked])
    return float(ranking), float(query)


@app.command
def srgnn(split: Path, fit: Path):
    (theirs,) = run_in("recbole", "benchmarks.peers.recbole_speed", "srgnn", split.resolve())
    ranking, query = srgnn_seconds(split, fit / "model", cpu_seconds)
    compare("SR-GNN on Diginetica: our whole `fit`, their one epoch", "RecBole", whole_fit(fit), theirs["epoch"])
    compare("Its test sessions: our whole `recommend`, their scoring alone", "RecBole", ranking, theirs["ranking"])
    compare("One of its queries, in Python", "RecBole", query, theirs["query"])


@app.command
def srgnn_on_every_core(split: Path):
    """By the clock, so nothing else may run."""
    for name in ONE_THREAD:
        os.environ.pop(name, None)
    apart(srgnn_by_the_clock, split)


def srgnn_by_the_clock(split):
    (theirs,) = run_in("recbole", "benchmarks.peers.recbole_speed", "srgnn-by-the-clock", split.resolve())
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "model")
        fit = clock_seconds(hoplight_command, "fit", split / "train", "--model", "srgnn", "--seed", 0, "--out", folder)
        ranking, query = srgnn_seconds(split, folder, clock_seconds)
    compare("On every core, by the clock: that `fit`", "RecBole", fit, theirs["epoch"])
    compare("On every core, by the clock: those test sessions", "RecBole", ranking, theirs["ranking"])
    compare("On every core, by the clock: that query", "RecBole", query, theirs["query"])


@app.command
def ripplenet(split: Path, fit: Path):
    (theirs,) = run_in("recbole", "benchmarks.peers.recbole_speed", "ripplenet", split.resolve())
    work = "RippleNet on the ML-100K feed: our whole `fit`, their one epoch"
    compare(work, "RecBole", whole_fit(fit), theirs["epoch"])


@app.command
def sasrec(split: Path, fit: Path):
    (theirs,) = run_in("rectools", "benchmarks.peers.rectools_speed", "sasrec", split.resolve())
    compare("SASRec on Amazon Beauty: our whole `fit`, their one epoch", "RecTools", whole_fit(fit), theirs["epoch"])


def one_pass_of_popular(log):
    """As RecTools fits: at fixed settings, with nothing held out. A new `Dataset` has worked nothing out yet."""
    data = hoplight.Dataset.read(log)
    return cpu_seconds(lambda: create(hoplight.Popular(), data, task_named("feed")).fit(Run(np.random.default_rng(0))))


@app.command
def baselines(*, events: int = 200_000):
    with tempfile.TemporaryDirectory() as scratch:
        log = Path(scratch)
        generate(log, events)
        (theirs,) = run_in("rectools", "benchmarks.peers.rectools_speed", "baselines", log)
        popular_fit = min(one_pass_of_popular(log) for _ in range(FIT_TURNS))
        model = hoplight.fit(hoplight.Dataset.read(log), "itemknn", task="feed", quiet=True)
    users = model.known_users().sample(TIMED_QUERIES, seed=0).to_list()
    one_list = median_cpu_seconds(lambda user: model.recommend(user=user), users)
    compare(f"One `itemknn` list, on {events:,} generated events", "implicit", one_list, theirs["itemknn_list"])
    compare("One pass of `popular`'s fit, on the same", "RecTools", popular_fit, theirs["popular_fit"])


if __name__ == "__main__":
    tune_memory()
    app()
