"""Requests, put to the model in batches. Nothing here reads the store."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
import polars as pl
from pydantic_core import to_json

from hoplight.query import OPTION_FIELDS, QUERY_FIELDS, PredictionKind
from hoplight.recommender.recommender import Recommender
from hoplight.recommender.requests import attribute_texts, encode_pairs, time_of
from hoplight.recommender.reranking import Feedback
from hoplight.recommender.result import Answer, source_column
from hoplight.server.batching import Job
from hoplight.server.inputs import Pair
from hoplight.server.outputs import Predictions
from hoplight.server.problems import FieldError, blaming
from hoplight.server.reading import LiveEvents
from hoplight.store.contract import in_time_order

MOST_EXPLAINED = 100
MOST_HISTORY_ITEMS = 100_000
"""In all the histories behind one request for predictions."""
_PAIR_SCHEMA = pl.Schema(
    {"item": pl.String(), "user": pl.String(), "history": pl.List(pl.String), "ratings": pl.List(pl.Float64)}
)


@dataclass
class Showing:
    """What a placement adds to a request, and the `chances` of the items that then answer it."""

    explore: float
    sunk: dict[str, float]
    chances: list[float] = field(default_factory=list)


@dataclass(frozen=True)
class ListRequest:
    """The fields of a request's body that have a value, and the model and the live events to answer it with."""

    fields: dict[str, Any]
    live: LiveEvents
    showing: Showing | None = None

    @property
    def options(self) -> Any:
        return {name: value for name, value in self.fields.items() if name in OPTION_FIELDS}


def recommend(jobs: Sequence[Job[ListRequest, Answer]]) -> None:
    """Requests for one model with the same options are scored together."""
    groups: dict[tuple[Recommender, bytes, float | None], list[Job[ListRequest, Answer]]] = defaultdict(list)
    for job in jobs:
        request = job.request
        explore = None if request.showing is None else request.showing.explore
        groups[request.live.model, to_json(request.options), explore].append(job)
    for group in groups.values():
        _answer_or_halve(group)


def _answer_or_halve(jobs: Sequence[Job[ListRequest, Answer]]) -> None:
    """One bad query must not fail those that happened to arrive with it."""
    try:
        answered = list(zip(jobs, answer_alike([job.request for job in jobs]), strict=True))
    except Exception as error:
        if len(jobs) == 1:
            jobs[0].error = error
        else:
            _answer_or_halve(jobs[: len(jobs) // 2])
            _answer_or_halve(jobs[len(jobs) // 2 :])
        return
    for job, answer in answered:
        job.reply = answer


def answer_alike(requests: Sequence[ListRequest]) -> list[Answer]:
    """For requests that have the same model and options."""
    model = requests[0].live.model
    _check(model, requests)
    queries = [_with_session_events(request) for request in requests]
    names = {name for name in set().union(*queries) if name in QUERY_FIELDS}
    columns = {name: [query.get(name) for query in queries] for name in names}
    if "user_attributes" in columns:
        columns["user_attributes"] = [attribute_texts(one or {}) for one in columns["user_attributes"]]
    # Two requests for one user may have read the store at different moments, and each must see what was there by then.
    by_age = sorted((request.live for request in requests), key=lambda live: live.read_at)
    histories = {user: history for live in by_age for user, history in live.histories.items()}
    showings = [request.showing for request in requests if request.showing is not None]
    feedback = Feedback([one.sunk for one in showings], showings[0].explore, _random()) if showings else None
    result = model.answer(columns, len(requests), requests[0].options, histories, feedback)
    for showing, chances in zip(showings, result.chances() if showings else (), strict=True):
        showing.chances = chances
    answers = result.to_answers()
    for answer, request in zip(answers, requests, strict=True):
        if "session_id" in request.fields and not request.live.session:
            answer["skipped"].insert(0, request.fields["session_id"])
    return answers


@cache
def _random() -> np.random.Generator:
    """Made at first use, since workers that were forked with one would all draw alike."""
    return np.random.default_rng()


def try_out(model: Recommender, fields: dict[str, Any], explore: float) -> None:
    """Refuses a placement's fields if the model would, and fills the caches that they need."""
    answer_alike([ListRequest(fields, LiveEvents(model), Showing(explore, {}))])


def _with_session_events(request: ListRequest) -> dict[str, Any]:
    if "session_id" not in request.fields:
        return request.fields
    clicks = [event.item for event in in_time_order(request.live.session) if event.shows_interest]
    return request.fields | {"session": clicks + request.fields.get("session", [])}


def _check(model: Recommender, requests: Sequence[ListRequest]) -> None:
    """What the model would refuse too, but with the field's name."""
    if not model.settings.takes_context and any("context" in request.fields for request in requests):
        raise FieldError("context", f"{model.settings.name} takes no context. Filter with `where`.")
    if requests[0].fields.get("explain") and requests[0].fields.get("k", 1) > MOST_EXPLAINED:
        raise FieldError("k", f"at most {MOST_EXPLAINED} items can be explained")
    if where := requests[0].fields.get("where"):
        with blaming("where"):
            model.permitted(None, where)
    with blaming("at"):
        time_of(requests[0].fields.get("at"))


def predict(live: LiveEvents, pairs: Sequence[Pair], kind: PredictionKind | None = None) -> Predictions:
    model = live.model
    _check_histories(live, pairs)
    rows = pl.DataFrame([dict(pair) for pair in pairs], _PAIR_SCHEMA)
    with blaming("kind"):
        task = model.predictor.task_behind(kind)
    values, fell_back = model.predictions(encode_pairs(rows, model.data, task, model.live_users(live.histories)))
    found = zip(pairs, values.tolist(), source_column(model.pipeline.sources_for(task), fell_back), strict=True)
    return {
        "kind": kind or next(iter(model.prediction_kinds)),
        "predictions": [{"item": pair.item, "prediction": value, "source": source} for pair, value, source in found],
        "version": model.metadata.version,
    }


def _check_histories(live: LiveEvents, pairs: Sequence[Pair]) -> None:
    """Each different `history` that a user comes with is joined to all of that user's events."""
    data = live.model.data
    askers = {(pair.user, tuple(pair.history or ()), tuple(pair.ratings or ())) for pair in pairs}
    users = [user for user, history, _ in askers if history]
    stored = data.events.user_row_counts[data.users.look_up(users)].sum()
    if stored + sum(len(live.histories[user].records) for user in users if user in live.histories) > MOST_HISTORY_ITEMS:
        raise FieldError("pairs", f"their histories hold over {MOST_HISTORY_ITEMS:,} items. Send fewer at once.")
