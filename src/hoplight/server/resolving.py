"""Requests, joined with their users' and sessions' live events."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from hoplight.recommender.recommender import Recommender
from hoplight.server.inputs import Asker, Query
from hoplight.server.live import Served
from hoplight.store.contract import Trail, in_time_order

_NO_TRAIL = Trail([], deleted=False)


@dataclass
class Resolved:
    """A query's fields for the model, and the ids that were left out of them as unknown."""

    fields: dict[str, Any]
    refused: list[str]
    skipped: list[str]


def resolve(served: Served, askers: Sequence[Asker]) -> list[Resolved]:
    users = list({asker.user for asker in askers if asker.user is not None})
    trails = dict(zip(users, served.store.trails(users, served.mark), strict=True)) if users else {}
    return [_resolved(served.model, asker, trails.get(asker.user or "", _NO_TRAIL)) for asker in askers]


def _resolved(model: Recommender, asker: Asker, trail: Trail) -> Resolved:
    fields: dict[str, Any] = {"user": asker.user, "history": asker.history, "ratings": asker.ratings}
    if not (trail.events or trail.deleted):
        return Resolved(fields, [], [])
    if trail.deleted or model.data.users.look_up([asker.user])[0] < 0:
        fields["user"] = None
    likes, history = [event for event in in_time_order(trail.events) if not event.is_refusal], asker.history or []
    fields["history"] = [event.item for event in likes] + history
    fields["ratings"] = [event.rating for event in likes] + (asker.ratings or [None] * len(history))
    refused = [event.item for event in trail.events if event.is_refusal]
    return Resolved(fields, refused, [] if trail.events else [str(asker.user)])


def resolve_queries(served: Served, queries: Sequence[Query]) -> list[Resolved]:
    sessions = list({query.session_id for query in queries if query.session_id is not None})
    stored = dict(zip(sessions, served.store.clicks(sessions), strict=True)) if sessions else {}
    resolved = resolve(served, queries)
    for query, one in zip(queries, resolved, strict=True):
        session, exclude = query.session, query.exclude
        if query.session_id is not None:
            clicks = [event.item for event in in_time_order(stored[query.session_id]) if not event.is_refusal]
            session = clicks + (session or [])
            one.skipped += [] if stored[query.session_id] else [query.session_id]
        is_feed = not (session or query.item)
        if one.refused and (query.include_seen is False or (query.include_seen is None and is_feed)):
            exclude = one.refused + (exclude or [])
        one.fields |= {"session": session, "item": query.item, "context": query.context, "exclude": exclude}
    return resolved
