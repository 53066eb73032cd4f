"""What a store must do.

A store is one log of events, changes to the catalogue and deletions. Each entry has a position that is later than all
before it, and a model's offset is the position up to which it has read. Positions are microseconds on the store's
clock, so that a store restored from a backup still passes every offset.
"""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, TypedDict

from hoplight.errors import HoplightError
from hoplight.tables.meanings import Meaning

FORMAT = 2
_PAGE = 10_000
MOST_LIVE_EVENTS = 2000
"""Of one user or session, the latest that a request takes into account."""


class StoreError(HoplightError):
    """The store cannot be reached or written. Trying again may help."""


class Event(NamedTuple):
    """`time` is in microseconds since 1970. It is stored as a JSON array, so a new field goes last, with a default."""

    item: str
    time: int
    user: str | None = None
    session: str | None = None
    rating: float | None = None
    label: bool | None = None
    weight: float | None = None
    id: str | None = None
    has_client_time: bool = False
    event: str | None = None
    meaning: int | None = None
    attributes: dict[str, str] | None = None
    request_id: str | None = None
    price: float | None = None

    @property
    def shows_interest(self) -> bool:
        is_refused = self.label is False or (self.weight is not None and self.weight <= 0)
        return not is_refused and (self.meaning is None or Meaning.VIEW <= self.meaning <= Meaning.CONVERSION)

    def encoded(self) -> str:
        return json.dumps(self, separators=(",", ":"))

    @classmethod
    def decoded(cls, text: str) -> Self:
        return cls(*json.loads(text))


class Change(TypedDict, total=False):
    """A change to the catalogue. `tables` holds rows of `items`, and perhaps of the graph's tables.

    `time` is when its values were written, and by default its position. `keeps_index` says that the server which took
    it did not index its catalogue again, so no other does either.
    """

    tables: dict[str, list[dict[str, Any]]]
    hide: list[str]
    show: list[str]
    keeps_index: bool
    time: int


@dataclass(frozen=True)
class Deletions:
    """Deleted users, and the digests of their sessions, each with the position of its latest deletion."""

    users: dict[str, int]
    sessions: dict[str, int]


@dataclass(frozen=True)
class UserEvents:
    """Some of a user's events, and the position of the user's latest deletion, or 0."""

    events: list[Event]
    deleted_at: int = 0


class Store(ABC):
    """Safe to share between threads. A write is on disk when it returns."""

    identity: str
    """Made when the store was, and the key of a model's offsets."""
    has_lost_events = False
    """Whether it was found to have lost acknowledged events since it was opened."""

    @abstractmethod
    def append(self, events: Sequence[Event]) -> list[bool]:
        """Says which were new. One with an id that the store has seen is not."""

    @abstractmethod
    def change(self, change: Change) -> int:
        """Gives its position."""

    @abstractmethod
    def delete(self, user: str, sessions: Sequence[str] = ()) -> int:
        """Erases a user's events, and the logged-out ones of the user's sessions and of these. Counts them.

        It returns once their bytes are gone. Their ids stay known as digests, so a late retry brings nothing back.
        """

    @abstractmethod
    def latest_of_users(self, offsets: Sequence[tuple[str, int]]) -> list[UserEvents]:
        """Each user's latest events after that user's offset, in the order of arrival."""

    @abstractmethod
    def latest_of_sessions(self, sessions: Sequence[str]) -> list[list[Event]]:
        """Each session's latest events, in the order of arrival."""

    @abstractmethod
    def entries(self, after: int, until: int, most: int, user: str | None = None) -> list[tuple[int, Event]]:
        """The first `most` of everyone's or one user's events, with their positions."""

    def events(self, after: int, until: int, user: str | None = None) -> Iterator[Event]:
        """Everyone's or one user's, in the order of arrival."""
        while entries := self.entries(after, until, _PAGE, user):
            yield from (event for _, event in entries)
            after = entries[-1][0]

    @abstractmethod
    def prune(self, until: int) -> int:
        """Removes the events up to a position, and counts them. Their ids stay known."""

    @abstractmethod
    def changes(self, after: int) -> list[tuple[int, Change]]:
        """With their positions, oldest first."""

    @abstractmethod
    def deletions(self, after: int = 0) -> Deletions: ...

    @abstractmethod
    def end(self) -> int:
        """The latest position."""

    @abstractmethod
    def check(self) -> None:
        """Raises a `StoreError` if it could not take events now. A server calls it several times a second."""

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def in_time_order(events: Iterable[Event]) -> list[Event]:
    return sorted(events, key=lambda event: event.time)
