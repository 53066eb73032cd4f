"""What a query starts from and what its list leaves out, given what is known of its user."""

from dataclasses import replace

import numpy as np

from hoplight.data.arrays import Bools, Ints
from hoplight.data.events import Events
from hoplight.data.queries import EventLists, QueryBatch
from hoplight.data.ragged import Ragged
from hoplight.data.tasks import TASKS

_STARTS_FROM_USER = np.array([task.starts_from_user for task in TASKS])
_ALLOWS_REPEATS = np.array([task.allows_repeats for task in TASKS])


def known_users(events: Events, users: Ints) -> Ints:
    """A user is known by their events. Any other becomes -1."""
    return np.where(events.user_row_counts[np.minimum(users, events.user_count)] > 0, users, -1)


def completed(
    queries: QueryBatch, events: Events, include_seen: bool | None, refused: Ragged | None = None
) -> QueryBatch:
    """Gives feeds their users' likes to start from, and every list what it leaves out as seen.

    `queries.items` holds only sessions and items so far. `refused` are live refusals.
    """
    is_feed = _STARTS_FROM_USER[queries.tasks]
    if include_seen is None:
        excludes_start = ~_ALLOWS_REPEATS[queries.tasks]
    else:
        excludes_start = np.full(len(queries), not include_seen)
    starts = queries.items
    excluded = queries.excluded.followed_by(_only(starts, excludes_start))
    history = queries.request_history
    if refused is not None or len(history.times) or (queries.users >= 0).any():
        starts = starts.followed_by(_only(_likes(events, queries.users, history), is_feed))
        seen = events.seen.take(queries.users).followed_by(history.items)
        seen = seen if refused is None else seen.followed_by(refused)
        excluded = excluded.followed_by(_only(seen, is_feed if include_seen is None else excludes_start))
    return replace(queries, items=starts, excluded=excluded)


def _likes(events: Events, users: Ints, history: EventLists) -> Ragged:
    """The distinct items that each user likes, in time order wherever the events came from."""
    if not len(history.times):
        return events.histories.take(users)
    rows = events.likes.take(users)
    stored = EventLists(events.histories.take(users), events.times[rows.values], np.full(len(rows.values), np.nan))
    both = stored.merged_with(history)
    # The latest word on an item counts, so a low rating takes back an earlier like.
    is_disliked = both.ratings < (sum(events.scale) / 2 if events.scale else -np.inf)
    return both.items.filter(both.items.lasts() & ~is_disliked)


def _only(lists: Ragged, rows: Bools) -> Ragged:
    return lists if rows.all() else lists.filter(rows[lists.rows])
