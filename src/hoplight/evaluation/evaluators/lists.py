"""Measuring lists against the items that people went on to choose."""

import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np

from hoplight.data.arrays import Bools, Floats, Ints
from hoplight.data.dataset import Dataset
from hoplight.data.held_out import HeldOut
from hoplight.data.histories import completed
from hoplight.data.metrics import ranking_metrics
from hoplight.data.queries import QueryBatch
from hoplight.data.ragged import Ragged
from hoplight.data.tasks import TaskSpec
from hoplight.ensemble.examples import FOLDS, LabelledLists
from hoplight.evaluation.evaluators.base import EvalResult, Evaluator
from hoplight.recommender.recommender import Recommender
from hoplight.recommender.result import Lists


class ListEvaluator(Evaluator):
    """Ranks the whole catalogue, where a relevant item that the model cannot know or may not list counts as missed.

    With `candidates` it ranks those items, and asks about no others.
    """

    def __init__(
        self,
        task: TaskSpec,
        train: Dataset,
        test: HeldOut,
        k: int | None = None,
        candidates: Ints | None = None,
        include_seen: bool | None = None,
    ) -> None:
        super().__init__(task, train, test)
        self.k = k or task.k
        self.headline = f"ndcg@{self.k}"
        self.candidates = candidates
        self.include_seen = include_seen
        if candidates is not None:
            self._is_offered = np.ones(len(train.catalogue), np.bool_)
        asked = task.questions(train, test)
        self.questions = asked if candidates is None else asked.among(np.isin(np.arange(len(test.items)), candidates))
        self._left_out = len(asked.relevant.values) - len(self.questions.relevant.values)
        starts = self.questions.starts
        queries = self._queries(self.questions.users, starts.filter(self._known(starts.values) >= 0))
        self.queries = completed(replace(queries, excluded=self.questions.excluded), train.events, include_seen)

    def __len__(self) -> int:
        return len(self.questions)

    @property
    def relevant(self) -> Ragged:
        """An unknown item is -1."""
        return replace(self.questions.relevant, values=self._known(self.questions.relevant.values))

    @property
    def counts(self) -> dict[str, int]:
        questions = self.questions
        has_unknown_item = questions.starts.filter(self._known(questions.starts.values) < 0).lengths > 0
        has_unknown_user = questions.users != self.queries.users
        return {
            "queries": len(self),
            "queries with an unknown user or item": int((has_unknown_item | has_unknown_user).sum()),
            "relevant items that are unknown": int((self.relevant.values < 0).sum()),
            "relevant items that are barred as seen": int(self.relevant.among(self.queries.excluded).sum()),
            "relevant items left out as no candidates": self._left_out,
        }

    def subset(self, rows: Ints) -> Self:
        part = copy.copy(self)
        part.questions = self.questions.take(rows)
        part.queries = self.queries.take(rows)
        return part

    def briefly(self) -> Self:
        count = min(len(self), self.task.validation_queries)
        return self.subset(np.arange(count) * len(self) // max(1, count))

    def mismatched(self) -> Self:
        """Each question is judged on the list for another."""
        part = copy.copy(self)
        part.queries = self.queries.take(np.roll(np.arange(len(self)), len(self) // 2))
        return part

    def as_strangers(self) -> Self:
        """The same questions, from people of whom nothing but their attributes is known."""
        part = copy.copy(self)
        part.queries = replace(QueryBatch.of(self.task, Ragged.empty(len(self))), traits=self.queries.traits)
        return part

    @property
    def offered(self) -> Ints:
        """The items to choose from: `1 × C`."""
        everything = self.train.catalogue.everything
        if self.candidates is not None:
            return everything[:, np.isin(everything[0], self.candidates)]
        return everything if self._is_offered.all() else everything[:, self._is_offered]

    def found(self, lists: Ints) -> Bools:
        """Which of the relevant items are in their list."""
        return self.relevant.among(Ragged.from_rectangle(lists))

    def evaluate(self, model: Recommender) -> EvalResult:
        lists = self._lists(model, self.queries)
        return self._result_of(lists.items, int(lists.fell_back.sum()))

    def of_random_lists(self) -> EvalResult:
        """Each is a stretch of one shuffle of the items, from a random place on."""
        rng = np.random.default_rng(0)
        items = rng.permutation(self.offered[0])
        places = rng.integers(len(items), size=(len(self), 1)) + np.arange(min(self.k, len(items)))
        return self._result_of(items.take(places, mode="wrap"))

    def _result_of(self, lists: Ints, fallbacks: int = 0) -> EvalResult:
        values = self._metrics(lists, self.relevant)
        coverage = np.count_nonzero(np.bincount(lists[lists >= 0])) / max(1, self.offered.size)
        summary = {name: float(each.mean()) for name, each in values.items()} | {"coverage": coverage}
        return EvalResult(lists, values, summary, fallbacks)

    def in_detail(self, model: Recommender, result: EvalResult) -> EvalResult:
        """A feed's headline is also given for repeats, discoveries and strangers, where it has such questions."""
        if not self.task.starts_from_user:
            return result
        relevant, is_known = self.relevant, self.queries.users >= 0
        parts = {}
        is_repeat = relevant.among(self.train.events.seen_by(self.queries.users))
        if (is_repeat & ~relevant.among(self.queries.excluded)).any():
            # Discoveries are asked for as a site would, with what was seen left out.
            unseen = completed(replace(self.queries, items=Ragged.empty(len(self))), self.train.events, False)
            firsts = relevant.filter(~is_repeat & is_known[relevant.rows])
            parts["repeats"] = self._metrics(result.answers, relevant.filter(is_repeat))[self.headline]
            parts["discoveries"] = self._metrics(self._lists(model, unseen).items, firsts)[self.headline]
        if is_known.any():
            parts["strangers"] = np.where(is_known, np.nan, result.values[self.headline])
        values = {f"{self.headline} of {name}": each for name, each in parts.items() if not np.isnan(each).all()}
        summary = {name: float(np.nanmean(each)) for name, each in values.items()}
        return replace(result, values={**result.values, **values}, summary={**result.summary, **summary})

    def _lists(self, model: Recommender, queries: QueryBatch) -> Lists:
        permitted, offered = model.permitted(), self.offered
        if offered is not self.train.catalogue.everything:
            permitted = permitted[:, np.isin(permitted[0], offered[0])]
        return model.pipeline.lists(queries, permitted, self.k)

    def _metrics(self, lists: Ints, relevant: Ragged) -> dict[str, Floats]:
        """NaN for a question with nothing relevant."""
        values = ranking_metrics(relevant.holds(lists), np.maximum(relevant.lengths, 1), self.k)
        return {name: np.where(relevant.lengths > 0, each, np.nan) for name, each in values.items()}

    def examples(self, rng: np.random.Generator) -> LabelledLists:
        # A user who is asked about at several moments falls in one fold.
        users = self.queries.users
        folds = np.where(users >= 0, users, rng.permutation(len(self))) % FOLDS
        return LabelledLists(self.queries, self.relevant, folds, self.offered)

    def ask(self, model: Recommender, row: int) -> None:
        model.recommend(**self.raw_query(row), k=self.k)

    def raw_query(self, row: int) -> dict[str, Any]:
        """One question in raw ids, as `recommend` takes it."""
        questions, items = self.questions, self.test.items
        if self.task.starts_from_user:
            return {"user": self.test.users.ids[int(questions.users[row])]}
        starts = items.decode(questions.starts[row]).to_list()
        if self.task.starts_from_item:
            return {"item": starts[0], "exclude": items.decode(questions.excluded[row]).to_list()}
        return {self.task.subject: starts}
