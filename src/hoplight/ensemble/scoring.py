"""Scoring many queries or pairs in bounded memory."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

import numpy as np

from hoplight.data.arrays import Floats, Ints
from hoplight.data.queries import Pairs, QueryBatch
from hoplight.data.ragged import Ragged
from hoplight.models.base.model import Block, Scorer, scored_in_turn
from hoplight.nn.top_k import select

BlockScorer: TypeAlias = Callable[[QueryBatch, Ints, Sequence[Ints], int], Iterator[Block]]

QUERIES_AT_ONCE = 1024
SCORES_AT_ONCE = 6_000_000
PAIRS_AT_ONCE = 65_536
# A pass over a very large table is paid for by the queries that share it.
_LEAST_QUERIES_IN_SCAN = 64


def top_k(
    score: Scorer, queries: QueryBatch, candidates: Ints, k: int, item_count: int, in_blocks: BlockScorer | None = None
) -> tuple[Ints, Floats]:
    """Each query's best `k` candidates that it does not exclude, filled up with -1, and their scores.

    Candidates are shared (`1 × C`), or each query's own with -1 as padding. `in_blocks` scores many at once.
    """
    is_shared = len(candidates) == 1
    real = candidates if is_shared and candidates.item(-1) >= 0 else np.maximum(candidates, 0)
    width = candidates.shape[1]
    step = max(_LEAST_QUERIES_IN_SCAN, SCORES_AT_ONCE // width) if is_shared else max(1, PAIRS_AT_ONCE // width)
    if len(queries) <= step:
        return select(score(queries, real), candidates, queries.excluded, item_count, k)
    blocks = np.array_split(np.arange(len(queries)), -(-len(queries) // step))
    scored = in_blocks(queries, real, blocks, k) if in_blocks else scored_in_turn(score, queries, real, blocks)
    parts = []
    for rows, block in zip(blocks, scored, strict=True):
        given = candidates if is_shared else candidates[rows]
        listed = given if block.items is None else block.items
        parts.append(select(block.scores, listed, queries.excluded.take(rows), item_count, k))
    return np.vstack([items for items, _ in parts]), np.vstack([scores for _, scores in parts])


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
