"""Scoring many queries or pairs in bounded memory."""

from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np

from hoplight.data.arrays import Floats, Ints
from hoplight.data.queries import Pairs, QueryBatch
from hoplight.data.ragged import Ragged
from hoplight.models.base.model import Scorer
from hoplight.nn.top_k import select

Search: TypeAlias = Callable[[QueryBatch, Ints, int], tuple[Ints, Floats] | None]

QUERIES_AT_ONCE = 1024
SCORES_AT_ONCE = 6_000_000
PAIRS_AT_ONCE = 65_536
# A pass over a very large table is paid for by the queries that share it.
_LEAST_QUERIES_IN_SCAN = 64


def top_k(
    score: Scorer, queries: QueryBatch, candidates: Ints, k: int, item_count: int, search: Search | None = None
) -> tuple[Ints, Floats]:
    """Each query's best `k` candidates that it does not exclude, filled up with -1, and their scores.

    Candidates are shared (`1 × C`), or each query's own with -1 as padding. A model's `search` is tried first.
    """
    if search is not None and (found := search(queries, candidates, k)) is not None:
        return found
    is_shared = len(candidates) == 1
    real = candidates if is_shared and candidates.item(-1) >= 0 else np.maximum(candidates, 0)
    width = candidates.shape[1]
    step = queries_in_a_scan(width) if is_shared else max(1, PAIRS_AT_ONCE // width)
    if len(queries) <= step:
        return select(score(queries, real), candidates, queries.excluded, item_count, k)
    parts = []
    for rows in np.array_split(np.arange(len(queries)), -(-len(queries) // step)):
        some, own = queries.take(rows), slice(None) if is_shared else rows
        scores = score(some, real if is_shared else real[rows])
        parts.append(select(scores, candidates[own], some.excluded, item_count, k))
    return np.vstack([items for items, _ in parts]), np.vstack([scores for _, scores in parts])


def queries_in_a_scan(candidate_count: int) -> int:
    return max(_LEAST_QUERIES_IN_SCAN, SCORES_AT_ONCE // candidate_count)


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
        step = min(QUERIES_AT_ONCE, PAIRS_AT_ONCE >> int(size))
        for start in range(0, len(alike), step):
            block = alike[start : start + step]
            layout = groups.take(block).padded()
            yield pairs.queries.take(rows[block]), pairs.items[np.where(layout < 0, layout[:, :1], layout)], layout
