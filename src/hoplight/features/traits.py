"""How much more than usual an item is liked by people who share the asker's attributes."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from hoplight.data.arrays import Floats, Ints
from hoplight.data.kernels import as_ints, kernel
from hoplight.data.ragged import Ragged
from hoplight.features.base import FeatureBatch, Statistics, feature
from hoplight.nn.matrices import sparse_rows, sums_at

_PRIOR_LIKES = 4.0


def likes_by_trait(statistics: Statistics) -> csr_array:
    """Traits by items."""
    data = statistics.data
    traits, likes = data.owner_traits, data.events.histories
    holders = csr_array((np.ones(len(traits.values)), traits.values, traits.offsets), (len(traits), len(data.people)))
    liked = csr_array((np.ones(len(likes.values)), likes.values, likes.offsets), (len(likes), len(data.catalogue)))
    return csr_array(holders.T @ liked, dtype=np.float32)


def log_likes_by_trait(statistics: Statistics) -> csr_array:
    logs = statistics.get(likes_by_trait).copy()
    logs.data = np.log1p(logs.data / _PRIOR_LIKES)
    return logs


def trait_shares(statistics: Statistics) -> Floats:
    """Each trait's share of all likes, and a 0 for padding."""
    totals = np.append(statistics.get(likes_by_trait).sum(axis=1), 0)
    return np.asarray(totals / max(1, statistics.data.events.like_counts.sum()), np.float32)


def distinct_like_counts(statistics: Statistics) -> Floats:
    return np.unique(statistics.data.events.like_counts).astype(np.float32)


def like_count_codes(statistics: Statistics) -> Ints:
    return np.unique(statistics.data.events.like_counts, return_inverse=True)[1]


def trait_lifts(statistics: Statistics, traits: Ragged, candidates: Ints) -> Floats:
    """`Σ_t log((likes of c among t + prior) / (likes expected if t made no difference + prior))`."""
    everything = statistics.data.catalogue.everything
    if len(traits) > 1:
        # Many who ask have the same traits, and one pass over the items may then cost less than a pass for each.
        firsts: dict[tuple[int, ...], int] = {}
        alike = [firsts.setdefault(tuple(held), row) for row, held in enumerate(traits.padded().tolist())]
        offsets = statistics.get(log_likes_by_trait).indptr
        if len(firsts) * everything.size < (offsets[traits.values + 1] - offsets[traits.values]).sum():
            distinct = np.array(list(firsts.values()))
            lifts, rows = _lifts(statistics, traits.take(distinct), everything), distinct.searchsorted(alike)
            return lifts[rows] if candidates is everything else lifts.take(rows[:, None] * everything.size + candidates)
    return _lifts(statistics, traits, candidates)


def _lifts(statistics: Statistics, traits: Ragged, candidates: Ints) -> Floats:
    is_everything = candidates is statistics.data.catalogue.everything
    held = sparse_rows(traits, len(statistics.data.people), np.ones(len(traits.values), np.float32))
    lifts = sums_at(held, statistics.get(log_likes_by_trait), None if is_everything else candidates)
    # What is expected depends on an item only through its likes, and few different counts occur.
    counts, codes = statistics.get(distinct_like_counts), statistics.get(like_count_codes)
    all_shares = statistics.get(trait_shares)[traits.padded()].T
    if candidates.shape[1] < len(counts):
        return lifts - _expected(all_shares, counts[codes[candidates]])
    _subtract_at(
        lifts, _expected(all_shares, counts[None]), as_ints(codes[None] if is_everything else codes[candidates])
    )
    return lifts


def _expected(all_shares: Floats, counts: Floats) -> Floats:
    """From `traits × B` shares, and like counts that are shared (`1 × C`) or each query's own."""
    expected = np.zeros((all_shares.shape[1], counts.shape[1]), np.float32)
    for shares in all_shares:
        expected += np.log1p(shares[:, None] * (counts / _PRIOR_LIKES))
    return expected


@kernel
def _subtract_at(lifts: Floats, expected: Floats, codes: Ints) -> None:
    for row in range(len(lifts)):
        row_lifts, row_expected, row_codes = lifts[row], expected[row], codes[row % len(codes)]
        for at in range(len(row_lifts)):
            row_lifts[at] -= row_expected[np.uint64(row_codes[at])]


@feature("liked by similar people", lambda data, task: len(data.people) > 0 and not task.starts_from_item)
def trait_lift(batch: FeatureBatch) -> Floats:
    return trait_lifts(batch.statistics, batch.queries.traits, batch.candidates)


FEATURES = [replace(trait_lift, reads_items=False)]
