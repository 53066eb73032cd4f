"""Dividing work among the processes that `torchrun` starts. One process needs no PyTorch for it."""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

Job = TypeVar("Job")
Answer = TypeVar("Answer")


def is_shared() -> bool:
    return int(os.environ.get("WORLD_SIZE", "1")) > 1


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


def done_by_first(work: Callable[[], Answer]) -> Answer | None:
    """None in the other processes, which wait for the first and fail if it does."""
    if not is_shared():
        return work()
    from hoplight.training import distributed

    return distributed.done_by_first(work)


def from_first(message: bytes) -> bytes:
    if not is_shared():
        return message
    from hoplight.training import distributed

    return distributed.from_first(message)


def from_each(message: bytes) -> list[bytes]:
    if not is_shared():
        return [message]
    from hoplight.training import distributed

    return distributed.from_each(message)


def read_by_first(
    read: Callable[[], Answer], encode: Callable[[Answer], bytes], decode: Callable[[bytes], Answer]
) -> Answer:
    """In every process, what the first alone reads."""
    if not is_shared():
        return read()
    return decode(from_first(done_by_first(lambda: encode(read())) or b""))


def json_from_first(read: Callable[[], Any]) -> Any:
    return read_by_first(read, lambda value: json.dumps(value, default=str).encode(), json.loads)


def check_same(what: str, fingerprint: Callable[[], str]) -> None:
    if is_shared():
        from hoplight.training import distributed

        distributed.check_same(what, fingerprint())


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


def dealt_by_first(
    jobs: Sequence[Job], work: Callable[[Job], Job], encode: Callable[[Job], bytes], decode: Callable[[bytes], Job]
) -> Iterator[Job]:
    """In the first process, the answers to its jobs, in order. Each other one sees only its share, and yields none."""
    if not is_shared():
        yield from map(work, jobs)
        return
    from hoplight.training import distributed

    if not distributed.is_first():
        while message := distributed.received(0):
            distributed.send(0, encode(work(decode(message))))
        return
    for start in range(0, len(jobs), distributed.size()):
        own, *others = jobs[start : start + distributed.size()]
        for rank, job in enumerate(others, 1):
            distributed.send(rank, encode(job))
        yield from [work(own), *(decode(distributed.received(1 + place)) for place in range(len(others)))]
    for rank in range(1, distributed.size()):
        distributed.send(rank, b"")
