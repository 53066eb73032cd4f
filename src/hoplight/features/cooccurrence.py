"""Features from which items people take together, and in what order."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array, diags_array, eye_array

from hoplight.data.arrays import Floats
from hoplight.data.blocks import blockwise, joined, selected
from hoplight.data.dataset import Dataset
from hoplight.data.events import Events
from hoplight.data.ragged import Ragged
from hoplight.data.tasks import TaskSpec
from hoplight.features.base import Condition, Feature, FeatureBatch, Statistics, always, item_feature
from hoplight.features.user import WINDOWS, Window, has_dates, has_sequences, history_weights
from hoplight.nn.decomposition import leading_axes
from hoplight.nn.matrices import dense_profile_dots, sums_at, thinned
from hoplight.nn.neighbours import nearest_columns, sequence_rules

RANK = 64
# An owner's pairs grow with the square of their history, and a crawler's would swamp everyone else's.
_LONGEST_HISTORY = 2000
_NEIGHBOURS = 200
_FEW_NEIGHBOURS = 50
_LATELY = 0.15
_SHRINK = 3.0
_FAINT = 0.03
_BASKET_HALF_LIFE = 4.0


def like_matrix(events: Events) -> csr_array:
    """Owners by items."""
    histories = events.histories
    recent = joined((block.ages < _LONGEST_HISTORY for block in histories.blocks()), len(histories.values))
    offsets = np.append(0, np.minimum(histories.lengths, _LONGEST_HISTORY).cumsum()).astype(np.int32)
    parts = selected(events.strengths, recent), selected(histories.values, recent, np.int32), offsets
    return csr_array(parts, shape=(len(histories), events.item_count))


def basket_matrix(events: Events, half_life: float = _BASKET_HALF_LIFE) -> csr_array:
    """Baskets by items. A pair counts for less in a large basket, and in an old one. `half_life` is in horizons."""
    every = events.baskets
    is_kept = ((block.lengths[block.rows] > 1) & (block.ages < _LONGEST_HISTORY) for block in every.blocks())
    baskets = every.filter(joined(is_kept, len(every.values)))

    def weights_of(block: Ragged) -> Floats:
        recency = np.exp2(-events.elapsed[block.values] / half_life)
        return np.asarray((recency / np.sqrt(block.lengths[block.rows])) ** 0.5)

    unscaled = joined(map(weights_of, baskets.blocks()), len(baskets.values))
    mean = unscaled.mean() if len(unscaled) else 1.0
    weights = blockwise(lambda some: (some / mean).astype(np.float32), unscaled)
    return csr_array((weights, events.items_of(baskets).values, baskets.offsets), (len(baskets), events.item_count))


def interaction_matrix(events: Events, task: TaskSpec) -> csr_array:
    """What linear models learn a task from."""
    return basket_matrix(events) if task.starts_from_basket else like_matrix(events)


def over_root_of_sums(matrix: csr_array) -> csr_array:
    """Each row divided by the root of its sum, so that the busiest count for less."""
    return csr_array(diags_array(np.maximum(matrix.sum(axis=1), 1) ** -0.5) @ matrix, dtype=np.float32)


def liked_together(statistics: Statistics) -> csr_array:
    return nearest_columns(like_matrix(statistics.data.events), _NEIGHBOURS, _SHRINK)


def closely_liked_together(statistics: Statistics) -> csr_array:
    """Cubed, so that one close tie outweighs many loose ones."""
    return csr_array(statistics.get(liked_together).power(3))


def near_at_all(statistics: Statistics) -> csr_array:
    """Whether each item is among the other's nearest, seen from the candidate's side."""
    return csr_array(thinned(statistics.get(liked_together), _FEW_NEIGHBOURS).sign().T.tocsr())


def _recent_like_matrix(events: Events) -> csr_array:
    """Owners by items, with each like weighted by how lately it came. Old ones are left out."""
    weights = np.exp2(-events.elapsed[events.likes.values]) * events.strongest_interest
    is_recent = (weights > _FAINT) & (events.histories.ages < _LONGEST_HISTORY)
    likes = events.histories.filter(is_recent)
    return csr_array((weights[is_recent], likes.values, likes.offsets), (len(likes), events.item_count), np.float32)


def lately_liked_by_likers(statistics: Statistics) -> csr_array:
    """What the people who have ever liked an item like now."""
    events = statistics.data.events
    return nearest_columns(
        over_root_of_sums(like_matrix(events)), _NEIGHBOURS, _SHRINK / 10, _recent_like_matrix(events)
    )


def bought_together(statistics: Statistics) -> csr_array:
    return nearest_columns(basket_matrix(statistics.data.events), _NEIGHBOURS, _SHRINK)


def lately_bought_together(statistics: Statistics) -> csr_array:
    return nearest_columns(basket_matrix(statistics.data.events, 1.0), _NEIGHBOURS, _SHRINK)


def _sequence_rows(statistics: Statistics) -> Ragged:
    events = statistics.data.events
    return events.session_rows() if statistics.task.starts_from_session else events.likes


def _following(statistics: Statistics, reach: int, half_life: float = np.inf) -> csr_array:
    events, rows = statistics.data.events, _sequence_rows(statistics)
    weights = blockwise(lambda ages: (0.5 ** (ages / half_life)).astype(np.float32), events.ages_of(rows.values))
    return sequence_rules(events.items_of(rows), events.item_count, reach, _NEIGHBOURS, weights)


def follows(statistics: Statistics) -> csr_array:
    return _following(statistics, 1)


def follows_soon(statistics: Statistics) -> csr_array:
    return _following(statistics, 10)


def follows_lately(statistics: Statistics) -> csr_array:
    return _following(statistics, 5, _LATELY)


def precedes(statistics: Statistics) -> csr_array:
    events = statistics.data.events
    sequences = events.items_of(_sequence_rows(statistics))
    backwards = Ragged(len(sequences.values) - sequences.offsets[::-1], blockwise(np.copy, sequences.values[::-1]))
    return sequence_rules(backwards, events.item_count, 5, _NEIGHBOURS)


def same_item(statistics: Statistics) -> csr_array:
    return csr_array(eye_array(len(statistics.data.catalogue), dtype=np.float32))


def _paired(data: Dataset) -> csr_array:
    first, second = data.pair_codes.T
    ends = np.append(first, second), np.append(second, first)
    return thinned(csr_array((np.ones(2 * len(first)), ends), shape=(len(data.catalogue),) * 2), _NEIGHBOURS)


def two_pairs_away(statistics: Statistics) -> csr_array:
    paired = _paired(statistics.data)
    return thinned(paired @ over_root_of_sums(paired), _FEW_NEIGHBOURS)


def three_pairs_away(statistics: Statistics) -> csr_array:
    return thinned(over_root_of_sums(_paired(statistics.data)) @ statistics.get(two_pairs_away), _NEIGHBOURS)


def liked_with_a_pair(statistics: Statistics) -> csr_array:
    near = thinned(statistics.get(liked_together), _FEW_NEIGHBOURS)
    return thinned(over_root_of_sums(_paired(statistics.data)) @ near, _NEIGHBOURS)


def paired_with_a_like(statistics: Statistics) -> csr_array:
    near = thinned(statistics.get(liked_together), _FEW_NEIGHBOURS)
    return thinned(csr_array(near @ over_root_of_sums(_paired(statistics.data)).T), _NEIGHBOURS)


def pair_counts(statistics: Statistics) -> Floats:
    data = statistics.data
    return np.log1p(np.bincount(data.pair_codes.ravel(), minlength=len(data.catalogue)), dtype=np.float32)


def spectral_vectors(statistics: Statistics) -> Floats:
    """The leading axes of the doubly normalised likes, which compare items by who liked them."""
    likes = like_matrix(statistics.data.events)
    by_item = diags_array(np.maximum(likes.sum(axis=0), 1) ** -0.5)
    return leading_axes(csr_array(over_root_of_sums(likes) @ by_item, dtype=np.float32), RANK)


def _summed(name: str, matrix: Callable[[Statistics], csr_array], window: Window, applies: Condition) -> Feature:
    """An item-to-item weight, summed over a window of the history."""

    def compute(batch: FeatureBatch) -> Floats:
        return sums_at(batch.shared(history_weights, window), batch.statistics.get(matrix), batch.candidates)

    def applies_in_window(data: Dataset, task: TaskSpec) -> bool:
        return applies(data, task) and WINDOWS[window](data, task)

    return Feature(f"{name} {window}", compute, applies_in_window, needs_cut=applies is has_dates)


def _spectral_similarity(window: Window) -> Feature:
    def compute(batch: FeatureBatch) -> Floats:
        weights = batch.shared(history_weights, window)
        return dense_profile_dots(weights, batch.statistics.get(spectral_vectors), batch.candidates)

    def applies(data: Dataset, task: TaskSpec) -> bool:
        return not task.starts_from_session and WINDOWS[window](data, task)

    return Feature(f"same audience as {window}", compute, applies)


def _is_feed(data: Dataset, task: TaskSpec) -> bool:
    return task.ranks_items and task.starts_from_user


def _asks_for_complements(data: Dataset, task: TaskSpec) -> bool:
    return task.starts_from_basket


def _closest(name: str, matrix: Callable[[Statistics], csr_array]) -> Feature:
    """The largest item-to-item weight from any item of a basket. A sum would drown one close partner."""

    def compute(batch: FeatureBatch) -> Floats:
        return batch.closest(lambda weights, candidates: sums_at(weights, batch.statistics.get(matrix), candidates))

    return Feature(f"{name} closest item", compute, _asks_for_complements)


def _has_pairs(data: Dataset, task: TaskSpec) -> bool:
    return task.starts_from_item and len(data.pairs) > 0


MATRICES: dict[str, tuple[Callable[[Statistics], csr_array], Condition]] = {
    "liked together with": (liked_together, always),
    "closely liked together with": (closely_liked_together, _is_feed),
    "near to": (near_at_all, _is_feed),
    "lately liked by those who liked": (lately_liked_by_likers, has_dates),
    "bought together with": (bought_together, _asks_for_complements),
    "lately bought together with": (lately_bought_together, _asks_for_complements),
    "follows": (follows, has_sequences),
    "follows soon after": (follows_soon, has_sequences),
    "lately follows": (follows_lately, has_sequences),
    "precedes": (precedes, has_sequences),
    "returns to": (same_item, lambda data, task: task.starts_from_session),
    "two pairs from": (two_pairs_away, _has_pairs),
    "three pairs from": (three_pairs_away, _has_pairs),
    "liked with a pair of": (liked_with_a_pair, _has_pairs),
    "paired with a like of": (paired_with_a_like, _has_pairs),
}
FEATURES = [
    item_feature("known pairs", pair_counts),
    *(_summed(name, matrix, window, applies) for name, (matrix, applies) in MATRICES.items() for window in WINDOWS),
    _closest("bought together with", bought_together),
    _closest("liked together with", liked_together),
    _spectral_similarity("history"),
    _spectral_similarity("recent items"),
]
