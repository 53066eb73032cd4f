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
from hoplight.data.tasks import CLICK, FEED, TaskSpec
from hoplight.ensemble.examples import FOLDS, Examples, LabelledLists, LabelledPairs
from hoplight.recommender.recommender import Recommender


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
    def clicks(self, rng: np.random.Generator) -> tuple[Pairs, Bools]:
        """Pairs, and whether each was clicked, to calibrate probabilities on."""

    @abstractmethod
    def as_lists(self, most_users: int, rng: np.random.Generator) -> "ListEvaluator":
        """The questions themselves if they ask for lists, or else the feeds of some of their users."""

    @abstractmethod
    def ask(self, model: Recommender, row: int) -> None:
        """Puts one question through the public interface."""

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
        return np.where(items < len(self.train.catalogue), items, -1)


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
        asked = task.questions(train, test)
        self.questions = asked if candidates is None else asked.among(np.isin(np.arange(len(test.items)), candidates))
        self._left_out = len(asked.relevant.values) - len(self.questions.relevant.values)
        starts = self.questions.starts
        queries = QueryBatch.of(task, starts.filter(self._known(starts.values) >= 0), self._users())
        self.queries = completed(replace(queries, excluded=self.questions.excluded), train.events, include_seen)

    def _users(self) -> Ints:
        return known_users(self.train.events, self.questions.users)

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
        return self.subset(np.arange(min(len(self), self.task.validation_queries)))

    def found(self, lists: Ints) -> Bools:
        """Which of the relevant items are in their list."""
        return self.relevant.among(Ragged.from_rectangle(lists))

    def evaluate(self, model: Recommender) -> EvalResult:
        permitted = model.permitted()
        if self.candidates is not None:
            permitted = permitted[:, np.isin(permitted[0], self.candidates)]
        lists = model.pipeline.lists(self.queries, permitted, self.k)
        relevant = self.relevant
        values = ranking_metrics(relevant.holds(lists.items), relevant.lengths, self.k)
        coverage = np.count_nonzero(np.bincount(lists.items[lists.items >= 0])) / max(1, permitted.size)
        summary = {name: float(each.mean()) for name, each in values.items()} | {"coverage": coverage}
        return EvalResult(lists.items, values, summary, int(lists.fell_back.sum()))

    def examples(self, rng: np.random.Generator) -> LabelledLists:
        return LabelledLists(self.queries, self.relevant, rng.permutation(len(self)) % FOLDS)

    def clicks(self, rng: np.random.Generator) -> tuple[Pairs, Bools]:
        """With no refusals to go by, each held-out like stands against one item drawn at random."""
        liked = self.relevant
        items = np.append(liked.values, rng.integers(len(self.train.catalogue), size=len(liked.values)))
        return Pairs(self.queries.as_task(CLICK), np.tile(liked.rows, 2), items), np.arange(len(items)) < len(
            liked.values
        )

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
        return {"session": starts}


class PairEvaluator(Evaluator):
    """Predicts the column `answer` of each row that has it."""

    answer: str

    def __init__(self, task: TaskSpec, train: Dataset, test: HeldOut) -> None:
        super().__init__(task, train, test)
        self.rows = rows = test.rows.drop_nulls(self.answer)
        self.truth = rows[self.answer].to_numpy()
        users, places = np.unique(rows["user"].to_numpy().astype(np.int64), return_inverse=True)
        queries = QueryBatch.of(task, Ragged.empty(len(users)), known_users(train.events, users))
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

    def clicks(self, rng: np.random.Generator) -> tuple[Pairs, Bools]:
        return self.pairs, self.truth.astype(np.bool_)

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
