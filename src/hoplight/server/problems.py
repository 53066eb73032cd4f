"""How failures reach the client, and the log."""

import json
import logging
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from hoplight.errors import HoplightError
from hoplight.recommender.rules import RuleError
from hoplight.store.contract import StoreError

log = logging.getLogger("hoplight.server")


class FieldError(HoplightError):
    def __init__(self, field: str, message: str) -> None:
        super().__init__(message)
        self.field = field


class OverloadedError(Exception):
    """Too much is waiting already."""


@contextmanager
def blaming(field: str) -> Iterator[None]:
    try:
        yield
    except (FieldError, StoreError):
        raise
    except HoplightError as error:
        raise FieldError(field, str(error)) from None


def problem(status: int, message: str, field: str | None = None, headers: Mapping[str, str] | None = None) -> Response:
    return Response(json.dumps({"error": message, "field": field}), status, headers, "application/json")


async def refusal(_: Request, error: Exception) -> Response:
    match error:
        case RequestValidationError():
            first = error.errors()[0]
            place = () if first["type"] == "json_invalid" else first["loc"][1:]
            place += (first["ctx"]["field"],) if first["type"] == "field" else ()
            field = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in place).removeprefix(".")
            return problem(422, f"{field or 'body'}: {first['msg'].removeprefix('Value error, ')}", field or "body")
        case HTTPException():
            return problem(error.status_code, error.detail, headers=error.headers)
        case OverloadedError() | StoreError():
            return problem(503, str(error), headers={"Retry-After": "1"})
        case FieldError() | RuleError():
            return problem(422, f"{error.field}: {error}", error.field)
    return problem(422, str(error), "body")


REFUSED = (RequestValidationError, HTTPException, OverloadedError, HoplightError)


def log_failure(doing: str, error: BaseException) -> None:
    """Without the error's message, which may quote someone's history."""
    log.error("%s while %s:\n%s", type(error).__name__, doing, "".join(traceback.format_tb(error.__traceback__)))
