"""Session graphs. All of a batch's nodes and edges lie in flat arrays, with no padding."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from hoplight.data.arrays import Floats, Ints
from hoplight.data.kernels import kernel
from hoplight.data.ragged import Ragged
from hoplight.nn.sparse import Sparse


@dataclass(frozen=True)
class SessionGraphs:
    """`nodes` holds each session's distinct items, and `clicks` the node of each of its clicks.

    `connections` stacks `K` matrices: in, out, and for full connections their long-range twins. Entry
    `[a·K + k, b·K + k]` is the weight that matrix `k` gives node `b` in node `a`'s message.
    `ages` counts the clicks since each node's latest, and `visits` its clicks.
    """

    nodes: Ragged
    clicks: Ragged
    connections: Sparse
    ages: Ints
    visits: Ints


def matrix_count(edges: str) -> int:
    return 4 if edges == "full" else 2


def transition_counts(sessions: Ragged, item_count: int) -> csr_array:
    """How often each item came straight before each other, over all sessions."""
    follows = np.flatnonzero(sessions.ages > 0)
    steps = sessions.values[follows], sessions.values[follows + 1]
    return csr_array((np.ones(len(follows), np.float32), steps), shape=(item_count, item_count))


def session_graphs(sessions: Ragged, edges: str, transitions: csr_array | None = None) -> SessionGraphs:
    """`transitions` is needed for `global` edges alone."""
    count = matrix_count(edges)
    offsets, items, clicks, ages, visits, starts, columns, weights = _build(
        sessions.offsets, sessions.values, count, edges == "counted"
    )
    if transitions is not None and len(columns):
        rows = Ragged(starts, columns).rows
        is_out = rows % 2 == 1
        receivers = items[rows // 2]
        senders = items[columns // 2]
        totals = np.where(is_out, transitions.sum(axis=1)[receivers], transitions.sum(axis=0)[receivers])
        counts = transitions[np.where(is_out, receivers, senders), np.where(is_out, senders, receivers)]
        weights = counts / np.maximum(totals, 1)
    connections = Sparse(weights, columns, starts)
    return SessionGraphs(Ragged(offsets, items), Ragged(sessions.offsets, clicks), connections, ages, visits)


@kernel
def _build(
    offsets: Ints, values: Ints, count: int, counted: bool
) -> tuple[Ints, Ints, Ints, Ints, Ints, Ints, Ints, Floats]:
    lengths = offsets[1:] - offsets[:-1]
    room = 2 * len(values) + (2 * (lengths * lengths).sum() if count > 2 else 0)
    node_offsets = np.zeros(len(offsets), np.int64)
    starts = np.zeros(count * len(values) + 1, np.int64)
    items = np.zeros_like(values)
    clicks = np.zeros_like(values)
    ages = np.zeros_like(values)
    visits = np.zeros_like(values)
    columns = np.zeros(room, np.int64)
    weights = np.zeros(room, np.float32)
    filled = 0
    for session in range(len(lengths)):
        begin = offsets[session]
        end = offsets[session + 1]
        first = node_offsets[session]
        size = 0
        for at in range(begin, end):
            node = first
            while node < first + size and items[node] != values[at]:
                node += 1
            size = max(size, node - first + 1)
            items[node] = values[at]
            clicks[at] = node
            ages[node] = end - 1 - at
            visits[node] += 1
        node_offsets[session + 1] = first + size
        links = np.zeros((count, size, size), np.float32)
        for at in range(begin, end - 1):
            for later in range(at + 1, end if count > 2 else at + 2):
                source = clicks[at] - first
                target = clicks[later] - first
                if later == at + 1:
                    links[1, source, target] = links[1, source, target] + 1 if counted else 1
                    links[0, target, source] = links[1, source, target]
                if count > 2:
                    links[3, source, target] = 1
                    links[2, target, source] = 1
        for receiver in range(size):
            for matrix in range(count):
                total = links[matrix, receiver].sum()
                for sender in range(size):
                    if links[matrix, receiver, sender] > 0:
                        columns[filled] = (first + sender) * count + matrix
                        weights[filled] = links[matrix, receiver, sender] / total
                        filled += 1
                starts[(first + receiver) * count + matrix + 1] = filled
    nodes = node_offsets[-1]
    return (
        node_offsets, items[:nodes], clicks, ages[:nodes], visits[:nodes],
        starts[: nodes * count + 1], columns[:filled], weights[:filled],
    )  # fmt: skip
