"""Writes lists to the log behind the requests' backs, and keeps the counts up to date."""

import asyncio
import threading
import time
import uuid
from collections import deque
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any

from hoplight.data.policy import DAY
from hoplight.experiments.counting import count_all, count_some, prune_some
from hoplight.experiments.passes import read_sunk
from hoplight.experiments.results import Results, read_results, standing
from hoplight.experiments.servers import await_lists, forget_crashed, note_models, note_written, written_until
from hoplight.experiments.tallies import Design, read_totals
from hoplight.server.batching import Batcher, call_each
from hoplight.server.health import Health
from hoplight.server.live_site import LiveSite
from hoplight.server.metrics import Metrics
from hoplight.server.problems import OverloadedError, blaming, log_failure
from hoplight.store import Store
from hoplight.store.contract import StoreError
from hoplight.store.list_log import Listing, ListLog

_WRITE_SECONDS = 0.25
_COUNT_SECONDS = 2.0
_TIDY_SECONDS = 60
_MOST_UNWRITTEN = 100_000
_LISTS_AT_ONCE = 2000
_PAGES_LOOKED_THROUGH = 20


class Bookkeeper:
    def __init__(
        self, store: Store, log: ListLog, site: LiveSite, health: Health, metrics: Metrics, worker: int
    ) -> None:
        self._store = store
        self._log = log
        self._site = site
        self._health = health
        self._metrics = metrics
        self._unwritten: deque[Listing] = deque()
        self._writing = threading.Lock()
        self._worker: Batcher[Callable[[], Any], Any] = Batcher(call_each, 1, capacity=64, patience=60)
        self._counted_at = self._tidied_at = -float("inf")
        # A server that restarts on a store of its own takes over its note, and so need not wait for that to expire.
        self._name = uuid.uuid4().hex if log.is_shared else f"worker {worker}"
        # The first round notes where in the store this log begins.
        if "store" not in health.problems:
            self.write()
            self._count_some()
            self._note_models()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with self._worker:
            ticking = asyncio.create_task(self._tick())
            try:
                yield
            finally:
                ticking.cancel()
                with suppress(OverloadedError, StoreError):
                    await self._worker.submit(self._stop)

    def note(self, listing: Listing) -> None:
        if len(self._unwritten) < _MOST_UNWRITTEN:
            self._unwritten.append(listing)
        else:
            self._metrics.dropped_lists.inc()

    def sunk(self, visitors: list[str]) -> Mapping[str, dict[str, float]]:
        """A list is better with nothing sunk than not at all."""
        try:
            return read_sunk(self._log, visitors, time.time_ns() // 1000)
        except StoreError:
            return {}

    async def sunk_on_first_page(self, visitor: str, placement: str) -> dict[str, float]:
        """A later page goes on from the first, whatever showing that one has sunk."""

        def look() -> dict[str, float]:
            self.write()
            listings = self._log.of_visitors([visitor], _PAGES_LOOKED_THROUGH)
            pages = [one for one in listings if one.placement == placement]
            return (max(pages, key=lambda one: one.time).sunk or {}) if pages else {}

        try:
            sunk: dict[str, float] = await self._worker.submit(look)
        except (OverloadedError, StoreError):
            return {}
        return sunk

    async def results(self, design: Design, test: str | None, with_series: bool) -> Results:
        """With every list and event that any host had answered for when this was asked."""
        asked_at = await self._worker.submit(self.write)
        await asyncio.to_thread(await_lists, self._log, asked_at)

        def read() -> Results:
            count_all(self._store, self._log, [design])
            self._publish()
            with blaming("test"):
                return read_results(self._log, design.placement, test or design.id, with_series)

        results: Results = await self._worker.submit(read)
        return results

    def await_all_lists(self) -> None:
        """Until every worker and host has written what it had answered. Any thread but the event loop may call it."""
        await_lists(self._log, self.write())

    async def _tick(self) -> None:
        while True:
            await asyncio.sleep(_WRITE_SECONDS)
            try:
                with suppress(OverloadedError):
                    await self._worker.submit(self._keep_up)
                self._health.report("list log", None)
            except StoreError as error:
                if "store" not in self._health.problems:
                    self._health.report("list log", str(error))
            except Exception as error:
                log_failure("counting lists", error)
                self._health.report("list log", "The results may be out of date.")
                await asyncio.sleep(10)

    def _keep_up(self) -> None:
        self.write()
        now = time.monotonic()
        if now > self._counted_at + _COUNT_SECONDS:
            while not self._count_some() and time.monotonic() < now + _WRITE_SECONDS:
                pass
        if now > self._tidied_at + _TIDY_SECONDS:
            self._note_models()
            forget_crashed(self._log)
            if prune_some(self._log, time.time_ns() // 1000 - self._site.served.site.keep_days * DAY):
                self._tidied_at = now

    def _note_models(self) -> None:
        """So that pruning spares the events which they have not learned."""
        offsets = {
            str(folder): live.model.metadata.event_offsets.get(self._store.identity, 0)
            for folder, live in self._site.models.items()
        }
        note_models(self._log, offsets)

    def _stop(self) -> None:
        self.write()
        note_written(self._log, self._name, None)

    def write(self) -> int:
        """All the lists that were noted before the time that it gives. Any thread may call it."""
        if "store" in self._health.problems and self._log.is_shared:
            raise StoreError("The store cannot be written, and the list log lies in it. Try again.")
        with self._writing:
            now = self._log.now()
            left = len(self._unwritten)
            while left:
                listings = [self._unwritten.popleft() for _ in range(min(left, _LISTS_AT_ONCE))]
                try:
                    self._log.append(listings)
                except StoreError:
                    self._unwritten.extendleft(reversed(listings))
                    raise
                left -= len(listings)
            note_written(self._log, self._name, now)
        return now

    def _count_some(self) -> bool:
        is_all = count_some(self._store, self._log, self._designs, written_until(self._log), self._log.end())
        if is_all:
            self._counted_at = time.monotonic()
            self._publish()
        return is_all

    @property
    def _designs(self) -> list[Design]:
        return [placement.design for placement in self._site.served.site.placements.values()]

    def _publish(self) -> None:
        totals = read_totals(self._log)
        self._metrics.standings = {
            design.placement: standing(design, totals[design.id].sums if design.id in totals else {})
            for design in self._designs
        }
