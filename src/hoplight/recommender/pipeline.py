"""The fixed steps from encoded queries to lists: retrieve, rank, rules, top k, explain. Evaluation runs the same."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any, Self

import numpy as np

from hoplight.data.arrays import Bools, Floats, Ints
from hoplight.data.catalogue import Catalogue
from hoplight.data.dataset import Dataset
from hoplight.data.queries import Pairs, QueryBatch
from hoplight.data.ragged import Ragged
from hoplight.data.tasks import CLICK, FEED, NEXT, RATING, RELATED, TaskSpec
from hoplight.ensemble.ensemble import Ensemble
from hoplight.ensemble.reasons import evidence_for
from hoplight.ensemble.scoring import score_pairs
from hoplight.ensemble.settings import Auto
from hoplight.features.item_content import ItemContent
from hoplight.models.base.model import Model
from hoplight.models.base.settings import Settings
from hoplight.models.registry import copy_of, grown
from hoplight.recommender.appeal import Appeal
from hoplight.recommender.reasons import Reason, ReasonWriter
from hoplight.recommender.reranking import Page, Reranker
from hoplight.recommender.result import Lists
from hoplight.recommender.rule_kernels import Placed

_EXPLAINED_AT_ONCE = 64


@dataclass(frozen=True)
class Pipeline:
    """A fitted model's stages.

    Attributes:
        ensembles: One for each task that was fitted, the main task's first. A lone model has one.
        fallbacks: Answer what an ensemble knows nothing about: first for lists, and last for ratings.
        auto: The settings, unless it is a lone model.
        approximate: Whether candidates come from a model's index, where it has one.
        appeal: How the items have done in a site's own lists.
        revised: The models' data with later values in its catalogue, which filters, rules and results go by.
        indexed: If it has taken items `with_items`: the pipeline from before, whose weights it shares.
    """

    ensembles: tuple[Ensemble, ...]
    fallbacks: tuple[Ensemble, ...]
    auto: Auto | None = None
    approximate: bool = False
    appeal: Appeal | None = None
    revised: Dataset | None = None
    indexed: "Pipeline | None" = None

    @cached_property
    def best_member(self) -> Model[Any]:
        """A lone model itself."""
        return self.ensembles[0].best_member

    @property
    def settings(self) -> Settings:
        settings: Settings = self.auto or self.best_member.settings
        return settings

    @property
    def task(self) -> TaskSpec:
        return self.ensembles[0].task

    @property
    def data(self) -> Dataset:
        return self.best_member.data

    @property
    def fallback(self) -> Ensemble:
        return self.fallbacks[0]

    @cached_property
    def sources(self) -> tuple[str, str]:
        """What lists call the model and its fallback."""
        return self.sources_for(FEED)

    def sources_for(self, task: TaskSpec) -> tuple[str, str]:
        return self.settings.name, f"fallback:{self.fallback_for(task).best_member.settings.name}"

    def fallback_for(self, task: TaskSpec) -> Ensemble:
        return self.fallbacks[-1 if task.predicts_ratings else 0]

    @property
    def prediction_task(self) -> TaskSpec:
        """What `predict` gives. It follows from what was fitted, so later data cannot change it."""
        return prediction_task([ensemble.task for ensemble in self.ensembles])

    @cached_property
    def repeats_clicks(self) -> bool:
        """Whether a session's list may hold its own items. A ranker of another task has never seen such a candidate."""
        return self.auto is None or self.ensemble_for(NEXT).task is NEXT

    def ensemble_for(self, task: TaskSpec) -> Ensemble:
        if len(self.ensembles) == 1:
            return self.ensembles[0]
        fitted = {ensemble.task.name: ensemble for ensemble in self.ensembles}
        return next((fitted[name] for name in task.stand_ins if name in fitted), self.ensembles[0])

    def lists(self, queries: QueryBatch, permitted: Ints, k: int, reranker: Reranker | None = None) -> Lists:
        """Each query's best `k` of the `permitted` items, which are `1 × C`."""
        if reranker is not None:
            return self._reranked(queries, permitted, k, reranker)
        k = max(1, min(k, permitted.shape[1]))
        size = len(queries)
        if not permitted.size:
            return Lists.empty(size, k)
        lists = None
        for ensemble, rows, batch in self._batches(queries, k):
            items, scores = ensemble.rank(batch, ensemble.retrieve(batch, permitted, k, self.approximate), k)
            fell_back = np.array([ensemble is self.fallback] * len(rows))
            if len(rows) == size:
                return Lists(items, scores, fell_back)
            lists = lists or Lists.empty(size, k)
            lists.items[rows], lists.scores[rows], lists.fell_back[rows] = items, scores, fell_back
        return lists or Lists.empty(size, k)

    def _reranked(self, queries: QueryBatch, permitted: Ints, k: int, reranker: Reranker) -> Lists:
        page = Page.empty(len(queries), max(1, min(k, permitted.shape[1])))
        fell_back = np.zeros(len(queries), np.bool_)
        for ensemble, rows, batch in self._batches(queries, k):
            reranker.fill(page, rows, ensemble, batch, permitted, self.approximate)
            fell_back[rows] = ensemble is self.fallback
        return Lists(page.items, page.scores, fell_back, page)

    def _batches(self, queries: QueryBatch, k: int) -> Iterator[tuple[Ensemble, Ints, QueryBatch]]:
        """The queries in batches of one task, each with its rows and whoever answers it."""
        for task_rows, of_task in queries.by_task():
            task = of_task.task
            ensemble = self.ensemble_for(task)
            is_answered = ensemble.can_answer(of_task)
            if not task.starts_from_user and not ensemble.knows_users and of_task.names_anyone:
                ensemble = replace(ensemble, taste=self.ensemble_for(FEED))
            step = 1 if len(task_rows) == 1 else ensemble.queries_at_once(k)
            if len(task_rows) <= step and all(is_answered.tolist()):
                yield ensemble.for_one_batch(), task_rows, of_task
                continue
            for answerer, is_chosen in ((ensemble, is_answered), (self.fallback, ~is_answered)):
                chosen = np.flatnonzero(is_chosen)
                for start in range(0, len(chosen), step):
                    rows = chosen[start : start + step]
                    yield answerer.for_one_batch(), task_rows[rows], of_task.subset(rows)

    def explain(self, queries: QueryBatch, lists: Lists, writer: ReasonWriter) -> list[Reason]:
        """A reason for each listed item, list by list."""
        listed = Ragged.from_rectangle(lists.items).filter(lists.items.ravel() >= 0)
        placed = np.full(lists.items.shape, Placed.BY_RANK) if lists.page is None else lists.page.placed
        reasons: list[list[Reason]] = [[] for _ in range(len(queries))]
        for ensemble, rows in self._explainers(queries, lists):
            otherwise = ensemble.best_member.general_reason if ensemble.is_alone else Model.general_reason
            found = iter(evidence_for(ensemble, queries.subset(rows), listed.take(rows), writer.can_say))
            for row in rows.tolist():
                for item, how in zip(listed[row].tolist(), placed[row].tolist(), strict=False):
                    evidence = next(found)
                    if how == Placed.BY_RANK:
                        reasons[row].append(writer.reason(item, evidence, otherwise))
                    else:
                        reasons[row].append(writer.reason(item, [], "pinned" if how == Placed.BY_PIN else "on_trial"))
        return list(chain.from_iterable(reasons))

    def _explainers(self, queries: QueryBatch, lists: Lists) -> Iterator[tuple[Ensemble, Ints]]:
        """The rows whose lists are not empty, in batches of one task, each with whoever answered it."""
        for task_rows, of_task in queries.by_task():
            rows = task_rows[lists.items[task_rows, 0] >= 0]
            fell_back = lists.fell_back[rows]
            answerers = (self.ensemble_for(of_task.task), rows[~fell_back]), (self.fallback, rows[fell_back])
            for ensemble, chosen in answerers:
                for start in range(0, len(chosen), _EXPLAINED_AT_ONCE):
                    yield ensemble, chosen[start : start + _EXPLAINED_AT_ONCE]

    def score_pairs(self, pairs: Pairs) -> tuple[Floats, Bools]:
        """Each pair's score, and whether the fallback gave it."""
        ensemble = self.ensemble_for(pairs.queries.task)
        fell_back = ~ensemble.can_answer(pairs.queries)[pairs.rows] | (pairs.items < 0)
        scores = np.zeros(len(fell_back), np.float32)
        scores[~fell_back] = score_pairs(ensemble.score, pairs.filter(~fell_back))
        scores[fell_back] = score_pairs(self.fallback_for(pairs.queries.task).score, pairs.filter(fell_back))
        return scores, fell_back

    def main_contexts(self, item: int) -> Ints:
        return self.ensemble_for(RELATED).best_member.main_contexts(item)

    def item_vectors(self) -> Floats | None:
        members = (member for ensemble in self.ensembles for member in ensemble.members.values())
        return next((vectors for member in members if (vectors := member.item_vectors()) is not None), None)

    def source_of_vectors(self) -> str:
        """The name of the model that `item_vectors` come from."""
        members = (member for ensemble in self.ensembles for member in ensemble.members.values())
        return str(next(member.settings.name for member in members if member.item_vectors() is not None))

    def reindex(self, data: Dataset) -> None:
        for ensemble in (*self.ensembles, *self.fallbacks):
            ensemble.reindex(data)

    def can_append(self, catalogue: Catalogue) -> bool:
        """Whether all that it has beyond the items that the models have indexed is appended."""
        return catalogue.indexed is (self.indexed or self).data.catalogue.origin

    def with_items(self, data: Dataset) -> Self:
        """One that scores the items that `data` appends too, at the cost of those alone. This one stays as it is."""
        data.catalogue.known[ItemContent] = ItemContent.of(self.data.catalogue).with_items(data.catalogue)
        members = {member: grown(member, data) for member in self._members}
        return replace(
            self,
            ensembles=tuple(ensemble.with_items(members) for ensemble in self.ensembles),
            fallbacks=tuple(ensemble.with_items(members) for ensemble in self.fallbacks),
            revised=None,
            indexed=self.indexed or self,
        )

    def to_change(self, is_shared: bool) -> "Pipeline":
        """One whose models may be reindexed or trained. It is without the revisions and the appended items."""
        if self.indexed is not None:
            return replace(self.indexed.copy(), approximate=self.approximate, appeal=self.appeal, revised=None)
        return replace(self.copy() if is_shared else self, revised=None)

    @property
    def _members(self) -> set[Model[Any]]:
        return {member for ensemble in (*self.ensembles, *self.fallbacks) for member in ensemble.members.values()}

    def copy(self) -> Self:
        if self.indexed is not None:
            return self  # Nothing changes its models in place.
        copies = {member: copy_of(member) for member in self._members}
        ensembles = tuple(ensemble.copy(copies) for ensemble in self.ensembles)
        return replace(self, ensembles=ensembles, fallbacks=tuple(one.copy(copies) for one in self.fallbacks))


def prediction_task(fitted: list[TaskSpec]) -> TaskSpec:
    """Ratings if they are among the tasks, unless the main one is clicks."""
    return RATING if RATING in fitted and not fitted[0].predicts_clicks else CLICK
