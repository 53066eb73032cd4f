"""What rules and the list log cost: loads one server in turns, with and without each placement of a file.

    python -m benchmarks.placements MODEL SITE.toml [--turns 8] [--seconds 2]

A plain request has the `k` and `where` of the first placement. The model's users ask in turn, and click nothing.
"""

import argparse
import asyncio
import itertools
import tomllib
from pathlib import Path

import numpy as np
import uvloop

import hoplight
from benchmarks.figures import show
from benchmarks.traffic import Server, load, request, started

CONNECTIONS = 32
SETTLING_SECONDS = 2.5
"""Long enough for the server to count a turn's lists, so that the next turn does not pay for them."""


async def measure(server: Server, users: list[str], options: argparse.Namespace) -> None:
    placements = tomllib.loads(options.config.read_text())["placements"]
    first = next(iter(placements.values()))
    bodies = {"plain": {name: first[name] for name in ("k", "where") if name in first}}
    bodies |= {name: {"placement": name} for name in placements}
    streams = {
        name: itertools.cycle([request("/v1/recommend", {"user": user, **body}) for user in users])
        for name, body in bodies.items()
    }
    rates, costs = ({name: [] for name in bodies} for _ in range(2))
    for turn in range(1 + options.turns):
        for name, requests in streams.items():
            cpu = server.cpu_seconds()
            figures = await load(server, requests, CONNECTIONS, options.seconds)
            assert not figures["failed"]
            await asyncio.sleep(SETTLING_SECONDS)
            if turn:
                rates[name].append(figures["per_second"])
                costs[name].append(1000 * (server.cpu_seconds() - cpu) / figures["requests"])
    for name in bodies:
        show(
            requests=name,
            per_second=round(np.median(rates[name])),
            share_of_plain=round(float(np.median(np.divide(rates[name], rates["plain"]))), 3),
            cpu_ms=round(float(np.median(costs[name])), 3),
            share_by_cpu=round(float(np.median(np.divide(costs["plain"], costs[name]))), 3),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Any other option goes to `hoplight serve`.")
    parser.add_argument("model", type=Path)
    parser.add_argument("config", type=Path)
    parser.add_argument("--turns", type=int, default=8)
    parser.add_argument("--seconds", type=float, default=2, help="for each turn")
    options, others = parser.parse_known_args()
    users = hoplight.load(options.model, store="none").known_users().to_list()
    with started(options.model, ["--config", options.config, *others]) as server:
        uvloop.run(measure(server, users, options))


if __name__ == "__main__":
    main()
