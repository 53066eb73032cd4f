"""The pairs that MultiSage learns from."""

import numpy as np

from hoplight.data.arrays import Bools, Floats, Ints
from hoplight.data.dataset import Dataset
from hoplight.data.graph import Edges
from hoplight.training.examples import REPLAY
from hoplight.training.samplers import with_replay

_PAIRS_PER_ITEM = 4
_LEAST_PAIRS = 20_000
_REACH = 3
_MOST_UNSEEN = 2000
_TRENDING_SHARE = 0.1


def draw_pairs(data: Dataset, fresh: Bools | None, fresh_pairs: Bools | None, rng: np.random.Generator) -> Ints:
    """One epoch, `P × 2`: the known pairs, or else items that one owner liked, close together if there is an order."""
    if len(data.pairs):
        pairs = data.pair_codes
        pairs = pairs[rng.permutation(len(pairs)) if fresh_pairs is None else with_replay(fresh_pairs, REPLAY, rng)]
        return np.asarray(rng.permuted(pairs[pairs[:, 0] != pairs[:, 1]], axis=1))
    likes = data.events.histories
    owners = likes.rows
    if fresh is None:
        places = rng.permutation(len(owners))
    else:
        places = with_replay(fresh[data.events.likes.values], REPLAY, rng)
    has_partner = likes.lengths[owners[places]] > 1
    places = places[has_partner][: max(_LEAST_PAIRS, _PAIRS_PER_ITEM * len(data.catalogue))]
    starts = likes.offsets[owners[places]]
    ends = likes.offsets[owners[places] + 1]
    if data.events.ordered:
        starts = np.maximum(starts, places - _REACH)
        ends = np.minimum(ends, places + _REACH + 1)
    partners = rng.integers(starts, ends - 1)
    partners[partners >= places] += 1
    return np.take(likes.values, np.column_stack([places, partners]))


def log_counts(data: Dataset) -> dict[str, Floats]:
    """How often each item is in a pair: at all, and lately. Known pairs, and some logs, do not say what is late."""
    events = data.events
    count = len(data.catalogue)
    overall = np.bincount(data.pair_codes.ravel(), minlength=count) if len(data.pairs) else events.like_counts
    latest = np.zeros(0, np.int64)
    if events.policy.timing.is_shared and not len(data.pairs):
        latest = events.histories.values[events.likes.values >= (1 - _TRENDING_SHARE) * len(events)]
    return {"popularity": np.log1p(overall), "trend": np.log1p(np.bincount(latest, minlength=count))}


def unseen_pairs(data: Dataset, fresh: Bools, fresh_pairs: Bools, item_count: int, rng: np.random.Generator) -> Ints:
    """A sample of the new pairs both ways round, or else of successive new likes. Only `item_count` items are known."""
    if len(data.pairs):
        pairs = np.vstack([data.pair_codes[fresh_pairs], data.pair_codes[fresh_pairs, ::-1]])
    else:
        likes = data.events.histories.filter(fresh[data.events.likes.values])
        places = np.flatnonzero(likes.ages > 0)
        pairs = likes.values[np.column_stack([places, places + 1])]
    pairs = pairs[pairs.max(axis=1) < item_count]
    return np.asarray(pairs[rng.permutation(len(pairs))[:_MOST_UNSEEN]], np.int64)


def shared_contexts(edges: Edges, pairs: Ints, rng: np.random.Generator, least_degree: int = 0) -> Ints:
    """For each pair, a random node that both items are linked to, or -1."""
    first, second = (edges.neighbours.take(side) for side in pairs.T)
    shared = first.filter(first.among(second) & (edges.degrees[first.values] >= least_degree))
    chosen = shared.offsets[:-1] + (rng.random(len(pairs)) * shared.lengths).astype(np.int64)
    return np.where(shared.lengths > 0, np.append(shared.values, -1)[chosen], -1)
