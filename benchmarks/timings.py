"""Times one model through Python. It keeps to the public interface, so that it runs on any revision's package."""

import json
import math
import resource
import sys
import time
from pathlib import Path

import polars as pl

import hoplight
from benchmarks.figures import peak_gb, show
from hoplight.cli.process import tune_memory

MOST_TURNS = 5
ENOUGH_SECONDS = 1.0
SINGLE_LISTS = 100


def cpu_seconds():
    """Of this process, and of those that it has waited for."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def least_time(action):
    """The action's result, and its least clock and CPU seconds. Only a quick action has several turns."""
    least = {"s": math.inf, "cpu_s": math.inf}
    first_started = time.perf_counter()
    for _ in range(MOST_TURNS):
        started = time.perf_counter()
        cpu_started = cpu_seconds()
        result = action()
        least["s"] = min(least["s"], time.perf_counter() - started)
        least["cpu_s"] = min(least["cpu_s"], cpu_seconds() - cpu_started)
        if time.perf_counter() - first_started > ENOUGH_SECONDS:
            break
    return result, least


def questions_for(model, log):
    """What the model is for, from up to 1,000 users: a feed, or a next click or related items from their latest."""
    users = log.group_by("user").agg(pl.col("item").tail(5)).sort("user")
    users = users.sample(min(1000, len(users)), seed=0)
    if model.task == "next":
        return [{"session": items} for items in users["item"].to_list()]
    if model.task == "related":
        return [{"item": items[-1]} for items in users["item"].to_list()]
    return [{"user": user} for user in users["user"]]


def use_every_feature(folder, out, settings, run):
    """`run` takes each step's name and action, and gives the action's result."""
    log = pl.read_csv(folder / "interactions.csv")
    data = run("read", lambda: hoplight.Dataset.read(folder))
    task = "feed" if settings.name == "auto" else None
    run("fit", lambda: hoplight.fit(data, settings, task=task, quiet=True, out=out))
    model = run("load", lambda: hoplight.load(out))
    questions = questions_for(model, log)
    run("load and first list", lambda: hoplight.load(out).recommend(**questions[0]))
    model.recommend(questions[:10], explain=True)
    run(f"{SINGLE_LISTS} single lists", lambda: [model.recommend(**one) for one in questions[:SINGLE_LISTS]])
    run("1,000 lists", lambda: model.recommend(questions))
    run("20 explained", lambda: model.recommend(questions[:20], explain=True))
    pairs = log.select("user", pl.col("item").shuffle(seed=0)).sample(min(10_000, len(log)), seed=0)
    run("10,000 pairs", lambda: model.predict(pairs))
    news = hoplight.Dataset(pairs.head(1000).with_columns(session="user", rating=5, time=1_800_000_000))
    run("update by 1,000", lambda: hoplight.update(model, news, quiet=True))
    return questions


def main(folder, small_folder, out, class_name):
    """A first pass over a small log leaves imports and compiling out of the times."""
    if not hasattr(hoplight, class_name):
        return
    tune_memory()
    kind = getattr(hoplight, class_name)
    settings = kind(epochs=1) if "epochs" in kind.model_fields else kind()

    def measured(step, action):
        result, seconds = least_time(action)
        show(step=step, **seconds, peak_gb=peak_gb())
        return result

    use_every_feature(small_folder, out / "small", settings, lambda _, action: action())
    (out / "questions.json").write_text(json.dumps(use_every_feature(folder, out / "model", settings, measured)))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:4]), sys.argv[4])
