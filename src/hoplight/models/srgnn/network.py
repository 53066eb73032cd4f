"""SR-GNN's equations, for arrays and for tensors."""

from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hoplight.models.srgnn.config import SRGNN
from hoplight.models.srgnn.graphs import SessionGraphs
from hoplight.nn.backend import Equations, Values

MOST_VISITS = 4
MOST_NODES = 12


class GateLayers(NamedTuple):
    """The weights and biases from a node to the GRU's `3d` inputs: its own, and its neighbours' through each matrix."""

    neighbours: tuple[Values, Values]
    own: tuple[Values, Values]
    update_bias: Values


class SessionStates(NamedTuple):
    """`sessions` is `B × d`. `clicks` is `L × d` and `attention` `L × 1`. `bonuses` has one for each node."""

    sessions: Values
    clicks: Values
    attention: Values
    bonuses: Values | None


class SessionEquations(Equations):
    """For node states `X` (`N × d`), which start as the items' vectors, and connection matrices `A_k`:

    m = [A_k (X W_k + b_k) + c_k  for each k]      N × Kd
    X = GRU(m, X)                                  once for each step
    α_j = qᵀ σ(W₁ v_L + W₂ v_j + c)                v_j is the state of click j, and L the last click
    s = W₃ [Σ_j α_j v_j ; v_L]                     B × d, in the hybrid readout
    score(i) = s · e_i
    """

    def __init__(self, settings: SRGNN, weights: Mapping[str, Values], is_training: bool = False) -> None:
        super().__init__(weights, is_training)
        self.settings = settings

    def item_vectors(self, rows: Values) -> Values:
        return rows if self.settings.scale is None else self.backend.unit(rows)

    def states(self, nodes: Values, graphs: SessionGraphs) -> SessionStates:
        """`nodes` are the `item_vectors` of `graphs.items`. Several steps need one graph for each session."""
        settings, backend, clicks = self.settings, self.backend, graphs.clicks
        nodes = self.dropout(nodes, settings.dropout)
        for _ in range(settings.steps):
            nodes = self._propagate(nodes, graphs)
        if not settings.steps:
            nodes = self._by_state(nodes, graphs)
        states = backend.pick(nodes, clicks.values)
        if settings.positions:
            states = states + backend.pick(backend.cast(self.weights["places"], states), clicks.ages)
        # A lone graph's rows are left to broadcast, since one query's time is the number of its calls.
        is_lone = len(clicks) == 1
        last = states[-1:] if is_lone else backend.pick(states, clicks.offsets[1:] - 1)
        if settings.readout in ("attention", "hybrid"):
            of_clicks = self.dense("attend_click", states)
            of_last = self.dense("attend_last", last)
            of_last = of_last if is_lone else backend.pick(of_last, clicks.rows)
            attention = self.dense("attend", backend.sigmoid_(of_clicks + of_last))
        else:
            only_last = np.where(clicks.ages == 0, 1.0, 0.0)
            shares = 1 / clicks.lengths[clicks.rows] if settings.readout == "average" else only_last
            attention = backend.constant(shares, states)[:, None]
        summed = attention.mT @ states if is_lone else backend.group_sums(attention * states, clicks)
        sessions = self.joined(summed, last)
        return SessionStates(sessions, states, attention, self._bonuses(nodes, graphs) if settings.repeats else None)

    def joined(self, summed: Values, last: Values) -> Values:
        if self.settings.readout != "hybrid":
            return summed
        hybrid = self.dense("combine", self.backend.concatenate([summed, last], 1))
        return hybrid + summed if self.settings.residual else hybrid

    def queries(self, sessions: Values) -> Values:
        return sessions if self.settings.scale is None else self.backend.unit(sessions) * self.settings.scale

    @cached_property
    def _gate_layers(self) -> GateLayers:
        """Sending and receiving are both linear, so their weights are multiplied once and not for every node."""
        backend, weights, dim = self.backend, self.weights, self.settings.dim
        receiving = weights["from_messages.weight"].reshape(3 * dim, -1, dim).swapaxes(0, 1)
        passed = receiving @ weights["send.weight"].reshape(-1, dim, dim)
        bias = receiving @ weights["send.bias"].reshape(-1, dim, 1)
        gate_bias, update_bias = backend.split(self.dense("from_messages", weights["message_bias"]), [2 * dim, dim])
        padded = backend.concatenate([gate_bias, backend.constant(np.zeros(dim), gate_bias)])
        own = weights["from_states.weight"], weights["from_states.bias"] + padded
        return GateLayers((passed.reshape(-1, dim), bias.reshape(-1)), own, update_bias)

    def _propagate(self, nodes: Values, graphs: SessionGraphs) -> Values:
        backend, layers, dim = self.backend, self._gate_layers, self.settings.dim
        messages = backend.mix(graphs.connections, backend.linear(nodes, *layers.neighbours).reshape(-1, 3 * dim))
        message_gates, message_update = backend.split(messages, [2 * dim, dim])
        own = self._by_state(backend.linear(nodes, *layers.own), graphs)
        own_gates, own_update = backend.split(own, [2 * dim, dim])
        reset, keep = backend.split(backend.sigmoid_(message_gates + own_gates), [dim, dim])
        message_update = message_update + backend.cast(layers.update_bias, nodes)
        update = backend.tanh_(backend.add_product(message_update, reset, own_update))
        return backend.lerp(update, self._by_state(nodes, graphs), keep)

    def _bonuses(self, nodes: Values, graphs: SessionGraphs) -> Values:
        """How much likelier a return to each node is than its cosine says."""
        pick = self.backend.pick
        visits = np.minimum(graphs.visits, MOST_VISITS) - 1
        sizes = np.minimum(graphs.nodes.lengths, MOST_NODES)[graphs.nodes.rows] - 1
        by_place = pick(self.weights["return_by_age"], graphs.ages * MOST_VISITS + visits)
        by_size = pick(self.weights["return_by_size"], sizes * MOST_VISITS + visits)
        return by_place + by_size + pick(self.dense("return_by_state", nodes)[:, 0], graphs.nodes.values)

    def _by_state(self, per_input: Values, graphs: SessionGraphs) -> Values:
        return per_input if len(per_input) == len(graphs.inputs) else self.backend.pick(per_input, graphs.inputs)
