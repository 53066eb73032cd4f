"""A real server in a process of its own, and load for it over loopback."""

import asyncio
import itertools
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil


@dataclass(frozen=True)
class Server:
    process: psutil.Process
    port: int
    store: Path
    log: Path

    @property
    def processes(self) -> list[psutil.Process]:
        return [self.process, *self.process.children()]

    def cpu_seconds(self) -> float:
        return sum(sum(one.cpu_times()[:2]) for one in self.processes)

    def memory_mb(self) -> float:
        """Each page once, however many of its processes map it.

        The sum of their proportional sizes would also fall with each other program that has the same libraries loaded.
        """
        if sys.platform != "linux":
            return self.process.memory_info().rss / 1e6
        largest_of_file = Counter()
        for one in self.processes:
            of_file = Counter({part.path: part.rss - part.anonymous for part in one.memory_maps()})
            largest_of_file |= of_file
        return self.private_mb() + largest_of_file.total() / 1e6

    def private_mb(self) -> float:
        """The proportional size of what no file backs, where a leak would show."""
        if sys.platform != "linux":
            return self.process.memory_info().rss / 1e6
        summaries = (Path(f"/proc/{one.pid}/smaps_rollup").read_text() for one in self.processes)
        return sum(int(re.search(r"Pss_Anon:\s+(\d+)", text)[1]) for text in summaries) * 1024 / 1e6


def request(route: str, body: dict | None = None, method: str = "POST") -> bytes:
    content = b"" if body is None else json.dumps(body).encode()
    head = f"{method} {route} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json"
    return f"{head}\r\nContent-Length: {len(content)}\r\n\r\n".encode() + content


@contextmanager
def started(model: Path, options: list[str], source: Path | None = None) -> Iterator[Server]:
    """With an empty store. `source` is the `src` of another checkout, to run in place of this one."""
    with tempfile.TemporaryDirectory() as scratch, Path(scratch, "log").open("w") as log:
        store = Path(scratch, "events.sqlite")
        command = [sys.executable, "-m", "hoplight", "serve", model, "--port", "0", "--store", store, *options]
        environment = os.environ | ({} if source is None else {"PYTHONPATH": str(source)})
        process = subprocess.Popen(command, stderr=log, env=environment)
        try:
            while not (found := re.search(r"127\.0\.0\.1:(\d+)/", Path(log.name).read_text())):
                if process.poll() is not None:
                    sys.exit(Path(log.name).read_text())
                time.sleep(0.1)
            yield Server(psutil.Process(process.pid), int(found[1]), store, Path(log.name))
        finally:
            process.terminate()
            process.wait()


async def load(server: Server, requests: Iterator[bytes], connections: int, seconds: float, rate: float = 0) -> dict:
    """Each connection sends its next request when it has its answer, and its turn if there is a `rate`."""
    times, statuses, turns = [], Counter(), itertools.count()
    start, cpu = time.perf_counter(), server.cpu_seconds()

    async def client() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", server.port)
        while time.perf_counter() < start + seconds:
            if rate:
                await asyncio.sleep(start + next(turns) / rate - time.perf_counter())
            sent = time.perf_counter()
            writer.write(next(requests))
            try:
                head = await reader.readuntil(b"\r\n\r\n")
                await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
                statuses[int(head[9:12])] += 1
            except (asyncio.IncompleteReadError, ConnectionError):
                reader, writer = await asyncio.open_connection("127.0.0.1", server.port)
            times.append(time.perf_counter() - sent)
        writer.close()

    await asyncio.gather(*(client() for _ in range(connections)))
    return {
        "connections": connections,
        "requests": len(times),
        "failed": len(times) - statuses[200],
        "per_second": statuses[200] / (time.perf_counter() - start),
        "median_ms": 1000 * float(np.median(times)),
        "p99_ms": 1000 * float(np.quantile(times, 0.99)),
        "server_cpu_ms_per_request": 1000 * (server.cpu_seconds() - cpu) / len(times),
    }
