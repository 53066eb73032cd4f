"""The ranker's inputs: its members' scores and the named features, side by side."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hoplight.data.arrays import Floats, Ints
from hoplight.data.queries import QueryBatch
from hoplight.features.base import FeatureBatch, Statistics
from hoplight.features.registry import feature_named
from hoplight.models.base.model import Model

Members = Mapping[str, Model[Any]]
"""Fitted models by their labels, the best first."""


def score_name(label: str) -> str:
    return f"{label}'s score"


def yardstick_name(label: str) -> str:
    """The member's score for the query's own latest item, which tells how high its scores run for this query."""
    return f"{label}'s score for the latest item"


def member_inputs(label: str) -> tuple[str, str]:
    return score_name(label), yardstick_name(label)


def member_scores(member: Model[Any], queries: QueryBatch, candidates: Ints) -> Floats:
    """NaN where the member knows nothing about a query."""
    rows = np.flatnonzero(member.can_answer(queries))
    if len(rows) == len(queries):
        return member.score(queries, candidates)
    scores = np.full((len(queries), candidates.shape[1]), np.nan, np.float32)
    if len(rows):
        scores[rows] = member.score(queries.take(rows), candidates if len(candidates) == 1 else candidates[rows])
    return scores


def ranks_new_items_by_content(statistics: Statistics) -> bool:
    """The members cannot show how they do on new items unless refitted, so a feed's ranker goes by features alone."""
    task, data = statistics.task, statistics.data
    return task.ranks_items and task.starts_from_user and data.catalogue.has_features and not data.is_large


def ranker_inputs(
    names: Sequence[str], members: Members, statistics: Statistics, queries: QueryBatch, candidates: Ints
) -> Floats:
    """`B × C × F`, for the inputs with these names."""
    candidates = np.broadcast_to(candidates, (len(queries), candidates.shape[1]))
    histories = queries.items
    latest = np.where(histories.lengths > 0, np.append(histories.values, 0)[histories.offsets[1:] - 1], 0)
    with_latest = np.column_stack([candidates, latest])
    is_hidden = statistics.data.events.is_new[candidates] & ranks_new_items_by_content(statistics)
    from_members = {}
    for label, member in members.items():
        scores = member_scores(member, queries, with_latest)
        from_members[score_name(label)] = np.where(is_hidden, np.nan, scores[:, :-1])
        from_members[yardstick_name(label)] = scores[:, -1:]
    batch = FeatureBatch(statistics, queries, candidates)
    inputs = np.empty((len(names), *candidates.shape), np.float32)
    for layer, name in zip(inputs, names, strict=True):
        layer[:] = from_members[name] if name in from_members else feature_named(name).compute(batch)
    return np.ascontiguousarray(np.moveaxis(inputs, 0, 2))
