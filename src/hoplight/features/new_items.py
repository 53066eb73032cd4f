"""Features that rank items with no events, from what they are."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array, vstack

from hoplight.data.appending import padded
from hoplight.data.arrays import Floats, Ints
from hoplight.data.dataset import Dataset
from hoplight.data.queries import QueryBatch
from hoplight.data.tasks import TaskSpec
from hoplight.features.base import FeatureBatch, Statistics, feature
from hoplight.features.cooccurrence import RANK, like_matrix, over_root_of_sums
from hoplight.features.growth import by_item
from hoplight.features.item_content import ItemContent, side_by_side
from hoplight.features.regression import PENALTY, WORD_SCALE, graph_inputs, scales_for
from hoplight.features.user import history_weights
from hoplight.nn.decomposition import leading_axes, ridge, singular_values
from hoplight.nn.matrices import (
    averages,
    dense_profile_dots,
    keep_largest,
    profile_dots,
    sparse_rows,
    sums_at,
    weighted_rows,
    widened,
)

_TWINS = 100
_MOST_ITEMS_WITH_A_WORD = 1000
_ITEMS_AT_ONCE = 2000


@by_item
def descriptions(statistics: Statistics, items: ItemContent) -> csr_array:
    """What the regressions know of each item."""
    indexed = items.indexed
    inputs = graph_inputs(items.edges, items.nodes, len(indexed.catalogue.graph.relations))
    inputs["words"] = items.words
    scales = scales_for(indexed.nodes)
    return side_by_side([*(block * scales[kind] for kind, block in inputs.items()), items.vectors])


def _descriptions_of(statistics: Statistics, items: ItemContent) -> csr_array:
    described = statistics.get(descriptions)
    return described if items is statistics.content else described[items.numbers]


def _can_regress(statistics: Statistics) -> bool:
    indexed = statistics.indexed
    return bool(not indexed.data.events.is_new.all() and indexed.content.has_any.any())


def prepare_for_new_items(statistics: Statistics, distinctive: bool) -> None:
    """Solves the regressions even if no item is new, so that an added one need not wait for them."""
    statistics.get(has_predicted_taste)
    if _can_regress(statistics):
        statistics.get(taste_weights)
        statistics.get(sole_holders)
        if distinctive:
            statistics.get(usual_distinctive_likeness)


def taste_vectors(statistics: Statistics) -> Floats:
    if statistics.indexed is not statistics:
        return padded(statistics.indexed.get(taste_vectors), len(statistics.data.catalogue))
    likes = over_root_of_sums(like_matrix(statistics.data.events))
    axes = leading_axes(likes, RANK)
    # The strong axes are the ones that content can predict, so they count for more.
    return np.asarray(axes * singular_values(likes, axes) ** 0.25)


def taste_weights(statistics: Statistics) -> Floats:
    """A ridge regression of the known items' taste vectors on their `descriptions`. The last row is their mean."""
    known = np.flatnonzero(~statistics.data.events.is_new)
    tastes = statistics.get(taste_vectors)[known]
    mean = tastes.mean(axis=0, dtype=np.float64).astype(np.float32)
    return np.vstack([ridge(statistics.get(descriptions)[known], tastes - mean, PENALTY), mean])


@by_item
def predicted_taste_vectors(statistics: Statistics, items: ItemContent) -> Floats:
    """For each new item, its taste vector as its content predicts it. 0 for other items."""
    indexed = statistics.indexed
    new = np.flatnonzero(statistics.data.events.is_new[items.numbers])
    predicted = np.zeros((len(items.numbers), indexed.get(taste_vectors).shape[1]), np.float32)
    if len(new) and _can_regress(statistics):
        predicted[new] = _regressed(statistics, items.numbers[new])
        if items.are_added:
            predicted[new] += _through_sole_words(indexed, items)[new]
    return predicted


def _regressed(statistics: Statistics, items: Ints) -> Floats:
    weights = statistics.indexed.get(taste_weights)
    return np.asarray(statistics.get(descriptions)[items] @ weights[:-1] + weights[-1])


def sole_holders(statistics: Statistics) -> Ints:
    """For each word, the only item that has it, or -1."""
    content = statistics.content
    words = content.word_codes.distinct()
    holders = np.full(len(content.vocabulary), -1, np.int32)
    holders[words.values] = words.rows
    holders[content.words.indices] = -1
    return holders


def _through_sole_words(indexed: Statistics, added: ItemContent) -> Floats:
    """What the regression would predict by the words that an added item shares with just one other, as a sequel does.

    It has no weights for those. Each would be the word's input times the other item's residual, over the penalty.
    """
    words = added.word_codes.distinct()
    words = words.filter(words.values >= 0)
    holders = replace(words, values=indexed.get(sole_holders)[words.values])
    holders = holders.filter(holders.values >= 0)
    residuals = indexed.get(taste_vectors)[holders.values] - _regressed(indexed, holders.values)
    residuals[indexed.data.events.is_new[holders.values]] = 0
    mean_residuals = averages(replace(holders, values=np.arange(len(residuals))), len(residuals)) @ residuals
    # These words make up what the row lacks of unit length. They are taken to weigh as much in the other title.
    shares = 1 - added.words.power(2).sum(axis=1)
    return np.asarray(WORD_SCALE**2 / PENALTY * shares[:, None] * mean_residuals)


@by_item
def has_predicted_taste(statistics: Statistics, items: ItemContent) -> Floats:
    return np.asarray(statistics.get(predicted_taste_vectors)[items.numbers].any(axis=1), np.float32)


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


def common_axes(statistics: Statistics) -> Floats:
    """The leading axes of the `descriptions`, which many items share.

    A ridge regression discounts each down to the strength of the weakest. They are scaled to what it takes away.
    """
    inputs = statistics.get(descriptions)
    axes = leading_axes(inputs, RANK)
    strengths = singular_values(inputs, axes) ** 2 + PENALTY
    return np.asarray(axes * np.sqrt(1 - strengths.min() / strengths))


@by_item
def common_content(statistics: Statistics, items: ItemContent) -> Floats:
    """Vectors whose products are what a ridge regression discounts in the products of two `descriptions`."""
    return np.asarray(_descriptions_of(statistics, items) @ statistics.indexed.get(common_axes))


def usual_distinctive_weights(statistics: Statistics) -> Floats:
    """What takes a description to its distinctive likeness to a history of every known item."""
    is_known = ~statistics.data.events.is_new
    shares = (is_known / is_known.sum()).astype(np.float32)
    common = statistics.get(common_axes) @ (shares @ statistics.get(common_content))
    return np.asarray(shares @ statistics.get(descriptions) - common)


@by_item
def usual_distinctive_likeness(statistics: Statistics, items: ItemContent) -> Floats:
    return np.asarray(_descriptions_of(statistics, items) @ statistics.indexed.get(usual_distinctive_weights))


@feature("new item's distinctive likeness to the history", _suits)
def distinctive_likeness(batch: FeatureBatch) -> Floats:
    """About what a ridge regression on content, fitted to this one history, predicts. 0 for known items."""
    statistics, is_new = batch.statistics, batch.data.events.is_new[batch.candidates]
    if not is_new.any() or not _can_regress(statistics):
        return np.zeros((1, 1), np.float32)
    weights = batch.shared(history_weights, "history")
    likeness = profile_dots(weights, statistics.get(descriptions), batch.candidates)
    likeness -= dense_profile_dots(weights, statistics.get(common_content), batch.candidates)
    return np.asarray((likeness - batch.of_items(usual_distinctive_likeness)) * is_new)


def known_items_by_word(statistics: Statistics) -> csr_array:
    """Without the words that too many have."""
    content, is_new = statistics.content, statistics.data.events.is_new
    is_telling = content.word_weights.holders <= _MOST_ITEMS_WITH_A_WORD
    by_word = csr_array(content.words.multiply(~is_new[:, None]).multiply(is_telling).T)
    by_word.eliminate_zeros()
    return by_word


def _twins(statistics: Statistics, items: ItemContent) -> csr_array:
    """For each new item, the cubed word cosines of the known items that are most like it: its "twins".

    A mean of plain cosines lets many titles that share one common word drown the one that shares nearly all.
    """
    of_new = csr_array(items.words.multiply(statistics.data.events.is_new[items.numbers, None]))
    of_new.eliminate_zeros()
    blocks = []
    for start in range(0, of_new.shape[0], _ITEMS_AT_ONCE):
        cosines = of_new[start : start + _ITEMS_AT_ONCE] @ statistics.indexed.get(known_items_by_word)
        keep_largest(cosines, _TWINS)
        blocks.append(cosines.power(3))
    return csr_array(vstack(blocks)).astype(np.float32)


def title_twins(statistics: Statistics) -> csr_array:
    """Those of the indexed items, with a row for each known item."""
    if statistics.indexed is statistics:
        return _twins(statistics, statistics.content).T.tocsr()
    size = len(statistics.data.catalogue)
    return widened(statistics.indexed.get(title_twins), (size, size))


@by_item
def twins_of_added_items(statistics: Statistics, items: ItemContent) -> csr_array:
    if items is items.indexed:
        none: csr_array = csr_array((len(items.table), len(items.table))).astype(np.float32)
        return none
    return _twins(statistics, items)


def added_title_twins(statistics: Statistics) -> csr_array:
    """They are kept apart, since one more column in `title_twins` would move all its entries."""
    size = len(statistics.data.catalogue)
    return widened(statistics.get(twins_of_added_items).T.tocsr(), (size, size))


def _has_texts(data: Dataset, task: TaskSpec) -> bool:
    return bool((data.catalogue.texts != "").any()) and not task.starts_from_session


@feature("new item's twins in the history", _has_texts)
def twins_in_history(batch: FeatureBatch) -> Floats:
    """A sum and not a mean, since one twin says as much in a long history as in a short one."""
    statistics = batch.statistics
    kinds = (title_twins,) if statistics.indexed is statistics else (title_twins, added_title_twins)
    matrices = [twins for kind in kinds if len((twins := statistics.get(kind)).data)]
    if not matrices:
        return np.zeros((1, 1), np.float32)
    items = batch.histories.distinct()
    held = sparse_rows(items, len(batch.data.catalogue), np.ones(len(items.values), np.float32))
    return np.asarray(np.cbrt(sum(sums_at(held, twins, batch.candidates) for twins in matrices)))


FEATURES = [cold_start_score, distinctive_likeness, twins_in_history]
