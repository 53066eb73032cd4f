"""Requests, put to the model in batches."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, Literal

import polars as pl

from hoplight.recommender.answers import sources
from hoplight.recommender.filters import read_cap
from hoplight.recommender.recommender import Recommender, encode_pairs
from hoplight.recommender.requests import columns_of, encode
from hoplight.server.batching import attempt
from hoplight.server.inputs import Pair, Query
from hoplight.server.live import Served
from hoplight.server.outputs import Answer, Predictions
from hoplight.server.problems import FieldError, blaming
from hoplight.server.resolving import resolve, resolve_queries
from hoplight.store.contract import StoreError

_PAIR_SCHEMA = pl.Schema(
    {"item": pl.String(), "user": pl.String(), "history": pl.List(pl.String), "ratings": pl.List(pl.Float64)}
)


def recommend(served: Served, queries: Sequence[Query]) -> list[Answer | Exception]:
    """Queries with the same options are scored together."""
    groups: dict[tuple[Any, ...], list[int]] = defaultdict(list)
    for place, query in enumerate(queries):
        candidates = None if query.candidates is None else tuple(query.candidates)
        groups[query.k, query.explain, query.include_seen, query.at_most, candidates, *query.where or ()].append(place)
    results: dict[int, Answer | Exception] = {}
    for places in groups.values():
        results.update(zip(places, _each_answered(served, [queries[place] for place in places]), strict=True))
    return [results[place] for place in range(len(queries))]


def _each_answered(served: Served, queries: list[Query]) -> list[Any]:
    """One bad query must not fail those that happened to arrive with it."""
    answers = attempt(answer_alike, served, queries)
    if not isinstance(answers, Exception):
        return list(answers)
    if len(queries) == 1:
        return [answers]
    if isinstance(answers, StoreError):
        # Only those that need the store fail, and they do not each wait for it again.
        others = iter(recommend(served, [query for query in queries if not (query.user or query.session_id)]))
        return [answers if query.user or query.session_id else next(others) for query in queries]
    middle = len(queries) // 2
    return _each_answered(served, queries[:middle]) + _each_answered(served, queries[middle:])


def answer_alike(served: Served, queries: Sequence[Query]) -> list[Answer]:
    """For queries that have the same options."""
    model, options = served.model, queries[0]
    _check(model, queries)
    resolved = resolve_queries(served, queries)
    lists = model.recommend(
        [one.fields for one in resolved], k=options.k, candidates=options.candidates, where=options.where or (),
        at_most=options.at_most, include_seen=options.include_seen, explain=options.explain,
    )  # fmt: skip
    answers: list[Answer] = [
        {"items": [], "source": None, "skipped": one.skipped, "version": model.facts.version} for one in resolved
    ]
    columns = lists.to_dict(as_series=False)
    names = ["item", "title", "score", *(("reason", "paths") if options.explain else ())]
    rows: list[Any] = [dict(zip(names, row, strict=True)) for row in zip(*map(columns.__getitem__, names), strict=True)]
    for row, query, source, skipped in zip(rows, columns["query"], columns["source"], columns["skipped"], strict=True):
        if not (answer := answers[query])["items"]:
            answer["source"], answer["skipped"] = source, answer["skipped"] + (skipped or [])
        answer["items"].append(row)
    for answer, one in zip(answers, resolved, strict=True):
        if not answer["items"]:
            # An empty list has no row to carry them.
            answer["skipped"] += dict.fromkeys(encode(columns_of([one.fields]), 1, model.data).skipped.get(0, ()))
    return answers


def _check(model: Recommender, queries: Sequence[Query]) -> None:
    """What the model would refuse too, but with the field's name."""
    if not model.settings.takes_context and any(query.context for query in queries):
        raise FieldError("context", f"{model.settings.name} takes no context. Filter with `where`.")
    if where := queries[0].where:
        with blaming("where"):
            model.permitted(None, where)
    if (at_most := queries[0].at_most) is not None:
        with blaming("at_most"):
            read_cap(model.data.catalogue, at_most)


def predict(served: Served, pairs: Sequence[Pair]) -> Predictions:
    model = served.model
    rows = [{**one.fields, "item": pair.item} for pair, one in zip(pairs, resolve(served, pairs), strict=True)]
    frame = pl.DataFrame(rows, _PAIR_SCHEMA)
    # Without histories, the rows of one user share a query.
    frame = frame if frame["history"].count() else frame.drop("history", "ratings")
    values, fell_back = model.predictions(encode_pairs(frame, model.data, model.ranker.model.pair_task))
    found = zip(pairs, values.tolist(), sources(model.ranker, fell_back), strict=True)
    return {
        "kind": prediction_kind(model),
        "predictions": [{"item": pair.item, "prediction": value, "source": source} for pair, value, source in found],
        "version": model.facts.version,
    }


def prediction_kind(model: Recommender) -> Literal["click", "rating"]:
    return "rating" if model.ranker.model.pair_task == "rating" else "click"
