"""Jobs that the processes which `torchrun` starts take turns at. One process needs no PyTorch for it."""

import os
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

Job = TypeVar("Job")
Answer = TypeVar("Answer")


def is_shared() -> bool:
    return int(os.environ.get("WORLD_SIZE", "1")) > 1


def shared_out(
    jobs: Sequence[Job],
    work: Callable[[Job], Answer],
    encode: Callable[[Answer], bytes],
    decode: Callable[[bytes], Answer],
) -> Iterator[Answer]:
    """Every job's answer, in order and in every process. All of them must take equally many."""
    if not is_shared():
        yield from map(work, jobs)
        return
    from hoplight.training import distributed

    for start in range(0, len(jobs), distributed.size()):
        turn = jobs[start : start + distributed.size()]
        is_idle = distributed.rank() >= len(turn)
        messages = distributed.from_each(b"" if is_idle else encode(work(turn[distributed.rank()])))
        yield from map(decode, messages[: len(turn)])
