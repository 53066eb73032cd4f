"""Held-out rows as questions with known answers. Models answer them through the code that serves them."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from hoplight.data.arrays import Bools, Floats, Ints
from hoplight.data.dataset import Dataset
from hoplight.data.events import is_liked, with_every_column
from hoplight.data.ragged import Ragged
from hoplight.data.tasks import Task
from hoplight.evaluation.metrics import LOWER_IS_BETTER, group_aucs, log_losses, ranking_metrics
from hoplight.recommender.recommender import Recommender
from hoplight.recommender.requests import encode, encode_pairs, frame_columns

_LONGEST_PREFIX = 200


@dataclass(frozen=True)
class Marks:
    """A model's answers, which are lists or predictions, and each metric's value for each query or row."""

    answers: np.ndarray
    values: Mapping[str, Floats]
    summary: Mapping[str, float]
    fallbacks: int


class Exam(ABC):
    """`counts` says how many questions there are, and how many of them no model can know or no metric can use."""

    task: Task
    headline: str
    counts: dict[str, int]

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def mark(self, model: Recommender) -> Marks: ...

    def grade(self, model: Recommender) -> float:
        """The headline metric, signed so that higher is better."""
        return self.mark(model).summary[self.headline] * (-1 if self.headline in LOWER_IS_BETTER else 1)


class RankingExam(Exam):
    """Ranks the whole catalogue, where a relevant item that the model cannot know or may not list counts as missed.

    With `candidates` it ranks those, and asks about no others.
    """

    def __init__(
        self,
        task: Task,
        train: Dataset,
        test: pl.DataFrame,
        k: int | None = None,
        candidates: pl.DataFrame | None = None,
        include_seen: bool | None = None,
    ) -> None:
        self.task, self.k, self.candidates = task, k or (20 if task == "next" else 10), candidates
        self.headline, self.include_seen = f"ndcg@{self.k}", include_seen
        asked = {"feed": _feed_questions, "next": _next_questions, "related": _related_questions}[task](train, test)
        self.questions = asked if candidates is None else _among(asked, candidates["item"])
        self.queries, skipped = encode(frame_columns(self.questions), len(self.questions), train, include_seen)
        relevant = self.questions["relevant"]
        codes = train.catalogue.items.encode(relevant.explode().drop_nulls())
        self.relevant = Ragged.from_lengths(relevant.list.len().to_numpy().astype(np.int64), codes)
        self.counts = {
            "queries": len(self),
            "queries with an unknown user or item": len(skipped),
            "relevant items that are unknown": int((codes < 0).sum()),
            "relevant items that are barred as seen": int(self.relevant.among(self.queries.excluded).sum()),
            "relevant items left out as no candidates": int(asked["relevant"].list.len().sum()) - len(codes),
        }

    def __len__(self) -> int:
        return len(self.questions)

    def hits(self, lists: Ints) -> Bools:
        """Which entries of the lists are relevant."""
        return self.relevant.holds(lists)

    def found(self, lists: Ints) -> Bools:
        """Which of the relevant items are in their list."""
        return self.relevant.among(Ragged.from_rectangle(lists))

    def mark(self, model: Recommender) -> Marks:
        permitted = model.permitted(self.candidates)
        lists = model.ranker.rank(self.queries, permitted, self.k)
        values = ranking_metrics(self.hits(lists.items), self.relevant.lengths, self.k)
        coverage = np.count_nonzero(np.bincount(lists.items[lists.items >= 0])) / max(1, permitted.size)
        summary = {name: float(each.mean()) for name, each in values.items()} | {"coverage": coverage}
        return Marks(lists.items, values, summary, int(lists.fell_back.sum()))


class PairExam(Exam):
    """Predicts each row's rating, or its click. AUC is the mean over impressions where there are any, else pooled."""

    def __init__(self, task: Task, train: Dataset, test: pl.DataFrame) -> None:
        self.task, self.headline = task, "rmse" if task == "rating" else "auc"
        self.rows = rows = with_every_column(test).drop_nulls("rating" if task == "rating" else "label")
        self.truth = rows["rating" if task == "rating" else "label"].to_numpy()
        self.pairs = encode_pairs(rows.select("user", "item"), train, task)
        self.groups = (
            rows.select(pl.struct("impression", "user").rank("dense")).to_series().to_numpy().astype(np.int64) - 1
        )
        self.is_pooled = task == "click" and not rows["impression"].count()
        self.counts = {
            "rows": len(rows),
            "rows with an unknown user": int((self.pairs.queries.users[self.pairs.rows] < 0).sum()),
            "rows with an unknown item": int((self.pairs.items < 0).sum()),
        }
        self._is_usable = len(rows) > 0
        if task == "click" and len(rows):
            unusable = np.isnan(self._aucs(np.zeros(len(rows))))
            self._is_usable = not unusable.all()
            self.counts |= {} if self.is_pooled else {"impressions with no click, or only clicks": int(unusable.sum())}

    def __len__(self) -> int:
        return len(self.truth) * self._is_usable

    def mark(self, model: Recommender) -> Marks:
        predictions, fell_back = model.predictions(self.pairs)
        if self.task == "rating":
            errors = np.abs(predictions - self.truth)
            values = {"rmse": errors**2, "mae": errors}
            summary = {"rmse": float(np.sqrt(np.mean(errors**2))), "mae": float(errors.mean())}
        else:
            values = {"auc": self._aucs(predictions), "log loss": log_losses(predictions, self.truth)}
            summary = {name: float(np.nanmean(each)) for name, each in values.items()}
        return Marks(predictions, values, summary, int(fell_back.sum()))

    def grade(self, model: Recommender) -> float:
        """Only the model's own scores count, since before calibration the fallback's lie on another scale."""
        if self.task == "rating":
            return super().grade(model)
        scores, fell_back = model.ranker.score_pairs(self.pairs)
        aucs = group_aucs(scores[~fell_back], self.truth[~fell_back], self.groups[~fell_back] * (not self.is_pooled))
        return 0.5 if np.isnan(aucs).all() else float(np.nanmean(aucs))

    def _aucs(self, predictions: Floats) -> Floats:
        return group_aucs(predictions, self.truth, self.groups * (not self.is_pooled))


def exam_for(
    task: Task,
    train: Dataset,
    test: pl.DataFrame,
    k: int | None = None,
    candidates: pl.DataFrame | None = None,
    include_seen: bool | None = None,
) -> Exam:
    """`test` holds interactions; or pairs for `related`; or for `next` a `session` list and the `item` after it."""
    if task in ("click", "rating"):
        return PairExam(task, train, test)
    return RankingExam(task, train, test, k, candidates, include_seen)


def _among(questions: pl.DataFrame, candidates: pl.Series) -> pl.DataFrame:
    relevant = pl.col("relevant").list.filter(pl.element().is_in(candidates.implode()))
    return questions.with_columns(relevant).filter(pl.col("relevant").list.len() > 0)


def _feed_questions(train: Dataset, test: pl.DataFrame) -> pl.DataFrame:
    likes = with_every_column(test).filter(is_liked(train.events.scale)).drop_nulls("user")
    return likes.group_by("user", maintain_order=True).agg(relevant=pl.col("item").unique(maintain_order=True))


def _next_questions(train: Dataset, test: pl.DataFrame) -> pl.DataFrame:
    """Every click but a session's first, with the clicks before it."""
    if test.schema.get("session") == pl.List(pl.String):
        return test.select("session", relevant=pl.concat_list("item"))
    clicks = with_every_column(test).filter(is_liked(train.events.scale)).drop_nulls("session")
    sessions = clicks.group_by("session", "user", maintain_order=True).agg("item")["item"].to_list()
    rows = [
        (items[max(0, at - _LONGEST_PREFIX) : at], [items[at]]) for items in sessions for at in range(1, len(items))
    ]
    return pl.DataFrame(rows, schema=dict.fromkeys(("session", "relevant"), pl.List(pl.String)), orient="row")


def _related_questions(train: Dataset, test: pl.DataFrame) -> pl.DataFrame:
    """The pairs that training knew are left out of the lists, as a feed leaves out what was seen."""
    known = pl.DataFrame({side.name: train.catalogue.items.decode(side.to_numpy()) for side in train.pairs})
    known = pl.concat([known, known.select(item="related", related="item")]).group_by("item").agg(exclude="related")
    questions = test.group_by("item", maintain_order=True).agg(relevant=pl.col("related").unique(maintain_order=True))
    return questions.join(known, on="item", how="left", maintain_order="left")
