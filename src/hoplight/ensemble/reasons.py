"""Why an ensemble listed an item."""

from dataclasses import replace
from typing import TypeAlias

import numpy as np

from hoplight.data.arrays import Floats, Ints
from hoplight.data.catalogue import Catalogue
from hoplight.data.dataset import Dataset
from hoplight.data.events import Events
from hoplight.data.histories import user_events
from hoplight.data.queries import QueryBatch
from hoplight.data.ragged import Ragged
from hoplight.ensemble.inputs import Members, ranks_new_items_by_content
from hoplight.ensemble.scoring import top_k
from hoplight.features.base import Statistics
from hoplight.features.evidence import MOST_REASONS, NO_ITEM, Evidence, connect, strongest
from hoplight.features.item_content import ItemContent
from hoplight.features.own_items import OwnItems
from hoplight.features.repeats import lists_own_items
from hoplight.models.base.model import Scorer
from hoplight.nn.matrices import averages, profile_dots
from hoplight.nn.top_k import select

Sources: TypeAlias = tuple[int, ...]
"""Some of the query's items."""

_ITEMS_AT_ONCE = 10
_LONGEST_HISTORY = 200
_CANDIDATES_OF_EACH_MEMBER = 50
_NEAR_RIVALS = 6
_POPULAR_SHARE = 0.05
_POPULARITY_SAMPLE = 2000
_LEAST_SIMILARITY = 0.4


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

    The user's own past with the item goes first. Otherwise a reason names the least without which the item would lose a
    place: one of the query's items, two, or a value that several share. Failing those, it names none.
    """
    data = statistics.data
    past = OwnItems(data.events, query) if lists_own_items(data, statistics.task) else None
    bestsellers = _bestsellers(data, query)
    field = np.unique(np.concatenate([_rivals(members, statistics, query), bestsellers, items]))
    query = _shortened(data.events, replace(query, excluded=Ragged.empty(1)))
    field = field[np.argsort(-score(query, field[None])[0], kind="stable")]
    explained = []
    for start in range(0, len(items), _ITEMS_AT_ONCE):
        some = items[start : start + _ITEMS_AT_ONCE]
        suggested = dict(zip(some.tolist(), _suggested_ties(members, statistics, query, some), strict=True))
        removals = _Removals(score, query, _around(field, some, bestsellers))
        removals.measure([(tie.source,) for found in suggested.values() for tie in found])
        ties = {item: removals.telling(item, found) for item, found in suggested.items()}
        own_pasts = {item: _own_past(past, item) for item in ties}
        wider = {
            item: _wider_causes(data.catalogue, query, ties[item], suggested[item])
            for item in ties
            if not own_pasts[item] and not (ties[item] and removals.moves(item, (ties[item][0].source,)))
        }
        removals.measure([sources for causes in wider.values() for sources in causes])
        for item, causes in wider.items():
            found = next((evidence for sources, evidence in causes.items() if removals.moves(item, sources)), None)
            ties[item] = found or [_naming_no_item(members, query, item, len(ties[item])), *ties[item]]
        explained += [own_pasts[item] + ties[item] for item in some.tolist()]
    return explained


def _wider_causes(
    catalogue: Catalogue, query: QueryBatch, ties: list[Evidence], suggested: list[Evidence]
) -> dict[Sources, list[Evidence]]:
    """Groups of the query's items to try where no single one is missed, each with the evidence that would name it."""
    causes: dict[Sources, list[Evidence]] = {}
    if len(ties) > 1:
        causes[ties[0].source, ties[1].source] = [replace(ties[0], names="two"), *ties[1:]]
    by_value = next((tie for tie in (*ties, *suggested) if len(tie.path) == 2), None)
    if by_value is not None:
        _, value = by_value.path[0]
        holders = tuple(np.intersect1d(query.items.values, catalogue.graph.edges.neighbours[value]).tolist())
        others = [tie for tie in ties if tie.source != by_value.source]
        if len(holders) > 2:
            causes[holders] = [replace(by_value, names="several"), *others][:MOST_REASONS]
    return causes


class _Removals:
    """How the ranker scores a `field` of listed items and their rivals, best first, without some query items."""

    def __init__(self, score: Scorer, query: QueryBatch, field: Ints) -> None:
        self._score = score
        self._query = query
        self._field = field
        self._scores: dict[Sources, Floats] = {}

    def measure(self, removals: list[Sources]) -> None:
        unmeasured = sorted({(), *removals} - self._scores.keys())
        if not unmeasured:
            return
        copies = self._query.take(np.zeros(len(unmeasured), np.int64))
        kept = np.concatenate([~np.isin(self._query.items.values, sources) for sources in unmeasured])
        fields = np.tile(self._field, (len(unmeasured), 1))
        scores = self._score(replace(copies, items=copies.items.filter(kept)), fields)
        self._scores.update(zip(unmeasured, scores, strict=True))

    def telling(self, item: int, ties: list[Evidence]) -> list[Evidence]:
        """The ties that raise the item, the weightiest first."""
        weighed = [replace(tie, weight=self._weight(item, (tie.source,))) for tie in ties]
        return sorted((tie for tie in weighed if tie.weight > 0), key=lambda tie: -tie.weight)[:MOST_REASONS]

    def moves(self, item: int, sources: Sources) -> bool:
        """Whether the item loses a place without the sources. The last of the field can only lose score."""
        if item == self._field[-1]:
            return bool(self._scores[sources][-1] < self._scores[()][-1])
        return self._places_lost(item, sources) > 0

    def _places_lost(self, item: int, sources: Sources) -> int:
        is_item = self._field == item
        before, after = (int((scores > scores[is_item]).sum()) for scores in (self._scores[()], self._scores[sources]))
        return after - before

    def _weight(self, item: int, sources: Sources) -> float:
        """The places lost, plus a fraction that grows with the score lost beyond what the field loses."""
        falls = self._scores[()] - self._scores[sources]
        fall = float(falls[self._field == item][0] - np.median(falls))
        return max(0, self._places_lost(item, sources)) + float(np.tanh(max(0.0, fall)))


def _own_past(past: OwnItems | None, item: int) -> list[Evidence]:
    return [] if past is None else past.evidence(int(past.places(np.array([[item]]))[0, 0]))


def _naming_no_item(members: Members, query: QueryBatch, item: int, tie_count: int) -> Evidence:
    """Popularity, if the member that knows no history puts the item near its top."""
    for member in members.values():
        if not member.settings.is_personal:
            item_count = len(member.data.catalogue)
            sample = np.arange(0, item_count, 1 + item_count // _POPULARITY_SAMPLE)
            scores = member.score(query, np.append(item, sample)[None])[0]
            is_popular = scores[0] >= np.quantile(scores, 1 - _POPULAR_SHARE) and scores[0] > np.median(scores)
            if is_popular and (found := member.explain(query, np.array([item]))[0]):
                return found[0]
    return Evidence.of_item("based_on_several" if tie_count > 1 else "general")


def _rivals(members: Members, statistics: Statistics, query: QueryBatch) -> Ints:
    """The items that could take a listed one's place."""
    everything = statistics.data.catalogue.everything
    rivals = [np.zeros(0, np.int64)]
    for member in members.values():
        if member.can_answer(query)[0]:
            retrievers = member.retrievers(statistics.task)
            score = retrievers[-1][0] if retrievers else member.score
            best = top_k(score, query, everything, _CANDIDATES_OF_EACH_MEMBER, everything.size)[0]
            rivals.append(best[best >= 0])
    return np.concatenate(rivals)


def _bestsellers(data: Dataset, query: QueryBatch) -> Ints:
    """What would take over if a whole list rested on one cause, such as a genre, and that were gone."""
    everything = data.catalogue.everything
    best = select(data.events.log_like_counts[None], everything, query.excluded, everything.size, _NEAR_RIVALS)[0]
    return np.asarray(best[best >= 0])


def _around(field: Ints, items: Ints, others: Ints) -> Ints:
    """The items, their neighbours in the `field`, which is in order of score, and the `others`."""
    places = np.flatnonzero(np.isin(field, items))
    distances = np.abs(np.arange(len(field))[:, None] - places).min(axis=1)
    return np.asarray(field[(distances <= _NEAR_RIVALS) | np.isin(field, others)])


def _shortened(events: Events, query: QueryBatch) -> QueryBatch:
    """With only the end of a long history, since the query is scored again for every tie."""
    query = replace(query, items=query.items.latest(_LONGEST_HISTORY))
    past = user_events(events, query)
    if len(past.records) <= _LONGEST_HISTORY:
        return query
    return replace(query, users=np.full(1, -1), request_events=past.filter(past.items.ages < _LONGEST_HISTORY))


def _suggested_ties(members: Members, statistics: Statistics, query: QueryBatch, items: Ints) -> list[list[Evidence]]:
    """For each item, one tie for each source. A member knows nothing of a new item."""
    by_source: list[dict[int, Evidence]] = [{} for _ in items]
    is_known = ~(statistics.data.events.is_new[items] & ranks_new_items_by_content(statistics))
    known = np.flatnonzero(is_known)
    for member in members.values():
        if len(known) and member.settings.is_personal and member.can_answer(query)[0]:
            for place, found in zip(known.tolist(), member.explain(query, items[known]), strict=True):
                for one in found:
                    if one.source != NO_ITEM:
                        by_source[place].setdefault(one.source, one)
    if statistics.data.catalogue.has_features and not statistics.data.is_large:
        shared = _shared_content(statistics.content, query.items.distinct().values, items)
        for ties, found in zip(by_source, shared, strict=True):
            for one in found:
                ties.setdefault(one.source, one)
    return [list(ties.values()) for ties in by_source]


def _shared_content(content: ItemContent, history: Ints, items: Ints) -> list[list[Evidence]]:
    edges = content.catalogue.graph.edges
    one_each = averages(Ragged.singles(history), len(content.catalogue))
    by_nodes, by_words = (profile_dots(one_each, bags, items[None]) for bags in (content.nodes, content.words))
    weights = np.where(history[:, None] != items, by_nodes + by_words, 0)

    def tie(row: int, column: int) -> Evidence:
        source = int(history[row])
        nodes, _ = connect(edges, source, int(items[column]))
        key = "similar" if by_words[row, column] >= _LEAST_SIMILARITY else "based_on"
        return Evidence(source, float(weights[row, column]), edges.steps(nodes), key)

    return [[tie(row, column) for row in strongest(weights[:, column])] for column in range(len(items))]
