"""The threads behind the routes. One each reads the store, scores, writes events, erases users and makes models."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, nullcontext, suppress
from itertools import islice
from typing import Any, TypeVar

from hoplight.data.dataset import Dataset
from hoplight.data.merging import sessions_of
from hoplight.experiments.counting import count_all
from hoplight.experiments.crediting import priced
from hoplight.experiments.results import Results
from hoplight.recommender.recommender import Recommender
from hoplight.recommender.result import Answer
from hoplight.server import answers
from hoplight.server.answers import ListRequest, Showing
from hoplight.server.batching import Batcher, Job, call_each
from hoplight.server.bookkeeper import Bookkeeper
from hoplight.server.coordinator import Coordinator
from hoplight.server.health import Health
from hoplight.server.inputs import Events, Query
from hoplight.server.live import LiveModel
from hoplight.server.live_site import LiveSite
from hoplight.server.memory import release_garbage
from hoplight.server.metrics import Metrics
from hoplight.server.options import Options
from hoplight.server.outputs import PlacedAnswer, Receipt
from hoplight.server.peers import Peers
from hoplight.server.placing import PlacedRequest
from hoplight.server.problems import FieldError, OverloadedError, log_failure
from hoplight.server.reading import LiveEvents, Wanted, read_live_events
from hoplight.store import Change, Event, Store, open_list_log
from hoplight.store.contract import StoreError
from hoplight.store.list_log import ListLog
from hoplight.tables.schema import guest_ids

T = TypeVar("T")

_LARGEST_BATCH = 64
_PATIENCE_SECONDS = 2.0
_STUCK_SECONDS = 5.0
_POLL_SECONDS = 0.25


class Service:
    def __init__(self, options: Options, store: Store, lists: ListLog | None, peers: Peers) -> None:
        self.options = options
        self.store = store
        self.metrics = Metrics()
        self._health = Health()
        self.live = LiveModel(options, store, self._health, peers)
        self.site = LiveSite(options, store, self._health, self.live)
        self.coordinator = Coordinator(peers, self.site, self.metrics, self._problems)
        self._bookkeeper = None
        if lists is not None:
            self._bookkeeper = Bookkeeper(store, lists, self.site, self._health, self.metrics, peers.place)
        limits = _LARGEST_BATCH, options.queue, _PATIENCE_SECONDS
        self._reader: Batcher[Wanted, LiveEvents] = Batcher(self._read, *limits)
        self._scorer: Batcher[ListRequest | Callable[[], Any], Any] = Batcher(self._score, *limits, self._reader)
        self._writer: Batcher[list[Event], int] = Batcher(self._write, *limits)
        self._eraser: Batcher[Callable[[], int], int] = Batcher(call_each, 1, capacity=64, patience=300)
        self._builder: Batcher[Callable[[], Any], Any] = Batcher(call_each, 1, capacity=16, patience=60)
        self._has_garbage = False
        self._indexed: list[Dataset] = []
        self.metrics.waiting.set_function(lambda: len(self._reader) + len(self._scorer))
        self.metrics.swaps.set_function(lambda: self.live.swaps)
        self.metrics.degraded.set_function(lambda: bool(self.coordinator.problems))
        self.coordinator.publish()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        bookkeeping = nullcontext() if self._bookkeeper is None else self._bookkeeper.running()
        async with bookkeeping, self._reader, self._scorer, self._writer, self._eraser, self._builder:
            tasks = [asyncio.create_task(work) for work in (self._watch(), self.coordinator.keep_in_touch())]
            try:
                yield
            finally:
                for task in tasks:
                    task.cancel()

    def _problems(self) -> list[str]:
        """This worker's, as of now. Only the event loop may ask."""
        is_stuck = self._scorer.longest_wait > _STUCK_SECONDS
        cause = f"The model has left a request unanswered for {_STUCK_SECONDS:g} seconds."
        self._health.report("scorer", cause if is_stuck else None)
        if max(self._reader.longest_wait, self._writer.longest_wait) > _PATIENCE_SECONDS:
            self._health.report("store", f"The store has not answered for {_PATIENCE_SECONDS:g} seconds.")
        return self._health.problems

    async def live_events(self, users: Sequence[str | None]) -> LiveEvents:
        """The model to answer with, and these users' events."""
        return await self._fetched(Wanted(self.live, [user for user in dict.fromkeys(users) if user is not None]))

    async def _fetched(self, wanted: Wanted) -> LiveEvents:
        if not wanted.users and wanted.session is None:
            return LiveEvents(wanted.live.model)
        return await self._reader.submit(wanted)

    async def recommend(self, query: Query) -> Answer:
        if query.placement is not None:
            return await self._recommend_in(query.placement, query)
        fields = {name: value for name, value in vars(query).items() if value is not None}
        live = await self._fetched(Wanted(self.live, _users_of(query), query.session_id))
        return await self._answered(ListRequest(fields, live))

    async def _answered(self, request: ListRequest) -> Answer:
        answer: Answer = await self._scorer.submit(request)
        if (answer["source"] or "").startswith("fallback"):
            self.metrics.fallbacks.inc()
        return answer

    async def _recommend_in(self, name: str, query: Query) -> PlacedAnswer:
        served = self.site.served
        request = PlacedRequest(served.placement(name), query)
        variant = request.variant
        assert self._bookkeeper is not None
        wanted = Wanted(served.models[variant.model], _users_of(query), query.session_id, request.sinks_for)
        live = await self._fetched(wanted)
        showing = Showing(variant.explore, live.sunk or {})
        if request.sinks_for is not None and query.offset:
            showing.sunk = await self._bookkeeper.sunk_on_first_page(request.sinks_for, name)
        answer = await self._answered(ListRequest(request.fields, live, showing))
        if query.variant is not None:
            return {**answer, "request_id": None, "variant": variant.name}
        self._bookkeeper.note(request.listing(answer, showing))
        return {**answer, "request_id": request.id, "variant": variant.name}

    async def results(self, placement: str, test: str | None, with_series: bool) -> Results:
        design = self.site.served.placement(placement).design
        assert self._bookkeeper is not None
        return await self._bookkeeper.results(design, test, with_series)

    async def change(self, change: Change) -> Recommender:
        def apply() -> int:
            position = self.live.change(change)
            self.site.catch_up()
            return position

        await self.coordinator.spread(await self._builder.submit(apply))
        return self.live.model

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
        guests = guest_ids(self.live.model.metadata.schema)
        for place, event in enumerate(events.events if guests else ()):
            if event.user in guests:
                if event.session is None:
                    raise FieldError(
                        f"events[{place}].user", "stands for a guest in this model's log. Give a `session`"
                    )
                event.user = None
        data = self.live.model.data
        stored = events.stored(data.events.policy.meanings)
        accepted = await self._writer.submit(stored if self._bookkeeper is None else priced(stored, data.catalogue))
        self.metrics.events.inc(accepted)
        return {"accepted": accepted, "duplicates": len(events.events) - accepted}

    async def erase(self, user: str) -> int:
        return await self._eraser.submit(lambda: self._erase(user))

    def _erase(self, user: str) -> int:
        sessions = [one for live in self.site.models.values() for one in sessions_of(live.model.data, [user])]
        count = self.store.delete(user, sessions)
        if self._bookkeeper is not None:
            self._bookkeeper.await_all_lists()
        # Even a server with no placements may share its store with one that has, or had, some.
        if (lists := open_list_log(self.options.store_place)) is not None:
            with lists:
                count_all(self.store, lists)
                lists.erase_bytes()
        return count

    def _read(self, jobs: list[Job[Wanted, LiveEvents]]) -> None:
        visitors = [job.request.visitor for job in jobs if job.request.visitor is not None]
        read_live_events(self.store, jobs, self._bookkeeper.sunk(visitors) if self._bookkeeper and visitors else {})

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
        if self._has_garbage:
            self._has_garbage = False
            release_garbage()
        self.live.refresh()
        self.site.refresh()
        indexed = [live.model.pipeline.data for live in self.site.models.values()]
        self._has_garbage |= indexed != self._indexed
        self._indexed = indexed

    async def _watch(self) -> None:
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self.coordinator.has_news.wait(), _POLL_SECONDS)
            self.coordinator.has_news.clear()
            try:
                with suppress(OverloadedError):
                    await self._builder.submit(self._keep_up)
                self.coordinator.publish()
            except Exception as error:
                log_failure("looking for changes", error)
                self._health.report("model", "The served model may lack a change to the catalogue.")
                await asyncio.sleep(10)


def _users_of(query: Query) -> list[str]:
    return [] if query.user is None else [query.user]
