"""Starts `hoplight serve` on a model, loads it over loopback, and prints what it measured as JSON lines.

    python -m benchmarks.server MODEL [QUERIES] [--turns 5] [--seconds 2] [--beside SOURCE MODEL] [--workers 2]
    python -m benchmarks.server MODEL [QUERIES] --soak 1800 [--rate 30] [--update-every 180]

QUERIES is a table as `hoplight recommend --queries` takes, or a test set, whose answers in `item` are not sent. By
default the model's users ask. `--beside` also serves a model from another checkout's `src`, and the two take turns.
The load comes from this process, on the same machine.
"""

import argparse
import itertools
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import uvloop

import hoplight
from benchmarks.figures import show
from benchmarks.soak import soak
from benchmarks.traffic import Server, load, request, started
from hoplight.tables import read_table

MOST_QUERIES = 50_000
CONNECTIONS = {"throughput": 32, "latency": 1}


async def compare(servers: dict[str, Server], queries: list[dict], turns: int, seconds: float) -> None:
    """Medians over the turns. Each `times_beside` is of turns that followed one another."""
    bodies = [request("/v1/recommend", query) for query in queries]
    streams = {name: itertools.cycle(bodies) for name in servers}
    for name, server in servers.items():
        if not (await load(server, streams[name], 32, seconds))["per_second"]:
            sys.exit(f"The server refuses these queries, such as {queries[0]}.")
    for measure, connections in CONNECTIONS.items():
        found = {name: [] for name in servers}
        for _ in range(turns):
            for name, server in servers.items():
                found[name].append(await load(server, streams[name], connections, seconds))
        for name, results in found.items():
            medians = {key: float(np.median([one[key] for one in results])) for key in results[0]}
            totals = {key: sum(one[key] for one in results) for key in ("requests", "failed")}
            show(measure=measure, server=name, **medians | totals, memory_mb=servers[name].memory_mb())
        if "beside" in found:
            pairs = list(zip(found["this"], found["beside"], strict=True))
            keys = "per_second", "median_ms", "server_cpu_ms_per_request"
            ratios = {key: float(np.median([one[key] / other[key] for one, other in pairs])) for key in keys}
            show(measure=measure, server="times_beside", **ratios)


def read_queries(model: Path, path: Path | None, k: int) -> list[dict]:
    if path is None:
        users = hoplight.load(model, store="none").data.users.ids
        return [{"user": user, "k": k} for user in users.sample(min(len(users), MOST_QUERIES), shuffle=True, seed=0)]
    table = read_table("queries", path)[0].head(MOST_QUERIES)
    is_test_set = bool({"user", "history", "session"} & set(table.columns))
    rows = table.drop(["item"] if is_test_set else [], strict=False).to_dicts()
    return [{name: value for name, value in row.items() if value is not None} | {"k": k} for row in rows]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Any other option goes to `hoplight serve`.")
    parser.add_argument("model", type=Path)
    parser.add_argument("queries", type=Path, nargs="?")
    parser.add_argument("-k", type=int, default=20)
    parser.add_argument("--turns", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=2, help="for each turn")
    parser.add_argument("--beside", type=Path, nargs=2, metavar=("SOURCE", "MODEL"))
    parser.add_argument("--soak", type=float, default=0, help="instead, send mixed traffic for this many seconds")
    parser.add_argument("--rate", type=float, default=30, help="the soak's requests a second")
    parser.add_argument("--update-every", type=float, default=180, help="seconds between the soak's updates")
    options, others = parser.parse_known_args()
    queries = read_queries(options.model, options.queries, options.k)
    if options.soak:
        sys.exit(soak(options.model, others, queries, options.soak, options.rate, options.update_every))
    with ExitStack() as running:
        servers = {"this": running.enter_context(started(options.model, others))}
        if options.beside:
            source, model = options.beside
            servers["beside"] = running.enter_context(started(model, [], source))
        uvloop.run(compare(servers, queries, options.turns, options.seconds))


if __name__ == "__main__":
    main()
