"""One worker's part in keeping the server's view of models, changes, health and metrics the same in all of them."""

import asyncio
import time
from collections.abc import Callable

from hoplight.server.live_site import LiveSite
from hoplight.server.metrics import Metrics, counts_in, merged
from hoplight.server.peers import POLL_SECONDS, Peers, Status

_CHANGE_SECONDS = 60
_METRICS_SECONDS = 2


class Coordinator:
    """Only the event loop may use it. With one worker it has nothing to do."""

    def __init__(self, peers: Peers, site: LiveSite, metrics: Metrics, problems: Callable[[], list[str]]) -> None:
        self._peers = peers
        self._site = site
        self._metrics = metrics
        self._own_problems = problems
        self._inherited = counts_in(peers.metrics.read(peers.place) or [])
        self._changed = 0
        self._asked_at = 0.0
        self._measured_at = 0.0
        self.has_news = asyncio.Event()
        """Set when another worker has stored a change that this one lacks."""

    async def keep_in_touch(self) -> None:
        try:
            while not self._peers.is_alone:
                statuses = self._peers.running()
                if any(one["asked_at"] > self._measured_at for one in statuses):
                    self._publish_metrics()
                if any(one["changed"] > self._applied for one in statuses):
                    self.has_news.set()
                self.publish()
                await asyncio.sleep(POLL_SECONDS)
        finally:
            self._peers.statuses.write(self._peers.place, None)

    def publish(self) -> None:
        if self._peers.is_alone:
            return
        status: Status = {
            "time": time.monotonic(),
            "problems": self._own_problems(),
            "versions": {live.name: live.versions for live in self._site.models.values()},
            "applied": self._applied,
            "changed": self._changed,
            "asked_at": self._asked_at,
            "measured_at": self._measured_at,
        }
        self._peers.statuses.write(self._peers.place, status)

    @property
    def problems(self) -> list[str]:
        """Those of any worker."""
        if self._peers.is_alone:
            return self._own_problems()
        self.publish()
        statuses = self._peers.running()
        missing = ["workers"] if len(statuses) < self._peers.count else []
        return sorted({*missing, *(problem for one in statuses for problem in one["problems"])})

    async def spread(self, position: int) -> None:
        """Returns once every worker serves the change that this one stored there."""
        self._changed = max(self._changed, position)
        self.publish()
        await self._peers.until_all(lambda one: one["applied"] >= position, _CHANGE_SECONDS)

    async def exposition(self) -> bytes:
        """All workers' metrics as of now, in Prometheus' text format."""
        asked_at = self._asked_at = time.monotonic()
        self._publish_metrics()
        self.publish()
        await self._peers.until_all(lambda one: one["measured_at"] >= asked_at, _METRICS_SECONDS)
        return self._metrics.exposition(merged(self._peers.all_metrics()))

    def _publish_metrics(self) -> None:
        started_at = time.monotonic()
        self._peers.metrics.write(self._peers.place, merged([self._metrics.families(), self._inherited]))
        # Only now: measuring publishes the status too, and another worker would read the last figures as new.
        self._measured_at = started_at

    @property
    def _applied(self) -> int:
        return min(live.applied for live in self._site.models.values())
