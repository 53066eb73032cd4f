"""One task's members, signals and ranker, as they serve."""

import json
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch

from hoplight.data.arrays import Arrays, Bools, Floats, Ints
from hoplight.data.dataset import Dataset
from hoplight.data.queries import QueryBatch
from hoplight.data.tasks import Task
from hoplight.models.contract import Model, Scorer
from hoplight.models.registry import create, settings_for
from hoplight.training.run import Run
from hoplight.workflows.auto.ranker import Reranker
from hoplight.workflows.auto.signals import Signals
from hoplight.workflows.drift import update_watched

_NEW_ITEMS_SHARE = 0.6
LEAD = 3
"""The best member puts forward this many times as many items as each other one."""


@dataclass
class Panel:
    """The first member is the best one. With no `ranker`, the members' scores are mixed by `blend`."""

    task: Task
    members: list[Model[Any]]
    signals: Signals | None = None
    ranker: Reranker | None = None
    blend: Floats | None = None

    @property
    def hides_new_items(self) -> bool:
        """Whether new items are ranked by the signals alone.

        The members cannot show how they do on those unless refitted.
        """
        return self.task == "feed" and self.signals is not None and self.members[0].data.catalogue.has_features

    def can_answer(self, queries: QueryBatch) -> Bools:
        informed = [member for member in self.members if member.settings.name != "popular"] or self.members
        able = np.logical_or.reduce([member.can_answer(queries) for member in informed])
        return np.asarray(able | ((self.task == "click" and queries.task == "click") & (queries.users >= 0)))

    def member_scores(self, queries: QueryBatch, candidates: Ints) -> list[Floats]:
        """NaN where a member knows nothing about a query."""
        scores = []
        for member in self.members:
            rows = np.flatnonzero(member.can_answer(queries))
            if len(rows) == len(queries):
                scores.append(member.score(queries, candidates))
                continue
            scores.append(np.full((len(queries), candidates.shape[1]), np.nan, np.float32))
            if len(rows):
                scores[-1][rows] = member.score(
                    queries.take(rows), candidates if len(candidates) == 1 else candidates[rows]
                )
        return scores

    def features(self, queries: QueryBatch, candidates: Ints, signals: Signals) -> Floats:
        """`B × C × F`: the members' scores; as a yardstick, theirs for the query's latest item; the signals."""
        latest = np.append(queries.items.values, 0)[queries.items.offsets[1:] - 1] * (queries.items.lengths > 0)
        own = np.broadcast_to(candidates, (len(queries), candidates.shape[1]))
        scores = self.member_scores(queries, np.column_stack([own, latest]))
        is_hidden = signals.data.events.is_new[own] & self.hides_new_items
        columns = [*(np.where(is_hidden, np.nan, each[:, :-1]) for each in scores), *(each[:, -1:] for each in scores)]
        columns += signals.of(queries, own)
        features = np.empty((len(columns), *own.shape), np.float32)
        for layer, column in zip(features, columns, strict=True):
            layer[:] = column
        return np.ascontiguousarray(np.moveaxis(features, 0, 2))

    def score(self, queries: QueryBatch, candidates: Ints) -> Floats:
        if self.ranker is None or self.signals is None:
            scores = np.stack(self.member_scores(queries, candidates), axis=2)
            if self.blend is None:
                return np.nan_to_num(scores[..., 0])
            return np.asarray(np.where(np.isnan(scores), scores[..., :1], scores) @ self.blend, np.float32)
        blocks = np.array_split(
            np.arange(len(queries)), min(len(queries), 1 + len(queries) * candidates.shape[1] // 65_536)
        )
        parts = []
        for rows in blocks:
            features = self.features(
                queries.take(rows), candidates if len(candidates) == 1 else candidates[rows], self.signals
            )
            with torch.inference_mode():
                parts.append(self.ranker(torch.from_numpy(features).flatten(0, 1)).view(features.shape[:2]).numpy())
        return np.vstack(parts)

    def retrievers(self, pool: int, signals: Signals | None) -> list[tuple[Scorer, int]]:
        if signals is None:
            return self.members[0].retrievers(self.task) if self.blend is None else []
        found: list[tuple[Scorer, int]] = []
        for number, member in enumerate(self.members):
            scorers = [scorer for scorer, _ in member.retrievers(self.task)] or [member.score]
            found.append((_guarded(member, scorers[-1]), pool if number == 0 else pool // LEAD))
        if self.hides_new_items and signals.data.events.is_new.any():
            found.append((_new_first(signals), int(_NEW_ITEMS_SHARE * pool)))
        return found

    def update(self, data: Dataset, fresh: Bools, run: Run) -> None:
        """Teaches the members, and recounts the signals. A probability must not move with a member's scale."""
        for number, member in enumerate(self.members):
            share = run.within(1 / (len(self.members) - number))
            if self.ranker is None or self.task != "click":
                member.update(data, fresh, share)
                continue
            drift = update_watched(member, data, fresh, share)
            for column in (number, len(self.members) + number):
                self.ranker.scaling[:2, column] *= drift.gain
                self.ranker.scaling[0, column] += drift.shift
        self.signals = self.signals and Signals.compute(data, self.task)

    def adopt(self, data: Dataset) -> None:
        for member in self.members:
            member.adopt(data)
        self.signals = self.signals and Signals.compute(data, self.task)

    def state(self) -> Arrays:
        about = [[member.settings.name, member.settings.model_dump(mode="json")] for member in self.members]
        parts = {f"member{number}": member.state() for number, member in enumerate(self.members)}
        parts["signals"] = self.signals.arrays if self.signals else {}
        parts["ranker"] = (
            {name: weights.numpy() for name, weights in self.ranker.state_dict().items()} if self.ranker else {}
        )
        parts["panel"] = {"members": np.frombuffer(json.dumps(about).encode(), np.uint8)} | (
            {} if self.blend is None else {"blend": self.blend}
        )
        return {f"{part}/{name}": array for part, arrays in parts.items() for name, array in arrays.items()}

    @classmethod
    def restored(cls, task: Task, data: Dataset, device: str, state: Arrays) -> Self:
        members = []
        for number, (name, options) in enumerate(json.loads(state["panel/members"].tobytes())):
            members.append(create(settings_for(name, options), data, task, device))
            members[-1].restore(under(f"member{number}", state))
        panel = cls(task, members, blend=state.get("panel/blend"))
        if weights := under("ranker", state):
            panel.signals, panel.ranker = (
                Signals(data, task, under("signals", state)),
                blank_ranker(weights["scaling"].shape[1]),
            )
            panel.ranker.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()})
        return panel


def blank_ranker(width: int) -> Reranker:
    with torch.random.fork_rng(devices=[]):
        return Reranker(width).eval()


def under(prefix: str, state: Arrays) -> Arrays:
    return {name.removeprefix(f"{prefix}/"): array for name, array in state.items() if name.startswith(f"{prefix}/")}


def _guarded(member: Model[Any], score: Scorer) -> Scorer:
    """Where the member knows nothing, it puts the popular items forward."""

    def guarded(queries: QueryBatch, candidates: Ints) -> Floats:
        rows = np.flatnonzero(member.can_answer(queries))
        if len(rows) == len(queries):
            return score(queries, candidates)
        scores = np.tile(member.data.events.like_counts[candidates].astype(np.float32), (len(queries), 1))
        if len(rows):
            scores[rows] = score(queries.take(rows), candidates)
        return scores

    return guarded


def _new_first(signals: Signals) -> Scorer:
    return lambda queries, candidates: np.where(
        signals.data.events.is_new[candidates], signals.promise(queries, candidates), np.nan
    )
