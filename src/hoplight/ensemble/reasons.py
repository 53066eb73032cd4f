"""Why an ensemble listed an item."""

import numpy as np

from hoplight.data.arrays import Ints
from hoplight.data.queries import QueryBatch
from hoplight.data.ragged import Ragged
from hoplight.ensemble.inputs import Members, ranks_new_items_by_content
from hoplight.features.base import Statistics
from hoplight.features.evidence import Evidence, strongest
from hoplight.features.item_content import ItemContent
from hoplight.nn.matrices import averages, profile_dots


def members_evidence(
    members: Members, statistics: Statistics | None, query: QueryBatch, items: Ints
) -> list[list[Evidence]]:
    """For each item, the evidence of the best member that has any. A new item's is what it shares with the history."""
    evidence: list[list[Evidence]] = [[] for _ in items]
    is_new = np.zeros(len(items), np.bool_)
    if statistics is not None and ranks_new_items_by_content(statistics):
        is_new = statistics.data.events.is_new[items]
        for place in np.flatnonzero(is_new).tolist():
            evidence[place] = _shared_content(statistics.content, query.items.distinct().values, int(items[place]))
    for member in members.values():
        places = [place for place, found in enumerate(evidence) if not found and not is_new[place]]
        if places and member.can_answer(query)[0]:
            for place, found in zip(places, member.explain(query, items[places]), strict=True):
                evidence[place] = found
    return evidence


def _shared_content(content: ItemContent, history: Ints, item: int) -> list[Evidence]:
    one_each = averages(Ragged.singles(history), len(content.catalogue))
    similarities = sum(profile_dots(one_each, bags, np.array([[item]])) for bags in (content.nodes, content.words))
    weights = np.where(history != item, np.ravel(similarities), 0)
    return [content.evidence(int(history[place]), item, float(weights[place])) for place in strongest(weights)]
