"""Candidate generators: the cheap first stage, which picks a few hundred items from the catalogue."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import numpy as np

from hoplight.data.arrays import Bools, Floats, Ints
from hoplight.data.dataset import Dataset
from hoplight.data.queries import QueryBatch
from hoplight.data.ragged import Ragged
from hoplight.ensemble.scoring import queries_in_a_scan, top_k
from hoplight.features.own_items import OwnItems
from hoplight.models.base.model import Model, Scorer
from hoplight.nn.top_k import select

_LEAST_NARROWED = 20_000
_ITEMS_SCANNED_FOR_ONE_LISTED = 200
_SCORES_IN_A_QUICK_SCAN = 400_000
_SPARE = 50
_NEARBY = 400
_OWN_HALF_LIFE = 8.0


class Generator(Protocol):
    @property
    def depth(self) -> int: ...
    def generate(self, data: Dataset, queries: QueryBatch, permitted: Ints, k: int, approximate: bool) -> Ints:
        """Up to `max(k, depth)` items for each query, filled up with -1."""

    def rescored(self, change: Callable[[Scorer], Scorer]) -> Self: ...


@dataclass(frozen=True)
class OwnItemGenerator:
    """Puts forward the user's own items, by how often and how lately they had them."""

    depth: int

    def generate(self, data: Dataset, queries: QueryBatch, permitted: Ints, k: int, approximate: bool) -> Ints:
        past = OwnItems.of(data.events, queries)
        depth = max(k, self.depth)
        is_open = np.ones(len(past.pair_items) + 1, np.bool_)
        if len(queries.excluded.values):
            is_open[past.places(queries.excluded.padded())] = False
        if permitted is not data.catalogue.everything:
            is_open[:-1] &= is_permitted(permitted, past.pair_items)
        pairs = np.flatnonzero(is_open[:-1])
        rows = past.pair_rows[pairs]
        counts = np.bincount(rows, minlength=len(queries))
        if len(crowded := np.flatnonzero(counts[rows] > depth)):
            promise = past.promise(_OWN_HALF_LIFE)[pairs[crowded]]
            pairs[crowded] = pairs[crowded[np.lexsort((promise, rows[crowded]))]]
        return Ragged.from_lengths(counts, past.pair_items[pairs]).latest(depth).padded()

    def rescored(self, change: Callable[[Scorer], Scorer]) -> Self:
        return self


@dataclass(frozen=True)
class CandidateGenerator:
    """Puts forward the `depth` items that `score` rates highest.

    Attributes:
        can_answer: The queries that it knows something about. For the others it puts the popular items forward.
        model: The model, if `score` is its own. Its quicker ways with many queries and its index can then be used.
        skips_own_items: Whether it leaves the user's own items to another generator.
    """

    score: Scorer
    depth: int
    can_answer: Callable[[QueryBatch], Bools] | None = None
    model: Model[Any] | None = None
    skips_own_items: bool = False

    def rescored(self, change: Callable[[Scorer], Scorer]) -> Self:
        return replace(self, score=change(self.score), model=None)

    def generate(self, data: Dataset, queries: QueryBatch, permitted: Ints, k: int, approximate: bool) -> Ints:
        depth = max(k, self.depth)
        if self.skips_own_items:
            queries = replace(queries, excluded=queries.excluded.followed_by(queries.items))
        is_answered = np.ones(len(queries), np.bool_) if self.can_answer is None else self.can_answer(queries)
        if is_answered.all():
            return self._best(data, queries, permitted, depth, approximate)
        items = np.empty((len(queries), depth), np.int64)
        answered, others = np.flatnonzero(is_answered), np.flatnonzero(~is_answered)
        if len(answered):
            items[answered] = self._best(data, queries.take(answered), permitted, depth, approximate)

        def popularity(some: QueryBatch, candidates: Ints) -> Floats:
            return np.tile(data.events.like_counts[candidates].astype(np.float32), (len(some), 1))

        items[others], _ = top_k(popularity, queries.take(others), permitted, depth, len(data.catalogue))
        return items

    def _best(self, data: Dataset, queries: QueryBatch, permitted: Ints, depth: int, approximate: bool) -> Ints:
        if self.model is None:
            return top_k(self.score, queries, permitted, depth, len(data.catalogue))[0]
        candidates = narrowed(self.model, queries, permitted, depth, approximate)
        # A scan that is small enough to be kept serves the ranker too.
        search = self.model.search if len(queries) > queries_in_a_scan(candidates.shape[1]) else None
        return top_k(self.score, queries, candidates, depth, len(data.catalogue), search)[0]


def narrowed(model: Model[Any], queries: QueryBatch, permitted: Ints, k: int, approximate: bool) -> Ints:
    """Items that hold each query's best `k`, or nearly all if `approximate`. Where a scan is quick, `permitted`.

    A query whose filters bar most of what the model puts forward gets a scan after all.
    """
    item_count = len(model.data.catalogue)
    if permitted.size < max(_LEAST_NARROWED, item_count // 2):
        return permitted
    if approximate and model.has_index and permitted.size >= 20 * (depth := max(_NEARBY, 10 * k)):
        near, enough = model.nearby(queries, depth), max(k, depth // 2)
    elif (exact := _best_of_shortlist(model, queries, 2 * k + _SPARE)) is not None:
        near, enough = exact, k
    else:
        return permitted
    if permitted is not model.data.catalogue.everything:
        near[~is_permitted(permitted, near)] = -1
    near[queries.excluded.holds(near)] = -1
    if len(short := np.flatnonzero((near >= 0).sum(axis=1) < enough)):
        near[short] = -1
        near[short, :k], _ = top_k(model.score, queries.take(short), permitted, k, item_count, model.search)
    return _distinct(near)


def _best_of_shortlist(model: Model[Any], queries: QueryBatch, depth: int) -> Ints | None:
    """Each query's best of the whole catalogue, whatever it excludes. None if a scan would be as quick."""
    item_count = len(model.data.catalogue)
    if item_count < _ITEMS_SCANNED_FOR_ONE_LISTED * depth or len(queries) * item_count < _SCORES_IN_A_QUICK_SCAN:
        return None
    if (shortlist := model.shortlist(queries, depth)) is None:
        return None
    items = _distinct(shortlist.padded())
    return select(model.score(queries, np.maximum(items, 0)), items, Ragged.empty(len(queries)), item_count, depth)[0]


def among(allowed: Ragged, permitted: Ints) -> Ints:
    """Each query's allowed items that are permitted too, filled up with -1."""
    rectangle = allowed.filter(is_permitted(permitted, allowed.values)).padded()
    return np.pad(rectangle, ((0, 0), (0, 1)), constant_values=-1)


def is_permitted(permitted: Ints, items: Ints) -> Bools:
    """`permitted` is `1 × C`, sorted and not empty."""
    return np.asarray(permitted[0].take(permitted[0].searchsorted(items), mode="clip") == items)


def pooled(lists: Sequence[Ints]) -> Ints:
    """For each query, the items of all the generators' lists, filled up with -1."""
    return lists[0] if len(lists) == 1 else _distinct(np.concatenate(lists, axis=1))


def _distinct(pool: Ints) -> Ints:
    pool.sort(axis=1)
    pool[:, 1:][pool[:, 1:] == pool[:, :-1]] = -1
    pool.sort(axis=1)
    width = max(1, np.count_nonzero(pool.max(axis=0) >= 0))
    return np.ascontiguousarray(pool[:, ::-1][:, :width])
