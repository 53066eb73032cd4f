"""The largest entries in each row of a sparse product, without ever forming the whole of it."""

import numpy as np
from scipy.sparse import csr_array

from hoplight import scratch
from hoplight.data.arrays import Floats, Ints
from hoplight.data.blocks import blockwise, joined, sums_by_key
from hoplight.data.kernels import as_ints, kernel
from hoplight.data.ragged import Ragged
from hoplight.nn.matrices import Parts, add_row, parts_of
from hoplight.nn.scratch import borrowed_zeros


def nearest_columns(likes: csr_array, most: int, shrink: float, others: csr_array | None = None) -> csr_array:
    """Row `j` has the `most` largest of `x_j · y_c / (‖x_j‖ ‖y_c‖ + shrink)`, for `c ≠ j`.

    `x` are the columns of `likes`, and `y` those of `others`, which are by default the same.
    """
    others = likes if others is None else others
    norms = _norms(likes), _norms(others)
    by_item, reach = _transposed(likes, others)
    found = _room_for(np.minimum(reach, most))
    _nearest(by_item, parts_of(others), *norms, most, float(shrink), found)
    return _square(found)


def sequence_rules(sequences: Ragged, size: int, reach: int, most: int, weights: Floats | None = None) -> csr_array:
    """Items by items: each row's `most` largest sums of `1 / distance`, over the times that one followed the other.

    `weights` lies beside the sequences' values. A row's total is damped, so that rare rules say less.
    """
    places = Ragged.places_by_key(sequences.values, size)
    in_reach = (np.minimum(block.ages, reach).astype(np.min_scalar_type(reach)) for block in sequences.blocks())
    followers = joined(in_reach, len(sequences.values))
    strengths = None if weights is None else weights.astype(np.float32, copy=False)
    found = _room_for(np.minimum(sums_by_key(sequences.values, followers, size), most))
    _rules(places.offsets, places.values, as_ints(sequences.values), followers, strengths, most, found)
    return _square(found)


def best_columns(weights: csr_array, matrix: csr_array, most: int, bonuses: Floats, factor: float) -> Ragged:
    """Of each row's entries in `weights @ matrix`, the `most` largest with `factor · bonuses` added, and their ties."""
    rows = matrix.indptr, matrix.indices, matrix.data
    totals = borrowed_zeros(len(bonuses), np.float32)
    return Ragged(*_best(parts_of(weights), rows, most, bonuses, float(factor), totals))


def transposed(matrix: csr_array) -> csr_array:
    """`matrix.T.tocsr()`, in `scratch` files if it is large."""
    (offsets, rows, values), _ = _transposed(matrix, matrix)
    return csr_array((values, blockwise(as_ints, rows), offsets), shape=matrix.shape[::-1])


def _transposed(matrix: csr_array, others: csr_array) -> tuple[Parts, Floats]:
    counts = sums_by_key(matrix.indices, np.broadcast_to(1, matrix.nnz), matrix.shape[1])
    parts, reach = _room_for(counts), np.zeros(len(counts))
    parts[0][2:] = counts[:-1].cumsum()
    _transpose(parts_of(matrix), as_ints(others.indptr), parts, reach)
    return parts, reach


def _norms(matrix: csr_array) -> Floats:
    return np.sqrt(sums_by_key(matrix.indices, blockwise(np.square, matrix.data), matrix.shape[1])).astype(np.float32)


def _room_for(lengths: Floats) -> Parts:
    room = int(lengths.astype(np.int64).sum())
    return np.zeros(len(lengths) + 1, np.int64), scratch.empty(room, np.int32), scratch.empty(room, np.float32)


def _square(found: Parts) -> csr_array:
    offsets, columns, values = found
    size, count = len(offsets) - 1, offsets[-1]
    # SciPy would widen the columns to match the offsets.
    offsets = offsets.astype(np.int32) if count < 2**31 else offsets
    return csr_array((values[:count], columns[:count], offsets), shape=(size, size))


@kernel
def _transpose(matrix: Parts, other_offsets: Ints, transposed: Parts, reach: Floats) -> None:
    """SciPy would put the result in memory. Its offsets come in one place too late, and move up as it fills.

    `reach` sums, for each column, the lengths of its rows in another matrix.
    """
    offsets, columns, values = matrix
    ends, rows, moved = transposed
    for row in range(len(offsets) - 1):
        length = other_offsets[row + 1] - other_offsets[row]
        for at in range(offsets[row], offsets[row + 1]):
            column = columns[at]
            rows[ends[column + 1]] = row
            moved[ends[column + 1]] = values[at]
            ends[column + 1] += 1
            reach[column] += length


@kernel
def _least_of_best(values: Floats, most: int) -> float:
    return float(np.partition(values, len(values) - most)[len(values) - most]) if len(values) > most else 0.0


@kernel
def _keep(row: int, met: Ints, strengths: Floats, most: int, found: Parts) -> None:
    """Writes a row's `most` strongest entries. Of ties, those that were met first."""
    offsets, columns, values = found
    end = offsets[row]
    least = _least_of_best(strengths, most)
    ties_left = most - (strengths > least).sum()
    for place in range(len(strengths)):
        is_tie = strengths[place] == least and least > 0 and ties_left > 0
        if strengths[place] > least or is_tie:
            ties_left -= is_tie
            columns[end] = met[place]
            values[end] = strengths[place]
            end += 1
    offsets[row + 1] = end


@kernel
def _nearest(
    by_item: Parts, by_owner: Parts, norms: Floats, other_norms: Floats, most: int, shrink: float, found: Parts
) -> None:
    totals = np.zeros(len(norms), np.float32)
    met = np.empty(len(norms) + 1, np.int32)
    cosines = np.empty(len(norms), np.float32)
    for item in range(len(norms)):
        count = add_row(by_item, item, by_owner, totals, met)
        totals[item] = 0
        for place in range(count):
            cosines[place] = totals[met[place]] / (norms[item] * other_norms[met[place]] + shrink)
            totals[met[place]] = 0
        _keep(item, met, cosines[:count], most, found)


@kernel
def _rules(
    starts: Ints, places: Ints, items: Ints, followers: Ints, strengths: Floats | None, most: int, found: Parts
) -> None:
    totals = np.zeros(len(starts) - 1, np.float32)
    met = np.empty(len(starts), np.int32)
    shares = np.empty(len(totals), np.float32)
    for item in range(len(totals)):
        count = 0
        total = 1.0
        for place in places[starts[item] : starts[item + 1]]:
            weight = np.float32(1) if strengths is None else strengths[place]
            for distance in range(1, int(followers[place]) + 1):
                strength = np.float32(weight / distance)
                follower = items[place + distance]
                met[count] = follower
                count += (totals[follower] == 0) & (strength > 0)
                totals[follower] += strength
                total += float(strength)
        for at in range(count):
            shares[at] = totals[met[at]] / total
            totals[met[at]] = 0
        _keep(item, met, shares[:count], most, found)


@kernel
def _best(
    weights: Parts, matrix: Parts, most: int, bonuses: Floats, factor: float, totals: Floats
) -> tuple[Ints, Ints]:
    met = np.empty(len(bonuses) + 1, np.int32)
    offsets = np.zeros(len(weights[0]), np.int64)
    kept = [0][:0]
    for row in range(len(offsets) - 1):
        columns = met[: add_row(weights, row, matrix, totals, met)]
        scores = totals[columns] + factor * bonuses[columns]
        totals[columns] = 0
        for column in columns[scores >= _least_of_best(scores, most)]:
            kept.append(int(column))
        offsets[row + 1] = len(kept)
    return offsets, np.array(kept)
