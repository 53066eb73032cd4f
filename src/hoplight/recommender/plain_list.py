"""A lone model's commonest request, without the steps that do nothing for it and take longer than its scoring."""

from collections.abc import Collection, Mapping
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from hoplight.data.arrays import Floats, Ints
from hoplight.data.dataset import Dataset
from hoplight.data.histories import blank_queries
from hoplight.data.queries import QueryBatch
from hoplight.data.ragged import Ragged
from hoplight.data.tasks import BASKET, FEED, NEXT, RELATED, TaskSpec
from hoplight.query import OPTION_FIELDS
from hoplight.recommender.pipeline import Pipeline
from hoplight.recommender.requests import LONGEST_LIST
from hoplight.recommender.result import MOST_CACHED_RANKS, frame_of_one_list
from hoplight.tables import as_id

_DEFAULT_K = OPTION_FIELDS["k"].default
_TASKS: dict[str, TaskSpec] = {task.subject: task for task in (NEXT, BASKET, RELATED)}
_NOTHING = np.zeros(0, np.int64)

_Start: TypeAlias = tuple[TaskSpec, int, Ints, Ints]
"""A query's task, its user or -1, the items that it starts from, and those that it excludes."""


def plain_list(
    pipeline: Pipeline, data: Dataset, deleted: Collection[str], request: Mapping[str, Any]
) -> pl.DataFrame | None:
    """For one known user, session, basket or item, and no option but `k`. None for any other request, valid or not."""
    k = request.get("k", _DEFAULT_K)
    if pipeline.auto or pipeline.appeal or type(k) is not int or not 1 <= k <= MOST_CACHED_RANKS:
        return None
    subjects = [(name, value) for name, value in request.items() if name != "k" and value is not None]
    if len(subjects) != 1 or (start := _start(data, deleted, *subjects[0])) is None:
        return None
    _, _, items, excluded = start
    best = pipeline.best_member.best_at_once(items, excluded, k) or _ranked(pipeline, data, start, k)
    return None if best is None else frame_of_one_list(data.catalogue, *best, pipeline.sources[0])


def _start(data: Dataset, deleted: Collection[str], subject: str, given: Any) -> _Start | None:
    if subject == "user":
        user = as_id(given)
        code = data.users.code_of(user)
        if code < 0 or user in deleted or not len(likes := data.events.histories[code]):
            return None
        return FEED, code, likes, data.events.barred[code]
    ids = [given] if subject == "item" else given
    if subject not in _TASKS or type(ids) is not list or not 0 < len(ids) <= LONGEST_LIST:
        return None
    codes = [-1 if one is None else data.catalogue.items.code_of(as_id(one)) for one in ids]
    task, items = _TASKS[subject], np.array(codes)
    return None if -1 in codes else (task, -1, items, _NOTHING if task.allows_repeats else items)


def _ranked(pipeline: Pipeline, data: Dataset, start: _Start, k: int) -> tuple[Ints, Floats] | None:
    task, user, items, excluded = start
    blank = blank_queries(task, 1)
    users = np.array([user])
    traits = data.owner_traits.take(users) if user >= 0 and len(data.people) else blank.traits
    starts, excludes = Ragged.one(items), Ragged.one(excluded)
    query = QueryBatch(blank.tasks, users, starts, blank.contexts, blank.request_events, excludes, traits)
    model = pipeline.ensembles[0]
    if not model.can_answer(query)[0]:
        return None
    listed, scores = model.rank(query, model.retrieve(query, data.catalogue.everything, k, pipeline.approximate), k)
    return listed[0], scores[0]
