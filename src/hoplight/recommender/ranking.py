"""From encoded requests to ranked lists and scored pairs, in bounded memory. Evaluation runs this same code."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from hoplight.data.arrays import Bools, Floats, Ints
from hoplight.data.queries import Pairs, QueryBatch
from hoplight.data.ragged import Ragged
from hoplight.models.contract import Block, Model, Scorer, scored_in_turn
from hoplight.recommender.filters import within_cap
from hoplight.recommender.reasons import Reason, reason_from
from hoplight.recommender.result import Lists
from hoplight.recommender.selection import select

_SCORES_AT_ONCE = 6_000_000
_PAIRS_AT_ONCE = 65_536
_QUERIES_AT_ONCE = 1024
_SPARE = 10
# A pass over a very large table is paid for by the queries that share it.
_LEAST_QUERIES_IN_SCAN = 64
_LEAST_INDEXED = 20_000
_NEARBY = 400


@dataclass(frozen=True)
class Ranker:
    """A model, and the one that answers where it knows nothing. An `approximate` one uses the model's index."""

    model: Model[Any]
    fallback: Model[Any]
    approximate: bool = False

    @property
    def sources(self) -> tuple[str, str]:
        return self.model.settings.name, f"fallback:{self.fallback.settings.name}"

    def explain(self, queries: QueryBatch, lists: Lists) -> list[Reason]:
        reasons = []
        for row in np.flatnonzero(lists.items[:, 0] >= 0):
            model, items = self.fallback if lists.fell_back[row] else self.model, lists.items[row]
            found = model.explain(queries.take(np.array([row])), items[items >= 0])
            reasons += [reason_from(model.data.catalogue.graph, evidence, model.general_reason) for evidence in found]
        return reasons

    def rank(self, requests: QueryBatch, permitted: Ints, k: int) -> Lists:
        """`permitted` is `1 × C`."""
        k = max(1, min(k, permitted.shape[1]))
        lists = Lists(
            np.full((len(requests), k), -1), np.zeros((len(requests), k), np.float32), np.zeros(len(requests), np.bool_)
        )
        choose = _top_nearby if self.approximate else top
        for rows, queries in requests.by_task() if permitted.size else ():
            answerable = self.model.can_answer(queries)
            lists.fell_back[rows] = ~answerable
            for model, chosen in (
                (self.model, np.flatnonzero(answerable)),
                (self.fallback, np.flatnonzero(~answerable)),
            ):
                for start in range(0, len(chosen), _QUERIES_AT_ONCE):
                    block = chosen[start : start + _QUERIES_AT_ONCE]
                    part = queries.subset(block)
                    banned = part.excluded
                    lists.items[rows[block]], lists.scores[rows[block]] = choose(model, part, banned, permitted, k)
        return lists

    def rank_capped(self, requests: QueryBatch, permitted: Ints, k: int, values: Ragged, most: int) -> Lists:
        """`rank`, with at most `most` items for each of their `values`.

        It looks ever deeper until each list is full.
        """
        lists, rows, depth = self.rank(requests, permitted, k), np.arange(len(requests)), 4 * k
        k = lists.items.shape[1]
        while len(rows):
            unfinished = []
            for block in np.array_split(rows, min(len(rows), 1 + len(rows) * depth // _SCORES_AT_ONCE)):
                deep = self.rank(requests.take(block), permitted, depth)
                for row, items, scores in zip(block, deep.items, deep.scores, strict=True):
                    kept = np.flatnonzero(within_cap(items, values, most))[:k]
                    lists.items[row] = -1
                    lists.items[row, : len(kept)], lists.scores[row, : len(kept)] = items[kept], scores[kept]
                    unfinished += [row] if len(kept) < k and depth < permitted.shape[1] else []
            rows, depth = np.array(unfinished, np.int64), 8 * depth
        return lists

    def score_pairs(self, pairs: Pairs) -> tuple[Floats, Bools]:
        """Each pair's score, and whether the fallback gave it."""
        fell_back = ~self.model.can_answer(pairs.queries)[pairs.rows] | (pairs.items < 0)
        scores = np.zeros(len(fell_back), np.float32)
        for model, chosen in ((self.model, ~fell_back), (self.fallback, fell_back)):
            scores[chosen] = score_pairs(
                model.score, replace(pairs, rows=pairs.rows[chosen], items=pairs.items[chosen])
            )
        return scores, fell_back


def top(model: Model[Any], queries: QueryBatch, banned: Ragged, permitted: Ints, k: int) -> tuple[Ints, Floats]:
    """The model's best `k` items for each query, from among its retrievers' if the choice is large."""
    count, retrievers = len(model.data.catalogue), model.retrievers(queries.task)
    if retrievers and 2 * sum(max(k, depth) for _, depth in retrievers) < permitted.shape[1]:
        permitted = shortlist(
            [(score, max(k, depth)) for score, depth in retrievers], queries, banned, permitted, count
        )
        banned = Ragged.empty(len(queries))
    return _top_by(model, queries, banned, permitted, count, k)


def _top_nearby(model: Model[Any], queries: QueryBatch, banned: Ragged, permitted: Ints, k: int) -> tuple[Ints, Floats]:
    """`top`, from among what the index finds. A query whose filters bar most of that gets a scan after all."""
    count, depth = len(model.data.catalogue), max(_NEARBY, 10 * k)
    is_worth_it = permitted.size >= max(_LEAST_INDEXED, count // 2, 20 * depth)
    if not is_worth_it or (near := model.nearby(queries, depth)) is None:
        return top(model, queries, banned, permitted, k)
    near[permitted[0, np.searchsorted(permitted[0], near).clip(max=permitted.size - 1)] != near] = -1
    near = _distinct(np.where(banned.holds(near), -1, near))
    items, scores = _top_by(model, queries, Ragged.empty(len(near)), near, count, k)
    if len(short := np.flatnonzero((near >= 0).sum(axis=1) < depth // 2)):
        items[short], scores[short] = top(model, queries.take(short), banned.take(short), permitted, k)
    return items, scores


def shortlist(
    retrievers: list[tuple[Scorer, int]], queries: QueryBatch, banned: Ragged, permitted: Ints, item_count: int
) -> Ints:
    """The union of each retriever's best, for each query, filled up with -1."""
    pool = np.hstack([_top_by(score, queries, banned, permitted, item_count, depth)[0] for score, depth in retrievers])
    return pool if len(retrievers) == 1 else _distinct(pool)


def _distinct(pool: Ints) -> Ints:
    pool.sort(axis=1)
    pool[:, 1:][pool[:, 1:] == pool[:, :-1]] = -1
    pool = -np.sort(-pool, axis=1)
    return pool[:, : max(1, (pool >= 0).sum(axis=1).max())]


def _top_by(
    scorer: Scorer | Model[Any], queries: QueryBatch, banned: Ragged, candidates: Ints, count: int, k: int
) -> tuple[Ints, Floats]:
    is_shared = len(candidates) == 1
    real = candidates if is_shared and candidates[0, -1] >= 0 else np.maximum(candidates, 0)
    width = candidates.shape[1]
    step = max(_LEAST_QUERIES_IN_SCAN, _SCORES_AT_ONCE // width) if is_shared else max(1, _PAIRS_AT_ONCE // width)
    if len(queries) <= step:
        scores = scorer.score(queries, real) if isinstance(scorer, Model) else scorer(queries, real)
        return select(scores, candidates, banned, count, k)
    blocks = np.array_split(np.arange(len(queries)), -(-len(queries) // step))
    in_turn = scorer.score_blocks if isinstance(scorer, Model) else partial(scored_in_turn, scorer)
    parts = [
        _best_of(block, candidates if is_shared else candidates[rows], banned.take(rows), count, k)
        for rows, block in zip(blocks, in_turn(queries, real, blocks), strict=True)
    ]
    return np.vstack([items for items, _ in parts]), np.vstack([scores for _, scores in parts])


def _best_of(block: Block, candidates: Ints, banned: Ragged, count: int, k: int) -> tuple[Ints, Floats]:
    if block.exact is None:
        return select(block.scores, candidates, banned, count, k)
    near = select(block.scores, candidates, banned, count, k + max(_SPARE, k // 2))[0]
    return select(block.exact(np.maximum(near, 0)), near, Ragged.empty(len(near)), count, k)


def score_pairs(score: Scorer, pairs: Pairs) -> Floats:
    scores = np.zeros(len(pairs.rows), np.float32)
    for queries, candidates, layout in blocks_of(pairs):
        scores[layout[layout >= 0]] = score(queries, candidates)[layout >= 0]
    return scores


def blocks_of(pairs: Pairs) -> Iterator[tuple[QueryBatch, Ints, Ints]]:
    """Each query's items together, in rectangles of queries that have about as many. Also each cell's pair, or -1."""
    groups, rows = Ragged.from_rows(pairs.rows, np.arange(len(pairs.rows)), len(pairs.queries)).chunked(1024)
    sizes = np.ceil(np.log2(groups.lengths)).astype(np.int64)
    for size in np.unique(sizes):
        alike = np.flatnonzero(sizes == size)
        step = min(_QUERIES_AT_ONCE, _PAIRS_AT_ONCE >> int(size))
        for block in (alike[start : start + step] for start in range(0, len(alike), step)):
            layout = groups.take(block).padded()
            yield pairs.queries.take(rows[block]), pairs.items[np.where(layout < 0, layout[:, :1], layout)], layout
