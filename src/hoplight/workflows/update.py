"""Learning new data without starting again."""

import time
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from hoplight.console import Reporter
from hoplight.data.dataset import Dataset
from hoplight.models.registry import create
from hoplight.models.text import with_text_vectors
from hoplight.recommender.ranking import Ranker
from hoplight.recommender.recommender import Id, Recommender
from hoplight.tables import as_id
from hoplight.training.run import Run
from hoplight.workflows.choices import seconds_of
from hoplight.workflows.fit import random_source


def update(
    model: Recommender,
    data: Dataset | None = None,
    *,
    forget: Iterable[Id] = (),
    seed: int = 0,
    time_budget: float | str | None = None,
    quiet: bool = False,
) -> Recommender:
    """A new model that has also learned `data`, with its new users and items. `model` stays as it is.

    The events that `model` holds of the users in `forget` are dropped first.
    """
    run = Run(random_source(seed), Reporter(quiet), time.monotonic() + seconds_of(time_budget))
    merged = model.data
    if len(forgotten := merged.users.look_up([as_id(user) for user in forget])):
        merged = merged.with_events(~np.isin(merged.events.ints("user"), forgotten[forgotten >= 0]))
    fresh = np.zeros(len(merged.events), np.bool_)
    if data is not None:
        table = with_text_vectors(data.catalogue.table, model.facts.text_encoder, merged.catalogue.table)
        merged, fresh = merged.extended(data.with_catalogue(replace(data.catalogue, table=table)))
        repeats = len(data.events) - int(fresh.sum())
        run.reporter.say(
            f"Learning {fresh.sum():,} events, {len(merged.users) - len(model.data.users):,} new users and "
            f"{len(merged.catalogue) - len(model.data.catalogue):,} new items."
            + (f" {repeats:,} events were in the model already." if repeats else "")
        )
    copies = []
    for original in (model.ranker.model, model.ranker.fallback):
        copies.append(create(original.settings, original.data, original.task, original.device))
        copies[-1].restore({name: array.copy() for name, array in original.state().items()})
        copies[-1].update(merged, fresh, run)
    return Recommender(Ranker(*copies), replace(model.facts, version=None))
