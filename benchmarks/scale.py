"""Fits a model for feeds on a very large generated log, beside the baselines, and then loads it and times its lists.

The log's signal is each user's topic. A network alone trains for one epoch.
"""

import tempfile
import time
from pathlib import Path

import cyclopts

import hoplight
from benchmarks.figures import apart, latencies, peak_gb, show, timed
from benchmarks.logs import generate
from hoplight.cli.process import tune_memory
from hoplight.ensemble.settings import all_models, settings_for

ASKED_USERS = 1000


def generate_once(log, events):
    """An interrupted run leaves no folder of this name."""
    if not log.exists():
        unfinished = log.with_suffix(".unfinished")
        unfinished.mkdir(parents=True, exist_ok=True)
        generate(unfinished, events)
        unfinished.rename(log)


def fit(log, out, name):
    tune_memory()
    settings = settings_for(name, {"epochs": 1} if "epochs" in all_models()[name].model_fields else {})
    started = time.perf_counter()
    data = hoplight.Dataset.read(log)
    model = hoplight.fit(data, settings, task="feed", out=out)
    seconds = {"fit_s": time.perf_counter() - started, "fit_cpu_s": time.process_time()}
    show(events=len(data.events), items=len(data.catalogue), **seconds, peak_gb=peak_gb())
    for row in model.validation.iter_rows(named=True):
        show(model=row["model"], ndcg=row["ndcg@10"], of_first_likes=row.get("ndcg@10 of discoveries"))


def ask(out):
    tune_memory()
    model, load_seconds = timed(hoplight.load, out)
    users = model.data.users.ids.sample(ASKED_USERS, seed=0).to_list()
    first_seconds = timed(model.recommend, user=users[0])[1]
    single = latencies(lambda user: model.recommend(user=user), users)
    batch_seconds = timed(model.recommend, [{"user": user} for user in users])[1]
    show(load_s=load_seconds, first_list_s=first_seconds, **single, batch_ms_each=batch_seconds * 1e3 / len(users))


def main(*, events: int = 20_000_000, model: str = "auto", logs: Path | None = None, out: Path | None = None):
    """
    Args:
        events: The size of the log. 100 million take 4 GB of disk, and their model twice that.
        model: The model to fit.
        logs: A folder that keeps each generated log for later runs.
        out: A folder that keeps the model.
    """
    with tempfile.TemporaryDirectory() as scratch:
        log = (logs or Path(scratch)) / str(events)
        out = out or Path(scratch) / "model"
        apart(generate_once, log, events)
        apart(fit, log, out, model)
        apart(ask, out)


if __name__ == "__main__":
    cyclopts.run(main)
