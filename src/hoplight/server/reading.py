"""Fetching the live events that requests need, on a thread of its own, so that no list waits for the store."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from hoplight.recommender.recommender import Recommender
from hoplight.recommender.requests import LiveHistory
from hoplight.server.batching import Job
from hoplight.server.live import LiveModel
from hoplight.server.problems import FieldError
from hoplight.store import Event, Store
from hoplight.store.histories import read_live_histories

MOST_EVENTS_IN_A_REQUEST = 50_000
_USERS_AT_ONCE = 16


@dataclass(frozen=True)
class Wanted:
    """Whose events a request needs, for which model, and the `visitor` whose sunk items it needs."""

    live: LiveModel
    users: Sequence[str]
    session: str | None = None
    visitor: str | None = None


@dataclass(frozen=True)
class LiveEvents:
    """Live events, and the model that they complete: which of a store's events are news depends on the model."""

    model: Recommender
    histories: Mapping[str, LiveHistory] = field(default_factory=dict)
    session: Sequence[Event] = ()
    read_at: float = 0.0
    sunk: dict[str, float] | None = None


def read_live_events(
    store: Store, jobs: Sequence[Job[Wanted, LiveEvents]], sunk: Mapping[str, dict[str, float]]
) -> None:
    for live in {job.request.live for job in jobs}:
        _read_for(store, live.model, [job for job in jobs if job.request.live is live], sunk)


def _read_for(
    store: Store, model: Recommender, jobs: Sequence[Job[Wanted, LiveEvents]], sunk: Mapping[str, dict[str, float]]
) -> None:
    read_at = time.monotonic()
    lone_users = list({job.request.users[0] for job in jobs if len(job.request.users) == 1})
    histories = read_live_histories(store, model, lone_users) if lone_users else {}
    session_ids = list({job.request.session for job in jobs if job.request.session is not None})
    sessions = dict(zip(session_ids, store.latest_of_sessions(session_ids), strict=True)) if session_ids else {}
    for job in jobs:
        users = job.request.users
        try:
            found = histories if len(users) == 1 else _of_many(store, model, users)
        except FieldError as error:
            job.error = error
        else:
            wanted = {user: found[user] for user in users if user in found}
            session = sessions.get(job.request.session or "", ())
            job.reply = LiveEvents(model, wanted, session, read_at, sunk.get(job.request.visitor or ""))


def _of_many(store: Store, model: Recommender, users: Sequence[str]) -> dict[str, LiveHistory]:
    histories: dict[str, LiveHistory] = {}
    count = 0
    for start in range(0, len(users), _USERS_AT_ONCE):
        found = read_live_histories(store, model, users[start : start + _USERS_AT_ONCE])
        histories |= found
        count += sum(history.stored_count for history in found.values())
        if count > MOST_EVENTS_IN_A_REQUEST:
            raise FieldError(
                "pairs", f"these users have over {MOST_EVENTS_IN_A_REQUEST:,} live events. Send fewer at once."
            )
    return histories
