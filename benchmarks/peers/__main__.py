"""One peer, and our versions of its models, on a generated log: `python -m benchmarks.peers rectools`."""

import tempfile
from pathlib import Path

import cyclopts
import numpy as np

import hoplight
from benchmarks import peers
from benchmarks.figures import show, timed
from benchmarks.logs import generate
from benchmarks.speed import EVENTS, MODELS
from hoplight.cli.process import tune_memory
from hoplight.data.tasks import task_named
from hoplight.ensemble.settings import settings_for
from hoplight.models.registry import create
from hoplight.training.run import Run

TASKS = {
    "recbole": {"ripplenet": "feed", "srgnn": "next"},
    "rectools": {"popular": "feed", "ease": "feed", "itemknn": "feed"},
}


def as_peers_do(folder, name, task):
    """The job that the peers time: one pass at fixed settings, with nothing held out. A first run warms up."""
    is_network = "epochs" in MODELS[name].model_fields
    settings = settings_for(name, {"preset": "paper", "epochs": 1} if is_network else {})
    for _ in range(1 if is_network else 2):
        data, run = hoplight.Dataset.read(folder), Run(np.random.default_rng(0))
        seconds = timed(create(settings, data, task_named(task)).fit, run)[1]
    show(peer="hoplight", model=name, **{"paper_epoch_s": run.curve[0].seconds} if is_network else {"learn_s": seconds})


def main(peer: str, *, events: int = EVENTS):
    tune_memory()
    with tempfile.TemporaryDirectory() as scratch:
        generate(Path(scratch), events)
        for name, task in TASKS[peer].items():
            as_peers_do(Path(scratch), name, task)
        peers.run(peer, Path(scratch))


if __name__ == "__main__":
    cyclopts.run(main)
