"""Times changes to a catalogue, one item at a time, for each model that reads what items are, and each ratings model.

    python -m benchmarks.items [MODEL ...]

Each is fitted briefly on a small generated log, takes a generated catalogue in one go, and is saved and loaded.
Figures are milliseconds of processor time. Those of later changes are means.
"""

import http.client
import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

import hoplight
from benchmarks.figures import cpu_seconds, show
from benchmarks.logs import generate
from benchmarks.traffic import started
from hoplight.cli.process import tune_memory
from hoplight.ensemble.settings import settings_for

MODELS = {
    "content": {},
    "auto": {"members": ("itemknn",), "only": "feed", "ranker": "always"},
    "ripplenet": {"epochs": 1},
    "dkn": {"epochs": 1, "embedding_epochs": 1, "dim": 32, "filters": 16},
    "multisage": {"epochs": 1, "dim": 32, "walks": 20, "neighbours": 5},
    "glocalk": {"epochs": 1, "dim": 32},
    "factorisation": {"sweeps": 10, "draws": 4},
}
FOR_RATINGS = ("glocalk", "factorisation")
OVER_HTTP = "auto"
SIZES = (10_000, 100_000)
FITTED_ITEMS = 1000
EVENTS_PER_ITEM = 20
TURNS = 5
REVISIONS = {
    "title": lambda turn: f"Title {turn}",
    "price": lambda turn: 1.5 + turn,
    "in_stock": lambda turn: turn % 2 == 1,
}


def tables_of(size):
    with tempfile.TemporaryDirectory() as folder:
        generate(Path(folder), EVENTS_PER_ITEM * size)
        tables = {file.stem: pl.read_csv(file) for file in Path(folder).iterdir()}
    tables["items"] = tables["items"].with_columns(price=pl.col("item") % 97 + 0.5, in_stock=True)
    return tables


def new_item(turn):
    item = f"added {turn}"
    return {
        "items": [{"item": item, "title": f"t1 w{turn} w30 w200", "genre": "g1", "price": 9.5, "in_stock": True}],
        "graph": [{"head": item, "relation": "r1", "tail": "e11"}],
    }


def ms(action, *arguments, **options):
    return 1e3 * cpu_seconds(action, *arguments, **options)


def in_python(folder):
    model = hoplight.load(folder, store="none")

    def change(tables):
        model.add_items(**{name: pl.DataFrame(rows) for name, rows in tables.items()})

    def listed():
        return ms(model.recommend, user="1")

    listed()
    usual_list = np.mean([listed() for _ in range(TURNS)])
    first, *later = [(ms(change, new_item(turn)), listed()) for turn in range(1 + TURNS)]
    addition, next_list = np.mean(later, axis=0)
    revisions = {
        name: np.mean([ms(change, {"items": [{"item": "1", name: value(turn)}]}) for turn in range(TURNS)])
        for name, value in REVISIONS.items()
    }
    return {
        "first_new_item": first[0],
        "new_item": addition,
        "next_list": next_list,
        "usual_list": usual_list,
    } | revisions


def post(port, tables):
    connection = http.client.HTTPConnection("127.0.0.1", port)
    connection.request("POST", "/v1/items", json.dumps(tables), {"Content-Type": "application/json"})
    answer = connection.getresponse()
    if answer.status != http.HTTPStatus.OK:
        sys.exit(answer.read().decode())
    connection.close()


def over_http(folder):
    with started(folder, []) as server:
        post(server.port, new_item(TURNS))
        before = server.cpu_seconds()
        for turn in range(TURNS):
            post(server.port, new_item(turn))
        return 1e3 * (server.cpu_seconds() - before) / TURNS


def grown_to(fitted, tables):
    """So many items at once have the catalogue indexed again, which is what one item is spared."""
    model = fitted.copy()
    before = time.process_time()
    items, graph = tables["items"].slice(FITTED_ITEMS), tables["graph"].filter(pl.col("head") >= FITTED_ITEMS)
    model.add_items(items, graph=graph)
    model.recommend(user="1")
    return model, 1e3 * (time.process_time() - before)


def main(names):
    tune_memory()
    data = hoplight.Dataset(**tables_of(FITTED_ITEMS))
    catalogues = {size: tables_of(size) for size in SIZES}
    for name in names or MODELS:
        settings = settings_for(name, MODELS[name])
        fitted = hoplight.fit(data, settings, task="feed" if name not in FOR_RATINGS else None, quiet=True)
        for size, tables in catalogues.items():
            model, indexing = grown_to(fitted, tables)
            with tempfile.TemporaryDirectory() as scratch:
                model.save(folder := Path(scratch, "model"))
                figures = in_python(folder) | {"posted_item": over_http(folder) if name == OVER_HTTP else None}
            show(model=name, items=size, **figures, indexing=indexing)


if __name__ == "__main__":
    main(sys.argv[1:])
