"""A thread that takes whatever is waiting, all at once."""

import asyncio
import concurrent.futures
import queue
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from hoplight.server.problems import OverloadedError

Request = TypeVar("Request")
Reply = TypeVar("Reply")

_SHUTDOWN_SECONDS = 5
_SHARE_GIVEN_WAY = 0.5
"""At most, of the time that the last batch took."""
_TURNS_TO_TAKE_A_REQUEST = 3
_LONGEST_WAIT_FOR_UPSTREAM = 0.002


@dataclass(eq=False, slots=True)
class Job(Generic[Request, Reply]):
    """A request and its outcome. Only whoever submitted it waits for it, so it cannot reach anyone else."""

    request: Request
    reply: Reply = field(init=False)
    error: BaseException | None = None
    submitted_at: float = field(default_factory=time.monotonic)


class Batcher(Generic[Request, Reply]):
    """`work` sets the reply or the error of each job. If it raises, that is the error of all that have no reply.

    It never waits for a batch to fill: a lone job starts at once, and batches grow with the load. A job is refused if
    `capacity` others are unanswered, or if one of them has been for `patience` seconds.

    With a batcher `upstream` of it, it gives way to the event loop between batches. The two would otherwise take the
    interpreter from each other at every step, and the jobs that are on their way would just miss the next batch.
    """

    def __init__(
        self,
        work: Callable[[list[Job[Request, Reply]]], None],
        largest: int,
        capacity: int,
        patience: float,
        upstream: "Batcher[Any, Any] | None" = None,
    ) -> None:
        self._work = work
        self._largest = largest
        self._capacity = capacity
        self._patience = patience
        self._upstream = upstream
        self._queue: queue.SimpleQueue[Job[Request, Reply] | None] = queue.SimpleQueue()
        # Oldest first. Only the event loop touches it.
        self._unanswered: dict[Job[Request, Reply], asyncio.Future[None]] = {}

    def __len__(self) -> int:
        return len(self._unanswered)

    @property
    def longest_wait(self) -> float:
        """The seconds for which the oldest job has been unanswered."""
        return time.monotonic() - next(iter(self._unanswered)).submitted_at if self._unanswered else 0.0

    async def __aenter__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    async def __aexit__(self, *_: object) -> None:
        self._queue.put(None)
        await asyncio.to_thread(self._thread.join, _SHUTDOWN_SECONDS)

    async def submit(self, request: Request) -> Reply:
        if len(self._unanswered) >= self._capacity or self.longest_wait > self._patience:
            raise OverloadedError("The server has too much to do. Try again in a second.")
        job: Job[Request, Reply] = Job(request)
        done = self._unanswered[job] = self._loop.create_future()
        self._queue.put(job)
        await done
        if job.error is None:
            return job.reply
        if isinstance(job.error, Exception):
            raise job.error
        # A panic in a library's native code must fail its request, and not the event loop.
        raise RuntimeError(type(job.error).__name__).with_traceback(job.error.__traceback__)

    def _serve(self) -> None:
        while self._serve_batch():
            pass

    def _serve_batch(self) -> bool:
        """False once it is told to stop. Its jobs go when it returns, so an idle thread keeps no old model alive."""
        taken = [self._queue.get()]
        while len(taken) < self._largest and not self._queue.empty():
            taken.append(self._queue.get())
        if jobs := [job for job in taken if job is not None]:
            started = time.monotonic()
            self._run(jobs)
            self._loop.call_soon_threadsafe(self._announce, jobs)
            if self._upstream is not None and len(jobs) > 1 and self._queue.qsize() < self._largest:
                caught_up = asyncio.run_coroutine_threadsafe(self._upstream._handed_on(), self._loop)
                concurrent.futures.wait([caught_up], _SHARE_GIVEN_WAY * (time.monotonic() - started))
        return len(jobs) == len(taken)

    async def _handed_on(self) -> None:
        """Until the loop has sent its answers, and the requests that came meanwhile have passed this batcher."""
        for _ in range(_TURNS_TO_TAKE_A_REQUEST):
            await asyncio.sleep(0)
        if self._unanswered:
            await asyncio.wait([next(reversed(self._unanswered.values()))], timeout=_LONGEST_WAIT_FOR_UPSTREAM)

    def _run(self, jobs: list[Job[Request, Reply]]) -> None:
        try:
            self._work(jobs)
        except BaseException as error:
            for job in jobs:
                if job.error is None and not hasattr(job, "reply"):
                    job.error = error

    def _announce(self, jobs: Sequence[Job[Request, Reply]]) -> None:
        for job in jobs:
            done = self._unanswered.pop(job)
            if not done.cancelled():
                done.set_result(None)


def call_each(jobs: Sequence[Job[Callable[[], Reply], Reply]]) -> None:
    """The work of a batcher whose requests are functions."""
    for job in jobs:
        try:
            job.reply = job.request()
        except Exception as error:
            job.error = error
