"""Why an ensemble listed an item."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from hoplight.data.arrays import Floats, Ints
from hoplight.data.catalogue import Catalogue
from hoplight.data.dataset import Dataset
from hoplight.data.events import Events
from hoplight.data.histories import user_events
from hoplight.data.queries import QueryBatch
from hoplight.data.ragged import Ragged
from hoplight.ensemble.candidates import pooled
from hoplight.ensemble.inputs import Members, ranks_new_items_by_content
from hoplight.ensemble.removals import Removals, Sources, measure
from hoplight.ensemble.scoring import top_k
from hoplight.features.base import Statistics
from hoplight.features.evidence import MOST_REASONS, NO_ITEM, Evidence, strongest
from hoplight.features.item_content import ItemContent
from hoplight.features.own_items import OwnItems
from hoplight.features.paths import connect
from hoplight.features.repeats import lists_own_items
from hoplight.models.base.model import Scorer
from hoplight.models.baselines.config import Repeat
from hoplight.nn.matrices import averages, profile_dots

_ITEMS_AT_ONCE = 10
_GROUPS_AT_ONCE = 64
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
    members: Members, statistics: Statistics, score: Scorer, queries: QueryBatch, lists: Ragged
) -> list[list[Evidence]]:
    """For each listed item. The members and the items' content suggest ties to the query's, and the ranker tries each.

    The user's own past with the item goes first. Otherwise a reason names the least without which the item would lose a
    place: one of the query's items, two, or a value that several share. Failing those, it names none.
    """
    data = statistics.data
    own_pasts = _own_pasts(statistics, queries, lists)
    bestsellers = _bestsellers(data, queries)
    rivals = _rivals(members, statistics, queries)
    queries = _shortened(data.events, replace(queries, excluded=Ragged.empty(len(queries))))
    fields = _in_order(score, queries, pooled([*rivals, bestsellers, lists.padded()]))
    parts, rows = lists.chunked(_ITEMS_AT_ONCE)
    groups = [
        Removals(row, parts[part].tolist(), _around(fields[row], parts[part], bestsellers[row]))
        for part, row in enumerate(rows.tolist())
    ]
    explained = []
    for start in range(0, len(groups), _GROUPS_AT_ONCE):
        cases = [
            _Case(members, statistics, queries.take(np.array([one.row])), one, own_pasts[one.row])
            for one in groups[start : start + _GROUPS_AT_ONCE]
        ]
        measure(score, queries, [(case.removals, case.single_sources()) for case in cases])
        measure(score, queries, [(case.removals, case.wider_sources()) for case in cases])
        explained += [evidence for case in cases for evidence in case.evidence()]
    return explained


class _Case:
    """The ties that are suggested for a few items of one list. Its steps alternate with measuring the `removals`."""

    def __init__(
        self,
        members: Members,
        statistics: Statistics,
        query: QueryBatch,
        removals: Removals,
        own_pasts: dict[int, list[Evidence]],
    ) -> None:
        self.removals = removals
        self._members = members
        self._catalogue = statistics.data.catalogue
        self._query = query
        self._own_pasts = own_pasts
        suggested = _suggested_ties(members, statistics, query, np.array(removals.items))
        self._suggested = dict(zip(removals.items, suggested, strict=True))

    def single_sources(self) -> list[Sources]:
        return [(tie.source,) for ties in self._suggested.values() for tie in ties]

    def wider_sources(self) -> list[Sources]:
        return [sources for causes in self._wider.values() for sources in causes]

    def evidence(self) -> list[list[Evidence]]:
        return [self._own_pasts[item] + self._cause_of(item) for item in self.removals.items]

    @cached_property
    def _ties(self) -> dict[int, list[Evidence]]:
        return {item: self.removals.telling(item, ties) for item, ties in self._suggested.items()}

    @cached_property
    def _wider(self) -> dict[int, dict[Sources, list[Evidence]]]:
        """For the items that neither the user's own past nor one source explains."""
        return {
            item: _wider_causes(self._catalogue, self._query, ties, self._suggested[item])
            for item, ties in self._ties.items()
            if not self._own_pasts[item] and not (ties and self.removals.moves(item, (ties[0].source,)))
        }

    def _cause_of(self, item: int) -> list[Evidence]:
        ties = self._ties[item]
        if item not in self._wider:
            return ties
        for sources, evidence in self._wider[item].items():
            if self.removals.moves(item, sources):
                return evidence
        return [_naming_no_item(self._members, self._query, item, len(ties)), *ties]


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


def _own_pasts(statistics: Statistics, queries: QueryBatch, lists: Ragged) -> list[dict[int, list[Evidence]]]:
    """For each query, the evidence of its user's own past with each listed item."""
    rows = [lists[row].tolist() for row in range(len(lists))]
    if not lists_own_items(statistics.data, statistics.task):
        return [{item: [] for item in items} for items in rows]
    past = OwnItems.of(statistics.data.events, queries)
    return [
        {item: past.evidence(pair) if pair >= 0 else [] for item, pair in zip(items, pairs, strict=False)}
        for items, pairs in zip(rows, past.places(lists.padded()).tolist(), strict=True)
    ]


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


def _rivals(members: Members, statistics: Statistics, queries: QueryBatch) -> list[Ints]:
    """By each member, the items that could take a listed one's place, filled up with -1."""
    everything = statistics.data.catalogue.everything
    rivals = []
    for member in members.values():
        rows = np.flatnonzero(member.can_answer(queries))
        if len(rows):
            retrievers = member.retrievers(statistics.task)
            score = retrievers[-1][0] if retrievers else member.score
            best = np.full((len(queries), _CANDIDATES_OF_EACH_MEMBER), -1)
            best[rows], _ = top_k(score, queries.subset(rows), everything, _CANDIDATES_OF_EACH_MEMBER, everything.size)
            rivals.append(best)
    return rivals


def _bestsellers(data: Dataset, queries: QueryBatch) -> Ints:
    """What would take over if a whole list rested on one cause, such as a genre, and that were gone."""

    def popularity(some: QueryBatch, candidates: Ints) -> Floats:
        return np.tile(data.events.log_like_counts, (len(some), 1))

    return top_k(popularity, queries, data.catalogue.everything, _NEAR_RIVALS, len(data.catalogue))[0]


def _in_order(score: Scorer, queries: QueryBatch, candidates: Ints) -> list[Ints]:
    """Each query's candidates, best first and with no padding."""
    scores = score(queries, np.maximum(candidates, 0))
    in_order = np.take_along_axis(candidates, np.lexsort((candidates, -scores)), axis=1)
    return [row[row >= 0] for row in in_order]


def _around(field: Ints, items: Ints, others: Ints) -> Ints:
    """The items, their neighbours in the `field`, which is in order of score, and the `others`."""
    places = np.flatnonzero((field[:, None] == items).any(axis=1))
    distances = np.abs(np.arange(len(field))[:, None] - places).min(axis=1)
    return np.asarray(field[(distances <= _NEAR_RIVALS) | (field[:, None] == others).any(axis=1)])


def _shortened(events: Events, queries: QueryBatch) -> QueryBatch:
    """With only the end of a long history, since a query is scored again for every tie."""
    queries = replace(queries, items=queries.items.latest(_LONGEST_HISTORY))
    past = user_events(events, queries)
    is_long = past.items.lengths > _LONGEST_HISTORY
    if not is_long.any():
        return queries
    of_long = past.filter(is_long[past.items.rows] & (past.items.ages < _LONGEST_HISTORY))
    of_short = queries.request_events.filter(~is_long[queries.request_events.items.rows])
    return replace(queries, users=np.where(is_long, -1, queries.users), request_events=of_short.merged_with(of_long))


def _suggested_ties(members: Members, statistics: Statistics, query: QueryBatch, items: Ints) -> list[list[Evidence]]:
    """For each item, one tie for each source. A member knows nothing of a new item."""
    by_source: list[dict[int, Evidence]] = [{} for _ in items]
    is_known = ~(statistics.data.events.is_new[items] & ranks_new_items_by_content(statistics))
    known = np.flatnonzero(is_known)
    for member in members.values():
        names_sources = member.settings.is_personal and member.settings.name != Repeat.name
        if len(known) and names_sources and member.can_answer(query)[0]:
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
