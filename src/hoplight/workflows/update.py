"""Learning new data without starting again."""

import os
import time
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Self

import numpy as np

from hoplight.console import Reporter
from hoplight.data.dataset import Dataset
from hoplight.models.registry import create
from hoplight.models.text import with_text_vectors
from hoplight.recommender.recommender import Id, Recommender
from hoplight.store import Change, open_store
from hoplight.store.replay import apply_changes, as_dataset
from hoplight.tables import as_id
from hoplight.training.run import Run
from hoplight.workflows.choices import seconds_of
from hoplight.workflows.drift import update_calibrated
from hoplight.workflows.fit import random_source


@dataclass(frozen=True)
class _Backlog:
    """What a store holds that a model has not learned."""

    events: Dataset | None = None
    changes: list[Change] = field(default_factory=list)
    deleted: list[str] = field(default_factory=list)
    marks: dict[str, int] = field(default_factory=dict)

    @classmethod
    def read(cls, place: str | os.PathLike[str], model: Recommender) -> Self:
        with open_store(place) as store:
            # A server may be writing, so the end is fixed before anything is read.
            mark, end = store.mark_in(model.facts.marks), store.end()
            deleted = store.deleted()
            gone = set(deleted)
            # A deleted user's rows are all dropped at each update, so what they have done since is all read again.
            since = (event for trail in store.trails(deleted, mark) for event in trail.events)
            events = chain((event for event in store.events(mark, end) if event.user not in gone), since)
            changes = [change for position, change in store.changes(mark) if position <= end]
            return cls(as_dataset(events, model.data.events.has("time")), changes, deleted, {store.identity: end})


def update(
    model: Recommender,
    data: Dataset | None = None,
    *,
    store: str | os.PathLike[str] | None = None,
    forget: Iterable[Id] = (),
    seed: int = 0,
    time_budget: float | str | None = None,
    quiet: bool = False,
) -> Recommender:
    """A new model that has also learned `data`, and what is new in a server's `store`. `model` stays as it is.

    The rows of the users in `forget`, and of those deleted from the store, are dropped from the model and from `data`.
    """
    run = Run(random_source(seed), Reporter(quiet), time.monotonic() + seconds_of(time_budget))
    backlog = _Backlog() if store is None else _Backlog.read(store, model)
    updated, asked = copy_of(model), [as_id(user) for user in ([forget] if isinstance(forget, str) else forget)]
    for problem in apply_changes(updated, backlog.changes):
        run.reporter.say(problem)
    merged = _without(updated.data, asked + backlog.deleted)
    if dropped := len(model.data.events) - len(merged.events):
        run.reporter.say(f"Dropped {dropped:,} events of deleted users.")
    new = None if data is None else _without(data, asked + backlog.deleted)
    if backlog.events is not None:
        live = _without(backlog.events, asked)
        new = live if new is None else new.extended(live)[0]
    fresh = np.zeros(len(merged.events), np.bool_)
    if new is not None:
        table = with_text_vectors(new.catalogue.table, model.facts.text_encoder, merged.catalogue.table)
        merged, fresh = merged.extended(new.with_catalogue(replace(new.catalogue, table=table)))
    repeats = 0 if new is None else len(new.events) - int(fresh.sum())
    users, items = len(merged.users) - len(model.data.users), len(merged.catalogue) - len(model.data.catalogue)
    news = f"Learning {fresh.sum():,} events, {users:,} new users and {items:,} new items."
    run.reporter.say(
        (news if fresh.any() or items else "There are no new events to learn.")
        + (f" {repeats:,} events were in the model already." if repeats else "")
    )
    facts = replace(updated.facts, marks=model.facts.marks | backlog.marks, version=None)
    if fresh.any():
        facts = replace(facts, calibrations=update_calibrated(updated.ranker, facts.calibrations, merged, fresh, run))
    elif merged is not updated.data:
        for part in (updated.ranker.model, updated.ranker.fallback):
            part.adopt(merged)
    return Recommender(updated.ranker, facts)


def copy_of(model: Recommender) -> Recommender:
    """One that can be changed while the original goes on answering."""
    parts = []
    for original in (model.ranker.model, model.ranker.fallback):
        parts.append(create(original.settings, original.data, original.task, original.device))
        parts[-1].restore({name: array.copy() for name, array in original.state().items()})
    return Recommender(replace(model.ranker, model=parts[0], fallback=parts[1]), model.facts)


def _without(data: Dataset, users: list[str]) -> Dataset:
    codes = data.users.look_up(users) if users else np.zeros(0, np.int64)
    is_theirs = np.isin(data.events.ints("user"), codes[codes >= 0])
    return data.with_events(~is_theirs) if is_theirs.any() else data
