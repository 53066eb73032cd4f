"""SR-GNN under the model contract."""

from typing import TYPE_CHECKING

import numpy as np

from hoplight.data.arrays import Bools, Ints
from hoplight.data.queries import QueryBatch
from hoplight.data.ragged import Ragged
from hoplight.features.evidence import Evidence
from hoplight.models.base.sequences import QueryVectors, SequenceModel
from hoplight.models.srgnn.config import SRGNN
from hoplight.models.srgnn.graphs import SessionGraphs, matrix_count, session_graphs, transition_counts
from hoplight.models.srgnn.network import SessionEquations, SessionStates
from hoplight.nn.backend import Values, as_array
from hoplight.training.run import Run

if TYPE_CHECKING:
    from hoplight.models.srgnn.training import SessionNetwork


class SRGNNModel(SequenceModel[SRGNN, "SessionNetwork"]):
    def index(self) -> None:
        self._transitions = None
        if self.settings.edges == "global":
            sessions = self.data.events.items_of(self.sequence_rows())
            self._transitions = transition_counts(sessions, len(self.data.catalogue))

    def build(self) -> "SessionNetwork":
        from hoplight.models.srgnn.training import SessionNetwork

        self.index()
        return SessionNetwork(self.settings, len(self.data.catalogue))

    def learn(self, run: Run, fresh: Bools | None) -> None:
        from hoplight.models.srgnn.training import learn

        learn(self, self._graphs, run, fresh)

    @property
    def equations(self) -> SessionEquations:
        return self.cached(self._equations)

    def vectors_and_offsets(self) -> tuple[Values, Values]:
        equations = self.equations
        biases = equations.weights["biases"][:, 0]
        return equations.item_vectors(equations.weights["items"]), biases if self.settings.item_bias else 0 * biases

    def encode(self, queries: QueryBatch) -> QueryVectors:
        graphs, states = self._forward(queries)
        bonuses = states.bonuses if queries.task.allows_repeats else None
        vectors = self.equations.queries(states.sessions)
        return QueryVectors(vectors, Ragged(graphs.nodes.offsets, graphs.items), bonuses)

    def explain(self, query: QueryBatch, items: Ints) -> list[list[Evidence]]:
        """The session's vector is a sum of one term for each click, and so is each score."""
        equations = self.equations
        graphs, states = self._forward(query)
        last = states.clicks * equations.backend.constant(graphs.clicks.ages == 0, states.clicks)[:, None]
        terms = equations.joined(states.attention * states.clicks, last) - equations.joined(0 * last, 0 * last)
        length, scaled = (
            np.linalg.norm(as_array(one)) for one in (states.sessions, equations.queries(states.sessions))
        )
        by_click = as_array(terms @ self.table.vectors_of(items).T) * scaled / max(length, 1e-12)
        sources = graphs.items
        shares = np.zeros((len(sources), len(items)))
        np.add.at(shares, graphs.clicks.values, by_click)
        if states.bonuses is not None and query.task.allows_repeats:
            shares += np.where(sources[:, None] == items, as_array(states.bonuses)[:, None], 0)
        return self.evidence(sources, items, shares)

    def _equations(self) -> SessionEquations:
        return SessionEquations(self.settings, self.answering_weights())

    def _graphs(self, sessions: Ragged, prefixes: Ints | None = None) -> SessionGraphs:
        return session_graphs(sessions, self.settings.edges, self._transitions, prefixes)

    def _forward(self, queries: QueryBatch) -> tuple[SessionGraphs, SessionStates]:
        graphs = self._graphs(self.known_items(queries).latest(self.settings.window))
        can_share = len(queries) > 1 and self.settings.steps <= 1
        read = graphs.with_shared_inputs(matrix_count(self.settings.edges)) if can_share else graphs
        return graphs, self.equations.states(self.table.vectors_of(read.items), read)
