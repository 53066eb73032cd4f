"""Each column's nearest columns in a sparse matrix, without ever forming the whole square."""

import numpy as np
from scipy.sparse import csr_array

from hoplight.data.arrays import Floats, Ints
from hoplight.data.kernels import as_ints, kernel


def nearest_columns(likes: csr_array, most: int, shrink: float, others: csr_array | None = None) -> csr_array:
    """Row `j` has the `most` largest of `x_j · y_c / (‖x_j‖ ‖y_c‖ + shrink)`, for `c ≠ j`.

    `x` are the columns of `likes`, and `y` those of `others`, which are by default the same.
    """
    others = likes if others is None else others
    by_item = likes.T.tocsr()
    size = likes.shape[1]
    reach = np.minimum(by_item.sign() @ np.diff(others.indptr), most).astype(np.int64)
    columns = np.empty(reach.sum(), np.int32)
    values = np.empty(reach.sum(), np.float32)
    offsets = np.zeros(size + 1, np.int64)
    _nearest(
        _parts(by_item), _parts(others), _norms(likes), _norms(others), most, float(shrink), offsets, columns, values
    )
    return csr_array((values[: offsets[-1]], columns[: offsets[-1]], offsets), shape=(size, size))


def _parts(matrix: csr_array) -> tuple[Ints, Ints, Floats]:
    return as_ints(matrix.indptr), matrix.indices.astype(np.int32), matrix.data.astype(np.float32)


def _norms(matrix: csr_array) -> Floats:
    return np.sqrt(np.bincount(matrix.indices, matrix.data**2, matrix.shape[1])).astype(np.float32)


@kernel
def _nearest(
    by_item: tuple[Ints, Ints, Floats], by_owner: tuple[Ints, Ints, Floats], norms: Floats, other_norms: Floats,
    most: int, shrink: float, offsets: Ints, columns: Ints, values: Floats,
) -> None:  # fmt: skip
    item_starts, owners, owner_weights = by_item
    owner_starts, items, item_weights = by_owner
    totals = np.zeros(len(norms), np.float32)
    met = np.empty(len(norms) + 1, np.int32)
    cosines = np.empty(len(norms), np.float32)
    end = 0
    for item in range(len(norms)):
        count = 0
        for at in range(item_starts[item], item_starts[item + 1]):
            for entry in range(owner_starts[owners[at]], owner_starts[owners[at] + 1]):
                product = owner_weights[at] * item_weights[entry]
                # Written without a branch, which would be mispredicted half of the time.
                met[count] = items[entry]
                count += (totals[items[entry]] == 0) & (product > 0)
                totals[items[entry]] += product
        totals[item] = 0
        for place in range(count):
            cosines[place] = totals[met[place]] / (norms[item] * other_norms[met[place]] + shrink)
            totals[met[place]] = 0
        least = np.partition(cosines[:count], count - most)[count - most] if count > most else 0.0
        ties_left = most - (cosines[:count] > least).sum()
        for place in range(count):
            is_tie = cosines[place] == least and least > 0 and ties_left > 0
            if cosines[place] > least or is_tie:
                ties_left -= is_tie
                columns[end] = met[place]
                values[end] = cosines[place]
                end += 1
        offsets[item + 1] = end
