"""What a query starts from and what its list leaves out, given what is known of its user."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from hoplight.data.arrays import Bools, Floats, Ints
from hoplight.data.events import Events
from hoplight.data.kinds import Kind, is_barred, settle, shows_interest
from hoplight.data.policy import AFTER_ALL, NO_TIME, Timing
from hoplight.data.queries import EventLists, Moment, QueryBatch
from hoplight.data.ragged import Ragged
from hoplight.data.tasks import FEED, TASKS, TaskSpec

_STARTS_FROM_USER = np.array([task.starts_from_user for task in TASKS])
_ALLOWS_REPEATS = np.array([task.allows_repeats for task in TASKS])


def known_users(events: Events, users: Ints) -> Ints:
    """A user is known by their events. Any other becomes -1."""
    counts = events.user_row_counts.take(users, mode="clip")
    return users if all(counts.tolist()) else np.where(counts, users, -1)


def user_events(events: Events, queries: QueryBatch) -> EventLists:
    """Each user's stored and later events up to the batch's moment, with the kinds and quantities that stand."""
    rows = events.by_owner.take(queries.users)
    places, at = rows.values, queries.moment.at
    is_settled = not len(queries.request_events.records) and (at is None or at >= events.end)
    stored = EventLists.of(
        events.items_of(rows),
        time=events.times[places],
        kind=(events.kinds if is_settled else events.given_kinds)[places],
        name=events.name_codes[places],
        quantity=(events.quantities if is_settled else events.given_quantities)[places],
        session=events.sessions[places],
    )
    if is_settled:
        return stored
    both = stored.merged_with(queries.request_events)
    if at is not None:
        both = both.filter((both.times <= at) | (both.times == AFTER_ALL))
    records = both.records.copy()
    # Events of a request have one time, and yet an order.
    times = np.where(both.times == AFTER_ALL, AFTER_ALL + np.arange(len(records)), both.times)
    records["kind"], records["quantity"], _ = settle(
        both.items.rows, both.items.values, times, both.kinds, records["quantity"]
    )
    return EventLists(both.offsets, records)


def event_ages(events: Events, queries: QueryBatch, lists: EventLists) -> Floats:
    """The horizons since each of the queries' `user_events`."""
    policy, rows = events.policy, lists.items.rows
    if policy.timing is Timing.NONE:
        return np.zeros(len(rows))
    if policy.timing is not Timing.CLOCK:
        # A live event's date means nothing beside such times. It is the latest.
        end = events.owner_ends[queries.users][rows] if policy.timing is Timing.ORDER else events.end
        return events.horizons_since(lists.times, end, end)
    if queries.moment.at is not None:
        return events.horizons_since(lists.times, events.end, queries.moment.at)
    live = queries.moment.live
    now = np.full(len(queries), max(events.end, NO_TIME if live is None else live.end))
    is_dated = lists.times != AFTER_ALL
    np.maximum.at(now, rows[is_dated], lists.times[is_dated])
    return events.horizons_since(lists.times, events.end, now[rows])


@lru_cache(64)
def blank_queries(task: TaskSpec, size: int) -> QueryBatch:
    return QueryBatch.of(task, Ragged.empty(size))


def stored_feeds(events: Events, users: Ints, traits: Ragged, moment: Moment) -> QueryBatch:
    """What `completed` makes of default feeds at the log's end, for users with no other events: two lookups."""
    blank = blank_queries(FEED, len(users))
    likes = events.histories.take(users)
    barred = events.barred.take(users)
    return QueryBatch(blank.tasks, users, likes, blank.contexts, blank.request_events, barred, traits, None, moment)


def completed(queries: QueryBatch, events: Events, include_seen: bool | None, only_seen: bool = False) -> QueryBatch:
    """Gives feeds their users' likes to start from, and every list what it leaves out.

    By default a list leaves out what its user refused or returned. A feed also leaves out what they converted on,
    unless people do that again. `queries.items` holds only sessions, baskets and items so far.
    """
    is_feed = _STARTS_FROM_USER[queries.tasks]
    is_as_stored = not len(queries.request_events.records) and queries.moment.at is None
    if is_as_stored and include_seen is not False and not only_seen and np.count_nonzero(is_feed) == len(is_feed):
        excluded = queries.excluded
        if not include_seen:
            excluded = excluded.followed_by(events.barred.take(queries.users))
        return replace(queries, items=events.histories.take(queries.users), excluded=excluded)
    if include_seen is None:
        excludes_start = ~_ALLOWS_REPEATS[queries.tasks]
    else:
        excludes_start = np.full(len(queries), not include_seen)
    starts = queries.items
    excluded = queries.excluded.followed_by(_only(starts, excludes_start))
    allowed = starts if only_seen else None
    if queries.names_anyone:
        past = user_events(events, queries)
        is_conversion = past.kinds == Kind.CONVERSION
        if include_seen is None:
            bars_conversions = is_feed[past.items.rows] & (not events.policy.allows_repeats and not only_seen)
            is_left_out = is_barred(past.kinds, bars_conversions)
        else:
            is_left_out = (past.kinds != Kind.SHOWN) & (not include_seen)
        starts = starts.followed_by(_only(_likes(past), is_feed))
        excluded = excluded.followed_by(past.items.filter(is_left_out))
        allowed = None if allowed is None else allowed.followed_by(past.items.filter(is_conversion))
    return replace(queries, items=starts, excluded=excluded, allowed=None if allowed is None else allowed.distinct())


def as_feeds(queries: QueryBatch, events: Events) -> QueryBatch:
    """The feeds of the same people."""
    return replace(
        queries.as_task(FEED), items=_likes(user_events(events, queries)), contexts=np.full(len(queries), -1)
    )


def _likes(past: EventLists) -> Ragged:
    return past.items.filter(shows_interest(past.kinds)).distinct()


def _only(lists: Ragged, rows: Bools) -> Ragged:
    return lists if rows.all() else lists.filter(rows[lists.rows])
