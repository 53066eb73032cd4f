"""What every evaluator does, and what it gives."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from hoplight.data.arrays import Floats, Ints
from hoplight.data.dataset import Dataset
from hoplight.data.held_out import HeldOut
from hoplight.data.histories import known_users
from hoplight.data.metrics import LOWER_IS_BETTER
from hoplight.data.queries import QueryBatch
from hoplight.data.ragged import Ragged
from hoplight.data.tasks import TaskSpec
from hoplight.ensemble.examples import Examples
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
