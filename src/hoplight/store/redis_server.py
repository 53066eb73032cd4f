"""Connecting to Redis, and making sure of what it keeps."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import parse_qs, urlsplit

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from hoplight.errors import HoplightError
from hoplight.store.contract import StoreError

_TIMEOUT_SECONDS = 5
_ERASING_SECONDS = 120
_URL_CURE = "Write it like redis://localhost:6379/0."


@contextmanager
def reaching() -> Iterator[None]:
    try:
        yield
    except redis.RedisError as error:
        raise StoreError(
            f"Cannot use the Redis store: {str(error).rstrip('.')}. Check its URL, and that it runs."
        ) from None


def connect(url: str) -> Any:
    """No message repeats the URL, which may hold a password."""
    try:
        parts = urlsplit(url)
        if "ssl" in parse_qs(parts.query):
            raise HoplightError("The Redis URL cannot take ?ssl=. For TLS, start it with rediss:// instead.")
        if parts.scheme != "unix" and not re.fullmatch(r"/?[0-9]*", parts.path):
            raise HoplightError(f"A Redis database has a number, not a name. {_URL_CURE}")
        # A write whose answer was lost may have been made, so only the sender, who has its id, may repeat it.
        client = redis.Redis.from_url(
            url,
            decode_responses=True,
            socket_timeout=_TIMEOUT_SECONDS,
            socket_connect_timeout=_TIMEOUT_SECONDS,
            retry=Retry(NoBackoff(), 0),
        )
        client.ping()
    except (ValueError, TypeError):
        raise HoplightError(f"Cannot read the Redis URL, or an option after its `?`. {_URL_CURE}") from None
    return client


def eviction_risk(client: Any) -> str | None:
    """The `volatile-` policies drop only keys that expire, which ours never do."""
    policy = client.info("memory").get("maxmemory_policy", "")
    if not policy.startswith("allkeys"):
        return None
    return f"Under its policy {policy}, Redis drops stored events when it is full. Set `maxmemory-policy noeviction`."


def crash_risk(client: Any) -> str | None:
    cure = "Set `appendonly yes` and `appendfsync always` there, or accept the risk with --allow-volatile-store."
    try:
        settings = client.config_get("append*")
    except redis.ResponseError:
        return f"Redis does not say whether it keeps events through a crash, so nothing is written to it. {cure}"
    if (settings.get("appendonly"), settings.get("appendfsync")) == ("yes", "always"):
        return None
    return f"Redis would lose acknowledged events in a crash, so nothing is written to it. {cure}"


def rewrite_files(client: Any) -> None:
    """Has Redis write its files afresh, without what was deleted. A provider that forbids this has its own schedule."""
    try:
        settings = client.config_get("appendonly", "save")
    except redis.ResponseError:
        return
    if settings["appendonly"] == "yes":
        _run_in_background(client, "BGREWRITEAOF", "aof_last_bgrewrite_status")
    if settings["save"]:
        _run_in_background(client, "BGSAVE", "rdb_last_bgsave_status")


def _run_in_background(client: Any, command: str, status: str) -> None:
    deadline = time.monotonic() + _ERASING_SECONDS
    # One that runs already may have begun before the deletion.
    _wait_until_idle(client, deadline)
    try:
        client.execute_command(command)
    except redis.ResponseError as error:
        # Another host's has begun since, and does as well. A save must wait its turn behind a rewrite.
        if "child process" in str(error):
            return _run_in_background(client, command, status)
        if "in progress" not in str(error):
            raise
    if _wait_until_idle(client, deadline)[status] != "ok":
        raise StoreError("The user is deleted, but Redis failed to rewrite its files. Send the deletion again.")
    return None


def _wait_until_idle(client: Any, deadline: float) -> dict[str, Any]:
    while True:
        state: dict[str, Any] = client.info("persistence")
        if not (state["aof_rewrite_in_progress"] or state["aof_rewrite_scheduled"] or state["rdb_bgsave_in_progress"]):
            return state
        if time.monotonic() > deadline:
            raise StoreError("The user is deleted, but Redis is still rewriting its files. Send the deletion again.")
        time.sleep(0.02)
