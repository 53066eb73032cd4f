"""`auto` under the model contract."""

from dataclasses import replace

import numpy as np

from hoplight.data.arrays import Arrays, Bools, Floats, Ints
from hoplight.data.dataset import Dataset
from hoplight.data.queries import EventLists, QueryBatch
from hoplight.data.tasks import TASKS, Task, supported_tasks
from hoplight.models.auto import Auto
from hoplight.models.contract import Evidence, Model, Scorer, strongest
from hoplight.models.features import averages, profile_dots
from hoplight.models.multisage.contexts import with_context_bonus
from hoplight.training.run import Run
from hoplight.workflows.auto.convening import convene
from hoplight.workflows.auto.panel import Panel, under

# The panels that may answer each kind of query, best first.
_STAND_INS: dict[Task, tuple[Task, ...]] = {
    "feed": ("feed", "click", "next", "related", "rating"),
    "click": ("click", "feed", "next", "related", "rating"),
    "next": ("next", "feed", "click", "related", "rating"),
    "related": ("related", "next", "feed", "click", "rating"),
    "rating": ("rating",),
}
_CONTEXT_BONUS = 100.0


class AutoModel(Model[Auto]):
    panels: dict[Task, Panel] = {}  # noqa: RUF012

    def fit(self, run: Run) -> None:
        tasks = dict.fromkeys([self.task, *self.settings.preferred_tasks(supported_tasks(self.data))])
        if self.task == "click" and "feed" in tasks:
            del tasks["feed"]  # One panel answers both, so that a feed and a prediction agree.
        self.panels = {}
        for number, task in enumerate(tasks):
            share = run.within((1 if number else 2) / (len(tasks) - number + (not number)))
            self.panels[task] = convene(self.settings, self.data, task, self.device, replace(share, validate=None))

    @property
    def pair_task(self) -> Task:
        if self.panels:
            return "rating" if "rating" in self.panels and self.task != "click" else "click"
        wants_ratings = self.settings.only in (None, "rating") and self.task != "click"
        return "rating" if wants_ratings and "rating" in supported_tasks(self.data) else "click"

    def update(self, data: Dataset, fresh: Bools, run: Run) -> None:
        self.data = data
        for number, panel in enumerate(self.panels.values()):
            panel.update(data, fresh, run.within(1 / (len(self.panels) - number)))

    def adopt(self, data: Dataset) -> None:
        self.data = data
        for panel in self.panels.values():
            panel.adopt(data)

    def _panel(self, task: Task) -> Panel:
        return next(self.panels[other] for other in _STAND_INS[task] if other in self.panels)

    def _asked(self, queries: QueryBatch) -> QueryBatch:
        """A panel for ratings knows a session or an item only as something that was liked."""
        if self._panel(queries.task).task == "rating" and queries.task in ("next", "related"):
            return replace(queries, request_history=EventLists.of(queries.items))
        return queries

    def can_answer(self, queries: QueryBatch) -> Bools:
        return self._panel(queries.task).can_answer(self._asked(queries))

    def score(self, queries: QueryBatch, candidates: Ints) -> Floats:
        panel = self._panel(queries.task)
        scores = panel.score(self._asked(queries), candidates)
        is_steered = panel.ranker is None and panel.members[0].settings.takes_context
        return scores if is_steered else self._steered(scores, queries, candidates)

    def _steered(self, scores: Floats, queries: QueryBatch, candidates: Ints) -> Floats:
        """Under a context, the items that have it come first."""
        return with_context_bonus(scores, self.data, queries.contexts, candidates, _CONTEXT_BONUS)

    def retrievers(self, task: Task) -> list[tuple[Scorer, int]]:
        def steered(score: Scorer) -> Scorer:
            return lambda queries, among: self._steered(score(self._asked(queries), among), queries, among)

        panel = self._panel(task)
        return [(steered(score), depth) for score, depth in panel.retrievers(self.settings.pool, panel.signals)]

    def explain(self, query: QueryBatch, items: Ints) -> list[list[Evidence]]:
        """Each item's reasons are those of the best member that has any, or for a new item the signals' own."""
        panel, query = self._panel(query.task), self._asked(query)
        reasons: list[list[Evidence]] = [[] for _ in items]
        is_new = self.data.events.is_new[items] & panel.hides_new_items
        for member in panel.members:
            places = [place for place, found in enumerate(reasons) if not found and not is_new[place]]
            if places and member.can_answer(query)[0]:
                for place, found in zip(places, member.explain(query, items[places]), strict=True):
                    reasons[place] = found
        if panel.signals is not None and is_new.any():
            features, sources = panel.signals.features, query.items.distinct().values
            one_each = averages(
                replace(query.items, offsets=np.arange(len(sources) + 1), values=sources), len(self.data.catalogue)
            )
            shares = profile_dots(one_each, features.nodes, items[None]) + profile_dots(
                one_each, features.words, items[None]
            )
            for place in np.flatnonzero(is_new).tolist():
                column = shares[:, place] * (sources != items[place])
                reasons[place] = [
                    features.evidence(int(sources[at]), int(items[place]), float(column[at]))
                    for at in strongest(column)
                ]
        return reasons

    def main_contexts(self, item: int) -> Ints:
        return self._panel("related").members[0].main_contexts(item)

    def item_vectors(self) -> Floats | None:
        members = (member for panel in self.panels.values() for member in panel.members)
        return next((vectors for member in members if (vectors := member.item_vectors()) is not None), None)

    def state(self) -> Arrays:
        return {f"{task}/{name}": array for task, panel in self.panels.items() for name, array in panel.state().items()}

    def restore(self, state: Arrays) -> None:
        tasks = [task for task in dict.fromkeys([self.task, *TASKS]) if under(task, state)]
        self.panels = {task: Panel.restored(task, self.data, self.device, under(task, state)) for task in tasks}
