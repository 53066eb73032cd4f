"""Fits one epoch on a very large generated log, and then times its queries and checks their lists."""

import math
import tempfile
import time
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import cyclopts
import numpy as np

import hoplight
from benchmarks.figures import apart, latencies, peak_gb, show, timed
from benchmarks.logs import generate
from benchmarks.speed import for_one_epoch, question_for
from hoplight.cli.process import tune_memory
from hoplight.console import Reporter
from hoplight.nn.top_k import select
from hoplight.recommender.requests import columns_of, encode
from hoplight.training.run import Run
from hoplight.workflows.choices import choose
from hoplight.workflows.learn import learn


class StepCounter(Reporter):
    """Tells how long each epoch took, or would have taken if the budget had not cut it short."""

    @contextmanager
    def progress(self, title, total):
        steps, started = [], time.perf_counter()
        yield steps.append
        whole = (time.perf_counter() - started) / max(1, len(steps)) * total
        show(stage=title, steps=total, steps_taken=len(steps), epoch_s=whole)


def fit(folder, name, budget):
    tune_memory()
    data, read_seconds = timed(hoplight.Dataset.read, folder)
    settings, task = choose(data, for_one_epoch(name), None)
    model, seconds = timed(
        learn, data, settings, task, Run(np.random.default_rng(0), StepCounter(True), time.monotonic() + budget)
    )
    model.save(folder / "models" / name)
    show(model=name, events=len(data.events), read_s=read_seconds, fit_s=seconds, peak_gb=peak_gb())


def exact_list(model, question):
    """From the model's own score for every item."""
    queries, _ = encode(columns_of([question]), 1, model.data)
    everything = model.data.catalogue.everything
    scores = model.pipeline.ensemble_for(queries.task).score(queries, everything)
    best = select(scores, everything, queries.excluded, everything.size, 10)[0][0]
    return set(model.data.catalogue.items.decode(best))


def ask(folder, name, checked):
    tune_memory()
    model, seconds = timed(hoplight.load, folder / "models" / name)
    questions = [question_for(model, user) for user in model.data.users.ids.sample(500, seed=0)]
    questions = [question for question in questions if model.recommend(**question)["source"][0] == name]
    truths = [exact_list(model, question) for question in questions[:checked]]
    for approximate in (False, True)[: 1 + (name in ("srgnn", "multisage"))]:
        model.pipeline = replace(model.pipeline, approximate=approximate)
        figures = {"first_list_s": timed(model.recommend, questions[:1])[1]}
        figures |= latencies(lambda question: model.recommend(**question), questions)
        lists, batch_seconds = timed(model.recommend, questions)
        recall = np.mean([len(truth & set(lists.filter(query=row)["item"])) / 10 for row, truth in enumerate(truths)])
        figures |= {"batch_ms_each": batch_seconds * 1e3 / len(questions), "recall": float(recall)}
        show(model=name, approximate=approximate, load_s=seconds, **figures, peak_gb=peak_gb())


def main(
    *,
    events: int = 20_000_000,
    model: tuple[str, ...] = ("ripplenet", "srgnn", "multisage", "dkn"),
    budget: float = math.inf,
    checked: int = 50,
):
    """`budget` is each fit's seconds of training. `checked` lists are compared with the exact ones."""
    with tempfile.TemporaryDirectory() as scratch:
        apart(generate, Path(scratch), events)
        for name in model:
            apart(fit, Path(scratch), name, budget)
            apart(ask, Path(scratch), name, checked)


if __name__ == "__main__":
    cyclopts.run(main)
