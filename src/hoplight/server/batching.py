"""A thread that takes whatever is waiting, all at once."""

import asyncio
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

from hoplight.server.problems import OverloadedError

Job = TypeVar("Job")


class Batcher(Generic[Job]):
    """`work` gives a result or an exception for each job.

    It never waits for a batch to fill: a lone job starts at once, and batches grow with the load. A job is refused if
    `capacity` others are unanswered, or if one of them has been for `patience` seconds.
    """

    def __init__(
        self, work: Callable[[list[Job]], Sequence[Any]], largest: int, capacity: int, patience: float
    ) -> None:
        self._work, self._largest, self._capacity, self._patience = work, largest, capacity, patience
        self._jobs: queue.SimpleQueue[Job | None] = queue.SimpleQueue()
        # Only the event loop touches this. Jobs are answered in the order in which they came.
        self._waiting: deque[tuple[float, asyncio.Future[Any]]] = deque()

    def __len__(self) -> int:
        return len(self._waiting)

    async def __aenter__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    async def __aexit__(self, *_: object) -> None:
        self._jobs.put(None)
        await asyncio.to_thread(self._thread.join)

    async def submit(self, job: Job) -> Any:
        now = time.monotonic()
        if len(self._waiting) >= self._capacity or (self._waiting and now - self._waiting[0][0] > self._patience):
            raise OverloadedError("The server has too much to do. Try again in a second.")
        future = self._loop.create_future()
        self._waiting.append((now, future))
        self._jobs.put(job)
        return await future

    def _serve(self) -> None:
        while True:
            taken = [self._jobs.get()]
            while len(taken) < self._largest and not self._jobs.empty():
                taken.append(self._jobs.get())
            if batch := [job for job in taken if job is not None]:
                self._loop.call_soon_threadsafe(self._settle, self._results(batch))
            if len(batch) < len(taken):
                return

    def _results(self, batch: list[Job]) -> Sequence[Any]:
        results = attempt(self._work, batch)
        return [results] * len(batch) if isinstance(results, Exception) else results

    def _settle(self, results: Sequence[Any]) -> None:
        for result in results:
            if not (future := self._waiting.popleft()[1]).cancelled():
                (future.set_exception if isinstance(result, Exception) else future.set_result)(result)


def attempt(work: Callable[..., Any], *arguments: Any) -> Any:
    """The result, or else the exception."""
    try:
        return work(*arguments)
    except Exception as error:
        return error
