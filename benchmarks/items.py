"""Times changes to a model's catalogue, one item at a time, from Python and over HTTP. The folder stays as it is.

    python -m benchmarks.items MODEL

Figures are milliseconds of processor time: the first change of each kind, and the median of the later ones.
"""

import http.client
import json
import sys
import time
from pathlib import Path

import numpy as np
import polars as pl

import hoplight
from benchmarks.figures import show
from benchmarks.traffic import started
from hoplight.cli.process import tune_memory

TURNS = 7


def measure(route, items, known_item, change, clock):
    rows = {
        "new item": lambda turn: {"item": f"added {turn}", "title": f"Added item {turn}"},
        "title": lambda turn: {"item": known_item, "title": f"Title {turn}"},
        "price": lambda turn: {"item": known_item, "price": 1.5 + turn},
    }
    for kind, row in rows.items():
        milliseconds = []
        for turn in range(1 + TURNS):
            before = clock()
            change(row(turn))
            milliseconds.append((clock() - before) * 1e3)
        later = float(np.median(milliseconds[1:]))
        show(items=items, route=route, change=kind, first_ms=milliseconds[0], later_ms=later)


def post(port, row):
    connection = http.client.HTTPConnection("127.0.0.1", port)
    connection.request("POST", "/v1/items", json.dumps({"items": [row]}), {"Content-Type": "application/json"})
    answer = connection.getresponse()
    if answer.status != http.HTTPStatus.OK:
        sys.exit(answer.read().decode())
    connection.close()


def main(folder: Path):
    tune_memory()
    model = hoplight.load(folder, store="none")
    model.recommend(user=model.data.users.ids[0])
    size, item = len(model.data.catalogue), model.data.catalogue.items.ids[0]
    measure("Python", size, item, lambda row: model.add_items(pl.DataFrame([row])), time.process_time)
    with started(folder, []) as server:
        measure("HTTP", size, item, lambda row: post(server.port, row), server.cpu_seconds)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
