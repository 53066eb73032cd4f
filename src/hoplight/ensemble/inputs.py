"""The ranker's inputs: its members' scores and the named features, side by side."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from hoplight.data.arrays import Bools, Floats, Ints
from hoplight.data.kernels import kernel
from hoplight.data.queries import QueryBatch
from hoplight.ensemble.scans import KeptScan
from hoplight.features.base import FeatureBatch, Statistics
from hoplight.features.registry import feature_named
from hoplight.models.base.model import Model
from hoplight.models.baselines.config import Repeat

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


def reads_items(member: Model[Any]) -> bool:
    """Whether its scores follow the items that a query starts from. `repeat` goes by the user's events."""
    return bool(member.settings.is_personal and member.settings.name != Repeat.name)


def inputs_from_items(names: Sequence[str], members: Members) -> Bools:
    """Which inputs follow the items that a query starts from."""
    of_members = {name: reads_items(member) for label, member in members.items() for name in member_inputs(label)}
    return np.array([of_members[name] if name in of_members else feature_named(name).reads_items for name in names])


def ranker_inputs(
    names: Sequence[str],
    members: Members,
    statistics: Statistics,
    queries: QueryBatch,
    candidates: Ints,
    scans: Mapping[str, KeptScan],
) -> Floats:
    """`B × C × F`, for the inputs with these names. Each input's values lie side by side in memory."""
    histories = queries.items
    with_latest = np.zeros((len(queries), candidates.shape[1] + 1), np.int64)
    with_latest[:, :-1] = candidates
    has_items = histories.lengths > 0
    with_latest[has_items, -1] = histories.values[histories.offsets[1:][has_items] - 1]
    candidates = with_latest[:, :-1].copy()
    is_hidden = statistics.data.events.is_new[candidates] & ranks_new_items_by_content(statistics)
    from_members = {}
    for label, member in members.items():
        if score_name(label) not in names and yardstick_name(label) not in names:
            continue
        if label in scans and scans[label].covers(queries):
            scores = scans[label].score(queries, with_latest)
        else:
            scores = member_scores(member, queries, with_latest)
        from_members[score_name(label)] = np.where(is_hidden, np.nan, scores[:, :-1])
        from_members[yardstick_name(label)] = scores[:, -1:]
    batch = FeatureBatch(statistics, queries, candidates)
    inputs = np.empty((len(names), *candidates.shape), np.float32)
    for place, name in enumerate(names):
        inputs[place] = from_members[name] if name in from_members else feature_named(name).compute(batch)
    return inputs.transpose(1, 2, 0)


def scored_without_padding(score: Callable[[Floats], Floats], inputs: Floats, candidates: Ints) -> Floats:
    """`score(inputs)`. A row of candidates is filled up with one item over and over, and that is scored only once."""
    if len(candidates) == 1:
        return score(inputs)
    repeats = (candidates[:, ::-1] != candidates[:, -1:]).argmax(axis=1)
    lengths = candidates.shape[1] - np.maximum(repeats - 1, 0)
    ends = lengths.cumsum()
    packed = np.empty((inputs.shape[2], ends[-1]), np.float32)
    _pack(inputs.transpose(2, 0, 1), lengths, packed)
    places = np.minimum((ends - lengths)[:, None] + np.arange(candidates.shape[1]), ends[:, None] - 1)
    return np.asarray(score(packed.T).take(places))


@kernel
def _pack(by_input: Floats, lengths: Ints, packed: Floats) -> None:
    for place in range(len(packed)):
        start = 0
        for row, length in enumerate(lengths):
            given, kept = by_input[place, row], packed[place, start:]
            for at in range(length):
                kept[at] = given[at]
            start += length
