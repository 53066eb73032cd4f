"""Mixed traffic for a long time, while `hoplight update` replaces the model: failed requests, and memory."""

import asyncio
import itertools
import random
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import uvloop

import hoplight
from benchmarks.figures import show
from benchmarks.traffic import Server, load, request, started

SAMPLES = 30
CONNECTIONS = 8
SITE = "[placements.home]\nk = 10\ndiversity = 0.2\nexplore = 0.05\n"


def mixed(queries: list[dict], items: list[str], now: float | None) -> Iterator[bytes]:
    """Mostly lists, some from a placement. Also events, predictions, changes to items, deletions and scrapes."""
    rng = random.Random(0)
    for number, query in enumerate(itertools.cycle(queries), 1):
        item, visitor = rng.choice(items), f"soak-{number // 20}"
        yield request("/v1/recommend", query)
        if number % 5 == 0:
            event = {"id": number, "user": visitor, "item": item, "time": now and now + number}
            yield request("/v1/events", {"events": [event]})
            yield request("/v1/recommend", {"user": visitor, "placement": "home"})
        if number % 25 == 0:
            yield request("/v1/recommend", {"item": item, "k": 5, "explain": True})
            yield request("/v1/predict", {"pairs": [{"user": visitor, "item": item}]})
        if number % 100 == 0:
            yield request("/v1/items", {"items": [{"item": item, "title": f"Renamed {number}"}]})
            yield request("/metrics", method="GET")
        if number % 1000 == 0:
            yield request("/v1/items", {"items": [{"item": f"soak-item-{number}", "title": "New"}], "hide": [item]})
            yield request(f"/v1/history?user={visitor}", method="DELETE")
            yield request("/v1/results?placement=home", method="GET")


async def keep_updating(server: Server, folder: Path, seconds: float, statuses: list[int]) -> None:
    while True:
        await asyncio.sleep(seconds)
        command = ["-m", "hoplight", "update", folder, "--store", server.store, "--quiet"]
        update = await asyncio.create_subprocess_exec(sys.executable, *command)
        try:
            statuses.append(await update.wait())
        except asyncio.CancelledError:
            update.terminate()
            await update.wait()
            raise


async def measure(
    server: Server, folder: Path, requests: Iterator[bytes], seconds: float, rate: float, update_seconds: float
) -> int:
    """Gives the number of requests and updates that failed."""
    updates, samples, start = [], [], time.monotonic()
    updating = asyncio.create_task(keep_updating(server, folder, update_seconds, updates))
    for _ in range(SAMPLES):
        figures = await load(server, requests, CONNECTIONS, seconds / SAMPLES, rate)
        samples.append(figures | {"memory_mb": server.memory_mb(), "private_mb": server.private_mb()})
        show(measure="soak", seconds=round(time.monotonic() - start), updates=len(updates), **samples[-1])
    updating.cancel()
    await asyncio.wait([updating])
    third = SAMPLES // 3
    failed = sum(one["failed"] for one in samples)
    failed_updates = sum(status != 0 for status in updates)
    swaps = {line.split()[-1] for line in server.log.read_text().splitlines() if "Now serving version" in line}
    show(
        minutes=round(seconds / 60),
        requests=sum(one["requests"] for one in samples),
        failed=failed,
        swaps=len(swaps),
        failed_updates=failed_updates,
        private_mb_by_third=[
            round(median(one["private_mb"] for one in samples[at : at + third])) for at in range(0, SAMPLES, third)
        ],
    )
    return failed + failed_updates


def soak(
    model: Path, options: list[str], queries: list[dict], seconds: float, rate: float, update_seconds: float
) -> int:
    """On a copy of the model. Gives an exit status."""
    data = hoplight.load(model, store="none").data
    # The events go on from where the log ends, as a live site's do.
    now = data.events.end / 1e6 if data.events.policy.timing == "clock" else None
    requests = mixed(queries, data.catalogue.items.ids.to_list(), now)
    with tempfile.TemporaryDirectory() as scratch:
        folder = shutil.copytree(model, Path(scratch, "model"))
        Path(scratch, "site.toml").write_text(SITE)
        with started(folder, ["--config", Path(scratch, "site.toml"), *options]) as server:
            failures = uvloop.run(measure(server, folder, requests, seconds, rate, update_seconds))
            if failures:
                print(server.log.read_text(), file=sys.stderr)
    return 1 if failures else 0
