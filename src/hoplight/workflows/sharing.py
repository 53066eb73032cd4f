"""Batch jobs in parts, which the processes that `torchrun` starts share out. One process needs no PyTorch for it."""

import hashlib
from collections.abc import Callable, Iterator, Mapping

import polars as pl

from hoplight.recommender.recommender import Recommender
from hoplight.training.sharing import check_same, shared_out

ROWS_IN_A_PART = 2048
"""The same for any number of processes, so that their arithmetic is the same to the last bit."""


def answered_in_parts(
    model: Recommender,
    queries: pl.DataFrame,
    options: Mapping[str, object],
    answer: Callable[[slice], pl.DataFrame],
    most_rows: int = ROWS_IN_A_PART,
) -> Iterator[tuple[slice, pl.DataFrame]]:
    """Each part of the queries with its answer, in order. Every process answers its share, and must take them all."""
    step = min(most_rows, ROWS_IN_A_PART)
    parts = [slice(start, min(start + step, len(queries))) for start in range(0, max(1, len(queries)), step)]
    check_same("model, queries or options", lambda: _fingerprint(model, queries, options))
    answers = shared_out(parts, answer, lambda frame: frame.write_ipc(None).getvalue(), pl.read_ipc)
    yield from zip(parts, answers, strict=True)


def _fingerprint(model: Recommender, queries: pl.DataFrame, options: Mapping[str, object]) -> str:
    # Candidates may be any iterable, whose text says nothing of its items.
    given = sorted((name, value) for name, value in options.items() if name != "candidates")
    return hashlib.sha256(f"{model.metadata.version} {given} {queries.write_json()}".encode()).hexdigest()
