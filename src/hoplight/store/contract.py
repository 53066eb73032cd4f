"""What a store must do.

A store is one log. Each entry has a position that is later than all before it, and a model's mark is the position up
to which it has learned. Positions follow the clock, so that a store restored from a backup still passes every mark.
"""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, TypedDict

from hoplight.errors import HoplightError

MOST_LIVE_EVENTS = 2000
"""Of one user or session, the latest that a request takes into account."""


class StoreError(HoplightError):
    """The store cannot be reached or written. Trying again may help."""


class Event(NamedTuple):
    """`time` is in microseconds since 1970."""

    item: str
    time: int
    user: str | None = None
    session: str | None = None
    rating: float | None = None
    label: bool | None = None
    weight: float | None = None

    @property
    def is_refusal(self) -> bool:
        return self.label is False or (self.weight is not None and self.weight <= 0)

    def encoded(self) -> str:
        return json.dumps(self, separators=(",", ":"))

    @classmethod
    def decoded(cls, text: str) -> Self:
        return cls(*json.loads(text))


class Change(TypedDict, total=False):
    """A change to the catalogue. `tables` holds rows of `items`, and perhaps of the graph's tables."""

    tables: dict[str, list[dict[str, Any]]]
    hide: list[str]
    show: list[str]


@dataclass(frozen=True)
class Trail:
    """A user's events that a model has not learned. Once `deleted`, these are all of the user's history that counts."""

    events: list[Event]
    deleted: bool


class Store(ABC):
    """Safe to share between threads. A write is on disk when it returns."""

    identity: str
    """Made when the store was, and the key of a model's mark."""
    warning: str | None = None
    """How it falls short of being durable."""

    def mark_in(self, marks: Mapping[str, Any]) -> int:
        return int(marks.get(self.identity, 0))

    @abstractmethod
    def append(self, events: Sequence[tuple[str | None, Event]]) -> list[bool]:
        """Takes each event with its id, if it has one. Says which were new."""

    @abstractmethod
    def change(self, change: Change) -> int:
        """Gives its position."""

    @abstractmethod
    def delete(self, user: str) -> int:
        """Erases a user's events, and counts them. Their ids stay known, so a late retry brings nothing back."""

    @abstractmethod
    def trails(self, users: Sequence[str], mark: int) -> list[Trail]:
        """Each user's latest events in the order of arrival: those after `mark`, or all if the user was deleted."""

    @abstractmethod
    def clicks(self, sessions: Sequence[str]) -> list[list[Event]]:
        """Each session's latest events, in the order of arrival."""

    @abstractmethod
    def events(self, after: int, until: int) -> Iterator[Event]:
        """Everyone's, in the order of arrival."""

    @abstractmethod
    def changes(self, after: int) -> list[tuple[int, Change]]:
        """With their positions, oldest first."""

    @abstractmethod
    def deleted(self) -> list[str]:
        """Every user who was ever deleted."""

    @abstractmethod
    def end(self) -> int:
        """The latest position."""

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def digest(event_id: str) -> str:
    """Ids outlive a deleted user's events, and may spell out what happened, so only a hash is kept."""
    return hashlib.blake2b(event_id.encode(), digest_size=16).hexdigest()


def in_time_order(events: Iterable[Event]) -> list[Event]:
    return sorted(events, key=lambda event: event.time)
