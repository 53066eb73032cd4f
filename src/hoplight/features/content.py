"""Features from what items are: their nodes in the graph, their words and their vectors."""

import numpy as np
from scipy.sparse import csr_array

from hoplight.data.arrays import Floats
from hoplight.data.dataset import Dataset
from hoplight.data.ragged import Ragged
from hoplight.data.tasks import TaskSpec
from hoplight.features.base import Feature, FeatureBatch, Statistics, feature, item_feature
from hoplight.features.growth import by_item
from hoplight.features.item_content import ItemContent
from hoplight.features.user import WINDOWS, Window, history_weights
from hoplight.nn.matrices import dense_profile_dots, profile_dots

_BAGS = ("nodes", "words")


def _has_content(data: Dataset, task: TaskSpec) -> bool:
    return data.catalogue.has_features


def _bags(items: ItemContent, kind: str) -> csr_array:
    return items.nodes if kind == "nodes" else items.words


@by_item
def graph_degree(statistics: Statistics, items: ItemContent) -> Floats:
    return np.log1p(items.edges.degrees[: len(items.table)], dtype=np.float32)


def _known_and_likes(statistics: Statistics, items: ItemContent) -> Floats:
    """Whether each has events, and the log of its likes: `2 × items`."""
    events = statistics.data.events
    return np.stack([~events.is_new[items.numbers], np.log1p(events.like_counts[items.numbers])])


def totals_of_holders(statistics: Statistics, kind: str) -> Floats:
    """`_known_and_likes`, summed over the items with each node or word, and in a last column over all."""
    bags = _bags(statistics.content, kind)
    held = Ragged(bags.indptr, bags.indices)
    totals = [
        np.append(np.bincount(held.values, values[held.rows], bags.shape[1]), values.sum())
        for values in _known_and_likes(statistics, statistics.content)
    ]
    return np.stack(totals)


@by_item
def likes_of_lookalikes(statistics: Statistics, items: ItemContent, kind: str, summary: str) -> Floats:
    """How much more than usual the other items with its nodes or words are liked: the `mean` or the `best`."""
    bags, totals = _bags(items, kind), statistics.indexed.get(totals_of_holders, kind)
    held = Ragged(bags.indptr, bags.indices)
    counts, likes = totals[:, held.values] - _known_and_likes(statistics, items)[:, held.rows]
    usual = totals[1, -1] / max(1, totals[0, -1])
    lifts = (likes - usual * counts) / (counts + 2)
    if summary == "mean":
        return np.bincount(held.rows, lifts * bags.data**2, len(held)).astype(np.float32)
    best = np.full(len(held), -1.0)
    np.maximum.at(best, held.rows, lifts)
    return best.astype(np.float32)


def _similarity(kind: str, window: Window) -> Feature:
    def compute(batch: FeatureBatch) -> Floats:
        weights = batch.shared(history_weights, window)
        if kind in _BAGS:
            return profile_dots(weights, _bags(batch.statistics.content, kind), batch.candidates)
        vectors = batch.statistics.content.vectors
        return np.zeros((1, 1)) if vectors is None else dense_profile_dots(weights, vectors, batch.candidates)

    def applies(data: Dataset, task: TaskSpec) -> bool:
        return _has_content(data, task) and WINDOWS[window](data, task)

    return Feature(f"{kind} shared with {window}", compute, applies)


@feature("words shared with closest item", lambda data, task: _has_content(data, task) and task.starts_from_basket)
def closest_words(batch: FeatureBatch) -> Floats:
    return batch.closest(lambda weights, candidates: profile_dots(weights, batch.statistics.content.words, candidates))


_WINDOWS: tuple[Window, ...] = ("history", "recent items")
FEATURES = [
    item_feature("edges in the graph", graph_degree, applies=_has_content),
    *(
        item_feature(f"{summary} likes by {kind}", likes_of_lookalikes, kind, summary, applies=_has_content)
        for kind in _BAGS
        for summary in ("mean", "best")
    ),
    *(_similarity(kind, window) for window in _WINDOWS for kind in (*_BAGS, "vectors")),
    closest_words,
]
