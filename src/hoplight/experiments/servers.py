"""What servers note in the list log: how far each has written its lists, and how far its models have learned."""

import time
from collections.abc import Mapping

from pydantic_core import from_json, to_json

from hoplight.data.policy import HOUR, SECOND
from hoplight.store.list_log import ListLog

_WRITTEN = "written"
_MODELS = "models"
_GONE_AFTER = 5 * SECOND
_POLL_SECONDS = 0.02


def note_written(log: ListLog, server: str, until: int | None) -> None:
    """The server has written every list that it answered before `until`. None says that it has stopped."""
    log.put(_WRITTEN, server, None if until is None else str(until))


def written_until(log: ListLog) -> int:
    """An event up to this position may be credited, since every list that came before it is in the log."""
    now = log.now()
    return min([now, *(until for until in map(int, log.read(_WRITTEN).values()) if until > now - _GONE_AFTER)])


def await_lists(log: ListLog, until: int) -> None:
    """Returns once every running server has written what it answered before `until`."""
    deadline = time.monotonic() + _GONE_AFTER / SECOND
    while written_until(log) < until and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)


def note_models(log: ListLog, offsets: Mapping[str, int]) -> None:
    """`offsets` has the position up to which each folder has learned events."""
    now = log.now()
    for folder, offset in offsets.items():
        log.put(_MODELS, folder, to_json([offset, now]).decode())


def served_models(log: ListLog, since: int) -> dict[str, int]:
    """The offsets of the folders that have been served since then."""
    notes = {folder: from_json(text) for folder, text in log.read(_MODELS).items()}
    return {folder: offset for folder, (offset, served_at) in notes.items() if served_at >= since}


def forget_crashed(log: ListLog) -> None:
    for server, until in log.read(_WRITTEN).items():
        if int(until) < log.now() - HOUR:
            note_written(log, server, None)
