"""One request to a placement: its variant, its fields, and the record of what answered it."""

import random
import time
from functools import cache

from hoplight.experiments.counting import request_id
from hoplight.recommender.result import Answer
from hoplight.server.answers import Showing
from hoplight.server.inputs import Query
from hoplight.server.placements import Placement
from hoplight.store.list_log import Listing, visitor_of


@cache
def _random() -> random.Random:
    """Made at first use, since workers that were forked with one would all draw alike."""
    return random.Random()


class PlacedRequest:
    """`sinks_for` is the visitor whose passed-over items are to sink, if any."""

    def __init__(self, placement: Placement, query: Query) -> None:
        self._placement = placement
        self._query = query
        self._time = time.time_ns() // 1000
        self.id = request_id(self._time, _random().getrandbits(48))
        visitor = visitor_of(query.user, query.session_id)
        self.variant = placement.variant(query.variant or placement.assignment.variant_of(visitor or self.id))
        given = {name: value for name in query.model_fields_set if (value := getattr(query, name)) is not None}
        self.fields = self.variant.completed(given)
        self.sinks_for = visitor if self.variant.sink else None

    def listing(self, answer: Answer, showing: Showing) -> Listing:
        return Listing(
            request_id=self.id,
            time=self._time,
            placement=self._placement.design.placement,
            test=self._placement.design.id,
            variant=self.variant.name,
            user=self._query.user,
            session=self._query.session_id,
            window=self._placement.window,
            offset=self.fields.get("offset", 0),
            items=[entry["item"] for entry in answer["items"]],
            chances=showing.chances,
            sunk=None if self.sinks_for is None else showing.sunk,
            outcomes={},
        )
