"""Sparse matrices over items: building them, thinning them, and scoring candidates with them. No PyTorch."""

import numpy as np
from scipy.sparse import csr_array

from hoplight.data.arrays import Floats, Ints
from hoplight.data.kernels import as_ints, float_kernel, kernel
from hoplight.data.ragged import Ragged

_TILE_QUERIES = 32
# Taking a tile of queries over an entry costs about as much as this many steps of one query's walk.
_STEPS_PER_TILE_ENTRY = 4


def averages(groups: Ragged, width: int, weights: Floats | None = None) -> csr_array:
    """The matrix that takes each group's mean, or its weighted mean."""
    weights = np.ones(len(groups.values)) if weights is None else weights
    rows = groups.rows
    shares = (weights / np.bincount(rows, weights)[rows]).astype(np.float32)
    return csr_array((shares, groups.values.copy(), groups.offsets.copy()), shape=(len(groups), width))


def dense_profile_dots(weights: csr_array, vectors: Floats, candidates: Ints | None) -> Floats:
    """`(weights @ vectors) · vectors[c]`, shaped as a model's scores are. None stands for every item."""
    sources, columns = np.unique(weights.indices, return_inverse=True)
    # SciPy would copy the whole of a table that is not contiguous.
    profiles = csr_array((weights.data, columns, weights.indptr), (weights.shape[0], len(sources))) @ vectors[sources]
    if candidates is None:
        return np.asarray(profiles @ vectors.T)
    if len(candidates) == 1:
        return np.asarray(profiles @ vectors[candidates[0]].T)
    return np.stack([vectors[items] @ profile for profile, items in zip(profiles, candidates, strict=True)])


def profile_dots(weights: csr_array, vectors: csr_array, candidates: Ints) -> Floats:
    """The same for sparse vectors."""
    dots = np.zeros((weights.shape[0], candidates.shape[1]), np.float32)
    if vectors.nnz:
        profiles = csr_array(weights @ vectors)
        wanted, held = ((as_ints(matrix.indptr), as_ints(matrix.indices)) for matrix in (profiles, vectors))
        strengths = profiles.data.astype(np.float32)
        scratch = np.zeros(vectors.shape[1], np.float32)
        _profile_dots(*wanted, *held, as_ints(candidates), strengths, vectors.data, scratch, dots)
    return dots


@kernel
def _profile_dots(
    starts: Ints, wanted: Ints, offsets: Ints, features: Ints, candidates: Ints,
    strengths: Floats, values: Floats, profile: Floats, dots: Floats,
) -> None:  # fmt: skip
    for row in range(len(dots)):
        for at in range(starts[row], starts[row + 1]):
            profile[wanted[at]] = strengths[at]
        items = candidates[row % len(candidates)]
        for column in range(len(items)):
            total = np.float32(0)
            for at in range(offsets[items[column]], offsets[items[column] + 1]):
                total += values[at] * profile[features[at]]
            dots[row, column] = total
        for at in range(starts[row], starts[row + 1]):
            profile[wanted[at]] = 0


def keep_largest(matrix: csr_array, most: int) -> None:
    """Drops all but the `most` largest entries of each row, in place."""
    for row in np.flatnonzero(np.diff(matrix.indptr) > most):
        values = matrix.data[matrix.indptr[row] : matrix.indptr[row + 1]]
        values[np.argpartition(values, -most)[:-most]] = 0
    matrix.eliminate_zeros()


def sums_at(weights: csr_array, matrix: csr_array, candidates: Ints) -> Floats:
    """`weights @ matrix` at the candidates' columns, shaped as a model's scores are."""
    sums = np.empty((weights.shape[0], candidates.shape[1]), np.float32)
    parts = (weights.indptr.astype(np.int64), weights.indices.astype(np.int64), weights.data.astype(np.float32))
    rows = matrix.indptr, matrix.indices, matrix.data
    _sums_at(*parts, *rows, as_ints(candidates), np.zeros(matrix.shape[1], np.float32), sums)
    return sums


@kernel
def _sums_at(
    starts: Ints, sources: Ints, weights: Floats, offsets: Ints, columns: Ints, values: Floats,
    candidates: Ints, totals: Floats, sums: Floats,
) -> None:  # fmt: skip
    for row in range(len(sums)):
        for at in range(starts[row], starts[row + 1]):
            for entry in range(offsets[sources[at]], offsets[sources[at] + 1]):
                totals[columns[entry]] += weights[at] * values[entry]
        wanted = candidates[row % len(candidates)]
        for at in range(len(wanted)):
            sums[row, at] = totals[wanted[at]]
        for at in range(starts[row], starts[row + 1]):
            for entry in range(offsets[sources[at]], offsets[sources[at] + 1]):
                totals[columns[entry]] = 0


class GramMatrix:
    """`XᵀX` for a sparse `X` (owners by items), applied by two sparse products and never formed."""

    def __init__(self, matrix: csr_array) -> None:
        self._by_owner = matrix
        self._by_item = matrix.T.tocsr()
        self._item_sizes = np.diff(self._by_item.indptr)
        self._walk_steps = self._by_item.sign() @ np.diff(matrix.indptr).astype(np.float32)

    def sums_at(self, weights: csr_array, candidates: Ints) -> Floats:
        """`weights @ XᵀX` at the candidates' columns, shaped as a model's scores are, by the cheapest route."""
        query_count = weights.shape[0]
        entries = self._item_sizes[candidates].sum()
        steps_from_sources = self._walk_steps[weights.indices].sum()
        steps_from_candidates = entries * (query_count // len(candidates))
        steps_in_tiles = entries * _STEPS_PER_TILE_ENTRY * -(-query_count // _TILE_QUERIES)
        if len(candidates) == 1 and steps_in_tiles < min(steps_from_sources, steps_from_candidates):
            return self._in_tiles(weights, candidates[0])
        if steps_from_candidates < steps_from_sources:
            return profile_dots(weights, self._by_item, candidates)
        return sums_at(csr_array(weights @ self._by_item), self._by_owner, candidates)

    def _in_tiles(self, weights: csr_array, candidates: Ints) -> Floats:
        sums = np.empty((weights.shape[0], len(candidates)), np.float32)
        queries = as_ints(weights.indptr), as_ints(weights.indices), weights.data.astype(np.float32)
        by_item = self._by_item.indptr, self._by_item.indices, self._by_item.data
        profiles = np.empty((self._by_owner.shape[0], _TILE_QUERIES), np.float32)
        _tile_dots(*queries, *by_item, as_ints(candidates), profiles, sums)
        return sums


@float_kernel
def _tile_dots(
    starts: Ints, sources: Ints, weights: Floats, offsets: Ints, owners: Ints, values: Floats,
    candidates: Ints, profiles: Floats, sums: Floats,
) -> None:  # fmt: skip
    """A tile of queries shares each read of the matrix, and its lanes run on vector instructions."""
    totals = np.empty((_TILE_QUERIES, profiles.shape[1]), np.float32)
    for first in range(0, len(sums), _TILE_QUERIES):
        lanes = min(_TILE_QUERIES, len(sums) - first)
        profiles[:] = 0
        for lane in range(lanes):
            for at in range(starts[first + lane], starts[first + lane + 1]):
                for entry in range(offsets[sources[at]], offsets[sources[at] + 1]):
                    profiles[owners[entry], lane] += weights[at] * values[entry]
        # Candidates go in blocks too, so that each query's scores are written side by side.
        for start in range(0, len(candidates), len(totals)):
            block = candidates[start : start + len(totals)]
            totals[:] = 0
            for column in range(len(block)):
                for entry in range(offsets[block[column]], offsets[block[column] + 1]):
                    owner = np.uint64(owners[entry])
                    value = values[entry]
                    for lane in range(profiles.shape[1]):
                        totals[column, lane] += value * profiles[owner, lane]
            for lane in range(lanes):
                for column in range(len(block)):
                    sums[first + lane, start + column] = totals[column, lane]


def sequence_rules(sequences: Ragged, size: int, reach: int, weights: Floats | None = None) -> csr_array:
    """Items by items: the sum of `1 / distance` over the times that one followed the other within `reach`.

    `weights` lies beside the sequences' values. A row's total is damped, so that rare rules say less.
    """
    rules: csr_array = csr_array((size, size)).astype(np.float32)
    ages = sequences.ages
    for distance in range(1, reach + 1):
        places = np.flatnonzero(ages >= distance)
        strengths = (np.ones(len(places)) if weights is None else weights[places]) / distance
        steps = sequences.values[places], sequences.values[places + distance]
        rules = rules + csr_array((strengths.astype(np.float32), steps), shape=(size, size))
    rules.data /= np.repeat(rules.sum(axis=1) + 1, np.diff(rules.indptr))
    return rules
