"""One task's models, and the ranker that orders their candidates. A lone model is an ensemble with no ranker."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Protocol, Self

import numpy as np

from hoplight.data.arrays import Arrays, Bools, Floats, Ints
from hoplight.data.dataset import Dataset
from hoplight.data.histories import as_feeds
from hoplight.data.queries import EventLists, QueryBatch
from hoplight.data.ragged import Ragged
from hoplight.data.tasks import TaskSpec
from hoplight.ensemble.candidates import CandidateGenerator, Generator, OwnItemGenerator, among, narrowed, pooled
from hoplight.ensemble.drift import Drift, drift_through
from hoplight.ensemble.inputs import (
    Members,
    member_inputs,
    member_scores,
    ranker_inputs,
    ranks_new_items_by_content,
    scored_without_padding,
)
from hoplight.ensemble.personal import REORDERED, fused_with_taste
from hoplight.ensemble.scans import KeptScan
from hoplight.ensemble.scoring import PAIRS_AT_ONCE, QUERIES_AT_ONCE, SCORES_AT_ONCE, top_k
from hoplight.features.base import FeatureBatch, Statistics
from hoplight.features.contexts import with_context_bonus
from hoplight.features.growth import GrownStatistics, over_later_catalogue
from hoplight.features.new_items import cold_start_scores, twins_in_history
from hoplight.features.registry import features_for
from hoplight.features.repeats import lists_own_items
from hoplight.models.base.model import Model, Scorer
from hoplight.models.baselines.config import Repeat
from hoplight.training.run import Run

LEAD = 3
"""The best member puts forward this many times as many items as each other one."""
_NEW_ITEMS_SHARE = 0.6
_TWINS_SHARE = 0.1
_CONTEXT_BONUS = 100.0
_LEAST_QUERIES_AT_ONCE = 64


class Ranker(Protocol):
    """Turns each candidate's inputs, which it knows by name, into a score."""

    input_names: list[str]

    def score(self, inputs: Floats) -> Floats: ...
    def follow(self, name: str, drift: Drift) -> None:
        """Makes up for a change in the scale of one input."""

    def state(self) -> Arrays: ...


@dataclass
class Ensemble:
    """Retrieves and ranks for one task.

    Attributes:
        members: Fitted models by their labels, the best first.
        ranker: Orders the members' candidates, from their scores and from features of the `statistics`.
        blend: With no ranker, the members' shares of each score. With neither, the first member answers alone.
        pool: How many candidates the best member puts before the ranker.
        taste: A feed's ensemble, which has a say in the order of each list that names a user.
        scans: See `for_one_batch`.
    """

    task: TaskSpec
    members: Members
    ranker: Ranker | None = None
    statistics: Statistics | None = None
    blend: Floats | None = None
    pool: int = 100
    taste: "Ensemble | None" = None
    scans: Mapping[str, KeptScan] = field(default_factory=dict)

    @classmethod
    def of(cls, model: Model[Any], task: TaskSpec | None = None) -> Self:
        """A lone model, by default for the task that it was fitted for."""
        return cls(task or model.task, {model.settings.name: model})

    @property
    def best_member(self) -> Model[Any]:
        return next(iter(self.members.values()))

    @property
    def data(self) -> Dataset:
        return self.best_member.data

    @property
    def is_alone(self) -> bool:
        return self.statistics is None and self.blend is None

    @property
    def knows_users(self) -> bool:
        """Whether it has learned what the user says about a list that starts from something else."""
        return self.task.starts_from_basket and self.ranker is not None

    def can_answer(self, queries: QueryBatch) -> Bools:
        """The queries that it knows something about. The others go to the fallback."""
        if self.is_alone:
            return self.best_member.can_answer(queries)
        queries = self.as_members_take_them(queries)
        personal = [member for member in self.members.values() if member.settings.is_personal]
        # A ranker with no personal member knows people by its features alone, and those need a history.
        needs_history = not personal and self.ranker is not None
        is_answered = queries.items.lengths > 0 if needs_history else np.full(len(queries), not personal)
        for member in personal:
            is_answered |= member.can_answer(queries)
            if is_answered.all():
                break
        if self.task.predicts_clicks and queries.task.predicts_clicks:
            # The ranker has learned what draws a click from someone with no history, too.
            is_answered |= queries.users >= 0
        return np.asarray(is_answered)

    def for_one_batch(self) -> Self:
        """One whose ranker gets the members' scores from their search for candidates."""
        if self.ranker is None:
            return self
        return replace(self, scans={label: KeptScan(member) for label, member in self.members.items()})

    def queries_at_once(self, k: int) -> int:
        """Where members scan the catalogue, so few that they are ranked in one block, which can reuse the scans."""
        if self.ranker is None:
            return QUERIES_AT_ONCE
        most_candidates = sum(max(k, generator.depth) for generator in self.generators())
        count = max(_LEAST_QUERIES_AT_ONCE, PAIRS_AT_ONCE // (most_candidates + 1))
        return min(count, QUERIES_AT_ONCE) if count * len(self.data.catalogue) <= SCORES_AT_ONCE else QUERIES_AT_ONCE

    def retrieve(self, queries: QueryBatch, permitted: Ints, k: int, approximate: bool) -> Ints:
        """The candidates for lists of `k`: each query's own, or all that are `permitted` if those are few enough."""
        if queries.allowed is not None:
            return among(queries.allowed, permitted)
        k = k if self.taste is None else max(k, REORDERED)
        generators = self.generators()
        if not generators and self.is_alone and not self._must_steer(queries):
            return narrowed(self.best_member, queries, permitted, k, approximate)
        if not generators or 2 * sum(max(k, generator.depth) for generator in generators) >= permitted.shape[1]:
            return permitted
        if queries.has_contexts:
            generators = [one.rescored(self._steered) for one in generators]
        return pooled([one.generate(self.data, queries, permitted, k, approximate) for one in generators])

    def generators(self) -> Sequence[Generator]:
        if self.statistics is None:
            retrievers = self.best_member.retrievers(self.task) if self.is_alone else []
            return [CandidateGenerator(score, depth) for score, depth in retrievers]
        members = [label for label, member in self.members.items() if member.settings.name != Repeat.name]
        has_own_items = lists_own_items(self.data, self.task)
        depths = [self.pool, *[self.pool // LEAD] * len(members)]
        if has_own_items and self.task.starts_from_user:
            depths = [self.pool // 2] * len(members)
        generators: list[Generator] = [
            self._generator_of(label, depth, has_own_items and self.task.starts_from_user)
            for label, depth in zip(members, depths, strict=False)
        ]
        if has_own_items:
            generators.append(OwnItemGenerator(self.pool if self.task.starts_from_user else self.pool // LEAD))
        if ranks_new_items_by_content(self.statistics) and self.statistics.data.events.is_new.any():
            generators.append(new_item_generator(self.statistics, self.pool))
            if twins_in_history.name in (
                self.ranker.input_names if self.ranker else features_for(self.data, self.task)
            ):
                generators.append(twin_generator(self.statistics, self.pool))
        return generators

    def _generator_of(self, label: str, depth: int, skips_own_items: bool) -> CandidateGenerator:
        member = self.members[label]
        if retrievers := member.retrievers(self.task):
            return CandidateGenerator(retrievers[-1][0], depth, member.can_answer, None, skips_own_items)
        return CandidateGenerator(
            self.scans.get(label, member).score, depth, member.can_answer, member, skips_own_items
        )

    def rank(self, queries: QueryBatch, candidates: Ints, k: int) -> tuple[Ints, Floats]:
        """Each query's best `k` candidates, filled up with -1, and their scores."""
        member = self.best_member
        is_plain = self.is_alone and not self._must_steer(queries)
        score = member.score if is_plain else self.score
        search = member.search if is_plain else None
        if self.taste is None:
            return top_k(score, queries, candidates, k, len(member.data.catalogue), search)
        items, scores = top_k(score, queries, candidates, max(k, REORDERED), len(member.data.catalogue), search)
        feeds = as_feeds(queries, self.data.events)
        if len(rows := np.flatnonzero(self.taste.can_answer(feeds) & (feeds.items.lengths > 0))):
            head = items[rows, :REORDERED]
            items[rows, :REORDERED] = fused_with_taste(head, self.taste.score(feeds.take(rows), np.maximum(head, 0)))
        # Scores stay with their ranks, so that they still fall down the list.
        return items[:, :k], scores[:, :k]

    def score(self, queries: QueryBatch, candidates: Ints) -> Floats:
        """`B × C` scores, as a model gives them."""
        score = self.best_member.score if self.is_alone else self._blended if self.ranker is None else self._ranked
        return (self._steered(score) if self._must_steer(queries) else score)(queries, candidates)

    def inputs(self, names: list[str], queries: QueryBatch, candidates: Ints) -> Floats:
        """What a ranker gets: `B × C × F`."""
        assert self.statistics is not None
        return np.ascontiguousarray(ranker_inputs(names, self.members, self.statistics, queries, candidates, {}))

    def _ranked(self, queries: QueryBatch, candidates: Ints) -> Floats:
        ranker, statistics = self.ranker, self.statistics
        assert ranker is not None
        assert statistics is not None

        def score(some: QueryBatch, their_candidates: Ints) -> Floats:
            inputs = ranker_inputs(ranker.input_names, self.members, statistics, some, their_candidates, self.scans)
            return scored_without_padding(ranker.score, inputs, their_candidates)

        block_count = min(len(queries), 1 + len(queries) * candidates.shape[1] // PAIRS_AT_ONCE)
        if block_count == 1:
            return score(queries, candidates)
        blocks = np.array_split(np.arange(len(queries)), block_count)
        is_shared = len(candidates) == 1
        return np.vstack([score(queries.take(rows), candidates if is_shared else candidates[rows]) for rows in blocks])

    def _blended(self, queries: QueryBatch, candidates: Ints) -> Floats:
        queries = self.as_members_take_them(queries)
        scores = np.stack([member_scores(member, queries, candidates) for member in self.members.values()], axis=2)
        return np.asarray(np.where(np.isnan(scores), scores[..., :1], scores) @ self.blend, np.float32)

    def as_members_take_them(self, queries: QueryBatch) -> QueryBatch:
        """A blend of rating models knows a session or an item only as something that was liked."""
        if not self.task.predicts_ratings or queries.task.starts_from_user:
            return queries
        return replace(queries, request_events=EventLists.of(queries.items))

    def _must_steer(self, queries: QueryBatch) -> bool:
        return queries.has_contexts and not (self.is_alone and self.best_member.settings.takes_context)

    def _steered(self, score: Scorer) -> Scorer:
        """Under a context, the items that have it come first."""

        def steered(queries: QueryBatch, candidates: Ints) -> Floats:
            scores = score(queries, candidates)
            return with_context_bonus(scores, self.data, queries.contexts, candidates, _CONTEXT_BONUS)

        return steered

    def update(self, data: Dataset, fresh: Bools, run: Run) -> None:
        """Trains the members on, and computes the statistics again."""
        for place, (label, member) in enumerate(self.members.items()):
            if member.data is data:
                continue  # Another task's ensemble shares it, and came first.
            share = run.within(1 / (len(self.members) - place))
            if self.ranker is None or not self.task.predicts_clicks:
                member.update(data, fresh, share)
                continue
            # A probability must not move with a member's scale.
            drift = drift_through(partial(member.update, data, fresh, share), member)
            for name in member_inputs(label):
                self.ranker.follow(name, drift)
        self._compute_statistics()

    def reindex(self, data: Dataset) -> None:
        for member in self.members.values():
            member.reindex(data)
        self._compute_statistics()

    def with_items(self, grown: Mapping[Model[Any], Model[Any]]) -> Self:
        """Over a catalogue that has had items appended, given its members `grown` to that."""
        ensemble = replace(self, members={label: grown[member] for label, member in self.members.items()})
        if self.statistics is not None:
            ensemble.statistics = GrownStatistics(self.statistics, ensemble.data)
        if self.ranker is not None:
            # Now, so that the statistics have the items as they came.
            latest = np.array([[len(ensemble.data.catalogue) - 1]])
            ensemble.inputs(self.ranker.input_names, QueryBatch.of(self.task, Ragged.singles(latest[0])), latest)
        return ensemble

    def _compute_statistics(self) -> None:
        """Now, and not at the first query."""
        if self.statistics is not None:
            self.statistics = over_later_catalogue(self.statistics, self.data)
        if self.ranker is not None:
            query = QueryBatch.of(self.task, Ragged.singles(np.zeros(1, np.int64)))
            self.inputs(self.ranker.input_names, query, self.retrieve(query, self.data.catalogue.everything, 1, False))

    def copy(self, copies: Mapping[Model[Any], Model[Any]]) -> Self:
        """One that can be updated while this one goes on answering, given `copies` of its members."""
        members = {label: copies[member] for label, member in self.members.items()}
        return replace(self, members=members, ranker=copy.deepcopy(self.ranker))


def new_item_generator(statistics: Statistics, pool: int) -> CandidateGenerator:
    def score(queries: QueryBatch, candidates: Ints) -> Floats:
        is_new = statistics.data.events.is_new[candidates]
        return np.where(is_new, cold_start_scores(statistics, queries, candidates), np.nan)

    return CandidateGenerator(score, int(_NEW_ITEMS_SHARE * pool))


def twin_generator(statistics: Statistics, pool: int) -> CandidateGenerator:
    """The new items whose titles are most like one in the history."""

    def score(queries: QueryBatch, candidates: Ints) -> Floats:
        likeness = twins_in_history.compute(FeatureBatch(statistics, queries, candidates))
        return np.where(likeness > 0, likeness, np.nan)

    return CandidateGenerator(score, int(_TWINS_SHARE * pool))
