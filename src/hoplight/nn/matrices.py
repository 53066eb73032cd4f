"""Sparse matrices over items: building them, thinning them, and scoring candidates with them. No PyTorch."""

from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy.sparse import csr_array

from hoplight.data.appending import padded
from hoplight.data.arrays import Floats, Ints
from hoplight.data.kernels import as_ints, float_kernel, kernel
from hoplight.data.ragged import Ragged, stable_order
from hoplight.nn.scratch import borrowed_zeros

Parts: TypeAlias = tuple[Ints, Ints, Floats]
"""A sparse matrix's offsets, columns and values."""

_FEW_ROWS = 64
_ZEROS_PER_ENTRY = 8
_ENTRIES_IN_A_LINE = 16
# Reading one cell of a row costs about as much as this many in a pass over the whole row.
_CELLS_PER_LOOKUP = 24
# Looking up one candidate, and sorting one weight, cost about as much as this many steps of one query's walk.
_STEPS_PER_LOOKUP = 2
_STEPS_TO_SORT = 20
_LEAST_SHARING_QUERIES = 8


class Sparse(NamedTuple):
    """The arrays of a `csr_array`, without its checks, which take longer than one query's product."""

    data: Floats
    indices: Ints
    indptr: Ints


def sparse_rows(groups: Ragged, width: int, values: Floats) -> csr_array:
    """The matrix with each group's values in its columns. It has indices of its own, which SciPy may sort in place."""
    columns = groups.values.astype(np.int64)
    offsets = groups.offsets.astype(np.int64)
    height = len(offsets) - 1
    if height > _FEW_ROWS:
        return csr_array((values, columns, offsets), shape=(height, width))
    # SciPy's checks take longer than all the arithmetic on one query.
    matrix = object.__new__(csr_array)
    vars(matrix).update(_blank_attributes(height, width), data=values, indices=columns, indptr=offsets)
    return matrix


@lru_cache(256)
def _blank_attributes(height: int, width: int) -> dict[str, Any]:
    return vars(csr_array((height, width)).astype(np.float32))


def averages(groups: Ragged, width: int, weights: Floats | None = None) -> csr_array:
    """The matrix that takes each group's mean, or its weighted mean."""
    if weights is None:
        return decayed_averages(groups, width, 1.0)
    rows = groups.rows
    return sparse_rows(groups, width, (weights / np.bincount(rows, weights)[rows]).astype(np.float32))


def decayed_averages(groups: Ragged, width: int, decay: float) -> csr_array:
    """The same, with each value weighing `decay` times as much as the one after it."""
    shares = np.empty(len(groups.values), np.float32)
    decayed_shares(groups.offsets, decay, shares)
    return sparse_rows(groups, width, shares)


@kernel
def decayed_shares(offsets: Ints, decay: float, shares: Floats) -> None:
    for row in range(len(offsets) - 1):
        total = 0.0
        for _ in range(offsets[row], offsets[row + 1]):
            total = decay * total + 1
        weight = 1.0
        for at in range(offsets[row + 1] - 1, offsets[row] - 1, -1):
            shares[at] = weight / total
            weight *= decay


def parts_of(matrix: csr_array) -> Parts:
    """In the one layout that the kernels are compiled for."""
    columns = matrix.indices.astype(np.int32, copy=False)
    return as_ints(matrix.indptr), columns, matrix.data.astype(np.float32, copy=False)


def weighted_rows(weights: csr_array | Sparse, table: Floats, rows: Ints | None = None) -> Floats:
    """`weights @ table`. With `rows`, each column of `weights` has its row of the table there, or -1 for none."""
    sources = weights.indices if rows is None else rows[weights.indices]
    sums = _zero_rows(len(weights.indptr) - 1, table.shape[1], table.dtype)
    _weighted_rows(as_ints(weights.indptr), as_ints(sources), weights.data.astype(np.float32, copy=False), table, sums)
    return sums


def _zero_rows(height: int, width: int, dtype: np.dtype[Any]) -> Floats:
    """A large result starts on a cache line, so that the next product fetches fewer lines for each of its rows."""
    if height <= _FEW_ROWS:
        return np.zeros((height, width), dtype)
    spacious = np.zeros(height * width + _ENTRIES_IN_A_LINE, dtype)
    start = -(spacious.ctypes.data // dtype.itemsize) % _ENTRIES_IN_A_LINE
    return spacious[start : start + height * width].reshape(height, width)


@float_kernel
def _weighted_rows(starts: Ints, sources: Ints, weights: Floats, table: Floats, sums: Floats) -> None:
    """Four rows at a time, so that their reads from memory overlap. A slice for each would cost as much as its sum."""
    for row in range(len(sums)):
        place, end = starts[row], starts[row + 1]
        while place < end:
            if place + 4 <= end:
                a, b, c, d = sources[place], sources[place + 1], sources[place + 2], sources[place + 3]
                of_a, of_b, of_c, of_d = weights[place], weights[place + 1], weights[place + 2], weights[place + 3]
                if min(a, b, c, d) >= 0:
                    for at in range(sums.shape[1]):
                        total = of_a * table[a, at] + of_b * table[b, at] + of_c * table[c, at] + of_d * table[d, at]
                        sums[row, at] += total
                    place += 4
                    continue
            source, weight = sources[place], weights[place]
            if source >= 0:
                for at in range(sums.shape[1]):
                    sums[row, at] += weight * table[source, at]
            place += 1


def dense_sums_at(weights: csr_array, table: Floats, places: Ints, candidates: Ints) -> Floats:
    """`weights @ table` at the candidates, shaped as a model's scores are.

    `places` has each item's row and column of the table, or -1 for none.
    """
    columns = places[candidates]
    if _CELLS_PER_LOOKUP * columns.shape[1] < table.shape[1]:
        starts, sources, values = parts_of(weights)
        sums = np.zeros((weights.shape[0], columns.shape[1]), np.float32)
        _weighted_cells(starts, places[sources], values, table, as_ints(np.maximum(columns, 0)), sums)
    else:
        whole = weighted_rows(weights, table, places)
        sums = whole.take(columns[0], axis=1) if len(columns) == 1 else np.take_along_axis(whole, columns, axis=1)
    np.copyto(sums, 0, where=columns < 0)
    return sums


@float_kernel
def _weighted_cells(starts: Ints, sources: Ints, weights: Floats, table: Floats, columns: Ints, sums: Floats) -> None:
    for row in range(len(sums)):
        totals = sums[row]
        wanted = columns[row % len(columns)]
        for place in range(starts[row], starts[row + 1]):
            if sources[place] >= 0:
                weight = weights[place]
                source = table[sources[place]]
                for at in range(len(totals)):
                    totals[at] += weight * source[np.uint64(wanted[at])]


def dense_profile_dots(weights: csr_array, vectors: Floats, candidates: Ints | None) -> Floats:
    """`(weights @ vectors) · vectors[c]`, shaped as a model's scores are. None stands for every item."""
    profiles = weighted_rows(weights, vectors)
    if candidates is None:
        return np.asarray(profiles @ vectors.T)
    if len(candidates) == 1:
        return np.asarray(profiles @ vectors[candidates[0]].T)
    return own_dots(profiles, vectors, candidates)


def own_dots(profiles: Floats, vectors: Floats, candidates: Ints) -> Floats:
    """Each profile's products with its own row of candidates."""
    dots = np.empty(candidates.shape, profiles.dtype)
    _own_dots(profiles, vectors, as_ints(candidates), dots)
    return dots


@float_kernel
def _own_dots(profiles: Floats, vectors: Floats, candidates: Ints, dots: Floats) -> None:
    for row in range(len(dots)):
        profile = profiles[row]
        for column in range(dots.shape[1]):
            vector = vectors[candidates[row, column]]
            total = np.float32(0)
            for at in range(len(profile)):
                total += profile[at] * vector[at]
            dots[row, column] = total


def profile_dots(weights: csr_array, vectors: csr_array, candidates: Ints) -> Floats:
    """The same for sparse vectors."""
    dots = np.zeros((weights.shape[0], candidates.shape[1]), np.float32)
    if len(vectors.data):
        rows = vectors.indptr, vectors.indices, vectors.data
        _profile_dots(parts_of(weights), rows, as_ints(candidates), borrowed_zeros(vectors.shape[1], np.float32), dots)
    return dots


@kernel
def add_row(weights: Parts, row: int, matrix: Parts, totals: Floats, met: Ints | None) -> int:
    """Adds one row of `weights @ matrix` to `totals`. Lists in `met` the columns that were 0, and counts those."""
    starts, sources, factors = weights
    offsets, columns, values = matrix
    count = 0
    for at in range(starts[row], starts[row + 1]):
        factor = factors[at]
        # numba checks a signed index for being negative.
        for entry in range(np.uint64(offsets[sources[at]]), np.uint64(offsets[sources[at] + 1])):
            column = np.uint64(columns[entry])
            product = factor * values[entry]
            if met is not None:
                # Written without a branch, which would be mispredicted half of the time.
                met[np.uint64(count)] = column
                count += (totals[column] == 0) & (product > 0)
            totals[column] += product
    return count


@kernel
def _clear_row(weights: Parts, row: int, matrix: Parts, totals: Floats) -> None:
    """Undoes `add_row` on zeros, by the cheaper way."""
    starts, sources, _ = weights
    offsets, columns, _ = matrix
    added = sources[starts[row] : starts[row + 1]]
    count = 0
    for source in added:
        count += offsets[source + 1] - offsets[source]
    if count * _ZEROS_PER_ENTRY > len(totals):
        totals[:] = 0
        return
    for source in added:
        for entry in range(offsets[source], offsets[source + 1]):
            totals[columns[entry]] = 0


@kernel
def _profile_dots(weights: Parts, vectors: Parts, candidates: Ints, profile: Floats, dots: Floats) -> None:
    offsets, features, values = vectors
    for row in range(len(dots)):
        add_row(weights, row, vectors, profile, None)
        items = candidates[row % len(candidates)]
        for column in range(len(items)):
            total = np.float32(0)
            for at in range(np.uint64(offsets[items[column]]), np.uint64(offsets[items[column] + 1])):
                total += values[at] * profile[np.uint64(features[at])]
            dots[row, column] = total
        _clear_row(weights, row, vectors, profile)


def keep_largest(matrix: csr_array, most: int) -> None:
    """Drops all but the `most` largest entries of each row, in place."""
    for row in np.flatnonzero(np.diff(matrix.indptr) > most):
        values = matrix.data[matrix.indptr[row] : matrix.indptr[row + 1]]
        values[np.argpartition(values, -most)[:-most]] = 0
    matrix.eliminate_zeros()


def thinned(matrix: csr_array, most: int) -> csr_array:
    """A copy in float32, with only the `most` largest entries of each row."""
    thin: csr_array = matrix.astype(np.float32, copy=True)
    keep_largest(thin, most)
    return thin


def sums_at(weights: csr_array, matrix: csr_array, candidates: Ints | None) -> Floats:
    """`weights @ matrix` at the candidates' columns, shaped as a model's scores are. None stands for every column."""
    rows = matrix.indptr, matrix.indices, matrix.data
    if candidates is None:
        sums = np.zeros((weights.shape[0], matrix.shape[1]), np.float32)
        _all_sums(parts_of(weights), rows, sums)
        return sums
    sums = np.zeros((weights.shape[0], candidates.shape[1]), np.float32)
    zeros = borrowed_zeros(matrix.shape[1], np.float32)
    entries_in_a_row = len(matrix.data) / max(1, matrix.shape[0])
    if len(sums) >= _LEAST_SHARING_QUERIES and _STEPS_PER_LOOKUP * sums.shape[1] + _STEPS_TO_SORT < entries_in_a_row:
        _sums_by_source(parts_of(weights), stable_order(weights.indices), rows, as_ints(candidates), zeros, sums)
    else:
        _sums_at(parts_of(weights), rows, as_ints(candidates), zeros, sums)
    return sums


@kernel
def _all_sums(weights: Parts, matrix: Parts, sums: Floats) -> None:
    for row in range(len(sums)):
        add_row(weights, row, matrix, sums[row], None)


@kernel
def _sums_at(weights: Parts, matrix: Parts, candidates: Ints, totals: Floats, sums: Floats) -> float:
    """What it returns only keeps the compiler from dropping `_fetch_row`."""
    fetched = 0.0
    for row in range(len(sums)):
        fetched += _fetch_row(weights, row, matrix)
        add_row(weights, row, matrix, totals, None)
        wanted = candidates[row % len(candidates)]
        for at in range(len(wanted)):
            sums[row, at] = totals[wanted[at]]
        _clear_row(weights, row, matrix, totals)
    return fetched


@kernel
def _fetch_row(weights: Parts, row: int, matrix: Parts) -> float:
    """Reads one entry of each cache line that `add_row` needs. These reads overlap, and its own would wait in turn."""
    starts, sources, _ = weights
    offsets, columns, values = matrix
    total = np.float32(0)
    for source in sources[starts[row] : starts[row + 1]]:
        for entry in range(np.uint64(offsets[source]), np.uint64(offsets[source + 1]), np.uint64(_ENTRIES_IN_A_LINE)):
            total += values[entry] * np.float32(columns[entry])
    return float(total)


@kernel
def _sums_by_source(weights: Parts, order: Ints, matrix: Parts, candidates: Ints, spread: Floats, sums: Floats) -> None:
    """Each row of the matrix is spread out once, and every query that weighs it looks its few candidates up there."""
    starts, sources, factors = weights
    offsets, columns, values = matrix
    queries = np.empty(len(sources), np.int64)
    for query in range(len(sums)):
        for at in range(starts[query], starts[query + 1]):
            queries[at] = query
    place = 0
    while place < len(order):
        source = sources[order[place]]
        entries = range(np.uint64(offsets[source]), np.uint64(offsets[source + 1]))
        for entry in entries:
            spread[np.uint64(columns[entry])] += values[entry]
        while place < len(order) and sources[order[place]] == source:
            query, factor = queries[order[place]], factors[order[place]]
            row = query if len(candidates) > 1 else 0
            for at in range(sums.shape[1]):
                sums[query, at] += factor * spread[candidates[row, at]]
            place += 1
        for entry in entries:
            spread[np.uint64(columns[entry])] = 0


@kernel
def add_to_rows(rows: Floats, factor: np.float32, values: Floats) -> None:
    """`rows += factor · values`, in one pass and with no copy."""
    for number in range(len(rows)):
        row = rows[number]
        for at in range(len(row)):
            row[at] += factor * values[at]


def widened(matrix: csr_array, shape: tuple[int, int]) -> csr_array:
    """With empty rows and columns added. It shares its entries with `matrix`."""
    offsets = padded(matrix.indptr, shape[0] + 1, matrix.indptr[-1])
    return csr_array((matrix.data, matrix.indices, offsets), shape=shape)
