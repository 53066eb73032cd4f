"""What the workers of one server tell each other, so that a client cannot tell which of them answered."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self

from typing_extensions import TypedDict

from hoplight.server.board import Board
from hoplight.server.metrics import Family

POLL_SECONDS = 0.02
_GONE_AFTER_SECONDS = 10


class Status(TypedDict):
    """One worker's, as of `time`. Times are monotonic, and positions are the store's.

    Attributes:
        versions: For each folder, the versions that it has loaded.
        applied: The position up to which its models have the changes to the catalogue.
        changed: The position of the latest change that it stored.
        asked_at: When it last wanted everyone's metrics.
        measured_at: When it last gave its own.
    """

    time: float
    problems: list[str]
    versions: dict[str, list[str | None]]
    applied: int
    changed: int
    asked_at: float
    measured_at: float


@dataclass(frozen=True)
class Peers:
    """The worker at `place`, among `count`. By default it is alone."""

    count: int = 1
    place: int = 0
    statuses: Board = field(default_factory=lambda: Board(1))
    metrics: Board = field(default_factory=lambda: Board(1))

    @classmethod
    def of(cls, count: int) -> Self:
        """For the process that forks them."""
        return cls(count, 0, Board(count), Board(count))

    @property
    def is_alone(self) -> bool:
        return self.count == 1

    def running(self) -> list[Status]:
        """Of the workers that are up, this one among them."""
        statuses = (self.statuses.read(place) for place in range(self.count))
        return [one for one in statuses if one is not None and one["time"] > time.monotonic() - _GONE_AFTER_SECONDS]

    def all_have(self, folder: str, version: str | None) -> bool:
        return all(version in one["versions"].get(folder, [version]) for one in self.running())

    def all_metrics(self) -> list[list[Family]]:
        """Also those of a worker that has died, so that no count falls."""
        return [self.metrics.read(place) or [] for place in range(self.count)]

    async def until_all(self, condition: Callable[[Status], bool], seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not all(map(condition, self.running())) and time.monotonic() < deadline:
            await asyncio.sleep(POLL_SECONDS / 2)
