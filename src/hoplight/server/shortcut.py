"""A way past the framework for well-formed requests for a list. Its layers take longer than a simple model does."""

import json

from pydantic_core import to_json
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from hoplight.server.inputs import Query
from hoplight.server.problems import REFUSED, refusal
from hoplight.server.service import Service

PATH = "/v1/recommend"


async def list_response(service: Service, query: Query) -> Response:
    """A ready response is spared a second validation."""
    return Response(to_json(await service.recommend(query), inf_nan_mode="null"), media_type="application/json")


class Shortcut:
    """A body that is not valid goes on to the `route` itself, which says what is wrong with it."""

    def __init__(self, app: ASGIApp, service: Service, route: BaseRoute) -> None:
        self._app = app
        self._service = service
        self._route = route

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or (scope["method"], scope["path"]) != ("POST", PATH):
            return await self._app(scope, receive, send)
        scope["route"] = self._route
        try:
            body = await _body_of(receive)
            query = _valid(body)
            response = None if query is None else await list_response(self._service, query)
        except REFUSED as error:
            response = await refusal(Request(scope), error)
        if response is not None:
            return await response(scope, receive, send)

        async def receive_again() -> Message:
            return {"type": "http.request", "body": body}

        return await self._app(scope, receive_again, send)


async def _body_of(receive: Receive) -> bytes:
    parts = []
    while True:
        message = await receive()
        if message["type"] != "http.request":
            raise HTTPException(400, "The connection closed before the body had come.")
        parts.append(message.get("body", b""))
        if not message.get("more_body"):
            return b"".join(parts)


def _valid(body: bytes) -> Query | None:
    try:
        query: Query = Query.model_validate(json.loads(body))
    except (ValueError, RecursionError):
        return None
    return query
