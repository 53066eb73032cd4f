"""Ranked lists as the frame that users get."""

from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl

from hoplight.data.tasks import TASKS
from hoplight.recommender.ranking import Lists, Ranker
from hoplight.recommender.reasons import PATHS, describe
from hoplight.recommender.requests import Requests


def sources(ranker: Ranker, fell_back: np.ndarray) -> pl.Series:
    names = _source_names(ranker.model.settings.name, ranker.fallback.settings.name)
    return names[pl.Series(fell_back.astype(np.uint32))] if fell_back.any() else names.new_from_index(0, len(fell_back))


@cache
def _source_names(model: str, fallback: str) -> pl.Series:
    return pl.Series("source", [model, f"fallback:{fallback}"])


def as_frame(ranker: Ranker, requests: Requests, lists: Lists, explain: bool) -> pl.DataFrame:
    catalogue = ranker.model.data.catalogue
    rows, places = np.nonzero(lists.items >= 0)
    items = pl.Series(lists.items[rows, places].astype(np.uint32))
    columns = [
        pl.Series("query", rows),
        pl.Series("rank", places + 1),
        catalogue.items.ids[items].alias("item"),
        catalogue.titles[items],
        pl.Series("score", lists.scores[rows, places]),
        sources(ranker, lists.fell_back[rows]),
        *(_reasons(ranker, requests, lists) if explain else ()),
        _skipped(requests, rows),
    ]
    return pl.DataFrame(columns)


_NOTHING_SKIPPED = pl.Series("skipped", [None], pl.List(pl.String))


def _skipped(requests: Requests, rows: np.ndarray) -> pl.Series:
    if not requests.skipped:
        return _NOTHING_SKIPPED.new_from_index(0, len(rows))
    places = np.zeros(len(requests), np.uint32)
    places[list(requests.skipped)] = np.arange(1, len(requests.skipped) + 1)
    lists = [None, *(list(dict.fromkeys(ids)) for ids in requests.skipped.values())]
    return pl.Series("skipped", lists, pl.List(pl.String)).gather(places[rows])


def _reasons(ranker: Ranker, requests: Requests, lists: Lists) -> list[pl.Series]:
    graph, texts, paths = ranker.model.data.catalogue.graph, [], []
    for row, items in enumerate(lists.items):
        if items[0] < 0:
            continue
        model = ranker.fallback if lists.fell_back[row] else ranker.model
        query = replace(requests.queries.take(np.array([row])), task=TASKS[requests.tasks[row]])
        for found in model.explain(query, items[items >= 0]):
            paths.append([describe(graph, evidence) for evidence in found])
            texts.append("; ".join(path["text"] for path in paths[-1]) or model.general_reason)
    return [pl.Series("reason", texts, pl.String), pl.DataFrame({"paths": paths}, schema={"paths": PATHS}).to_series()]
