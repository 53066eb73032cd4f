"""The catalogue as DKN reads it: aligned words and entities, and a bag of all that each item has."""

import copy
from dataclasses import replace
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from hoplight.data.appending import followed_by
from hoplight.data.arrays import Ints
from hoplight.data.attributes import attribute_names
from hoplight.data.catalogue import Catalogue
from hoplight.data.graph import Edges
from hoplight.data.ragged import Ragged
from hoplight.data.vocabulary import Vocabulary
from hoplight.features.item_content import ItemContent, TfIdf
from hoplight.features.regression import Inputs, graph_inputs
from hoplight.models.dkn.config import DKN
from hoplight.models.dkn.linking import Linker
from hoplight.nn.matrices import averages


class Titles:
    """Word 0 and entity 0 are padding. Word 1 is any that no two items share.

    `words` and `entities` are `items × title_length`. `entities` holds places in `linked`, whose values are nodes.
    `embedded` is the same, with -1 for an added item, whose own entity has no vector yet.
    """

    def __init__(self, settings: DKN, catalogue: Catalogue) -> None:
        features = ItemContent(catalogue)
        self._settings = settings
        self._graph = graph = catalogue.graph
        shared = np.unique(features.words.indices)
        self.vocabulary = Vocabulary(features.vocabulary.ids.gather(shared))
        self._numbers = np.ones(len(features.vocabulary) + 1, np.int64)
        self._numbers[shared] = np.arange(len(shared)) + 2
        self._attributes = graph.relations.look_up(attribute_names(catalogue.table))
        self._linker = Linker(catalogue, features.tokens)
        self.knowledge, attached = self._split_edges(graph.edges)
        self._node_weights = TfIdf.of(features.neighbours(attached), len(graph.nodes))
        self._read(features, self.knowledge, attached, first_node=0)

    def with_items(self, catalogue: Catalogue) -> tuple[Self, Self]:
        """One to answer with once the catalogue has appended items, and one of those alone, to encode them."""
        grown, added = copy.copy(self), copy.copy(self)
        grown.features = features = self.features.with_items(catalogue)
        node_count = len(self._graph.nodes)
        added._read(features.added, *self._split_edges(features.added.edges), first_node=node_count)
        grown.word_bags = followed_by(self.word_bags, added.word_bags)
        grown.node_bags = followed_by(self.node_bags, added.node_bags)
        grown.mentioned = followed_by(self.mentioned, added.mentioned.filter(added.mentioned.values < node_count))
        return grown, added

    def _split_edges(self, edges: Edges) -> tuple[Edges, Edges]:
        """Those that are knowledge, and those that go into the items' bags."""
        is_attribute = np.isin(edges.relations // 2, self._attributes)
        is_mention = edges.relations // 2 == self._graph.relations.code_of("mentions")
        attached = edges.filter(is_attribute) if self._settings.knowledge == "none" else edges
        return edges.filter(~is_attribute & ~is_mention), attached

    def _read(self, features: ItemContent, knowledge: Edges, attached: Edges, first_node: int) -> None:
        """The edges have a row for each of these items, whose own nodes are numbered from `first_node`."""
        settings = self._settings
        self.features = features
        self._own_knowledge = knowledge
        self._attached = attached
        tokens = features.tokens
        count = len(tokens.words)
        bag = features.words
        parts = bag.data, self._numbers[bag.indices], bag.indptr
        self.word_bags = csr_array(parts, shape=(count, len(self.vocabulary) + 2))
        self.node_bags = self._node_weights.rows(features.neighbours(attached), features.are_added)

        has_knowledge = settings.knowledge != "none"
        nodes = self._linker.link(features.catalogue, tokens) if has_knowledge else np.full(len(tokens.starts), -1)
        as_entity = np.where(has_knowledge & (knowledge.degrees[:count] > 0), first_node + np.arange(count), -1)
        # Where an item is itself an entity, that is the entity of the words that name no other.
        nodes = np.where(nodes < 0, as_entity[tokens.words.rows], nodes)
        self.mentioned = replace(tokens.words, values=nodes).filter(nodes >= 0)
        self.mentioned = self.mentioned.followed_by(Ragged.singles(as_entity).filter(as_entity >= 0)).distinct()
        self.linked = np.unique(np.append(-1, self.mentioned.values))
        self.embedded = np.where(self.linked < len(self._graph.nodes), self.linked, -1)
        self.entity_bags = averages(
            replace(self.mentioned, values=self._places(self.mentioned.values)), len(self.linked)
        )

        ranks = np.arange(len(nodes)) - tokens.words.offsets[tokens.words.rows]
        read = ranks < settings.title_length
        self.words, self.entities = np.zeros((2, count, settings.title_length), np.int64)
        self.words[tokens.words.rows[read], ranks[read]] = self._numbers[features.word_codes.values[read]]
        self.entities[tokens.words.rows[read], ranks[read]] = self._places(nodes[read])

    def _places(self, nodes: Ints) -> Ints:
        return np.searchsorted(self.linked, nodes)

    def content(self) -> Inputs:
        """What a new item's popularity and audience are guessed from."""
        return graph_inputs(self._attached, self.node_bags, len(self._graph.relations)) | {"words": self.word_bags}

    def contexts(self) -> csr_array:
        """Takes each linked entity to the mean of its neighbours, counted once for each triple that joins them."""
        node_count = len(self._graph.nodes)
        of_known = Ragged(self.knowledge.offsets, self.knowledge.tails).take(self.embedded)
        own = Ragged(self._own_knowledge.offsets, self._own_knowledge.tails).take((self.linked - node_count).clip(-1))
        return averages(of_known.followed_by(own.filter(own.values < node_count)), node_count)
