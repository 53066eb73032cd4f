"""What every request passes through: who may ask and how much, the headers that protect an answer, and the clock."""

import hmac
import ipaddress
import time
from functools import lru_cache
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from hoplight.server.metrics import Metrics
from hoplight.server.options import Options
from hoplight.server.problems import log_failure, problem

_HEADERS = [
    (b"content-security-policy", b"default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),
]
_ASKING = frozenset({("POST", "/v1/recommend"), ("POST", "/v1/predict"), ("GET", "/v1/contexts")})
_SENDING_EVENTS = frozenset({("POST", "/v1/events")})


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def is_public(path: str) -> bool:
    """Whether it holds nothing of the user's data."""
    return path in ("/", "/health", "/ready", "/openapi.json") or path.startswith("/explorer/")


class Guard:
    def __init__(self, app: ASGIApp, options: Options, metrics: Metrics) -> None:
        self._app, self._metrics = app, metrics
        self._token, self._max_body = (options.token or "").encode(), options.max_body
        limited = ((options.ask_token, _ASKING), (options.event_token, _SENDING_EVENTS))
        self._limited_tokens = [(token.encode(), routes) for token, routes in limited if token]
        self._too_large = f"The body is over {self._max_body:,} bytes. Send it in parts, or raise --max-body."

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        start, status, size = time.perf_counter(), 0, 0

        async def receive_limited() -> Message:
            nonlocal size
            message = await receive()
            if (size := size + len(message.get("body", b""))) > self._max_body:
                raise HTTPException(413, self._too_large)
            return message

        async def send_protected(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status, message["headers"] = message["status"], [*message["headers"], *_HEADERS]
            await send(message)

        try:
            await (self._refusal(scope) or self._app)(scope, receive_limited, send_protected)
        except Exception as error:
            log_failure("answering a request", error)
            if not status:
                await problem(500, "The server failed. Its log says where.")(scope, receive, send_protected)
        route = getattr(scope.get("route"), "path", "other")
        return self._metrics.requests.labels(route, status).observe(time.perf_counter() - start)

    def _refusal(self, scope: Scope) -> Response | None:
        headers: dict[bytes, bytes] = dict(scope["headers"])
        host = headers.get(b"host", b"")
        # Another site can point its own name at this machine, and is then of the same origin.
        if not self._token and not _is_local(host):
            return problem(403, "Without a token, this server answers only as localhost. Start it with --token.")
        if is_public(scope["path"]):
            return None
        if _is_from_another_site(headers, host):
            return problem(403, "Pages on other sites may not use this server. Call it from your own back end.")
        if self._token and (refusal := self._refusal_of_token(headers.get(b"authorization", b""), scope)):
            return refusal
        if int(headers.get(b"content-length", 0)) > self._max_body:
            return problem(413, self._too_large)
        kind = headers.get(b"content-type", b"").partition(b";")[0].strip().lower()
        if scope["method"] == "POST" and kind != b"application/json":
            return problem(415, "Send the header `Content-Type: application/json`.")
        return None

    def _refusal_of_token(self, authorization: bytes, scope: Scope) -> Response | None:
        scheme, _, given = authorization.partition(b" ")
        given = given.strip() if scheme.lower() == b"bearer" else b""
        if hmac.compare_digest(given, self._token):
            return None
        allowed = [routes for token, routes in self._limited_tokens if hmac.compare_digest(given, token)]
        if not allowed:
            return problem(401, "Send the header `Authorization: Bearer TOKEN`.", None, {"WWW-Authenticate": "Bearer"})
        if any((scope["method"], scope["path"]) in routes for routes in allowed):
            return None
        return problem(403, "This token does not allow that. Send the one for this route, or for administration.")


@lru_cache(64)
def _is_local(host: bytes) -> bool:
    return is_loopback(_name_in(host))


def _name_in(host: bytes) -> str:
    try:
        return urlsplit(f"//{host.decode('latin-1')}").hostname or ""
    except ValueError:
        return ""


def _is_from_another_site(headers: dict[bytes, bytes], host: bytes) -> bool:
    """Browsers say so in one of two headers, which a page cannot forge. Other clients send neither."""
    if (site := headers.get(b"sec-fetch-site")) is not None:
        return site not in (b"same-origin", b"none")
    return b"origin" in headers and headers[b"origin"].partition(b"://")[2] != host
