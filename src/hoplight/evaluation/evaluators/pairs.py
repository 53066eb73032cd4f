"""Measuring predicted ratings and clicks."""

from dataclasses import replace
from typing import Self

import numpy as np
import polars as pl

from hoplight.data.arrays import Ints
from hoplight.data.dataset import Dataset
from hoplight.data.held_out import HeldOut
from hoplight.data.histories import completed
from hoplight.data.metrics import group_aucs, log_losses
from hoplight.data.queries import Pairs
from hoplight.data.ragged import Ragged
from hoplight.data.tasks import FEED, TaskSpec
from hoplight.ensemble.examples import LabelledPairs
from hoplight.evaluation.evaluators.base import EvalResult, Evaluator
from hoplight.evaluation.evaluators.lists import ListEvaluator
from hoplight.recommender.recommender import Recommender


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
        """The feeds of some of the rows' users."""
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
