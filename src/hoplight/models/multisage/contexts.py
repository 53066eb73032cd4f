"""The multipartite graph: items, and each type of context that holds them together."""

from dataclasses import dataclass

import numpy as np

from hoplight.data.appending import followed_by
from hoplight.data.dataset import Dataset
from hoplight.data.graph import KnowledgeGraph
from hoplight.data.ragged import Ragged
from hoplight.errors import unknown_name
from hoplight.features.item_content import AddedContent

OWNER_TYPES = ("user", "session")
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

    def with_items(self, name: str, added: AddedContent) -> "ContextType":
        """The added items have their contexts, and are members of none. So no walk of another item changes."""
        held_by = Ragged.empty(len(added.table))
        if name not in (*OWNER_TYPES, "pairs"):
            relation = _relation_named(added.indexed.catalogue.graph, name)
            held_by = added.neighbours(added.edges.filter(added.edges.relations // 2 == relation))
            held_by = held_by.filter(held_by.values < len(self.members))
            held_by = held_by.filter(self.members.lengths[held_by.values] > 0)
        return ContextType(self.members, followed_by(self.held_by, held_by))


def context_type(data: Dataset, name: str) -> ContextType:
    """The contexts of a relation are numbered as the graph's nodes are. Each known pair is a context of its own."""
    events = data.events
    graph = data.catalogue.graph
    count = len(data.catalogue)
    if name == "user":
        members = events.histories.take(np.arange(events.user_count))
    elif name == "session":
        members = events.items_of(events.session_rows())
    elif name == "pairs":
        pairs = np.unique(np.sort(data.pair_codes, axis=1), axis=0)
        members = Ragged(2 * np.arange(len(pairs) + 1), pairs.ravel())
    else:
        relation = _relation_named(graph, name)
        members = graph.edges.filter((graph.edges.relations // 2 == relation) & (graph.edges.tails < count)).neighbours
    return ContextType.of(members, count)


def _relation_named(graph: KnowledgeGraph, name: str) -> int:
    relation = int(graph.relations.look_up([name, name.lower()]).max())
    if relation < 0:
        raise unknown_name("context type", name, ["user", "session", "pairs", *graph.relations.ids])
    return relation


def default_types(data: Dataset) -> tuple[str, ...]:
    """Users, sessions and pairs first. Then the relations that put the most items into the smallest groups."""
    names = [name for name in OWNER_TYPES if data.events.has(name)]
    if len(data.pairs):
        names.append("pairs")
    return tuple(dict.fromkeys([*names, *_best_relations(data)]))[:_MOST_TYPES]


def _best_relations(data: Dataset) -> list[str]:
    """A relation's worth is the sum over items of `log(items / size)`, for the smallest group that it puts each in."""
    graph = data.catalogue.graph
    count = len(data.catalogue)
    edges = graph.edges.filter(graph.edges.tails < count)
    relations = edges.relations // 2
    _, groups, sizes = np.unique(relations * len(graph.nodes) + edges.heads, return_inverse=True, return_counts=True)
    sizes = sizes[groups]
    is_shared = sizes > 1
    relations_and_items, places = np.unique((relations * count + edges.tails)[is_shared], return_inverse=True)
    information = np.zeros(len(relations_and_items))
    np.maximum.at(information, places, np.log(count / sizes[is_shared]))
    worth = np.bincount(relations_and_items // count, information, len(graph.relations))
    coverage = np.bincount(relations_and_items // count, minlength=len(graph.relations))
    is_useful = (coverage >= _LEAST_COVERAGE * count) & (worth > 0)
    return [graph.relations.ids[int(at)] for at in np.argsort(-worth, kind="stable") if is_useful[at]]
