"""The multipartite graph: items, and each type of context that holds them together."""

from dataclasses import dataclass

import numpy as np

from hoplight.data.dataset import Dataset
from hoplight.data.ragged import Ragged
from hoplight.errors import unknown_name

_MOST_TYPES = 4
_LEAST_COVERAGE = 0.1


@dataclass(frozen=True)
class ContextType:
    """`members` holds each context's items, and `held_by` each item's contexts. A context of one item is left out."""

    members: Ragged
    held_by: Ragged

    @classmethod
    def of(cls, members: Ragged, item_count: int) -> "ContextType":
        members = members.distinct()
        members = members.filter(members.lengths[members.rows] > 1)
        return cls(members, Ragged.from_rows(members.values, members.rows, item_count))


def context_type(data: Dataset, name: str) -> ContextType:
    """The contexts of a relation are numbered as the graph's nodes are. Each known pair is a context of its own."""
    events, graph, count = data.events, data.catalogue.graph, len(data.catalogue)
    if name == "user":
        members = events.histories.take(np.arange(events.user_count))
    elif name == "session":
        rows = events.session_rows()
        members = Ragged(rows.offsets, events.ints("item")[rows.values])
    elif name == "pairs":
        pairs = np.unique(np.sort(data.pair_codes, axis=1), axis=0)
        members = Ragged(2 * np.arange(len(pairs) + 1), pairs.ravel())
    else:
        relation = graph.relations.look_up([name, name.lower()]).max()
        if relation < 0:
            raise unknown_name("context type", name, ["user", "session", "pairs", *graph.relations.ids])
        members = graph.edges.filter((graph.edges.relations // 2 == relation) & (graph.edges.tails < count)).neighbours
    return ContextType.of(members, count)


def default_types(data: Dataset) -> tuple[str, ...]:
    """People's own groupings first. Then the relations that tie the most items into the smallest groups."""
    events, graph, count = data.events, data.catalogue.graph, len(data.catalogue)
    names = [name for name in ("user", "session") if events.has(name)] + ["pairs"] * bool(len(data.pairs))
    edges = graph.edges.filter(graph.edges.tails < count)
    relations = edges.relations // 2
    groups, sizes = np.unique(relations * len(graph.nodes) + edges.heads, return_inverse=True, return_counts=True)[1:]
    sizes = sizes[groups]
    holders, places = np.unique((relations * count + edges.tails)[sizes > 1], return_inverse=True)
    telling = np.zeros(len(holders))
    np.maximum.at(telling, places, np.log(count / sizes[sizes > 1]))
    worth, coverage = (np.bincount(holders // count, weights, len(graph.relations)) for weights in (telling, None))
    best = [
        int(at) for at in np.argsort(-worth, kind="stable") if coverage[at] >= _LEAST_COVERAGE * count and worth[at] > 0
    ]
    return tuple(dict.fromkeys([*names, *(graph.relations.ids[at] for at in best)]))[:_MOST_TYPES]
