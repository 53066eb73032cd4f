"""Times every model and feature on a generated log, through Python and the command line. It prints JSON lines.

    python benchmarks/speed.py --events 50000 --events 1000000

Each model runs in a process of its own, so that the peak memory is its own. Networks train for one epoch.
"""

import json
import multiprocessing
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cyclopts
import numpy as np
import polars as pl

import hoplight
from hoplight.models.registry import MODELS, settings_for


def generate(folder, events):
    """A tenth as many users as events and a twentieth as many items, both with a long tail, in topics of 100 items."""
    rng, users, items = np.random.default_rng(0), events // 10, events // 20
    topics = max(1, items // 100)

    def skewed(size, count, power):
        return (size * rng.random(count) ** power).astype(np.int64)

    user, times = skewed(users, events, 2), rng.integers(30, size=events) * 20
    item = np.where(rng.random(events) < 0.7, skewed(100, events, 2) * topics + user % topics, skewed(items, events, 3))
    day = (user * 7919 + rng.integers(1 + 4 * (users / (user + 1)) ** 0.5 // 2)) % 365
    log = {"user": user, "session": user * 365 + day, "item": item, "time": 1_700_000_000 + day * 86_400 + times}
    pl.DataFrame(
        log | {"rating": np.where(item % topics == user % topics, 4, 2) + rng.integers(2, size=events)}
    ).write_csv(folder / "interactions.csv")
    words = [pl.Series(np.arange(items) % topics), *(pl.Series(skewed(20_000, items, 3)) for _ in range(6))]
    title = pl.concat_str([f"w{place > 0:d}" + word.cast(pl.String) for place, word in enumerate(words)], separator=" ")
    pl.select(item=np.arange(items), title=title, genre="g" + (words[0] % 30).cast(pl.String)).write_csv(
        folder / "items.csv"
    )
    heads = rng.integers(items, size=events // 4)
    tails = "e" + pl.Series(skewed(20, len(heads), 2) * topics + heads % topics).cast(pl.String)
    pl.DataFrame({"head": heads, "relation": rng.integers(8, size=len(heads)), "tail": tails}).write_csv(
        folder / "graph.csv"
    )


def measure(folder, name, events):
    figures, saved = {"model": name, "events": events}, str(folder / "models" / name)

    def timed(label, action):
        started = time.perf_counter()
        result = action()
        figures[f"{label}_s"] = round(time.perf_counter() - started, 4)
        return result

    data = timed("read", lambda: hoplight.Dataset.read(folder))
    settings = settings_for(name, {"epochs": 1} if "epochs" in MODELS[name].model_fields else {})
    try:
        task = "feed" if name == "auto" else None
        timed("fit", lambda: hoplight.fit(data, settings, task=task, quiet=True, out=saved))
    except hoplight.HoplightError as error:
        print(json.dumps(figures | {"refused": str(error)}), flush=True)
        return
    model, users = timed("load", lambda: hoplight.load(saved)), data.users.ids.sample(1000, seed=0)
    timed("first_query", lambda: model.recommend(user=users[0]))
    seconds = []
    for user in users[:300]:
        timed("query", lambda user=user: model.recommend(user=user))
        seconds.append(figures.pop("query_s"))
    figures |= {
        "query_median_ms": round(np.median(seconds) * 1e3, 1),
        "query_p99_ms": round(np.quantile(seconds, 0.99) * 1e3, 1),
    }
    lists = timed("1000_queries", lambda: model.recommend(users.to_frame("user")))
    timed("20_explained", lambda: model.recommend(users[:20].to_frame("user"), explain=True))
    timed("10000_pairs", lambda: model.predict(lists.select(user=users.gather(lists["query"]), item="item")))
    news = hoplight.Dataset(lists.select(user=users.gather(lists["query"]), item="item", time=1_800_000_000))
    timed("update_10000", lambda: hoplight.update(model, news, quiet=True))
    command = [sys.executable, "-m", "hoplight", "recommend", saved, "--user", users[0]]
    timed("command", lambda: subprocess.run(command, check=True, capture_output=True))
    print(
        json.dumps(figures | {"peak_gb": round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6, 2)}),
        flush=True,
    )


def main(*, events: tuple[int, ...] = (50_000, 500_000), model: tuple[str, ...] = tuple(MODELS)):
    for size in events:
        with tempfile.TemporaryDirectory() as folder:
            generate(Path(folder), size)
            for name in model:
                job = multiprocessing.get_context("spawn").Process(target=measure, args=(Path(folder), name, size))
                job.start()
                job.join()
                if job.exitcode:
                    sys.exit(f"{name} failed.")


if __name__ == "__main__":
    cyclopts.run(main)
