"""SR-GNN's equations."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from hoplight.models.srgnn.config import SRGNN
from hoplight.models.srgnn.graphs import SessionGraphs, matrix_count
from hoplight.nn.layers import Dense, dropout, pick, tensor, unit
from hoplight.nn.products import linear
from hoplight.nn.sparse import mix

_MOST_VISITS = 4
_MOST_NODES = 12


@dataclass(frozen=True)
class GateLayers:
    """The weights and biases from a node to the GRU's `3d` inputs: its own, and its neighbours' through each matrix."""

    neighbours: tuple[Tensor, Tensor]
    own: tuple[Tensor, Tensor]
    update_bias: Tensor


@dataclass(frozen=True)
class SessionStates:
    """`sessions` is `B × d`. `clicks` is `L × d` and `attention` `L × 1`. `bonuses` has one for each node."""

    sessions: Tensor
    clicks: Tensor
    attention: Tensor
    bonuses: Tensor | None


class SessionNetwork(nn.Module):
    """For node states `X` (`N × d`), which start as the items' vectors, and connection matrices `A_k`:

    m = [A_k (X W_k + b_k) + c_k  for each k]      N × Kd
    X = GRU(m, X)                                  once for each step
    α_j = qᵀ σ(W₁ v_L + W₂ v_j + c)                v_j is the state of click j, and L the last click
    s = W₃ [Σ_j α_j v_j ; v_L]                     B × d, in the hybrid readout
    score(i) = s · e_i
    """

    def __init__(self, settings: SRGNN, item_count: int) -> None:
        super().__init__()
        self.settings = settings
        dim = settings.dim
        count = matrix_count(settings.edges)
        self.items = nn.Parameter(torch.empty(item_count, dim))
        self.send = Dense(dim, count * dim)
        self.message_bias = nn.Parameter(torch.empty(count * dim))
        self.from_messages = Dense(count * dim, 3 * dim)
        self.from_states = Dense(dim, 3 * dim)
        self.attend_last = Dense(dim, dim)
        self.attend_click = Dense(dim, dim)
        self.attend = Dense(dim, 1, bias=False)
        self.combine = Dense(2 * dim, dim)
        for weights in self.parameters():
            nn.init.uniform_(weights, -1 / math.sqrt(dim), 1 / math.sqrt(dim))
        self.biases = nn.Parameter(torch.zeros(item_count, 1))
        self.places = nn.Parameter(torch.zeros(settings.window, dim))
        self.return_by_age = nn.Parameter(torch.zeros(settings.window * _MOST_VISITS))
        self.return_by_size = nn.Parameter(torch.zeros(_MOST_NODES * _MOST_VISITS))
        self.return_by_state = Dense(dim, 1)
        if settings.residual:
            nn.init.constant_(self.from_states.bias[dim : 2 * dim], 2.0)

    def item_vectors(self, rows: Tensor) -> Tensor:
        return rows if self.settings.scale is None else unit(rows)

    def gate_layers(self) -> GateLayers:
        """Sending and receiving are both linear, so their weights are multiplied once and not for every node."""
        dim = self.settings.dim
        receiving = self.from_messages.weight.view(3 * dim, -1, dim).transpose(0, 1)
        weights = receiving @ self.send.weight.view(-1, dim, dim)
        bias = receiving @ self.send.bias.view(-1, dim, 1)
        gate_bias, update_bias = self.from_messages(self.message_bias).split_with_sizes([2 * dim, dim])
        own_bias = self.from_states.bias + functional.pad(gate_bias, (0, dim))
        return GateLayers((weights.flatten(0, 1), bias.flatten()), (self.from_states.weight, own_bias), update_bias)

    def forward(self, nodes: Tensor, graphs: SessionGraphs, layers: GateLayers | None = None) -> SessionStates:
        """`nodes` are the `item_vectors` of `graphs.items`. Several steps need one graph for each session."""
        settings = self.settings
        nodes = dropout(nodes, settings.dropout, self.training)
        for _ in range(settings.steps):
            nodes = self._propagate(nodes, graphs, layers or self.gate_layers())
        if not settings.steps:
            nodes = _by_state(nodes, graphs)
        states = pick(nodes, graphs.clicks.values)
        if settings.positions:
            states = states + pick(self.places.to(states.dtype), graphs.clicks.ages)
        last = pick(states, graphs.clicks.offsets[1:] - 1)
        if settings.readout in ("attention", "hybrid"):
            attention = self.attend((self.attend_click(states) + _by_click(self.attend_last(last), graphs)).sigmoid_())
        else:
            only_last = np.where(graphs.clicks.ages == 0, 1.0, 0.0)
            shares = 1 / graphs.clicks.lengths[graphs.clicks.rows] if settings.readout == "average" else only_last
            attention = tensor(shares, states)[:, None]
        session_vectors = self.joined(_summed_by_graph(attention * states, graphs), last)
        bonuses = self._bonuses(nodes, graphs) if settings.repeats else None
        return SessionStates(session_vectors, states, attention, bonuses)

    def joined(self, summed: Tensor, last: Tensor) -> Tensor:
        if self.settings.readout != "hybrid":
            return summed
        hybrid: Tensor = self.combine(torch.cat([summed, last], 1))
        return hybrid + summed if self.settings.residual else hybrid

    def queries(self, sessions: Tensor) -> Tensor:
        return sessions if self.settings.scale is None else unit(sessions) * self.settings.scale

    def _propagate(self, nodes: Tensor, graphs: SessionGraphs, layers: GateLayers) -> Tensor:
        dim = self.settings.dim
        from_neighbours = mix(graphs.connections, linear(nodes, *layers.neighbours).view(-1, 3 * dim))
        message_gates, message_update = from_neighbours.split_with_sizes([2 * dim, dim], 1)
        own_gates, own_update = _by_state(linear(nodes, *layers.own), graphs).split_with_sizes([2 * dim, dim], 1)
        reset, keep = (message_gates + own_gates).sigmoid_().chunk(2, 1)
        update = torch.addcmul(message_update + layers.update_bias.to(nodes.dtype), reset, own_update).tanh_()
        return torch.lerp(update, _by_state(nodes, graphs), keep)

    def _bonuses(self, nodes: Tensor, graphs: SessionGraphs) -> Tensor:
        """How much likelier a return to each node is than its cosine says."""
        visits = np.minimum(graphs.visits, _MOST_VISITS) - 1
        sizes = np.minimum(graphs.nodes.lengths, _MOST_NODES)[graphs.nodes.rows] - 1
        by_place = pick(self.return_by_age, graphs.ages * _MOST_VISITS + visits)
        by_size = pick(self.return_by_size, sizes * _MOST_VISITS + visits)
        bonuses: Tensor = by_place + by_size + pick(self.return_by_state(nodes)[:, 0], graphs.nodes.values)
        return bonuses


def _by_state(per_input: Tensor, graphs: SessionGraphs) -> Tensor:
    return per_input if per_input.shape[0] == len(graphs.inputs) else pick(per_input, graphs.inputs)


def _by_click(per_graph: Tensor, graphs: SessionGraphs) -> Tensor:
    """A lone graph's row is left to broadcast, since one query's time is the number of its calls."""
    return per_graph if len(graphs.clicks) == 1 else pick(per_graph, graphs.clicks.rows)


def _summed_by_graph(per_click: Tensor, graphs: SessionGraphs) -> Tensor:
    if len(graphs.clicks) == 1:
        return per_click.sum(0, keepdim=True)
    sums = per_click.new_zeros(len(graphs.clicks), per_click.shape[1])
    return sums.index_add_(0, tensor(graphs.clicks.rows, sums), per_click)
