"""Measuring a model on held-out rows. It answers through the code that serves it."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl

from hoplight.data.arrays import Bools, Floats, Ints
from hoplight.data.dataset import Dataset
from hoplight.data.held_out import HeldOut
from hoplight.data.histories import completed, known_users
from hoplight.data.metrics import LOWER_IS_BETTER, group_aucs, log_losses, ranking_metrics
from hoplight.data.queries import Pairs, QueryBatch
from hoplight.data.ragged import Ragged
from hoplight.data.tasks import FEED, TaskSpec
from hoplight.ensemble.examples import FOLDS, Examples, LabelledLists, LabelledPairs
from hoplight.recommender.recommender import Recommender
from hoplight.recommender.result import Lists


@dataclass(frozen=True)
class EvalResult:
    """A model's answers, which are lists or predictions, and each metric's value for each query or row."""

    answers: np.ndarray
    values: Mapping[str, Floats]
    summary: Mapping[str, float]
    fallbacks: int


class Evaluator(ABC):
    """One task's held-out questions.

    Attributes:
        headline: The metric that orders models.
        counts: How many questions there are, and how many of them no model can know or no metric can use.
    """

    headline: str

    def __init__(self, task: TaskSpec, train: Dataset, test: HeldOut) -> None:
        self.task = task
        self.train = train
        self.test = test
        self._is_offered = np.ones(len(train.catalogue), np.bool_) if test.test_only is None else ~test.test_only

    @abstractmethod
    def __len__(self) -> int: ...

    @property
    @abstractmethod
    def counts(self) -> dict[str, int]: ...

    @abstractmethod
    def evaluate(self, model: Recommender) -> EvalResult: ...

    @abstractmethod
    def subset(self, rows: Ints) -> Self:
        """With some of the questions."""

    @abstractmethod
    def examples(self, rng: np.random.Generator) -> Examples:
        """The same questions, for a ranker to learn from."""

    @abstractmethod
    def as_lists(self, most_users: int, rng: np.random.Generator) -> "ListEvaluator":
        """The questions themselves if they ask for lists, or else the feeds of some of their users."""

    @abstractmethod
    def ask(self, model: Recommender, row: int) -> None:
        """Puts one question through the public interface."""

    def in_detail(self, model: Recommender, result: EvalResult) -> EvalResult:
        """The model's `result`, with any further figures that a person would want."""
        return result

    def briefly(self) -> Self:
        """With enough of the questions for a model to choose when to stop."""
        return self

    def objective(self, model: Recommender) -> float:
        """The headline metric, signed so that higher is better."""
        return self.signed(self.evaluate(model))

    def signed(self, result: EvalResult) -> float:
        value = result.summary[self.headline]
        return -value if self.headline in LOWER_IS_BETTER else value

    def _known(self, items: Ints) -> Ints:
        """-1 for an item that only the held-out rows know."""
        is_known = np.append(self._is_offered, False)[np.minimum(items, len(self.train.catalogue))]
        return np.where(is_known, items, -1)

    def _queries(self, users: Ints, starts: Ragged) -> QueryBatch:
        """A stranger comes with the attributes that the users table or their own rows give."""
        train, known = self.train, known_users(self.train.events, users)
        queries = QueryBatch.of(self.task, starts, known)
        if not len(train.people) or "user" not in self.test.rows.columns:
            return queries
        rows = self.test.rows.filter(pl.col("user") >= 0).with_columns(owner="user")
        of_strangers = train.people.of_owners(rows, self.test.users, len(self.test.users))
        return replace(
            queries,
            traits=train.owner_traits.take(known).followed_by(of_strangers.take(np.where(known < 0, users, -1))),
        )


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
        values = self._metrics(lists.items, self.relevant)
        coverage = np.count_nonzero(np.bincount(lists.items[lists.items >= 0])) / max(1, self.offered.size)
        summary = {name: float(each.mean()) for name, each in values.items()} | {"coverage": coverage}
        return EvalResult(lists.items, values, summary, int(lists.fell_back.sum()))

    def in_detail(self, model: Recommender, result: EvalResult) -> EvalResult:
        """A feed's headline is also given for repeats, discoveries and strangers, where it has such questions."""
        if not self.task.starts_from_user:
            return result
        relevant, is_known = self.relevant, self.queries.users >= 0
        parts = {}
        is_repeat = relevant.among(self.train.events.seen.take(self.queries.users))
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

    def as_lists(self, most_users: int, rng: np.random.Generator) -> Self:
        return self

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


class PairEvaluator(Evaluator):
    """Predicts the column `answer` of each row that has it."""

    answer: str

    def __init__(self, task: TaskSpec, train: Dataset, test: HeldOut) -> None:
        super().__init__(task, train, test)
        self.rows = rows = test.rows.drop_nulls(self.answer)
        self.truth = rows[self.answer].to_numpy()
        users, places = np.unique(rows["user"].to_numpy().astype(np.int64), return_inverse=True)
        queries = self._queries(users, Ragged.empty(len(users)))
        items = self._known(rows["item"].to_numpy().astype(np.int64))
        self.pairs = Pairs(completed(queries, train.events, include_seen=True), places, items)
        impressions = rows.select(pl.struct("impression", "user").rank("dense")).to_series()
        self.impressions = impressions.to_numpy().astype(np.int64) - 1

    def __len__(self) -> int:
        return len(self.truth)

    @property
    def counts(self) -> dict[str, int]:
        return {
            "rows": len(self.rows),
            "rows with an unknown user": int((self.pairs.queries.users[self.pairs.rows] < 0).sum()),
            "rows with an unknown item": int((self.pairs.items < 0).sum()),
        }

    def subset(self, rows: Ints) -> Self:
        return type(self)(self.task, self.train, replace(self.test, rows=self.rows[rows]))

    def examples(self, rng: np.random.Generator) -> LabelledPairs:
        return LabelledPairs(self.pairs, self.truth, self.impressions, is_pointwise=self.is_pooled)

    @property
    def is_pooled(self) -> bool:
        """Whether all rows are compared with each other, and not within impressions."""
        return not (self.rows["impression"] >= 0).any()

    def as_lists(self, most_users: int, rng: np.random.Generator) -> ListEvaluator:
        users = self.rows["user"].unique().sort()
        chosen = users.gather(rng.permutation(len(users))[:most_users])
        return ListEvaluator(
            FEED, self.train, replace(self.test, rows=self.rows.filter(pl.col("user").is_in(chosen.implode())))
        )

    def ask(self, model: Recommender, row: int) -> None:
        user, item = self.rows.select("user", "item").row(row)
        model.predict(pl.DataFrame({"user": [self.test.users.ids[user]], "item": [self.test.items.ids[item]]}))


class RatingEvaluator(PairEvaluator):
    answer = "rating"
    headline = "rmse"

    def evaluate(self, model: Recommender) -> EvalResult:
        predictions, fell_back = model.predictions(self.pairs)
        errors = np.abs(predictions - self.truth)
        summary = {"rmse": float(np.sqrt(np.mean(errors**2))), "mae": float(errors.mean())}
        return EvalResult(predictions, {"rmse": errors**2, "mae": errors}, summary, int(fell_back.sum()))


class ClickEvaluator(PairEvaluator):
    """AUC is the mean over impressions where there are any, else pooled."""

    answer = "label"
    headline = "auc"

    def __init__(self, task: TaskSpec, train: Dataset, test: HeldOut) -> None:
        super().__init__(task, train, test)
        self._contests = np.zeros(len(self.truth), np.int64) if self.is_pooled else self.impressions
        self._is_one_sided = np.isnan(group_aucs(np.zeros(len(self.truth)), self.truth, self._contests))

    def __len__(self) -> int:
        return 0 if self._is_one_sided.all() else len(self.truth)

    @property
    def counts(self) -> dict[str, int]:
        one_sided = {"impressions with no click, or only clicks": int(self._is_one_sided.sum())}
        return super().counts | ({} if self.is_pooled else one_sided)

    def evaluate(self, model: Recommender) -> EvalResult:
        predictions, fell_back = model.predictions(self.pairs)
        values = {
            "auc": group_aucs(predictions, self.truth, self._contests),
            "log loss": log_losses(predictions, self.truth),
        }
        summary = {name: float(np.nanmean(each)) for name, each in values.items()}
        return EvalResult(predictions, values, summary, int(fell_back.sum()))

    def objective(self, model: Recommender) -> float:
        """Only the model's own scores count, since before calibration the fallback's lie on another scale."""
        scores, fell_back = model.pipeline.score_pairs(self.pairs)
        aucs = group_aucs(scores[~fell_back], self.truth[~fell_back], self._contests[~fell_back])
        return 0.5 if np.isnan(aucs).all() else float(np.nanmean(aucs))


def evaluator_for(
    task: TaskSpec,
    train: Dataset,
    test: HeldOut,
    k: int | None = None,
    candidates: Ints | None = None,
    include_seen: bool | None = None,
) -> Evaluator:
    """`k`, `candidates` and `include_seen` bear on lists alone."""
    if task.ranks_items:
        return ListEvaluator(task, train, test, k, candidates, include_seen)
    return (RatingEvaluator if task.predicts_ratings else ClickEvaluator)(task, train, test)
