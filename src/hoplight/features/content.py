"""Features from what items are: their nodes in the graph, their words and their vectors."""

import numpy as np
from scipy.sparse import csr_array

from hoplight.data.arrays import Floats
from hoplight.data.dataset import Dataset
from hoplight.data.ragged import Ragged
from hoplight.data.tasks import TaskSpec
from hoplight.features.base import Feature, FeatureBatch, Statistics, feature, item_feature
from hoplight.features.user import WINDOWS, Window, history_weights
from hoplight.nn.matrices import dense_profile_dots, profile_dots

_BAGS = ("nodes", "words")


def _has_content(data: Dataset, task: TaskSpec) -> bool:
    return data.catalogue.has_features


def _bags(statistics: Statistics, kind: str) -> csr_array:
    return statistics.content.nodes if kind == "nodes" else statistics.content.words


def graph_degree(statistics: Statistics) -> Floats:
    catalogue = statistics.data.catalogue
    return np.log1p(catalogue.graph.edges.degrees[: len(catalogue)], dtype=np.float32)


def likes_of_lookalikes(statistics: Statistics, kind: str, summary: str) -> Floats:
    """How much more than usual the other items with its nodes or words are liked: the `mean` or the `best`."""
    events, bags = statistics.data.events, _bags(statistics, kind)
    held = Ragged(bags.indptr, bags.indices)

    def of_others(values: Floats) -> Floats:
        return np.asarray(np.bincount(held.values, values[held.rows], bags.shape[1])[held.values] - values[held.rows])

    is_known = (~events.is_new).astype(np.float64)
    likes = np.log1p(events.like_counts)
    usual = likes.sum() / max(1, is_known.sum())
    counts = of_others(is_known)
    lifts = (of_others(likes) - usual * counts) / (counts + 2)
    if summary == "mean":
        return np.bincount(held.rows, lifts * bags.data**2, len(held)).astype(np.float32)
    best = np.full(len(held), -1.0)
    np.maximum.at(best, held.rows, lifts)
    return best.astype(np.float32)


def _similarity(kind: str, window: Window) -> Feature:
    def compute(batch: FeatureBatch) -> Floats:
        weights = batch.shared(history_weights, window)
        if kind in _BAGS:
            return profile_dots(weights, _bags(batch.statistics, kind), batch.candidates)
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
