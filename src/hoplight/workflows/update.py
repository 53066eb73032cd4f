"""Teaching a fitted model new data."""

import os
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from hoplight.console import Reporter
from hoplight.data.arrays import Bools
from hoplight.data.catalogue import Catalogue
from hoplight.data.dataset import Dataset
from hoplight.data.merging import merged, without_orders, without_users
from hoplight.errors import HoplightError
from hoplight.query import Id
from hoplight.recommender.items import with_file_items
from hoplight.recommender.recommender import Recommender
from hoplight.store import Event, Store, find_store, open_store
from hoplight.store.changes import Backlog, changes_between, item_values_of, with_changes
from hoplight.store.histories import as_dataset
from hoplight.tables import ItemSource, as_id
from hoplight.training.run import Run
from hoplight.workflows.calibrate import keep_level
from hoplight.workflows.choices import random_source, seconds_of
from hoplight.workflows.load import learn_from_lists
from hoplight.workflows.onwards import learn_onwards
from hoplight.workflows.refit import last_fit_of, refitted, refitted_if_due
from hoplight.workflows.update_checks import UpdateCheck


@dataclass(frozen=True)
class NewItems:
    """Rows of the items table, and perhaps of the graph's tables."""

    rows: pl.DataFrame
    source: ItemSource | None
    graph_tables: Mapping[str, pl.DataFrame]


def update(
    model: Recommender,
    data: Dataset | NewItems | None = None,
    *,
    store: str | os.PathLike[str] | None = None,
    forget: Iterable[Id] = (),
    force: bool = False,
    refit: bool | None = None,
    seed: int = 0,
    time_budget: float | str | None = None,
    quiet: bool = False,
) -> Recommender:
    """A new model that has also learned new data. An event that the model holds already is passed over.

    Raises `HoplightError` if learning the new events makes the model clearly worse, or if a `refit` that was asked
    for fails.

    Args:
        model: The model to start from, which stays as it is.
        data: New events, users and items.
        store: A server's store, whose new events are learned too. Without it, the store that `model` was loaded with
            gives only its deletions and its changes to the catalogue.
        forget: Users whose events to drop, from the model and from the new data.
        force: Accept a model that is clearly worse.
        refit: Whether to fit afresh on all that the model then holds, with the settings and the seed of its fit.
            By default it does once the log has grown by half since then, if it is not large and the time budget allows.
        seed: The same seed gives the same model.
        time_budget: The most time to train for: seconds, or text such as `"5m"`.
        quiet: Say nothing.
    """
    run = Run(random_source(seed), Reporter(quiet), time.monotonic() + seconds_of(time_budget))
    forgotten = [as_id(user) for user in ([forget] if isinstance(forget, str) else forget)]
    place = model.provenance.store if store is None else find_store(None, store)
    updated = model.copy()
    with nullcontext() if place is None else open_store(place) as opened:
        catalogue = _newest_catalogue(updated, data, opened, run.reporter)
        batches = list(_new_events(updated, data, opened, learns_store=store is not None))
    held = without_users(model.data, [*forgotten, *updated.metadata.masked_users], updated.metadata.deleted_sessions)
    if dropped := len(model.data.events) - len(held.events):
        run.reporter.say(f"Dropped {dropped:,} events of deleted users.")
    if isinstance(data, Dataset) and data.cancelled is not None:
        standing = without_orders(held, data.cancelled)
        if taken_back := len(held.events) - len(standing.events):
            run.reporter.say(f"Took back {taken_back:,} events of orders that have since been cancelled.")
        held = standing
    batches = [without_users(batch, forgotten) for batch in batches]
    both, fresh = _with_batches(held.with_catalogue(catalogue), batches)
    run.reporter.say(_summary(model.data, both, int(fresh.sum()), sum(len(batch.events) for batch in batches)))
    check = UpdateCheck(model, held, both, fresh)
    if fresh.any() or len(both.pairs) > len(held.pairs):
        if not quiet and (report := check.on_new_events()):
            run.reporter.say(report)
        learn_onwards(updated, both, fresh, run)
        if not force and (harm := check.harm_to(updated, run)):
            raise HoplightError(
                f"The update would make the model clearly worse: {harm}. Nothing was changed. Check the new data, "
                "fit afresh, or pass --force (in Python, force=True) to update anyway."
            )
    elif refit or both.events.rows is not model.data.events.rows or catalogue is not model.data.catalogue:
        updated.reindex(both)
    if isinstance(data, Dataset) and "events" in data.schema:  # What a new kind of event means is said once.
        events = updated.metadata.schema.get("events", {}) | data.schema["events"]
        updated.amend(schema=updated.metadata.schema | {"events": events})
    last_fit = last_fit_of(model)
    last_fit = replace(last_fit, later_events=last_fit.later_events + int(fresh.sum()))
    updated.amend(masked_users=[], last_fit=last_fit, version=None)
    if refit:
        updated = refitted(updated, check, run, force)
    elif refit is None and fresh.any():
        updated = refitted_if_due(updated, check, run)
    if fresh.any():
        keep_level(updated, run.rng)
    updated.provenance = replace(model.provenance, store=place, is_changed=True)
    learn_from_lists(updated, run.reporter)
    return updated


def _newest_catalogue(
    model: Recommender, data: Dataset | NewItems | None, store: Store | None, reporter: Reporter
) -> Catalogue:
    """With the store's changes and the new items. Notes the store's deletions and hidden items in `model`."""
    catalogue = model.data.catalogue
    if store is not None:
        backlog = Backlog.read(store, model)
        backlog.note_in(model)
        catalogue, problems = with_changes(catalogue, backlog.changes, model.metadata)
        for problem in problems:
            reporter.say(problem)
    if data is None:
        return catalogue
    if isinstance(data, Dataset):
        data = NewItems(data.catalogue.table, data.item_source, data.catalogue.sources)
    catalogue = with_file_items(catalogue, data.rows, data.source, data.graph_tables, model.metadata.text_encoder)
    if store is not None and data.source is not None:
        # The file has replaced every value that it names, also those that were changed after it was written.
        later = changes_between(store, data.source.time, backlog.end)
        catalogue, _ = with_changes(catalogue, item_values_of(later), model.metadata)
    return catalogue


def _new_events(
    model: Recommender, data: Dataset | NewItems | None, store: Store | None, learns_store: bool
) -> Iterator[Dataset]:
    """The files' events, and then the store's. Moves the model's offset past those."""
    metadata = model.metadata
    if isinstance(data, Dataset):
        yield without_users(data, metadata.deleted_users, metadata.deleted_sessions)
    if store is None:
        return
    offset = metadata.event_offsets.get(store.identity, 0)
    end = metadata.change_offsets[store.identity] if learns_store else offset
    model.amend(event_offsets=metadata.event_offsets | {store.identity: end})
    events = as_dataset(_unlearned(store, offset, end, metadata.masked_users), model.data.events)
    if events is not None:
        yield events


def _unlearned(store: Store, offset: int, end: int, deleted_users: Iterable[str]) -> Iterator[Event]:
    # All that the model holds of a deleted user is dropped, also what they have done since.
    for user in deleted_users:
        yield from store.events(0, offset, user)
    yield from store.events(offset, end)


def _with_batches(data: Dataset, batches: Iterable[Dataset]) -> tuple[Dataset, Bools]:
    fresh = np.zeros(len(data.events), np.bool_)
    for batch in batches:
        data, fresh = merged(data, batch, fresh)
    return data, fresh


def _summary(before: Dataset, after: Dataset, fresh_count: int, given_count: int) -> str:
    users = len(after.users) - len(before.users)
    items = len(after.catalogue) - len(before.catalogue)
    summary = "There are no new events to learn."
    if fresh_count or items:
        summary = f"Learning {fresh_count:,} events, {users:,} new users and {items:,} new items."
    if given_count > fresh_count:
        summary += f" {given_count - fresh_count:,} events were in the model already."
    return summary
