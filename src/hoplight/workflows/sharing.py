"""Batch jobs in parts, which the processes that `torchrun` starts share out. One process needs no PyTorch for it."""

import hashlib
from collections.abc import Callable, Iterator, Mapping

import polars as pl

from hoplight.recommender.recommender import Recommender
from hoplight.training.sharing import check_same, dealt_by_first

ROWS_IN_A_PART = 2048
"""The same for any number of processes, so that their arithmetic is the same to the last bit."""


def answered_in_parts(
    model: Recommender,
    queries: pl.DataFrame | None,
    options: Mapping[str, object],
    answer: Callable[[pl.DataFrame], pl.DataFrame],
    most_rows: int = ROWS_IN_A_PART,
) -> Iterator[tuple[range, pl.DataFrame]]:
    """The rows of each part of the queries, with its answer, in order.

    Only the first process has `queries`. The others answer the parts that it sends them, and get nothing back.
    """
    step = min(most_rows, ROWS_IN_A_PART)
    check_same("model or options", lambda: _fingerprint(model, options))
    parts = [] if queries is None else [queries.slice(start, step) for start in range(0, max(1, len(queries)), step)]
    for number, answered in enumerate(dealt_by_first(parts, answer, _encoded, pl.read_ipc)):
        yield range(number * step, number * step + len(parts[number])), answered


def _encoded(rows: pl.DataFrame) -> bytes:
    # In Arrow's newer layout, a slice of text would bring the bytes of all the other rows along.
    return rows.write_ipc(None, compat_level=pl.CompatLevel.oldest()).getvalue()


def _fingerprint(model: Recommender, options: Mapping[str, object]) -> str:
    # Candidates may be any iterable, whose text says nothing of its items.
    given = sorted((name, value) for name, value in options.items() if name != "candidates")
    return hashlib.sha256(f"{model.metadata.version} {given}".encode()).hexdigest()
