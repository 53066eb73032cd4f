"""Why an ensemble listed an item."""

from dataclasses import replace

import numpy as np

from hoplight.data.arrays import Floats, Ints
from hoplight.data.events import Events
from hoplight.data.histories import user_events
from hoplight.data.queries import QueryBatch
from hoplight.data.ragged import Ragged
from hoplight.ensemble.inputs import Members, ranks_new_items_by_content
from hoplight.features.base import Statistics
from hoplight.features.evidence import MOST_REASONS, NO_ITEM, Evidence, strongest
from hoplight.features.item_content import ItemContent
from hoplight.features.own_items import OwnItems
from hoplight.features.repeats import lists_own_items
from hoplight.models.base.model import Scorer
from hoplight.nn.matrices import averages, profile_dots

_ITEMS_AT_ONCE = 10
_LONGEST_HISTORY = 200
_POPULAR_SHARE = 0.05
_SLIGHT_EFFECT = 0.03
"""In the ranker's log odds."""


def members_evidence(members: Members, query: QueryBatch, items: Ints) -> list[list[Evidence]]:
    """For each item, the evidence of the first member that has any."""
    evidence: list[list[Evidence]] = [[] for _ in items]
    for member in members.values():
        places = [place for place, found in enumerate(evidence) if not found]
        if places and member.can_answer(query)[0]:
            for place, found in zip(places, member.explain(query, items[places]), strict=True):
                evidence[place] = found
    return evidence


def ranker_evidence(
    members: Members, statistics: Statistics, score: Scorer, query: QueryBatch, items: Ints
) -> list[list[Evidence]]:
    """The members and the items' content suggest ties to the query's items, and the ranker tries each.

    A tie's weight is how far the item's score falls without the query's item. The user's own past with the item goes
    first. Popularity speaks for a popular item that no tie moves much.
    """
    data = statistics.data
    past = OwnItems(data.events, query) if lists_own_items(data, statistics.task) else None
    likes = data.events.like_counts
    is_popular = (likes[items, None] < likes[None, :: 1 + len(likes) // 2000]).mean(axis=1) < _POPULAR_SHARE
    query = _shortened(data.events, query)
    explained = []
    for start in range(0, len(items), _ITEMS_AT_ONCE):
        some = items[start : start + _ITEMS_AT_ONCE]
        suggested = _suggestions(members, statistics, query, some)
        effects = _effects(score, query, some, {one.source for found in suggested for one in found} - {NO_ITEM})
        for place, (item, found) in enumerate(zip(some.tolist(), suggested, strict=True)):
            ties = [one for one in found if one.source != NO_ITEM]
            tried = [replace(one, weight=float(effects[one.source][place])) for one in ties]
            telling = sorted((one for one in tried if one.weight > 0), key=lambda one: -one.weight)[:MOST_REASONS]
            own_past = [] if past is None else past.evidence(int(past.places(np.array([[item]]))[0, 0]))
            is_slight = not telling or telling[0].weight < _SLIGHT_EFFECT
            general = [one for one in found if one.source == NO_ITEM] if is_popular[start + place] and is_slight else []
            # Where many of the query's items say the same, none is missed alone. One then speaks for all.
            explained.append(own_past + general[:1] + (telling or ties[:1]))
    return explained


def _shortened(events: Events, query: QueryBatch) -> QueryBatch:
    """With only the end of a long history, since the query is scored again for every tie."""
    query = replace(query, items=query.items.latest(_LONGEST_HISTORY), excluded=Ragged.empty(1))
    past = user_events(events, query)
    if len(past.records) <= _LONGEST_HISTORY:
        return query
    return replace(query, users=np.full(1, -1), request_events=past.filter(past.items.ages < _LONGEST_HISTORY))


def _suggestions(members: Members, statistics: Statistics, query: QueryBatch, items: Ints) -> list[list[Evidence]]:
    """For each item, one piece of evidence for each source. A member knows nothing of a new item."""
    by_source: list[dict[int, Evidence]] = [{} for _ in items]
    is_known = ~(statistics.data.events.is_new[items] & ranks_new_items_by_content(statistics))
    known = np.flatnonzero(is_known)
    for member in members.values():
        is_general = not member.settings.is_personal
        if len(known) and member.can_answer(query)[0]:
            for place, found in zip(known.tolist(), member.explain(query, items[known]), strict=True):
                for one in found:
                    if is_general or one.source != NO_ITEM:
                        by_source[place].setdefault(one.source, one)
    if statistics.data.catalogue.has_features and not statistics.data.is_large:
        history = query.items.distinct().values
        for place, item in enumerate(items.tolist()):
            for one in _shared_content(statistics.content, history, item):
                by_source[place].setdefault(one.source, one)
    return [list(found.values()) for found in by_source]


def _effects(score: Scorer, query: QueryBatch, items: Ints, sources: set[int]) -> dict[int, Floats]:
    """For each source, how far each item's score falls when the query lacks it."""
    left_out = np.array([NO_ITEM, *sorted(sources)])
    copies = query.take(np.zeros(len(left_out), np.int64))
    kept = copies.items.values != left_out[copies.items.rows]
    scores = score(replace(copies, items=copies.items.filter(kept)), np.tile(items, (len(left_out), 1)))
    return dict(zip(left_out.tolist(), scores[0] - scores, strict=True))


def _shared_content(content: ItemContent, history: Ints, item: int) -> list[Evidence]:
    one_each = averages(Ragged.singles(history), len(content.catalogue))
    similarities = sum(profile_dots(one_each, bags, np.array([[item]])) for bags in (content.nodes, content.words))
    weights = np.where(history != item, np.ravel(similarities), 0)
    return [content.evidence(int(history[place]), item, float(weights[place])) for place in strongest(weights)]
