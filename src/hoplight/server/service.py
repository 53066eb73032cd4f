"""The three threads behind the routes: one scores, one writes events, and one makes the next model."""

import asyncio
import gc
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from itertools import islice
from typing import Any, TypeVar

from hoplight.server import answers
from hoplight.server.batching import Batcher, attempt
from hoplight.server.inputs import Events, Query
from hoplight.server.live import LiveModel, Served
from hoplight.server.metrics import Metrics
from hoplight.server.options import Options
from hoplight.server.outputs import Answer, Receipt
from hoplight.server.problems import FieldError, OverloadedError, log_failure
from hoplight.store import Event, Store

T = TypeVar("T")
_Reading = Query | Callable[[Served], Any]
_Writing = list[tuple[str | None, Event]]

_LARGEST_BATCH = 64
_PATIENCE = 2.0
_POLL_SECONDS = 0.25


class Service:
    def __init__(self, options: Options, store: Store) -> None:
        self.options, self.store, self.metrics = options, store, Metrics()
        self.live = LiveModel(options, store)
        self._scorer: Batcher[_Reading] = Batcher(self._read, _LARGEST_BATCH, options.queue, _PATIENCE)
        self._writer: Batcher[_Writing] = Batcher(self._write, _LARGEST_BATCH, options.queue, _PATIENCE)
        self._keeper: Batcher[Callable[[], Any]] = Batcher(lambda jobs: [jobs[0]()], 1, capacity=16, patience=60)
        self._has_garbage = False
        self.metrics.waiting.set_function(lambda: len(self._scorer))
        self.metrics.swaps.set_function(lambda: self.live.swaps)
        self.metrics.degraded.set_function(lambda: bool(self.live.problems))

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with self._scorer, self._writer, self._keeper:
            watcher = asyncio.create_task(self._watch())
            try:
                yield
            finally:
                watcher.cancel()

    async def recommend(self, query: Query) -> Answer:
        answer: Answer = await self._scorer.submit(query)
        if (answer["source"] or "").startswith("fallback"):
            self.metrics.fallbacks.inc()
        return answer

    async def read(self, work: Callable[[Served], T]) -> T:
        """Quick work with the model, between batches."""
        result: T = await self._scorer.submit(work)
        return result

    async def prepare(self, work: Callable[[], T]) -> T:
        """Slow work, for which no recommendation waits."""
        try:
            result: T = await self._keeper.submit(work)
        finally:
            self._has_garbage = True
        return result

    async def record(self, events: Events) -> Receipt:
        if scale := self.live.served.model.data.events.scale:
            for place, event in enumerate(events.events):
                # One stray rating would stretch the scale at the next update, and turn likes into dislikes.
                if event.rating is not None and not scale[0] <= event.rating <= scale[1]:
                    raise FieldError(f"events[{place}].rating", f"the scale runs from {scale[0]:g} to {scale[1]:g}")
        accepted = await self._writer.submit(events.stored())
        self.metrics.events.inc(accepted)
        return {"accepted": accepted, "duplicates": len(events.events) - accepted}

    def _read(self, jobs: list[_Reading]) -> Sequence[Any]:
        served = self.live.served
        if queries := [job for job in jobs if isinstance(job, Query)]:
            self.metrics.batches.observe(len(queries))
        lists = iter(answers.recommend(served, queries))
        return [next(lists) if isinstance(job, Query) else attempt(job, served) for job in jobs]

    def _write(self, jobs: list[_Writing]) -> Sequence[int]:
        """In one transaction, so that they share the wait for the disk."""
        fresh = iter(self.store.append([event for job in jobs for event in job]))
        return [sum(islice(fresh, len(job))) for job in jobs]

    def _keep_up(self) -> None:
        # A model refers to itself, so one that is done with would hold its memory until a rare full collection.
        if self._has_garbage:
            self._has_garbage = False
            gc.collect()
        before = self.live.served
        self.live.refresh()
        self._has_garbage |= self.live.served is not before

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            try:
                with suppress(OverloadedError):
                    await self._keeper.submit(self._keep_up)
            except Exception as error:
                log_failure("looking for changes", error)
                await asyncio.sleep(10)
