"""Item-to-item nearest neighbours."""

from scipy.sparse import csr_array

from hoplight.data.arrays import Arrays, Floats, Ints
from hoplight.data.queries import QueryBatch
from hoplight.data.ragged import Ragged
from hoplight.features.cooccurrence import like_matrix
from hoplight.models.baselines.config import ItemKNN
from hoplight.models.baselines.history import H, HistoryModel
from hoplight.nn.matrices import sums_at, widened
from hoplight.nn.neighbours import best_columns, nearest_columns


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
