"""What a model's lists are like, apart from their accuracy: their variety, their speed, and a few to read."""

import statistics
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from hoplight.data.dataset import Dataset
from hoplight.evaluation.exams import Exam, Marks, PairExam, RankingExam
from hoplight.evaluation.metrics import list_metrics
from hoplight.query import QUERY_FIELDS
from hoplight.recommender.recommender import Recommender

LISTED_USERS = 300
_SAMPLES = 3
_SAMPLE_LENGTH = 5
_TIMED_QUERIES = 15


class Showcase:
    """Puts the same questions to every model. Clicks and ratings have no lists, so some test users' feeds stand in."""

    def __init__(self, exam: Exam, train: Dataset, seed: int) -> None:
        self._exam, self._train, rng = exam, train, np.random.default_rng(seed)
        if isinstance(exam, PairExam):
            users = exam.rows["user"].drop_nulls().unique().sort()
            chosen = users.gather(rng.permutation(len(users))[:LISTED_USERS])
            self._lists = RankingExam("feed", train, exam.rows.filter(pl.col("user").is_in(chosen.implode())))
        else:
            assert isinstance(exam, RankingExam)
            self._lists = exam
        order = rng.permutation(len(self._lists))
        # A query that starts from nothing shows the fallback, whatever the model.
        self._rows = order[np.argsort(self._lists.queries.items.lengths[order] == 0, kind="stable")]

    def variety(self, model: Recommender, marks: Marks) -> dict[str, float]:
        if not self._gives_lists(model):
            return {}
        marks = marks if self._lists is self._exam else self._lists.mark(model)
        events = self._train.events
        shares = (events.like_counts + 1) / (np.count_nonzero(events.histories.lengths) + 1)
        return {"coverage": marks.summary["coverage"], **list_metrics(marks.answers, shares)}

    def query_seconds(self, model: Recommender) -> float:
        """The median time of one call of `recommend` or `predict`."""
        seconds = []
        for row in range(_TIMED_QUERIES):
            started = time.perf_counter()
            if isinstance(self._exam, PairExam):
                model.predict(self._exam.rows.select("user", "item")[row % len(self._exam)])
            else:
                model.recommend(**self._query(self._rows[row % len(self._rows)]), k=self._lists.k)
            seconds.append(time.perf_counter() - started)
        return statistics.median(seconds)

    def samples(self, model: Recommender) -> Iterator[dict[str, Any]]:
        exam, names = self._lists, self._train.catalogue.names
        for number, row in enumerate(self._rows[: _SAMPLES * self._gives_lists(model)].tolist()):
            query, relevant = self._query(row), set(exam.questions["relevant"][row])
            answer = model.recommend(
                **query, k=_SAMPLE_LENGTH, candidates=exam.candidates, include_seen=exam.include_seen, explain=True
            )
            kind = next(iter(query))
            for line in answer.iter_rows(named=True):
                yield {
                    "query": f"session {number + 1}" if kind == "session" else f"{kind} {query[kind]}",
                    "history": names.gather(exam.queries.items[row][-_SAMPLE_LENGTH:]).to_list(),
                    **{name: line[name] for name in ("rank", "item", "title")},
                    "reason": line["paths"][0]["text"] if line["paths"] else line["reason"],
                    "relevant": line["item"] in relevant,
                }

    def _gives_lists(self, model: Recommender) -> bool:
        return self._lists.task in model.settings.tasks and len(self._lists) > 0

    def _query(self, row: int) -> dict[str, Any]:
        return {
            name: value for name, value in self._lists.questions.row(row, named=True).items() if name in QUERY_FIELDS
        }
