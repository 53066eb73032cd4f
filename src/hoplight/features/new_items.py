"""Features that rank items with no events, from what they are."""

import numpy as np
from scipy.sparse import csr_array, vstack

from hoplight.data.arrays import Floats, Ints
from hoplight.data.dataset import Dataset
from hoplight.data.queries import QueryBatch
from hoplight.data.tasks import TaskSpec
from hoplight.features.base import FeatureBatch, Statistics, feature
from hoplight.features.cooccurrence import RANK, like_matrix, over_root_of_sums
from hoplight.features.item_content import side_by_side
from hoplight.features.regression import PENALTY, graph_inputs, scales_for
from hoplight.features.user import history_weights
from hoplight.nn.matrices import (
    averages,
    dense_profile_dots,
    keep_largest,
    profile_dots,
    sparse_rows,
    sums_at,
    weighted_rows,
)

_TWINS = 100
_MOST_ITEMS_WITH_A_WORD = 1000
_ITEMS_AT_ONCE = 2000


def descriptions(statistics: Statistics) -> csr_array:
    """What the regressions know of each item."""
    catalogue, content = statistics.data.catalogue, statistics.content
    inputs = graph_inputs(catalogue.graph.edges, content.nodes, len(catalogue.graph.relations))
    inputs["words"] = content.words
    scales = scales_for(inputs, catalogue.everything[0])
    return side_by_side([*(block * scales[kind] for kind, block in inputs.items()), content.vectors])


def _can_predict(statistics: Statistics) -> bool:
    is_new = statistics.data.events.is_new
    return bool(is_new.any() and not is_new.all() and statistics.content.has_any.any())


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

    is_new = statistics.data.events.is_new
    tastes = torch.from_numpy(statistics.get(taste_vectors))
    predicted = torch.zeros_like(tastes)
    if _can_predict(statistics):
        inputs = statistics.get(descriptions)
        old, new = np.flatnonzero(~is_new), np.flatnonzero(is_new)
        mean = tastes[old].mean(0)
        predicted[new] = mix(inputs[new], ridge(inputs[old], tastes[old] - mean, PENALTY)) + mean
    return predicted.numpy()


def has_predicted_taste(statistics: Statistics) -> Floats:
    return np.asarray(statistics.get(predicted_taste_vectors).any(axis=1), np.float32)


def cold_start_scores(statistics: Statistics, queries: QueryBatch, candidates: Ints) -> Floats:
    """The history's mean taste vector times each new item's predicted one."""
    tastes = weighted_rows(averages(queries.items, len(statistics.data.catalogue)), statistics.get(taste_vectors))
    predicted = statistics.get(predicted_taste_vectors)
    if len(candidates) == 1:
        return np.asarray(tastes @ predicted[candidates[0]].T)
    return np.asarray((predicted[candidates] @ tastes[..., None])[..., 0])


def _suits(data: Dataset, task: TaskSpec) -> bool:
    return data.catalogue.has_features and not task.starts_from_session


@feature("cold-start score", _suits)
def cold_start_score(batch: FeatureBatch) -> Floats:
    if not batch.of_items(has_predicted_taste).any():
        return np.zeros((1, 1), np.float32)
    return cold_start_scores(batch.statistics, batch.queries, batch.candidates)


def common_content(statistics: Statistics) -> Floats:
    """Vectors whose products are what a ridge regression discounts in the products of two `descriptions`.

    It discounts each of their leading axes, which many items share, down to the strength of the weakest of those.
    """
    from hoplight.nn.decomposition import leading_axes
    from hoplight.nn.sparse import mix

    inputs = statistics.get(descriptions)
    positions = mix(inputs, leading_axes(inputs, RANK)).numpy()
    strengths = np.square(positions).sum(axis=0) + PENALTY
    return np.asarray(positions * np.sqrt(1 - strengths.min() / strengths))


def usual_distinctive_likeness(statistics: Statistics) -> Floats:
    """Each item's, for a history of every known item."""
    inputs, common = statistics.get(descriptions), statistics.get(common_content)
    is_known = ~statistics.data.events.is_new
    weights = (is_known / is_known.sum()).astype(np.float32)
    return np.asarray(inputs @ (weights @ inputs) - common @ (weights @ common))


@feature("new item's distinctive likeness to the history", _suits)
def distinctive_likeness(batch: FeatureBatch) -> Floats:
    """About what a ridge regression on content, fitted to this one history, predicts. 0 for known items."""
    statistics, is_new = batch.statistics, batch.data.events.is_new[batch.candidates]
    if not is_new.any() or not _can_predict(statistics):
        return np.zeros((1, 1), np.float32)
    weights = batch.shared(history_weights, "history")
    likeness = profile_dots(weights, statistics.get(descriptions), batch.candidates)
    likeness -= dense_profile_dots(weights, statistics.get(common_content), batch.candidates)
    return np.asarray((likeness - batch.of_items(usual_distinctive_likeness)) * is_new)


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
    twins = batch.statistics.get(title_twins)
    if not len(twins.data):
        return np.zeros((1, 1), np.float32)
    items = batch.histories.distinct()
    held = sparse_rows(items, len(batch.data.catalogue), np.ones(len(items.values), np.float32))
    return np.asarray(np.cbrt(sums_at(held, twins, batch.candidates)))


FEATURES = [cold_start_score, distinctive_likeness, twins_in_history]
