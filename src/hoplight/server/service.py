"""The threads behind the routes. One each reads the store, scores, writes events, erases users and makes models."""

import asyncio
import gc
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from itertools import islice
from typing import Any, TypeVar

from hoplight.data.merging import sessions_of
from hoplight.recommender.result import Answer
from hoplight.server import answers
from hoplight.server.answers import ListRequest
from hoplight.server.batching import Batcher, Job, call_each
from hoplight.server.health import Health
from hoplight.server.inputs import Events, Query
from hoplight.server.live import LiveModel
from hoplight.server.metrics import Metrics
from hoplight.server.options import Options
from hoplight.server.outputs import Receipt
from hoplight.server.problems import FieldError, OverloadedError, log_failure
from hoplight.server.reading import LiveEvents, Wanted, read_live_events
from hoplight.store import Event, Store
from hoplight.store.contract import StoreError

T = TypeVar("T")

_LARGEST_BATCH = 64
_PATIENCE_SECONDS = 2.0
_STUCK_SECONDS = 5.0
_POLL_SECONDS = 0.25


class Service:
    def __init__(self, options: Options, store: Store) -> None:
        self.options = options
        self.store = store
        self.metrics = Metrics()
        self._health = Health()
        self.live = LiveModel(options, store, self._health)
        limits = _LARGEST_BATCH, options.queue, _PATIENCE_SECONDS
        self._reader: Batcher[Wanted, LiveEvents] = Batcher(self._read, *limits)
        self._scorer: Batcher[ListRequest | Callable[[], Any], Any] = Batcher(self._score, *limits)
        self._writer: Batcher[list[Event], int] = Batcher(self._write, *limits)
        self._eraser: Batcher[Callable[[], int], int] = Batcher(call_each, 1, capacity=64, patience=300)
        self._builder: Batcher[Callable[[], Any], Any] = Batcher(call_each, 1, capacity=16, patience=60)
        self._has_garbage = False
        self.metrics.waiting.set_function(lambda: len(self._reader) + len(self._scorer))
        self.metrics.swaps.set_function(lambda: self.live.swaps)
        self.metrics.degraded.set_function(lambda: bool(self.health.problems))

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with self._reader, self._scorer, self._writer, self._eraser, self._builder:
            watcher = asyncio.create_task(self._watch())
            try:
                yield
            finally:
                watcher.cancel()

    @property
    def health(self) -> Health:
        """As of now. Only the event loop may ask."""
        is_stuck = self._scorer.longest_wait > _STUCK_SECONDS
        cause = f"The model has left a request unanswered for {_STUCK_SECONDS:g} seconds."
        self._health.report("scorer", cause if is_stuck else None)
        if max(self._reader.longest_wait, self._writer.longest_wait) > _PATIENCE_SECONDS:
            self._health.report("store", f"The store has not answered for {_PATIENCE_SECONDS:g} seconds.")
        return self._health

    async def live_events(self, users: Sequence[str | None], session: str | None = None) -> LiveEvents:
        """The model to answer with, and these users' and this session's events."""
        named = [user for user in dict.fromkeys(users) if user is not None]
        if not named and session is None:
            return LiveEvents(self.live.model)
        return await self._reader.submit(Wanted(named, session))

    async def recommend(self, query: Query) -> Answer:
        fields = {name: value for name, value in query if value is not None}
        live = await self.live_events([fields.get("user")], fields.get("session_id"))
        answer: Answer = await self._scorer.submit(ListRequest(fields, live))
        if (answer["source"] or "").startswith("fallback"):
            self.metrics.fallbacks.inc()
        return answer

    async def compute(self, work: Callable[[], T]) -> T:
        """Quick work with the model, between batches."""
        result: T = await self._scorer.submit(work)
        return result

    async def build(self, work: Callable[[], T]) -> T:
        """Slow work, for which no recommendation waits."""
        try:
            result: T = await self._builder.submit(work)
        finally:
            self._has_garbage = True
        return result

    async def record(self, events: Events) -> Receipt:
        if scale := self.live.model.data.events.scale:
            for place, event in enumerate(events.events):
                # One stray rating would stretch the scale at the next update, and turn likes into dislikes.
                if event.rating is not None and not scale[0] <= event.rating <= scale[1]:
                    raise FieldError(f"events[{place}].rating", f"the scale runs from {scale[0]:g} to {scale[1]:g}")
        accepted = await self._writer.submit(events.stored(self.live.model.data.events.policy.meanings))
        self.metrics.events.inc(accepted)
        return {"accepted": accepted, "duplicates": len(events.events) - accepted}

    async def erase(self, user: str) -> int:
        return await self._eraser.submit(lambda: self.store.delete(user, sessions_of(self.live.model.data, [user])))

    def _read(self, jobs: list[Job[Wanted, LiveEvents]]) -> None:
        read_live_events(self.store, self.live.model, jobs)

    def _score(self, jobs: list[Job[Any, Any]]) -> None:
        if lists := [job for job in jobs if isinstance(job.request, ListRequest)]:
            self.metrics.batches.observe(len(lists))
            answers.recommend(lists)
        call_each([job for job in jobs if not isinstance(job.request, ListRequest)])

    def _write(self, jobs: list[Job[list[Event], int]]) -> None:
        """In one transaction, so that they share the wait for the disk."""
        try:
            fresh = iter(self.store.append([event for job in jobs for event in job.request]))
        except StoreError as error:
            self._health.report("store", str(error))
            raise
        for job in jobs:
            job.reply = sum(islice(fresh, len(job.request)))

    def _keep_up(self) -> None:
        # A model refers to itself, so one that is done with would hold its memory until a rare full collection.
        if self._has_garbage:
            self._has_garbage = False
            gc.collect()
        before = self.live.model
        self.live.refresh()
        self._has_garbage |= self.live.model.pipeline is not before.pipeline

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            try:
                with suppress(OverloadedError):
                    await self._builder.submit(self._keep_up)
            except Exception as error:
                log_failure("looking for changes", error)
                self._health.report("model", "The served model may lack a change to the catalogue.")
                await asyncio.sleep(10)
