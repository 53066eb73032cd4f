"""Sparse matrices over items: building them, thinning them, and scoring candidates with them. No PyTorch."""

from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array, vstack

from hoplight.data.arrays import Floats, Ints
from hoplight.data.kernels import as_ints, kernel
from hoplight.data.ragged import Ragged

_BLOCK_PRODUCTS = 4_000_000


def averages(groups: Ragged, width: int, weights: Floats | None = None) -> csr_array:
    """The matrix that takes each group's mean, or its weighted mean."""
    weights, rows = np.ones(len(groups.values)) if weights is None else weights, groups.rows
    shares = (weights / np.bincount(rows, weights)[rows]).astype(np.float32)
    return csr_array((shares, groups.values.copy(), groups.offsets.copy()), shape=(len(groups), width))


def dense_profile_dots(weights: csr_array, vectors: Floats, candidates: Ints) -> Floats:
    """`(weights @ vectors) · vectors[c]`, shaped as a model's scores are."""
    profiles = weights @ vectors
    if len(candidates) == 1:
        return np.asarray(profiles @ vectors[candidates[0]].T)
    return np.stack([vectors[own] @ profile for profile, own in zip(profiles, candidates, strict=True)])


def profile_dots(weights: csr_array, vectors: csr_array, candidates: Ints) -> Floats:
    """The same for sparse vectors."""
    dots = np.zeros((weights.shape[0], candidates.shape[1]), np.float32)
    if vectors.nnz:
        profiles = csr_array(weights @ vectors)
        wanted, held = ((as_ints(matrix.indptr), as_ints(matrix.indices)) for matrix in (profiles, vectors))
        strengths, scratch = profiles.data.astype(np.float32), np.zeros(vectors.shape[1], np.float32)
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
        own = candidates[row % len(candidates)]
        for column in range(len(own)):
            total = np.float32(0)
            for at in range(offsets[own[column]], offsets[own[column] + 1]):
                total += values[at] * profile[features[at]]
            dots[row, column] = total
        for at in range(starts[row], starts[row + 1]):
            profile[wanted[at]] = 0


def nearest_columns(likes: csr_array, most: int, shrink: float) -> csr_array:
    by_item = likes.T.tocsr()
    norms = np.sqrt((by_item * by_item).sum(axis=1))
    # Blocks of about equal work keep the full item-by-item matrix from ever existing.
    work = np.minimum(by_item.sign() @ np.diff(likes.indptr), likes.shape[1]).cumsum()
    blocks = []
    for start, end in pairwise([0, *np.flatnonzero(np.diff(work // _BLOCK_PRODUCTS)) + 1, len(work)]):
        counts = by_item[start:end] @ likes
        items = Ragged(counts.indptr, counts.indices).rows + start
        counts.data *= (items != counts.indices) / (norms[items] * norms[counts.indices] + shrink)
        keep_largest(counts, most)
        blocks.append(counts.copy())
    return csr_array(vstack(blocks))


def keep_largest(matrix: csr_array, most: int) -> None:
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


def sequence_rules(sequences: Ragged, size: int, reach: int, weights: Floats | None = None) -> csr_array:
    """Items by items.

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
