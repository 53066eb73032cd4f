"""SASRec under the model contract."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from hoplight.data.arrays import Bools, Floats, Ints
from hoplight.data.blocks import blockwise
from hoplight.data.catalogue import Catalogue
from hoplight.data.dataset import Dataset
from hoplight.data.histories import user_events
from hoplight.data.kinds import shows_interest
from hoplight.data.policy import AFTER_ALL, NO_TIME, SECOND, Timing
from hoplight.data.queries import QueryBatch
from hoplight.data.ragged import Ragged
from hoplight.features.evidence import Evidence
from hoplight.models.base.sequences import QueryVectors, SequenceModel
from hoplight.models.sasrec.config import SASRec
from hoplight.models.sasrec.network import AttentionEquations
from hoplight.models.sasrec.windows import Timeline, Windows
from hoplight.nn.backend import Values, as_array
from hoplight.training.run import Run

if TYPE_CHECKING:
    from hoplight.models.sasrec.training import AttentionNetwork

_MOST_ATTRIBUTES = 32
_CELLS_AT_ONCE = 4096
_EXPLAINED_ITEMS = 20


class SASRecModel(SequenceModel[SASRec, "AttentionNetwork"]):
    def index(self) -> None:
        self.settings = self.settings.suited_to(self.data)
        self._attribute_nodes, self._attributes = self._attributes_of(self.data.catalogue)

    def build(self) -> "AttentionNetwork":
        from hoplight.models.sasrec.training import AttentionNetwork

        self.index()
        return AttentionNetwork(self.settings, len(self.data.catalogue), len(self._attribute_nodes))

    def origins(self, earlier: Dataset) -> Mapping[str, Ints]:
        earlier_nodes, _ = self._attributes_of(earlier.catalogue)
        earlier_rows = np.full(len(earlier.catalogue.graph.nodes) + 1, -1)
        earlier_rows[earlier_nodes] = np.arange(len(earlier_nodes))
        return {"attributes": earlier_rows[self.data.catalogue.node_origins(earlier.catalogue)[self._attribute_nodes]]}

    def reindex(self, data: Dataset) -> None:
        """An attribute that is shared for the first time starts at zero, so that it adds no noise to a trained item."""
        earlier = self.data
        super().reindex(data)
        self.network.attributes.data[np.flatnonzero(self.origins(earlier)["attributes"] < 0)] *= 0

    def learn(self, run: Run, fresh: Bools | None) -> None:
        from hoplight.models.sasrec.training import learn

        times = self.data.events.times

        def clock(rows: Ints) -> Floats | None:
            return blockwise(lambda some: _in_seconds(times[some]), rows) if self._reads_times else None

        learn(self, self._attributes, clock, run, fresh)

    @property
    def equations(self) -> AttentionEquations:
        return self.cached(self._equations)

    def vectors_and_offsets(self) -> tuple[Values, Values]:
        """An item that nobody has liked has only its attributes' vectors."""
        equations = self.equations
        weights = equations.weights
        ids = weights["items"] * equations.backend.constant(self.is_trained, weights["items"])[:, None]
        return equations.item_vectors(ids, self._attributes, weights["attributes"]), weights["biases"][:, 0]

    def added_vectors(self, data: Dataset) -> Values:
        ids = super().added_vectors(data)
        if not len(self._attribute_nodes):
            return ids
        neighbours = data.catalogue.addition(len(self.data.catalogue)).edges.neighbours.take(np.arange(len(ids)))
        places = self._attribute_nodes.searchsorted(neighbours.values)
        is_known = self._attribute_nodes.take(places, mode="clip") == neighbours.values
        attributes = Ragged(neighbours.offsets, places).filter(is_known).latest(_MOST_ATTRIBUTES)
        return self.equations.item_vectors(ids, attributes, self.equations.weights["attributes"])

    def encode(self, queries: QueryBatch) -> QueryVectors:
        """A query with no known item gets zeros."""
        table = self.table
        sequences = self.known_items(queries)
        seconds = self._seconds_of(queries, sequences)
        windows = Windows.latest(sequences, self.settings.window)
        vectors = self.equations.backend.constant(np.zeros((len(windows), self.settings.dim or 0)), table.offsets)
        for rows in windows.groups(_CELLS_AT_ONCE):
            group = windows.take(rows)
            vectors[rows] = self._query_vectors(table.vectors_of(sequences.values[group.places]), group, seconds)
        return QueryVectors(vectors, sequences.latest(self.settings.window))

    def explain(self, query: QueryBatch, items: Ints) -> list[list[Evidence]]:
        """An item's weight is how far the score falls when its vector in the history is set to zero."""
        table = self.table
        history = self.known_items(query)
        sources = history.latest(self.settings.window).distinct().values[-_EXPLAINED_ITEMS:]
        if not len(sources):
            return [[] for _ in items]
        # The first copy of the window is whole, and each of the others lacks one source.
        blanked = np.append(-1, sources)
        copies = Windows.latest(history, self.settings.window).take(np.zeros_like(blanked))
        cells = history.values[copies.places]
        is_kept = self.equations.backend.constant(cells != blanked[:, None], table.offsets)
        inputs = table.vectors_of(cells) * is_kept[:, :, None]
        vectors = self._query_vectors(inputs, copies, self._seconds_of(query, history))
        falls = (vectors[:1] - vectors[1:]) @ table.vectors_of(items).T
        return self.evidence(sources, items, as_array(falls))

    @property
    def _reads_times(self) -> bool:
        """A session comes with no times, so only feeds learn from them."""
        has_clock = self.data.events.policy.timing is Timing.CLOCK
        return self.settings.time_gaps and has_clock and self.task.starts_from_user

    def _attributes_of(self, catalogue: Catalogue) -> tuple[Ints, Ragged]:
        """The nodes that several items share, and for each item the places among them of its commonest."""
        count = len(catalogue)
        if not self.settings.attributes:
            return np.zeros(0, np.int64), Ragged.empty(count)
        neighbours = catalogue.graph.edges.neighbours.take(np.arange(count))
        holders = np.bincount(neighbours.values)[neighbours.values]
        order = np.lexsort((holders, neighbours.rows))
        is_shared = (holders > 1) & (neighbours.values >= count)
        kept = Ragged(neighbours.offsets, neighbours.values[order]).filter(is_shared[order]).latest(_MOST_ATTRIBUTES)
        nodes, places = np.unique(kept.values, return_inverse=True)
        return nodes, Ragged(kept.offsets, places)

    def _equations(self) -> AttentionEquations:
        return AttentionEquations(self.settings, self.answering_weights())

    def _query_vectors(self, inputs: Values, windows: Windows, seconds: Floats | None) -> Values:
        """`B × d`, from the state after each window's last item."""
        states = self.equations.states(inputs, Timeline.of(windows, seconds), windows.lengths - 1)
        return self.equations.queries(states[:, 0])

    def _seconds_of(self, queries: QueryBatch, sequences: Ragged) -> Floats | None:
        """When each query's user last liked each item of its sequence."""
        if not self._reads_times or not queries.task.starts_from_user:
            return None
        past = user_events(self.data.events, queries)
        likes = past.filter(shows_interest(past.kinds))
        likes = likes.filter(likes.items.lasts())
        wanted, known = (lists.rows * len(self.data.catalogue) + lists.values for lists in (sequences, likes.items))
        _, in_sequences, in_likes = np.intersect1d(wanted, known, return_indices=True)
        seconds = np.full(len(wanted), np.nan)
        seconds[in_sequences] = _in_seconds(likes.times[in_likes])
        return seconds


def _in_seconds(times: Ints) -> Floats:
    return np.where((times == NO_TIME) | (times == AFTER_ALL), np.nan, times / SECOND)
