"""Starts `hoplight serve` on a model, loads it over loopback, and prints what it measured as JSON lines.

    python -m benchmarks.server MODEL QUERIES [--seconds 10] [--soak 600 --rate 100]

QUERIES is a table as `hoplight recommend --queries` takes, or a test set, whose answers in `item` are not sent.
The load comes from this process, on the same machine.
"""

import argparse
import asyncio
import itertools
import json
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
import uvloop

from benchmarks.figures import show
from hoplight.tables import read_table

MOST_QUERIES = 50_000
SOAK_SAMPLES = 20
QUERIES_PER_EVENT = 5


def request(route: str, body: dict) -> bytes:
    content = json.dumps(body).encode()
    head = (
        f"POST {route} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: {len(content)}"
    )
    return f"{head}\r\n\r\n".encode() + content


@contextmanager
def started(model: Path, options: list[str]) -> Iterator[tuple[psutil.Process, int]]:
    with tempfile.TemporaryDirectory() as scratch, Path(scratch, "log").open("w") as log:
        command = [
            sys.executable,
            "-m",
            "hoplight",
            "serve",
            model,
            "--port",
            "0",
            "--store",
            f"{scratch}/events.sqlite",
        ]
        process = subprocess.Popen([*command, *options], stderr=log)
        try:
            while not (found := re.search(r"127\.0\.0\.1:(\d+)/", Path(log.name).read_text())):
                if process.poll() is not None:
                    sys.exit(Path(log.name).read_text())
                time.sleep(0.1)
            yield psutil.Process(process.pid), int(found[1])
        finally:
            process.terminate()
            process.wait()


async def load(
    process: psutil.Process, port: int, requests: Iterator[bytes], connections: int, seconds: float, rate: float = 0
) -> dict:
    """Each connection sends its next request when it has its answer, and its turn if there is a `rate`."""
    times, statuses, turns = [], Counter(), itertools.count()
    start, cpu = time.perf_counter(), sum(process.cpu_times()[:2])

    async def client() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        while time.perf_counter() < start + seconds:
            if rate:
                await asyncio.sleep(start + next(turns) / rate - time.perf_counter())
            sent = time.perf_counter()
            writer.write(next(requests))
            head = await reader.readuntil(b"\r\n\r\n")
            await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
            times.append(time.perf_counter() - sent)
            statuses[int(head[9:12])] += 1
        writer.close()

    await asyncio.gather(*(client() for _ in range(connections)))
    return {
        "connections": connections,
        "requests": len(times),
        "failed": len(times) - statuses[200],
        "per_second": round(statuses[200] / (time.perf_counter() - start)),
        "median_ms": round(1000 * np.median(times), 2),
        "p99_ms": round(1000 * np.quantile(times, 0.99), 2),
        "server_cpu_ms_per_request": round(1000 * (sum(process.cpu_times()[:2]) - cpu) / len(times), 3),
        "memory_mb": round(process.memory_info().rss / 1e6, 1),
    }


def with_events(queries: list[dict]) -> Iterator[bytes]:
    """The queries, and now and then an event of a new user, who then asks for a feed."""
    for number, query in enumerate(itertools.cycle(queries)):
        yield request("/v1/recommend", query)
        if number % QUERIES_PER_EVENT == 0:
            item = query.get("item") or (query.get("session") or query.get("history") or ["unknown"])[-1]
            yield request("/v1/events", {"events": [{"id": number, "user": f"soak-{number}", "item": item}]})
            yield request("/v1/recommend", {"user": f"soak-{number}", "k": query["k"]})


async def measure(process: psutil.Process, port: int, queries: list[dict], options: argparse.Namespace) -> None:
    requests = itertools.cycle([request("/v1/recommend", query) for query in queries])
    if not (await load(process, port, requests, 32, 1))["per_second"]:
        sys.exit(f"The server refuses these queries, such as {queries[0]}.")
    if options.soak:
        mixed, step = with_events(queries), options.soak / SOAK_SAMPLES
        for sample in range(1, SOAK_SAMPLES + 1):
            figures = await load(process, port, mixed, 8, step, options.rate)
            show(measure="soak", seconds=round(sample * step), **figures)
        return
    for name, connections in (("throughput", 32), ("latency", 1)):
        figures = await load(process, port, requests, connections, options.seconds)
        show(measure=name, **figures)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Any other option goes to `hoplight serve`.")
    parser.add_argument("model", type=Path)
    parser.add_argument("queries", type=Path)
    parser.add_argument("-k", type=int, default=20)
    parser.add_argument("--seconds", type=float, default=10, help="for each measure")
    parser.add_argument("--soak", type=float, default=0, help="instead, report memory over this many seconds of load")
    parser.add_argument("--rate", type=float, default=100, help="the soak's requests a second; 0 is flat out")
    options, others = parser.parse_known_args()
    table = read_table("queries", options.queries)[0].head(MOST_QUERIES)
    is_test_set = bool({"user", "history", "session"} & set(table.columns))
    rows = table.drop(["item"] if is_test_set else [], strict=False).to_dicts()
    queries = [{name: value for name, value in row.items() if value is not None} | {"k": options.k} for row in rows]
    with started(options.model, others) as (process, port):
        uvloop.run(measure(process, port, queries, options))


if __name__ == "__main__":
    main()
