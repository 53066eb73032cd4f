"""Times each thing that one model does through Python."""

import itertools

import polars as pl

import hoplight
from benchmarks.figures import cpu_seconds

MOST_TURNS = 3
ENOUGH_SECONDS = 0.3
BATCH = 1000


def least_cpu_seconds(action):
    """Only a quick action has several turns."""
    turns = [cpu_seconds(action)]
    while len(turns) < MOST_TURNS and sum(turns) < ENOUGH_SECONDS:
        turns.append(cpu_seconds(action))
    return min(turns)


def questions_for(model, log):
    """What the model is for: a feed, or a next click or related items from the user's latest."""
    users = log.group_by("user").agg(pl.col("item").tail(5)).sort("user")
    users = users.sample(BATCH, with_replacement=len(users) < BATCH, seed=0)
    if model.task == "next":
        return [{"session": items} for items in users["item"].to_list()]
    if model.task == "related":
        return [{"item": items[-1]} for items in users["item"].to_list()]
    return [{"user": user} for user in users["user"]]


def time_in_python(folder, out, settings, measure=least_cpu_seconds):
    """Fits the model into `out`. Gives the seconds of each step, and the questions that it asked."""
    task = "feed" if settings.name == "auto" else None
    seconds = {}
    seconds["fit"] = measure(
        lambda: hoplight.fit(hoplight.Dataset.read(folder), settings, task=task, quiet=True, out=out)
    )
    log = pl.read_csv(folder / "interactions.csv")
    model = hoplight.load(out)
    questions = questions_for(model, log)
    pairs = log.select("user", pl.col("item").shuffle(seed=0)).sample(BATCH, seed=0)
    news = hoplight.Dataset(pairs.with_columns(session="user", rating=5, time=1_800_000_000))
    new_items = (pl.DataFrame({"item": [f"new{n}"], "title": "t0 w1", "genre": "g0"}) for n in itertools.count())
    model.recommend(questions[:2], explain=True)
    steps = {
        "load, and a list": lambda: hoplight.load(out).recommend(**questions[0]),
        "100 single lists": lambda: [model.recommend(**one) for one in questions[:100]],
        "1,000 lists at once": lambda: model.recommend(questions),
        "10 lists with reasons": lambda: model.recommend(questions[:10], explain=True),
        "1,000 pairs": lambda: model.predict(pairs),
        "update by 1,000 events": lambda: hoplight.update(model, news, quiet=True, force=True),
        "add an item": lambda: model.add_items(next(new_items)),
    }
    return seconds | {step: measure(action) for step, action in steps.items()}, questions
