"""Batch jobs in parts, which the processes that `torchrun` starts share out. One process needs no PyTorch for it."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import polars as pl

from hoplight.recommender.recommender import Recommender
from hoplight.training.sharing import is_shared, shared_out

ROWS_IN_A_PART = 2048
"""The same for any number of processes, so that their arithmetic is the same to the last bit."""


def is_first() -> bool:
    """Whether this is the process that reports and writes."""
    if not is_shared():
        return True
    from hoplight.training import distributed

    return distributed.is_first()


@contextmanager
def joined(device: str) -> Iterator[str]:
    """Joins the other processes, if there are any. Gives this one's own device."""
    if not is_shared():
        yield device
        return
    from hoplight.training import distributed

    with distributed.process_group(device) as own_device:
        yield own_device


def answered_in_parts(
    model: Recommender, queries: pl.DataFrame, answer: Callable[[slice], pl.DataFrame], most_rows: int = ROWS_IN_A_PART
) -> Iterator[tuple[slice, pl.DataFrame]]:
    """Each part of the queries with its answer, in order. Every process answers its share, and must take them all."""
    step = min(most_rows, ROWS_IN_A_PART)
    parts = [slice(start, min(start + step, len(queries))) for start in range(0, max(1, len(queries)), step)]
    if is_shared():
        from hoplight.training import distributed

        digest = hashlib.sha256(queries.write_json().encode()).hexdigest()
        distributed.check_same("model or queries", f"{model.metadata.version} {digest}")
    answers = shared_out(parts, answer, lambda frame: frame.write_ipc(None).getvalue(), pl.read_ipc)
    yield from zip(parts, answers, strict=True)
