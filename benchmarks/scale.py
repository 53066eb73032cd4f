"""Fits a model for feeds on a very large generated log, beside the baselines, and then loads it and times its lists.

The log's signal is each user's topic. A network alone trains for one epoch. `peak_gb` is the peak resident set of the
process that reads the files, fits and saves. `anonymous_gb` leaves out the pages of mapped files, which the system can
drop, and is sampled 50 times a second.
"""

import os
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import cyclopts
import psutil

import hoplight
from benchmarks.figures import apart, latencies, peak_gb, show, timed
from benchmarks.large_logs import LOGS, large_log
from hoplight.cli.process import tune_memory
from hoplight.ensemble.settings import all_models, settings_for

ASKED_USERS = 1000


@contextmanager
def watching_own_memory():
    """Gives a list whose one figure is the peak, in GB, of the resident memory that no file backs. Only Linux tells."""
    peak, is_over = [0.0], threading.Event()

    def watch():
        while not is_over.wait(0.02):
            memory = psutil.Process().memory_info()
            peak[0] = max(peak[0], (memory.rss - getattr(memory, "shared", 0)) / 1e9)

    threading.Thread(target=watch, daemon=True).start()
    yield peak
    is_over.set()


def fit(log, out, name):
    tune_memory()
    settings = settings_for(name, {"epochs": 1} if "epochs" in all_models()[name].model_fields else {})
    started = time.perf_counter()
    with watching_own_memory() as own_gb:
        data = hoplight.Dataset.read(log)
        model = hoplight.fit(data, settings, task="feed", out=out)
    seconds = {"fit_s": time.perf_counter() - started, "fit_cpu_s": time.process_time()}
    sizes = {"events": len(data.events), "users": len(data.users), "items": len(data.catalogue)}
    peaks = {"peak_gb": peak_gb(), "anonymous_gb": own_gb[0]}
    show(**sizes, **seconds, **peaks, folder_gb=sum(file.stat().st_size for file in files_in(out)) / 1e9)
    for row in model.validation.iter_rows(named=True):
        show(model=row["model"], ndcg=row["ndcg@10"], of_first_likes=row.get("ndcg@10 of discoveries"))


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def drop_from_cache(folder):
    """As after a restart of the machine."""
    for path in files_in(folder):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def ask(out, files):
    """Cold lists are those of users whom this process has not met. Warm ones are the same users' second."""
    tune_memory()
    model, load_seconds = timed(hoplight.load, out)
    first, *users = model.data.users.ids.sample(1 + ASKED_USERS, seed=0).to_list()
    figures = {"load_s": load_seconds, "first_list_s": timed(model.recommend, user=first)[1]}
    for state in ("cold", "warm"):
        figures |= {
            f"{state}_{name}": ms for name, ms in latencies(lambda one: model.recommend(user=one), users).items()
        }
    batch_seconds = timed(model.recommend, [{"user": user} for user in users])[1]
    show(files=files, **figures, batch_ms_each=batch_seconds * 1e3 / len(users))


def main(*, events: int = 20_000_000, model: str = "auto", out: Path | None = None):
    """
    Args:
        events: The size of the log, which is kept in ~/.cache/hoplight-logs. 100 million take 4 GB of disk, and their
            model 10 GB until the end of the run. The fit's scratch files come on top.
        model: The model to fit.
        out: A folder that keeps the model.
    """
    log = large_log(events)
    # The usual temporary folder may be in memory.
    with tempfile.TemporaryDirectory(dir=LOGS) as scratch:
        out = out or Path(scratch) / "model"
        apart(fit, log, out, model)
        apart(ask, out, "cached")
        if hasattr(os, "posix_fadvise"):
            drop_from_cache(out)
            apart(ask, out, "on disk")


if __name__ == "__main__":
    cyclopts.run(main)
