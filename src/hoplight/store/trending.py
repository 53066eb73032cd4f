"""Everyone's latest live events, which move what is popular before any update."""

import time
from itertools import islice

import numpy as np
import polars as pl

from hoplight.data.kinds import Kind, settle, shows_interest
from hoplight.data.policy import DAY
from hoplight.data.queries import EVENT, LiveLikes
from hoplight.recommender.recommender import Recommender
from hoplight.store.contract import Store
from hoplight.store.histories import as_records

MOST_EVENTS = 100_000
WINDOW = DAY
"""Of a store's positions. What is older waits for the next update."""
_REFRESH_SECONDS = 1.5
_EVENTS_AT_ONCE = 20_000
_SLICES = 96


class Trending:
    """Follows one store. Each host that does so comes to the same counts."""

    _position: int
    _likes: LiveLikes | None

    def __init__(self, store: Store) -> None:
        self._store = store
        self._basis: object = None
        self._due = 0.0
        self._forget()

    def likes(self, model: Recommender) -> LiveLikes | None:
        """The live likes that `model` lacks, as of a second or two ago."""
        offsets = model.metadata.event_offsets.get(self._store.identity, 0)
        basis = model.metadata.version, len(model.data.catalogue), len(model.metadata.deleted_users)
        if basis != self._basis:
            self._basis = basis
            self._forget()
        elif time.monotonic() < self._due:
            return self._likes
        self._due = time.monotonic() + _REFRESH_SECONDS
        end = self._store.end()
        start = max(offsets, self._position, end - WINDOW)
        if start < end:
            self._read(model, start, end)
            self._likes = self._counted(model)
        self._position = end
        return self._likes

    def _forget(self) -> None:
        self._position = 0
        self._records = np.zeros(0, EVENT)
        self._owners = np.zeros(0, np.int64)
        self._likes = None

    def _read(self, model: Recommender, start: int, end: int) -> None:
        """Backwards in slices of time, so that a busy day costs no more than its latest events."""
        slices: list[tuple[np.ndarray, np.ndarray]] = []
        count = 0
        while end > start and count < MOST_EVENTS:
            after = max(start, end - WINDOW // _SLICES)
            source = self._store.events(after, end)
            parts = []
            while events := list(islice(source, _EVENTS_AT_ONCE)):
                items = model.data.catalogue.items.look_up([event.item for event in events])
                owners = np.array([hash(event.user or (event.session,)) for event in events], np.int64)
                parts.append((as_records(events, items, model.data.events)[items >= 0], owners[items >= 0]))
                count += len(events)
            slices = parts + slices
            end = after
        self._records = np.concatenate([self._records, *(records for records, _ in slices)])[-MOST_EVENTS:]
        self._owners = np.concatenate([self._owners, *(owners for _, owners in slices)])[-MOST_EVENTS:]

    def _counted(self, model: Recommender) -> LiveLikes | None:
        """Each person counts once for an item."""
        records, known = self._records, model.data.events
        owners = np.unique(self._owners, return_inverse=True)[1]
        kinds, _, _ = settle(owners, records["item"], records["time"], records["kind"], records["quantity"])
        interest = np.where(kinds == Kind.CONVERSION, 1, known.weaker_interest[records["name"]])
        likes = pl.DataFrame({"owner": owners, "item": records["item"], "time": records["time"], "interest": interest})
        likes = likes.filter(shows_interest(kinds)).group_by("owner", "item").max().sort("item", "time", "interest")
        if likes.is_empty():
            return None
        times = likes["time"].to_numpy()
        # An event that was sent late is old news, and says nothing of how long live events have been coming.
        is_recent = times > times.max() - WINDOW
        items, weights = likes["item"].to_numpy(), likes["interest"].to_numpy()
        return LiveLikes(items[is_recent], weights[is_recent], times.max() - times[is_recent], int(times.max()))
