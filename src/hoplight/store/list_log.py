"""What a list log must do. It lies beside a store, and holds what placements listed and the counts made of that."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from pydantic_core import from_json, to_json

from hoplight.data.vocabulary import digest


class Outcome(NamedTuple):
    """What became of one listed item. `quantity` is what was converted on, and not taken back."""

    is_clicked: bool = False
    quantity: float = 0.0
    revenue: float = 0.0


class Listing(NamedTuple):
    """One answer of a placement. It is stored as a JSON array, so a new field goes last, with a default.

    Attributes:
        time: In microseconds since 1970.
        test: Identifies the placement's variants and their shares.
        window: For how many seconds an event with no `request_id` may be credited to it.
        chances: The probability that each item had of standing in its place.
        sunk: The factors of the items that its visitor had kept passing over. None if the placement sinks nothing.
        outcomes: The fields of an `Outcome`, for each item that has one.
    """

    request_id: str
    time: int
    placement: str
    test: str
    variant: str
    user: str | None
    session: str | None
    window: float
    offset: int
    items: list[str]
    chances: list[float]
    sunk: dict[str, float] | None
    outcomes: dict[str, Sequence[float]]

    @property
    def visitor(self) -> str:
        """A list for nobody in particular is a visitor of its own."""
        return visitor_of(self.user, self.session) or f"request:{self.request_id}"

    def outcome(self, item: str) -> Outcome:
        is_clicked, quantity, revenue = self.outcomes.get(item, Outcome())
        return Outcome(bool(is_clicked), quantity, revenue)

    def encoded(self) -> str:
        return to_json(tuple(self)).decode()

    @classmethod
    def decoded(cls, text: str) -> Self:
        return cls(*from_json(text))


def visitor_of(user: str | None, session: str | None) -> str | None:
    """The unit of a test: a user, or else a session."""
    if user is not None:
        return f"user:{user}"
    return None if session is None else session_visitor(digest(session))


def session_visitor(session_digest: str) -> str:
    return f"session:{session_digest}"


@dataclass
class Edits:
    """`values` maps a table and a key to a text, or to None to remove it."""

    values: dict[tuple[str, str], str | None] = field(default_factory=dict)
    rewritten: list[Listing] = field(default_factory=list)
    removed: list[Listing] = field(default_factory=list)


class ListLog(ABC):
    """Listings in the order of arrival, and named tables of texts. Safe to share between threads."""

    is_shared = False
    """Whether other hosts may write it too."""

    @abstractmethod
    def append(self, listings: Sequence[Listing]) -> None:
        """Passes over any that it has, so that a call which failed may be made again."""

    @abstractmethod
    def after(self, position: int, most: int) -> list[tuple[int, Listing]]:
        """With their positions, which count up from 1."""

    @abstractmethod
    def end(self) -> int:
        """The latest position."""

    @abstractmethod
    def with_ids(self, request_ids: Iterable[str]) -> list[Listing]: ...

    @abstractmethod
    def of_visitors(self, visitors: Iterable[str], most: int = -1) -> list[Listing]:
        """The latest `most` of each visitor, or with -1 all, in no order."""

    @abstractmethod
    def read(self, table: str, keys: Iterable[str] | None = None) -> dict[str, str]:
        """The values of those keys that have one, or of all."""

    @abstractmethod
    def put(self, table: str, key: str, text: str | None) -> None:
        """Sets or removes a value that no commit depends on."""

    @abstractmethod
    def now(self) -> int:
        """On the clock that the store's positions come from."""

    @abstractmethod
    def revision(self) -> int:
        """The number of commits so far."""

    @abstractmethod
    def commit(self, revision: int, edits: Edits) -> bool:
        """Makes all the edits, or none if there has been a commit since `revision`. Says which."""

    @abstractmethod
    def erase_bytes(self) -> None:
        """Returns once what was removed is gone from the files."""

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
