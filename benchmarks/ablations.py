"""What a setting is worth: variants of one model, each set against the first, with an interval paired over users.

It cuts its own test from the data that it is given, so a benchmark's test rows stay out of it.
"""

import time
from pathlib import Path

import numpy as np
from cyclopts import App

import hoplight
from benchmarks.figures import show
from hoplight.data.held_out import HeldOut
from hoplight.data.tasks import task_named
from hoplight.ensemble.settings import settings_for
from hoplight.evaluation.evaluators import evaluator_for
from hoplight.evaluation.intervals import intervals_for

NEW_SHARE = 0.15
MOST_QUERIES = 5000

app = App(help=__doc__)


def on_held_out_rows(data, task):
    split = task.split.for_validation(data, seed=0, most_queries=MOST_QUERIES)
    return evaluator_for(task, split.train, split.test)


def on_new_items(data, task):
    """Some items lose all their events, and are ranked among themselves."""
    events = data.events
    liked = np.flatnonzero(events.like_counts)
    hidden = np.sort(np.random.default_rng(0).permutation(liked)[: int(NEW_SHARE * len(liked))])
    is_held = np.isin(events.ints("item"), hidden)
    test = HeldOut.of_events(events, is_held, data.users, data.catalogue.items)
    return evaluator_for(task, data.with_events(~is_held), test, candidates=hidden)


def compare(evaluator, models):
    """`models` gives each label with its fitted model."""
    intervals = intervals_for(evaluator, seed=0)
    first = None
    started = time.process_time()
    for label, model in models:
        estimate = intervals.overall(evaluator.evaluate(model))[evaluator.headline]
        first = first or estimate
        loss, low, high = (first - estimate).interval()
        figures = {evaluator.headline: estimate.value, "behind_first": loss, "low": low, "high": high}
        show(variant=label, **figures, cpu_s=time.process_time() - started)
        started = time.process_time()


def fitted(evaluator, variant):
    name, *options = variant.split(";")
    settings = settings_for(name, dict(option.split("=") for option in options))
    return hoplight.fit(evaluator.train, settings, task=evaluator.task.name, quiet=True)


@app.default
def ablate(data: Path, task: str, *variants: str, new_items: bool = False):
    """Fits each variant, such as `ripplenet` or `ripplenet;hops=1;dim=32`."""
    evaluator = (on_new_items if new_items else on_held_out_rows)(hoplight.Dataset.read(data), task_named(task))
    compare(evaluator, ((variant, fitted(evaluator, variant)) for variant in variants))


if __name__ == "__main__":
    app()
