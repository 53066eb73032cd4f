"""A client for `hoplight serve`. It needs only the standard library, so a site may copy this file alone."""

import http.client
import json
import threading
import uuid
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NotRequired, Required, Self, TypedDict, Unpack
from urllib.parse import urlencode, urlsplit

Id = str | int


class Boost(TypedDict):
    where: str
    factor: float


class Pin(TypedDict):
    item: Id
    rank: int


class Request(TypedDict, total=False):
    placement: str
    variant: str
    user: Id
    history: Sequence[Id]
    ratings: Sequence[float | None]
    session: Sequence[Id]
    session_id: Id
    basket: Sequence[Id]
    item: Id
    context: str
    user_attributes: Mapping[str, str | float | bool]
    exclude: Sequence[Id]
    k: int
    candidates: Sequence[Id]
    where: str | Sequence[str]
    include_seen: bool
    only_seen: bool
    at: str | float
    explain: bool
    boost: Sequence[Boost]
    pin: Sequence[Pin]
    at_most: str | Sequence[str]
    diversity: float
    offset: int


class Event(TypedDict, total=False):
    id: Id
    user: Id
    session: Id
    item: Required[Id]
    event: str
    user_attributes: Mapping[str, str | float | bool]
    time: str | float
    rating: float
    label: bool
    weight: float
    price: float
    request_id: str | None


class Recommended(TypedDict):
    item: str
    title: str | None
    score: float
    reason: NotRequired[str]
    paths: NotRequired[list[dict[str, Any]]]
    rules: NotRequired[list[str]]


class Answer(TypedDict):
    items: list[Recommended]
    source: str | None
    skipped: list[str]
    version: str | None
    request_id: NotRequired[str | None]
    variant: NotRequired[str]


class Receipt(TypedDict):
    accepted: int
    duplicates: int


class VariantResults(TypedDict):
    name: str
    share: float
    users: int
    requests: int
    clicks: int
    conversions: int
    rate: float | None
    low: float | None
    high: float | None
    conversion_rate: float | None
    conversion_low: float | None
    conversion_high: float | None
    revenue: float | None
    revenue_rate: float | None
    revenue_low: float | None
    revenue_high: float | None


class Results(TypedDict):
    placement: str
    test: str
    since: str
    earlier_tests: list[str]
    goal: str
    variants: list[VariantResults]
    winner: str | None
    split_mismatch: bool
    series: list[dict[str, Any]]


class ServerError(Exception):
    """`status` is None if no answer came. `field` names what was wrong with the request."""

    def __init__(self, message: str, status: int | None = None, field: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.field = field


class Client:
    """Threads may share one, and its connections are kept open.

    Args:
        url: The server's address, such as `http://localhost:8000`.
        token: One that allows the calls to be made.
        timeout: The seconds to wait for the server.
    """

    def __init__(self, url: str, token: str | None = None, timeout: float = 10.0) -> None:
        self._url = urlsplit(url)
        if self._url.scheme not in ("http", "https") or not self._url.hostname:
            raise ValueError("The URL must look like http://localhost:8000.")
        self._headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {token}"} if token else {})
        self._timeout = timeout
        self._idle: list[http.client.HTTPConnection] = []
        self._lock = threading.Lock()

    def recommend(self, **request: Unpack[Request]) -> Answer:
        answer: Answer = self._call("POST", "recommend", request)
        return answer

    def send(self, *events: Event) -> Receipt:
        """An event with no `id` is given one, so that it counts once if the connection has to be tried again."""
        receipt: Receipt = self._call("POST", "events", {"events": [{"id": uuid.uuid4().hex, **one} for one in events]})
        return receipt

    def change_items(
        self, items: Iterable[Mapping[str, Any]] = (), *, hide: Iterable[Id] = (), show: Iterable[Id] = ()
    ) -> None:
        self._call("POST", "items", {"items": [dict(item) for item in items], "hide": list(hide), "show": list(show)})

    def delete_user(self, user: Id) -> int:
        """Gives the number of events that were erased."""
        return int(self._call("DELETE", f"history?{urlencode({'user': user})}")["erased"])

    def results(self, placement: str, series: bool = False) -> Results:
        results: Results = self._call("GET", f"results?{urlencode({'placement': placement, 'series': series})}")
        return results

    def close(self) -> None:
        with self._lock:
            while self._idle:
                self._idle.pop().close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _call(self, method: str, route: str, body: Mapping[str, Any] | None = None) -> Any:
        path = f"{self._url.path.rstrip('/')}/v1/{route}"
        try:
            status, content = self._exchange(method, path, None if body is None else json.dumps(body).encode())
        except (OSError, http.client.HTTPException) as error:
            raise ServerError(f"No answer from {self._url.hostname}: {error}") from error
        try:
            answer = json.loads(content)
            problem = None if status == 200 else ServerError(answer["error"], status, answer["field"])
        except (ValueError, KeyError, TypeError):
            raise ServerError(f"The answer, with status {status}, is not Hoplight's.", status) from None
        if problem is not None:
            raise problem
        return answer

    def _exchange(self, method: str, path: str, body: bytes | None) -> tuple[int, bytes]:
        with self._lock:
            kept = self._idle.pop() if self._idle else None
        kind = http.client.HTTPSConnection if self._url.scheme == "https" else http.client.HTTPConnection
        connection = kept or kind(self._url.hostname or "", self._url.port, timeout=self._timeout)
        try:
            connection.request(method, path, body, self._headers)
            response = connection.getresponse()
            content = response.read()
        except BaseException as error:
            connection.close()
            # The server closes a connection that has been idle for a while.
            if kept is not None and isinstance(error, OSError) and not isinstance(error, TimeoutError):
                return self._exchange(method, path, body)
            raise
        with self._lock:
            self._idle.append(connection)
        return response.status, content
