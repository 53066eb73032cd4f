"""Item-to-item nearest neighbours."""

import numpy as np
from scipy.sparse import csr_array

from hoplight.data.arrays import Arrays, Bools, Floats, Ints
from hoplight.data.kernels import kernel
from hoplight.data.queries import QueryBatch
from hoplight.data.ragged import Ragged
from hoplight.features.cooccurrence import like_matrix
from hoplight.models.baselines.config import ItemKNN
from hoplight.models.baselines.history import H, HistoryModel
from hoplight.nn.matrices import Parts, add_row, add_to_rows, decayed_shares, sums_at, widened
from hoplight.nn.neighbours import best_columns, nearest_columns
from hoplight.nn.top_k import select_into


class NeighbourModel(HistoryModel[H]):
    """`similarity` is a sparse matrix."""

    _similar: csr_array

    def similarity(self, weights: csr_array, candidates: Ints) -> Floats:
        return sums_at(weights, self._similar, None if candidates is self.data.catalogue.everything else candidates)

    def shortlist(self, queries: QueryBatch, count: int) -> Ragged | None:
        """An item that is no neighbour of the history has only its popularity."""
        if not (popularity := self.option("popularity")):
            return None
        logs = self.data.events.log_like_counts
        neighbours = best_columns(self._weights(queries.items), self._similar, count, logs, popularity)
        return neighbours.followed_by(self.leaders(logs, count, len(queries)))

    def best_at_once(self, items: Ints, excluded: Ints, k: int) -> tuple[Ints, Floats] | None:
        catalogue, matrix = self.data.catalogue, self._similar
        if catalogue.is_large:
            return None  # The shortlist is quicker.
        listed, scores = np.empty((1, k), np.int64), np.empty((1, k), np.float32)
        is_answered = _fill_list(
            items,
            excluded,
            self._items_with_signal(),
            (matrix.indptr, matrix.indices, matrix.data),
            self.option("decay"),
            self.option("popularity"),
            self.data.events.log_like_counts,
            catalogue.everything,
            listed,
            scores,
        )
        return (listed[0], scores[0]) if is_answered else None

    def take_items(self) -> None:
        size = len(self.data.catalogue)
        self._similar = widened(self._similar, (size, size))

    def state(self) -> Arrays:
        return {"values": self._similar.data, "columns": self._similar.indices, "offsets": self._similar.indptr}

    def restore(self, state: Arrays) -> None:
        size = len(self.data.catalogue)
        self._similar = csr_array((state["values"], state["columns"], state["offsets"]), shape=(size, size))


class ItemKNNModel(NeighbourModel[ItemKNN]):
    """`similarity(j, c) = x_j · x_c / (‖x_j‖ ‖x_c‖ + shrink)`, kept for the nearest `neighbours` of each `j`."""

    def compute(self) -> None:
        self._similar = nearest_columns(like_matrix(self.data.events), self.settings.neighbours, self.settings.shrink)


@kernel
def _fill_list(
    history: Ints, excluded: Ints, has_signal: Bools, matrix: Parts, decay: float, popularity: float,
    log_like_counts: Floats, everything: Ints, items: Ints, scores: Floats,
) -> bool:  # fmt: skip
    """The kernels of `score` and `select` in a row. Calling each from Python takes several times as long as they do."""
    if not has_signal[history].any():
        return False
    offsets = np.array([0, len(history)])
    shares = np.empty(len(history), np.float32)
    decayed_shares(offsets, decay, shares)
    sums = np.zeros(everything.shape, np.float32)
    add_row((offsets, history.astype(np.int32), shares), 0, matrix, sums[0], None)
    add_to_rows(sums, np.float32(popularity), log_like_counts)
    is_excluded = np.zeros(everything.size, np.bool_)
    select_into(sums, everything, np.array([0, len(excluded)]), excluded.astype(np.int64), is_excluded, items, scores)
    return True
