"""Times every model and feature on generated logs, through Python, the command line and the server, and then the peers.

It prints JSON lines. Networks train for one epoch.
"""

import subprocess
import sys
import tempfile
from itertools import cycle
from pathlib import Path

import cyclopts
import numpy as np
import uvloop

import hoplight
from benchmarks import peers, server
from benchmarks.figures import apart, latencies, peak_gb, show, timed
from benchmarks.logs import generate
from hoplight.cli.process import tune_memory
from hoplight.data.tasks import task_named
from hoplight.ensemble.members import obstacle_to
from hoplight.ensemble.settings import all_models, settings_for
from hoplight.models.registry import create
from hoplight.training.run import Run

MODELS = all_models()
BESIDE_PEERS = {"popular": "feed", "ease": "feed", "itemknn": "feed", "ripplenet": "feed", "srgnn": "next"}


def command(*arguments):
    words = [sys.executable, "-m", "hoplight", *map(str, arguments)]
    return timed(subprocess.run, words, check=True, capture_output=True)[1]


def for_one_epoch(name):
    return settings_for(name, {"epochs": 1} if "epochs" in MODELS[name].model_fields else {})


def question_for(model, user):
    """What the model is for: a feed, or a next click or related items from the user's likes."""
    likes = model.data.events.histories[model.data.users.look_up([user])[0]][-5:]
    items = model.data.catalogue.items.decode(likes).to_list()
    if not items or model.task not in ("next", "related"):
        return {"user": user}
    return {"session": items} if model.task == "next" else {"item": items[-1]}


def in_python(folder, settings):
    tune_memory()
    figures, task = {"model": settings.name}, "feed" if settings.name == "auto" else None
    data, figures["read_s"] = timed(hoplight.Dataset.read, folder)
    figures["fit_s"] = timed(hoplight.fit, data, settings, task=task, quiet=True, out=folder / "model")[1]
    model, figures["load_s"] = timed(hoplight.load, folder / "model")
    users = data.users.ids.sample(1000, seed=0)
    questions = [question_for(model, user) for user in users]
    figures["first_list_s"] = timed(model.recommend, questions[:10])[1]
    figures |= latencies(lambda question: model.recommend(**question), questions[:300])
    lists, figures["1000_lists_s"] = timed(model.recommend, questions)
    figures["20_explained_s"] = timed(model.recommend, questions[:20], explain=True)[1]
    pairs = lists.select(user=users.gather(lists["query"]), item="item")
    figures["10000_pairs_s"] = timed(model.predict, pairs)[1]
    news = hoplight.Dataset(pairs.head(1000).with_columns(session="user", rating=5, time=1_800_000_000))
    figures["update_1000_s"] = timed(hoplight.update, model, news, quiet=True)[1]
    show(**figures, peak_gb=peak_gb())

    with server.started(folder / "model", []) as (process, port):
        requests = cycle([server.request("/v1/recommend", question) for question in questions])
        for connections in (1, 32):
            show(model=settings.name, via="http", **uvloop.run(server.load(process, port, requests, connections, 1)))
    show(model=settings.name, via="command", recommend_s=command("recommend", folder / "model", "--user", users[0]))


def as_peers_do(folder, name):
    """The job that the peers time: one pass at fixed settings, with nothing held out. A first run warms up."""
    tune_memory()
    is_network = "epochs" in MODELS[name].model_fields
    settings = settings_for(name, {"preset": "paper", "epochs": 1} if is_network else {})
    for _ in range(1 if is_network else 2):
        data, run = hoplight.Dataset.read(folder), Run(np.random.default_rng(0))
        seconds = timed(create(settings, data, task_named(BESIDE_PEERS[name])).fit, run)[1]
    show(model=name, **{"paper_epoch_s": run.curve[0].seconds} if is_network else {"learn_s": seconds})


def main(
    *, events: tuple[int, ...] = (50_000, 200_000), model: tuple[str, ...] = tuple(MODELS), with_peers: bool = True
):
    show(via="command", help_s=min(command("--help") for _ in range(3)))
    for size in events:
        with tempfile.TemporaryDirectory() as scratch:
            generate(folder := Path(scratch), size)
            data = hoplight.Dataset.read(folder)
            evaluation = command("evaluate", folder, "--model", "itemknn", "--report", folder / "report.html")
            show(events=size, via="command", inspect_s=command("inspect", folder), evaluate_s=evaluation)
            for name in model:
                settings = for_one_epoch(name)
                if obstacle := obstacle_to(settings, data):
                    show(model=name, refused=obstacle)
                    continue
                apart(in_python, folder, settings)
                if with_peers and name in BESIDE_PEERS:
                    apart(as_peers_do, folder, name)
            for peer in peers.REQUIREMENTS if with_peers else ():
                peers.run(peer, folder)


if __name__ == "__main__":
    cyclopts.run(main)
