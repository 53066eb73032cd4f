"""Which of a query's items may have raised a listed one. These are guesses, for the ranker to try."""

from dataclasses import replace

import numpy as np

from hoplight.data.arrays import Bools, Ints
from hoplight.data.queries import QueryBatch
from hoplight.data.ragged import Ragged
from hoplight.ensemble.ensemble import Ensemble
from hoplight.ensemble.inputs import ranks_new_items_by_content, reads_items
from hoplight.features.base import Statistics
from hoplight.features.evidence import MOST_REASONS, NO_ITEM, Evidence, strongest_by_column
from hoplight.features.item_content import ItemContent
from hoplight.features.paths import connect
from hoplight.nn.matrices import averages, profile_dots

_LEAST_SIMILARITY = 0.4


def suggested_ties(
    ensemble: Ensemble, statistics: Statistics, query: QueryBatch, items: Ints, needs_cause: Bools
) -> list[dict[int, Evidence]]:
    """For each item, its ties by their sources. One that needs no cause gets only as many as its paths can hold."""
    found = _members_ties(ensemble, statistics, query, items)
    data = statistics.data
    places = [place for place, ties in enumerate(found) if needs_cause[place] or len(ties) < MOST_REASONS]
    if places and data.catalogue.has_features and not data.is_large:
        shared = _shared_content(statistics.content, query.items.distinct().values, items[places])
        for place, ties in zip(places, shared, strict=True):
            found[place] += ties
    suggested = []
    for ties, is_needed in zip(found, needs_cause.tolist(), strict=True):
        by_source: dict[int, Evidence] = {}
        for tie in ties[: None if is_needed else MOST_REASONS]:
            by_source.setdefault(tie.source, tie)
        suggested.append(by_source)
    return suggested


class _ByContent(Evidence):
    """A tie whose path has yet to be found. Most are dropped before that."""


def as_evidence(statistics: Statistics, source: int, item: int, weight: float, suggested: Evidence | None) -> Evidence:
    """A tie that the ranker has weighed. If nothing suggested it, all that is known is that it counts."""
    if suggested is None:
        return Evidence(source, weight, key="based_on")
    if not isinstance(suggested, _ByContent):
        return replace(suggested, weight=weight)
    edges = statistics.data.catalogue.graph.edges
    return Evidence(source, weight, edges.steps(connect(edges, source, item)[0]), suggested.key)


def _members_ties(ensemble: Ensemble, statistics: Statistics, query: QueryBatch, items: Ints) -> list[list[Evidence]]:
    """A member knows nothing of a new item."""
    ties: list[list[Evidence]] = [[] for _ in items]
    known = np.flatnonzero(~(statistics.data.events.is_new[items] & ranks_new_items_by_content(statistics)))
    for member in ensemble.members.values():
        if len(known) and reads_items(member) and member.can_answer(query)[0]:
            for place, found in zip(known.tolist(), member.explain(query, items[known]), strict=True):
                ties[place] += [one for one in found if one.source != NO_ITEM]
    return ties


def _shared_content(content: ItemContent, history: Ints, items: Ints) -> list[list[Evidence]]:
    one_each = averages(Ragged.singles(history), len(content.catalogue))
    by_nodes, by_words = (profile_dots(one_each, bags, items[None]) for bags in (content.nodes, content.words))
    weights = np.where(history[:, None] != items, by_nodes + by_words, 0)
    is_similar = by_words >= _LEAST_SIMILARITY
    return [
        [_ByContent(history.item(row), 0.0, key="similar" if is_similar[row, column] else "based_on") for row in rows]
        for column, rows in enumerate(strongest_by_column(weights))
    ]
