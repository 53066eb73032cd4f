"""What a model's lists are like, apart from their accuracy: their variety, their speed, and a few to read."""

import statistics
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from hoplight.data.metrics import list_metrics
from hoplight.evaluation.evaluators import EvalResult, Evaluator, ListEvaluator, PairEvaluator
from hoplight.recommender.recommender import Recommender

LISTED_USERS = 300
_SAMPLES = 3
_SAMPLE_LENGTH = 5
_MOST_CHOSEN = 10
_TIMED_QUERIES = 15


class Diagnostics:
    """Puts the same questions to every model. Clicks and ratings have no lists, so some test users' feeds stand in."""

    def __init__(self, evaluator: Evaluator, seed: int) -> None:
        rng = np.random.default_rng(seed)
        self._evaluator = evaluator
        self._train = evaluator.train
        lists = evaluator.as_lists(LISTED_USERS, rng) if isinstance(evaluator, PairEvaluator) else evaluator
        assert isinstance(lists, ListEvaluator)
        self._lists = lists
        order = rng.permutation(len(self._lists))
        # A query that starts from nothing shows the fallback, whatever the model.
        self._rows = order[np.argsort(self._lists.queries.items.lengths[order] == 0, kind="stable")]

    def variety(self, model: Recommender, result: EvalResult) -> dict[str, float]:
        if not self._gives_lists(model):
            return {}
        result = result if self._lists is self._evaluator else self._lists.evaluate(model)
        events = self._train.events
        shares = (events.like_counts + 1) / (np.count_nonzero(events.histories.lengths) + 1)
        return {"coverage": result.summary["coverage"], **list_metrics(result.answers, shares)}

    def query_seconds(self, model: Recommender) -> float:
        """The median time of one call of `recommend` or `predict`."""
        seconds = []
        rows = self._rows if self._lists is self._evaluator else np.arange(len(self._evaluator))
        for row in np.resize(rows, _TIMED_QUERIES).tolist():
            started = time.perf_counter()
            self._evaluator.ask(model, row)
            seconds.append(time.perf_counter() - started)
        return statistics.median(seconds)

    def samples(self, model: Recommender) -> Iterator[dict[str, Any]]:
        if not self._gives_lists(model):
            return
        evaluator = self._lists
        catalogue = self._train.catalogue
        candidates = None if evaluator.candidates is None else catalogue.items.decode(evaluator.candidates)
        for number, row in enumerate(self._rows[:_SAMPLES].tolist()):
            query = evaluator.raw_query(row)
            relevant = evaluator.test.items.decode(evaluator.questions.relevant[row]).to_list()
            chosen = self._names(relevant)
            answer = model.recommend(
                **query, k=_SAMPLE_LENGTH, candidates=candidates, include_seen=evaluator.include_seen, explain=True
            )
            subject = evaluator.task.subject
            for line in answer.iter_rows(named=True):
                yield {
                    "query": f"{subject} {number + 1 if evaluator.task.starts_from_session else query[subject]}",
                    "history": catalogue.names.gather(evaluator.queries.items[row][-_SAMPLE_LENGTH:]).to_list(),
                    "chosen": chosen,
                    **{name: line[name] for name in ("rank", "item", "title")},
                    "reason": line["reason"],
                    "relevant": line["item"] in relevant,
                }

    def _names(self, items: list[str]) -> list[str]:
        """The first few items' titles. One that the catalogue lacks goes by its id."""
        catalogue = self._train.catalogue
        shown = items[:_MOST_CHOSEN]
        codes = catalogue.items.look_up(shown).tolist()
        names = [item if code < 0 else catalogue.names[code] for item, code in zip(shown, codes, strict=True)]
        return names if shown == items else [*names, f"and {len(items) - len(shown):,} more"]

    def _gives_lists(self, model: Recommender) -> bool:
        return self._lists.task.name in model.settings.tasks and len(self._lists) > 0
