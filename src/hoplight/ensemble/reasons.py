"""Why an ensemble listed an item."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TypeAlias

import numpy as np

from hoplight.data.arrays import Floats, Ints
from hoplight.data.queries import QueryBatch
from hoplight.data.ragged import Ragged
from hoplight.ensemble.candidates import pooled
from hoplight.ensemble.ensemble import Ensemble
from hoplight.ensemble.inputs import Members
from hoplight.ensemble.removals import Removals, Rescorer, Sources
from hoplight.ensemble.scoring import top_k
from hoplight.ensemble.ties import as_evidence, suggested_ties
from hoplight.features.base import Statistics
from hoplight.features.evidence import Evidence, Names
from hoplight.features.own_items import OwnItems
from hoplight.features.repeats import lists_own_items

CanSay: TypeAlias = Callable[[Sequence[tuple[int, int]]], bool]
"""Whether a sentence may name what a path leads through."""

_ITEMS_AT_ONCE = 10
_GROUPS_AT_ONCE = 64
_NEAR_RIVALS = 6
_MOST_TRIED = 30
_POPULAR_SHARE = 0.05
_POPULARITY_SAMPLE = 2000


def evidence_for(ensemble: Ensemble, queries: QueryBatch, lists: Ragged, can_say: CanSay) -> list[list[Evidence]]:
    """For each item of each query's list. No list may be empty."""
    if ensemble.statistics is not None:
        return _ranker_evidence(ensemble, ensemble.statistics, queries, lists, can_say)
    evidence = []
    for row in range(len(queries)):
        query = queries.subset(np.array([row]))
        if ensemble.is_alone:
            evidence += ensemble.best_member.explain(query, lists[row])
        else:
            evidence += _members_evidence(ensemble.members, ensemble.as_members_take_them(query), lists[row])
    return evidence


def _members_evidence(members: Members, query: QueryBatch, items: Ints) -> list[list[Evidence]]:
    """For each item, the evidence of the first member that has any."""
    evidence: list[list[Evidence]] = [[] for _ in items]
    for member in members.values():
        places = [place for place, found in enumerate(evidence) if not found]
        if places and member.can_answer(query)[0]:
            for place, found in zip(places, member.explain(query, items[places]), strict=True):
                evidence[place] = found
    return evidence


def _ranker_evidence(
    ensemble: Ensemble, statistics: Statistics, queries: QueryBatch, lists: Ragged, can_say: CanSay
) -> list[list[Evidence]]:
    """Ties to the query's items are suggested for each listed item, and the ranker tries each.

    The user's own past with the item goes first. Otherwise a reason names the least without which the item would lose a
    place: up to three of the query's items, or a value that several share. Failing those, it names none.
    """
    bestsellers = _bestsellers(statistics, queries)
    fields = _fields(ensemble.for_one_batch(), queries, lists, bestsellers)
    own_pasts = _own_pasts(statistics, queries, lists)
    parts, all_rows = lists.chunked(_ITEMS_AT_ONCE)
    explained = []
    for start in range(0, len(all_rows), _GROUPS_AT_ONCE):
        rows = all_rows[start : start + _GROUPS_AT_ONCE]
        groups = [
            Removals(parts[part].tolist(), _around(fields[row], parts[part], bestsellers[row]))
            for part, row in enumerate(rows.tolist(), start)
        ]
        rescorer = Rescorer(ensemble, queries.take(rows), [one.field for one in groups])
        cases = [
            _Case(ensemble, statistics, rescorer.queries.subset(np.array([at])), one, own_pasts[rows[at]], can_say)
            for at, one in enumerate(groups)
        ]
        rescorer.measure([(case.removals, case.suggested_sources()) for case in cases])
        rescorer.measure([(case.removals, case.other_sources()) for case in cases])
        rescorer.measure([(case.removals, case.wider_sources()) for case in cases])
        explained += [evidence for case in cases for evidence in case.evidence()]
    return explained


class _Case:
    """The ties that are suggested for a few items of one list. Its steps alternate with measuring the `removals`."""

    def __init__(
        self,
        ensemble: Ensemble,
        statistics: Statistics,
        query: QueryBatch,
        removals: Removals,
        own_pasts: dict[int, list[Evidence]],
        can_say: CanSay,
    ) -> None:
        self.removals = removals
        self._members = ensemble.members
        self._statistics = statistics
        self._query = query
        self._can_say = can_say
        self._own_pasts = [own_pasts[item] for item in removals.items]
        needs_cause = np.array([not past for past in self._own_pasts])
        self._suggested = suggested_ties(ensemble, statistics, query, np.array(removals.items), needs_cause)

    def suggested_sources(self) -> list[Sources]:
        return [(source,) for ties in self._suggested for source in ties]

    def other_sources(self) -> list[Sources]:
        """The ranker may lean on what nothing suggested, so where the suggestions fall short, the latest are tried."""
        return [(source,) for source in self._query.items.values[-_MOST_TRIED:].tolist()] if self._open else []

    def wider_sources(self) -> list[Sources]:
        return [sources for causes in self._causes.values() for sources in causes]

    def evidence(self) -> list[list[Evidence]]:
        return [past + self._cause_of(place) for place, past in enumerate(self._own_pasts)]

    @cached_property
    def _weightiest_suggested(self) -> list[list[int]]:
        return [self.removals.weightiest(place, ties) for place, ties in enumerate(self._suggested)]

    @cached_property
    def _open(self) -> list[int]:
        """The items that neither the user's own past nor one suggested source explains."""
        return [
            place
            for place, sources in enumerate(self._weightiest_suggested)
            if not self._own_pasts[place] and not (sources and self.removals.stands_out(place, (sources[0],)))
        ]

    @cached_property
    def _causes(self) -> dict[int, dict[Sources, list[Evidence]]]:
        return {place: self._possible_causes(place) for place in self._open}

    def _possible_causes(self, place: int) -> dict[Sources, list[Evidence]]:
        """Groups of the query's items in the order to prefer them, each with the evidence that would name it."""
        removals = self.removals
        causes: dict[Sources, list[Evidence]] = {}
        suggested = self._ties(place, self._weightiest_suggested[place])
        weightiest = self._ties(place, removals.weightiest(place))
        closing = self._ties(place, removals.closing_the_gap(place))

        def add(ties: list[Evidence], count: int, names: Names) -> None:
            if len(ties) >= count:
                sources = tuple(sorted(tie.source for tie in ties[:count]))
                causes.setdefault(sources, [replace(ties[0], names=names), *ties[1:]])

        add(suggested, 1, "one")
        add(suggested, 2, "two")
        if by_value := self._tie_by_value(place):
            _, value = by_value.path[0]
            neighbours = self._statistics.data.catalogue.graph.edges.neighbours
            holders = tuple(np.intersect1d(self._query.items.values, neighbours[value]).tolist())
            others = [tie for tie in suggested if tie.source != by_value.source]
            if len(holders) > 2:
                causes[holders] = [replace(by_value, names="several"), *others]
        add(weightiest, 1, "one")
        add(closing, 2, "two")
        add(weightiest, 2, "two")
        add(closing, 3, "three")
        add(weightiest, 3, "three")
        return causes

    def _tie_by_value(self, place: int) -> Evidence | None:
        """The weightiest, or else any: where many items have the value, none of them alone makes a difference."""
        sources = dict.fromkeys([*self._weightiest_suggested[place], *self._suggested[place]])
        ties = (tie for source in sources for tie in self._ties(place, [source]))
        return next((tie for tie in ties if len(tie.path) == 2 and self._can_say(tie.path)), None)

    def _cause_of(self, place: int) -> list[Evidence]:
        causes = self._causes.get(place, {})
        for holds in (self.removals.stands_out, self.removals.moves):
            for sources, evidence in causes.items():
                if holds(place, sources):
                    return evidence
        ties = self._ties(place, self._weightiest_suggested[place])
        if place not in self._causes:
            return ties
        ties = ties or next((one for sources, one in causes.items() if self.removals.weight(place, sources)), [])
        return [_naming_no_item(self._members, self._query, self.removals.items[place], len(ties)), *ties]

    def _ties(self, place: int, sources: list[int]) -> list[Evidence]:
        item, suggested = self.removals.items[place], self._suggested[place]
        return [
            as_evidence(self._statistics, source, item, self.removals.weight(place, (source,)), suggested.get(source))
            for source in sources
        ]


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


def _bestsellers(statistics: Statistics, queries: QueryBatch) -> Ints:
    """What would take over if a whole list rested on one cause, such as a genre, and that were gone."""
    data = statistics.data

    def popularity(some: QueryBatch, candidates: Ints) -> Floats:
        return np.tile(data.events.log_like_counts[candidates], (len(some), 1))

    return top_k(popularity, queries, data.catalogue.everything, _NEAR_RIVALS, len(data.catalogue))[0]


def _fields(ensemble: Ensemble, queries: QueryBatch, lists: Ragged, others: Ints) -> list[Ints]:
    """For each query, its listed items, the ranker's other candidates and the `others`, best first.

    The request's filters do not apply. They may leave no rival, or only items that have the same cause.
    """
    listed = lists.padded()
    rivals = ensemble.retrieve(queries, ensemble.data.catalogue.everything, listed.shape[1], False)
    rivals = np.broadcast_to(rivals, (len(queries), rivals.shape[1]))
    candidates = pooled([np.where(queries.excluded.holds(rivals), -1, rivals), others, listed])
    scores = ensemble.score(queries, np.maximum(candidates, 0))
    in_order = np.take_along_axis(candidates, np.lexsort((candidates, -scores)), axis=1)
    return [row[row >= 0] for row in in_order]


def _around(field: Ints, items: Ints, others: Ints) -> Ints:
    """The items, their neighbours in the `field`, which is in order of score, and the `others`."""
    places = np.flatnonzero((field[:, None] == items).any(axis=1))
    distances = np.abs(np.arange(len(field))[:, None] - places).min(axis=1)
    return np.asarray(field[(distances <= _NEAR_RIVALS) | (field[:, None] == others).any(axis=1)])
