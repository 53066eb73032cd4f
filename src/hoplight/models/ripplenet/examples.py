"""The labelled rows that the authors' recipe trains on."""

from dataclasses import dataclass

import numpy as np

from hoplight.data.arrays import Bools, Ints
from hoplight.data.events import Events
from hoplight.data.ragged import Ragged
from hoplight.training.loop import in_batches
from hoplight.training.samplers import Negatives


@dataclass(frozen=True)
class LabelBatch:
    """`B × T` items and their labels, for `B` owners. An item of -1 is padding."""

    owners: Ints
    items: Ints
    labels: Bools


def label_batches(events: Events, size: int, rows_per_set: int | None, rng: np.random.Generator) -> list[LabelBatch]:
    """Labelled rows, a few of one owner together. Data with no refusals gets a random one for each like."""
    rows = np.flatnonzero(events.histories.lengths[events.ints("owner")] > 0)
    owners = events.ints("owner")[rows]
    items = events.ints("item")[rows]
    labels = events.liked[rows]
    if not events.has_refusals:
        liked = owners[labels]
        drawn = Negatives(np.where(events.is_new, 0, 1), 0).draw(len(liked), rng)
        seen = events.seen.rows * events.item_count + events.seen.values
        unseen = ~np.isin(liked * events.item_count + drawn, seen)
        owners = np.append(owners, liked[unseen])
        items = np.append(items, drawn[unseen])
        labels = np.append(labels, np.zeros(unseen.sum(), np.bool_))
    if not len(owners):
        return []
    rows_per_owner = len(owners) // np.count_nonzero(np.bincount(owners))
    width = rows_per_set or int(np.clip(rows_per_owner // 5, 1, 32))
    shuffled = rng.permutation(len(owners))
    groups, group_owners = Ragged.from_rows(owners[shuffled], shuffled, events.owner_count).chunked(width)
    layout = groups.padded()
    items = np.where(layout < 0, -1, items[layout])
    labels = labels[layout]
    batches = in_batches(rng.permutation(len(groups)), max(1, round(size * len(groups) / len(owners))))
    return [LabelBatch(group_owners[batch], items[batch], labels[batch]) for batch in batches]
