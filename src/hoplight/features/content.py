"""Features from what items are: their nodes in the graph, their words and their vectors."""

import numpy as np
from scipy.sparse import csr_array, vstack

from hoplight.data.arrays import Floats, Ints
from hoplight.data.dataset import Dataset
from hoplight.data.queries import QueryBatch
from hoplight.data.ragged import Ragged
from hoplight.data.tasks import TaskSpec
from hoplight.features.base import Feature, FeatureBatch, Statistics, feature, item_feature
from hoplight.features.cooccurrence import RANK, like_matrix, over_root_of_sums
from hoplight.features.item_content import side_by_side
from hoplight.features.user import WINDOWS, Window, history_weights
from hoplight.nn.matrices import averages, dense_profile_dots, keep_largest, profile_dots, sums_at

_RIDGE_PENALTY = 1.0
_WORD_WEIGHT = 0.25
_TWINS = 100
_MOST_ITEMS_WITH_A_WORD = 1000
_ITEMS_AT_ONCE = 2000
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


def taste_vectors(statistics: Statistics) -> Floats:
    from hoplight.nn.decomposition import leading_axes  # Serving does without PyTorch where it can.
    from hoplight.nn.sparse import mix

    likes = over_root_of_sums(like_matrix(statistics.data.events))
    axes = leading_axes(likes, RANK)
    # The strong axes are the ones that content can predict, so they count for more.
    return np.asarray((axes * mix(likes, axes).norm(dim=0) ** 0.25).numpy())


def predicted_taste_vectors(statistics: Statistics) -> Floats:
    """For each new item, its taste vector as a ridge regression on content predicts it. 0 for other items."""
    import torch

    from hoplight.nn.decomposition import ridge
    from hoplight.nn.sparse import mix

    content, is_new = statistics.content, statistics.data.events.is_new
    tastes = torch.from_numpy(statistics.get(taste_vectors))
    predicted = torch.zeros_like(tastes)
    if is_new.any() and not is_new.all() and content.has_any.any():
        inputs = side_by_side([content.nodes, content.words * _WORD_WEIGHT, content.vectors])
        old, new = np.flatnonzero(~is_new), np.flatnonzero(is_new)
        mean = tastes[old].mean(0)
        predicted[new] = mix(inputs[new], ridge(inputs[old], tastes[old] - mean, _RIDGE_PENALTY)) + mean
    return predicted.numpy()


def cold_start_scores(statistics: Statistics, queries: QueryBatch, candidates: Ints) -> Floats:
    """The history's mean taste vector times each new item's predicted one."""
    tastes = averages(queries.items, len(statistics.data.catalogue)) @ statistics.get(taste_vectors)
    predicted = statistics.get(predicted_taste_vectors)
    if len(candidates) == 1:
        return np.asarray(tastes @ predicted[candidates[0]].T)
    return np.asarray((predicted[candidates] @ tastes[..., None])[..., 0])


@feature("cold-start score", lambda data, task: _has_content(data, task) and not task.starts_from_session)
def cold_start_score(batch: FeatureBatch) -> Floats:
    return cold_start_scores(batch.statistics, batch.queries, batch.candidates)


def title_twins(statistics: Statistics) -> csr_array:
    """Items by items: for each new item's column, the cubed word cosines of the known items that are most like it.

    A mean of plain cosines lets many titles that share one common word drown the one that shares nearly all.
    """
    words, is_new = statistics.content.words, statistics.data.events.is_new
    is_telling = np.bincount(words.indices, minlength=words.shape[1]) <= _MOST_ITEMS_WITH_A_WORD
    of_known = csr_array(words.multiply(~is_new[:, None]).multiply(is_telling).T)
    of_new = csr_array(words.multiply(is_new[:, None]))
    of_known.eliminate_zeros()
    of_new.eliminate_zeros()
    blocks = []
    for start in range(0, len(is_new), _ITEMS_AT_ONCE):
        cosines = of_new[start : start + _ITEMS_AT_ONCE] @ of_known
        keep_largest(cosines, _TWINS)
        blocks.append(cosines.power(3))
    twins: csr_array = csr_array(vstack(blocks)).T.tocsr().astype(np.float32)
    return twins


def _has_texts(data: Dataset, task: TaskSpec) -> bool:
    return bool((data.catalogue.texts != "").any()) and not task.starts_from_session


@feature("new item's twins in the history", _has_texts)
def twins_in_history(batch: FeatureBatch) -> Floats:
    """A sum and not a mean, since one twin says as much in a long history as in a short one."""
    items = batch.histories.distinct()
    shape = len(items), len(batch.data.catalogue)
    held = csr_array((np.ones(len(items.values), np.float32), items.values, items.offsets), shape=shape)
    return np.asarray(np.cbrt(sums_at(held, batch.statistics.get(title_twins), batch.candidates)))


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
    cold_start_score,
    twins_in_history,
]
