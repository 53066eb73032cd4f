"""Cheap signals for the ranker: counts, repeats, co-occurrence, and what items have in common."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Self

import numpy as np
import torch
from scipy.sparse import csr_array, diags_array

from hoplight.data.arrays import Arrays, Floats, Ints
from hoplight.data.dataset import Dataset
from hoplight.data.events import Events
from hoplight.data.queries import QueryBatch
from hoplight.data.ragged import Ragged
from hoplight.data.tasks import Task
from hoplight.models.baselines.history import like_matrix
from hoplight.models.baselines.itemknn import keep_largest, nearest_columns, sums_at
from hoplight.models.baselines.sessions import sequence_rules
from hoplight.models.decomposition import leading_axes, ridge
from hoplight.models.features import ItemFeatures, averages, dense_profile_dots, profile_dots, side_by_side
from hoplight.models.sparse import mix

_HALF_LIVES = (0.01, 0.05, 0.25)
_LONGEST_HISTORY = 300
_NEIGHBOURS = 200
_RANK = 64
_RIDGE_PENALTY = 1.0
_PRIOR_SHOWINGS = 30
_RECENT_DECAY = {"next": 0.7, "feed": 0.85, "click": 0.85}


class Signals:
    """`arrays` holds all that was computed from the events, so that loading a model computes none of it again.

    The number and order of the signals depend on the task and on `ordered` alone, whatever else the data gains.
    """

    def __init__(self, data: Dataset, task: Task, arrays: Arrays) -> None:
        self.data, self.task, self.arrays, self.features = data, task, arrays, ItemFeatures(data.catalogue)
        size, names = len(data.catalogue), sorted(key.split(".")[0] for key in arrays if key.endswith(".values"))
        parts = ("values", "columns", "offsets")
        self._matrices = {
            name: csr_array(tuple(arrays[f"{name}.{part}"] for part in parts), shape=(size, size)) for name in names
        }

    @classmethod
    def compute(cls, data: Dataset, task: Task) -> Self:
        events, features = data.events, ItemFeatures(data.catalogue)
        arrays = {} if task == "next" else _factors(events, features)
        columns = [*_item_counts(events), *_item_surroundings(data, features)]
        refusals = np.bincount(events.ints("owner")[~events.liked], minlength=events.owner_count)[: events.user_count]
        arrays |= {
            "items": np.column_stack(columns).astype(np.float32),
            "refusals": np.log1p(np.append(refusals, 0), dtype=np.float32),
        }
        for name, matrix in _matrices(data, task):
            keep_largest(matrix, _NEIGHBOURS)
            arrays |= {
                f"{name}.values": matrix.data.astype(np.float32),
                f"{name}.columns": matrix.indices,
                f"{name}.offsets": matrix.indptr,
            }
        return cls(data, task, arrays)

    def of(self, queries: QueryBatch, candidates: Ints) -> list[Floats]:
        """Each signal, in a shape that broadcasts to that of the `B × C` candidates. The last is `promise`."""
        histories, arrays, features = queries.items.latest(_LONGEST_HISTORY), self.arrays, self.features
        size, lengths = len(self.data.catalogue), queries.items.lengths
        weightings = [averages(histories, size)]
        if self.task != "related" and (self.task == "next" or self.data.events.ordered):
            recent = histories.latest(30)
            weightings += [
                averages(recent, size, _RECENT_DECAY[self.task] ** recent.ages),
                averages(histories.latest(1), size),
            ]
        signals = [*np.moveaxis(arrays["items"][candidates], 2, 0)]
        signals += [
            own[:, None]
            for own in (np.log1p(lengths), arrays["refusals"][queries.users], weightings[-1] @ arrays["items"][:, 0])
        ]
        signals += [
            sums_at(weights, matrix, candidates) for matrix in self._matrices.values() for weights in weightings
        ]
        for weights in weightings[:2]:
            signals += [profile_dots(weights, bags, candidates) for bags in (features.nodes, features.words)]
            signals.append(
                np.zeros((1, 1))
                if features.vectors is None
                else dense_profile_dots(weights, features.vectors, candidates)
            )
            if self.task != "next":
                signals.append(dense_profile_dots(weights, arrays["spectral"], candidates))
        if self.task == "next":
            return [*signals, _distinct_share(histories), np.zeros((1, 1))]
        return [*signals, self.promise(queries, candidates)]

    def promise(self, queries: QueryBatch, candidates: Ints) -> Floats:
        """For new items: the history's taste against the place that each one's features predict for it.

        0 for others.
        """
        tastes = averages(queries.items, len(self.data.catalogue)) @ self.arrays["tastes"]
        if len(candidates) == 1:
            return np.asarray(tastes @ self.arrays["guesses"][candidates[0]].T)
        return np.asarray((self.arrays["guesses"][candidates] @ tastes[..., None])[..., 0])


def _distinct_share(sessions: Ragged) -> Floats:
    return np.asarray(sessions.distinct().lengths / np.maximum(sessions.lengths, 1))[:, None]


def _ages(events: Events) -> Floats:
    """The share of the log that follows each row. Rows with no time, in a log that has times, are the oldest."""
    is_ordered = events.ordered or events.has("time")
    return (1 - np.arange(len(events)) / max(1, len(events))) * is_ordered


def _item_counts(events: Events) -> Iterator[Floats]:
    """Popularity and click rate at several time scales, and how long ago each item first and last came up."""
    items, ages, size = events.ints("item"), _ages(events), events.item_count
    is_judged = events.rows["label"].is_not_null().to_numpy()
    rate = events.liked[is_judged].mean() if is_judged.any() else 0.0
    yield np.log1p(events.like_counts)
    for half_life in (np.inf, *_HALF_LIVES):
        weights = 0.5 ** (ages / half_life)
        yield np.log1p(np.bincount(items, weights * events.liked, size))
        clicks, showings = (np.bincount(items, weights * is_judged * flags, size) for flags in (events.liked, 1))
        yield (clicks + _PRIOR_SHOWINGS * rate) / (showings + _PRIOR_SHOWINGS)
        yield np.log1p(showings - clicks)
    oldest, latest = np.zeros(size), np.zeros(size)
    oldest[items[::-1]], latest[items] = ages[::-1], ages
    yield from (np.log(own + 1e-3) for own in (oldest, latest))
    yield events.is_new * 1.0


def _item_surroundings(data: Dataset, features: ItemFeatures) -> Iterator[Floats]:
    """How connected each item is, and how well liked the others are that share its nodes or its words."""
    yield np.log1p(data.catalogue.graph.edges.degrees[: len(data.catalogue)])
    yield np.log1p(np.bincount(data.pair_codes.ravel(), minlength=len(data.catalogue)))
    is_known, likes = ~data.events.is_new * 1.0, np.log1p(data.events.like_counts)
    mean = likes.sum() / max(1, is_known.sum())
    for bags in (features.nodes, features.words):
        held = Ragged(bags.indptr, bags.indices)
        totals, counts = (
            np.bincount(held.values, own[held.rows], bags.shape[1])[held.values] - own[held.rows]
            for own in (likes, is_known)
        )
        lifts = (totals - mean * counts) / (counts + 2)
        best = np.full(len(held), -1.0)
        np.maximum.at(best, held.rows, lifts)
        yield from (np.bincount(held.rows, lifts * bags.data**2, len(held)).astype(np.float64), best)


def _matrices(data: Dataset, task: Task) -> Iterator[tuple[str, csr_array]]:
    """Item-to-item weights, which are summed over the history."""
    events, size = data.events, len(data.catalogue)
    together = nearest_columns(like_matrix(events), _NEIGHBOURS, 3.0)
    yield "together", together
    if task == "next" or (events.ordered and task != "related"):
        rows = events.session_rows() if task == "next" else events.likes
        sequences = replace(rows, values=events.ints("item")[rows.values])
        backwards = Ragged(len(rows.values) - rows.offsets[::-1], sequences.values[::-1])
        yield "follows", sequence_rules(sequences, size, 1)
        yield "follows_soon", sequence_rules(sequences, size, 10)
        yield "follows_lately", sequence_rules(sequences, size, 5, 0.5 ** (_ages(events)[rows.values] / 0.15))
        yield "precedes", sequence_rules(backwards, size, 5)
    if task == "next":
        yield "repeats", csr_array(diags_array(np.ones(size, np.float32)))
    if task == "related":
        first, second = data.pair_codes.T
        known = csr_array(
            (np.ones(2 * len(first), np.float32), (np.append(first, second), np.append(second, first))),
            shape=(size, size),
        )
        keep_largest(known, _NEIGHBOURS)
        onward = csr_array(diags_array(np.maximum(known.sum(axis=1), 1) ** -0.5) @ known)
        twice, near = csr_array(known @ onward), together.copy()
        keep_largest(twice, 50)
        keep_largest(near, 50)
        yield from {
            "common": twice,
            "thrice": onward @ twice,
            "known_near": onward @ near,
            "near_known": near @ onward.T,
        }.items()


def _factors(events: Events, features: ItemFeatures) -> Arrays:
    """`spectral` compares items by who liked them.

    `guesses` is where a ridge on their features puts new items among `tastes`.
    """
    likes = like_matrix(events)
    by_owner, by_item = (diags_array(np.maximum(likes.sum(axis=axis), 1) ** -0.5) for axis in (1, 0))
    spectral = leading_axes(csr_array(by_owner @ likes @ by_item, dtype=np.float32), _RANK)
    evened, is_new = csr_array(by_owner @ likes, dtype=np.float32), events.is_new
    tastes = leading_axes(evened, _RANK)
    # The strong axes are the ones that features can predict, so they count for more.
    tastes = tastes * mix(evened, tastes).norm(dim=0) ** 0.25
    guesses = torch.zeros_like(tastes)
    if is_new.any() and not is_new.all() and features.has_any.any():
        content = side_by_side([features.nodes, features.words * 0.25, features.vectors])
        old, new = np.flatnonzero(~is_new), np.flatnonzero(is_new)
        known = tastes[old]
        weights = ridge(content[old], known - known.mean(0), _RIDGE_PENALTY)
        guesses[new] = mix(content[new], weights) + known.mean(0)
    return {"spectral": spectral.numpy(), "tastes": tastes.numpy(), "guesses": guesses.numpy()}
