"""Session graphs. All of a batch's nodes and edges lie in flat arrays, with no padding.

The prefixes of one session share most of their graphs, since a click changes the edges of two nodes at most. A node
gets a new state, which propagation has to compute, only when its edges have changed.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from hoplight.data.arrays import Bools, Floats, Ints
from hoplight.data.kernels import kernel
from hoplight.data.ragged import Ragged
from hoplight.nn.matrices import Sparse

_IN, _OUT, _LONG_IN, _LONG_OUT = range(4)


@dataclass(frozen=True)
class SessionGraphs:
    """One graph for each prefix that was asked for.

    Attributes:
        items: Each session's distinct items, which are the network's inputs.
        inputs: For each state, its node's place in `items`.
        connections: `K` matrices: in, out, and for full connections their long-range twins. Entry `[s, i·K + k]` is
            the weight that matrix `k` gives input `i` in the message to state `s`.
        clicks: For each graph, the state of each click's node.
        nodes: For each graph, the state of each node.
        ages: Beside `nodes`, the clicks since each one's latest.
        visits: Beside `nodes`, each one's clicks.
    """

    items: Ints
    inputs: Ints
    connections: Sparse
    clicks: Ragged
    nodes: Ragged
    ages: Ints
    visits: Ints

    def by_node(self, per_input: Ints) -> Ragged:
        """For each graph, the values of its nodes, from values that lie beside `items`."""
        return Ragged(self.nodes.offsets, per_input[self.inputs[self.nodes.values]])

    def with_shared_inputs(self, matrices: int) -> Self:
        """With one input for each item, however many sessions have it. Only a first step can read those."""
        items, places = np.unique(self.items, return_inverse=True)
        if len(items) == len(self.items):
            return self
        senders, kinds = np.divmod(self.connections.indices, matrices)
        connections = self.connections._replace(indices=places[senders] * matrices + kinds)
        return replace(self, items=items, inputs=places[self.inputs], connections=connections)


def matrix_count(edges: str) -> int:
    return 4 if edges == "full" else 2


def transition_counts(sessions: Ragged, item_count: int) -> csr_array:
    """How often each item came straight before each other, over all sessions."""
    follows = np.flatnonzero(sessions.ages > 0)
    steps = sessions.values[follows], sessions.values[follows + 1]
    return csr_array((np.ones(len(follows), np.float32), steps), shape=(item_count, item_count))


def session_graphs(
    sessions: Ragged, edges: str, transitions: csr_array | None = None, prefixes: Ints | None = None
) -> SessionGraphs:
    """The graphs of the longest few `prefixes` of each session, shortest first. By default, of the whole sessions.

    `transitions` is needed for `global` edges alone.
    """
    prefixes = np.ones(len(sessions), np.int64) if prefixes is None else prefixes
    items, inputs, (weights, columns, starts), clicks, nodes, ages, visits = _build(
        sessions.offsets, sessions.values, prefixes, matrix_count(edges), edges == "counted"
    )
    if transitions is not None and len(columns):
        is_out = columns % 2 == _OUT
        receivers = items[inputs[Ragged(starts, columns).rows]]
        senders = items[columns // 2]
        totals = np.where(is_out, transitions.sum(axis=1)[receivers], transitions.sum(axis=0)[receivers])
        counts = transitions[np.where(is_out, receivers, senders), np.where(is_out, senders, receivers)]
        weights = counts / np.maximum(totals, 1)
    return SessionGraphs(items, inputs, Sparse(weights, columns, starts), Ragged(*clicks), Ragged(*nodes), ages, visits)


@kernel
def _build(
    offsets: Ints, values: Ints, prefixes: Ints, matrices: int, counted: bool
) -> tuple[Ints, Ints, tuple[Floats, Ints, Ints], tuple[Ints, Ints], tuple[Ints, Ints], Ints, Ints]:
    lengths = offsets[1:] - offsets[:-1]
    most_clicks = (prefixes * lengths).sum()
    most_edges = 2 * most_clicks + (2 * (prefixes * lengths * lengths).sum() if matrices > 2 else 0)
    items = np.empty_like(values)
    inputs = np.empty(most_clicks, np.int64)
    weights = np.empty(most_edges, np.float32)
    columns = np.empty(most_edges, np.int64)
    starts = np.zeros(most_clicks + 1, np.int64)
    click_offsets = np.zeros(prefixes.sum() + 1, np.int64)
    node_offsets = np.zeros_like(click_offsets)
    clicks = np.empty_like(inputs)
    nodes = np.empty_like(inputs)
    ages = np.empty_like(inputs)
    visits = np.zeros_like(inputs)
    first_input = 0
    state_count = 0
    graph = 0
    for session in range(len(lengths)):
        path, size = _path_of(values[offsets[session] : offsets[session + 1]], items[first_input:])
        links = np.zeros((size, matrices, size), np.float32)
        is_stale = np.ones(size, np.bool_)
        states = np.empty(size, np.int64)
        reached = 0
        for length in range(len(path) + 1):
            if length:
                reached = max(reached, path[length - 1] + 1)
                _link_last_click(path[:length], counted, links, is_stale)
            if length <= len(path) - prefixes[session]:
                continue
            for node in range(reached):
                if is_stale[node]:
                    is_stale[node] = False
                    states[node] = state_count
                    inputs[state_count] = first_input + node
                    _add_row(links[node], first_input, weights, columns, starts[state_count:])
                    state_count += 1
                nodes[node_offsets[graph] + node] = states[node]
            for at in range(length):
                clicks[click_offsets[graph] + at] = states[path[at]]
                ages[node_offsets[graph] + path[at]] = length - 1 - at
                visits[node_offsets[graph] + path[at]] += 1
            click_offsets[graph + 1] = click_offsets[graph] + length
            node_offsets[graph + 1] = node_offsets[graph] + reached
            graph += 1
        first_input += size
    starts = starts[: state_count + 1]
    node_count = node_offsets[-1]
    return (
        items[:first_input],
        inputs[:state_count],
        (weights[: starts[-1]], columns[: starts[-1]], starts),
        (click_offsets, clicks[: click_offsets[-1]]),
        (node_offsets, nodes[:node_count]),
        ages[:node_count],
        visits[:node_count],
    )


@kernel
def _path_of(session: Ints, items: Ints) -> tuple[Ints, int]:
    """Each click's node, numbered by first visit, and how many nodes there are. Writes their items to `items`."""
    path = np.empty(len(session), np.int64)
    size = 0
    for at in range(len(session)):
        node = 0
        while node < size and items[node] != session[at]:
            node += 1
        size = max(size, node + 1)
        items[node] = session[at]
        path[at] = node
    return path, size


@kernel
def _link_last_click(path: Ints, counted: bool, links: Floats, is_stale: Bools) -> None:
    """`links` is receiver × matrix × sender."""
    if len(path) < 2:
        return
    source = path[-2]
    target = path[-1]
    if counted or not links[source, _OUT, target]:
        links[source, _OUT, target] += 1
        links[target, _IN, source] += 1
        is_stale[source] = is_stale[target] = True
    if links.shape[1] > 2:
        for source in path[:-1]:
            links[source, _LONG_OUT, target] = links[target, _LONG_IN, source] = 1
            is_stale[source] = is_stale[target] = True


@kernel
def _add_row(links: Floats, first_input: int, weights: Floats, columns: Ints, starts: Ints) -> None:
    """Appends one state's row. `starts` begins at it."""
    filled = starts[0]
    for matrix in range(len(links)):
        total = links[matrix].sum()
        for sender in range(links.shape[1]):
            if links[matrix, sender] > 0:
                columns[filled] = (first_input + sender) * len(links) + matrix
                weights[filled] = links[matrix, sender] / total
                filled += 1
    starts[1] = filled
