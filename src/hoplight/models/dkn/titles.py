"""The catalogue as DKN reads it: aligned words and entities, and a bag of all that each item has."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from hoplight.data.arrays import Ints
from hoplight.data.attributes import attribute_names
from hoplight.data.catalogue import Catalogue
from hoplight.data.ragged import Ragged
from hoplight.data.vocabulary import Vocabulary
from hoplight.features.item_content import ItemContent, tf_idf
from hoplight.features.regression import Inputs, graph_inputs
from hoplight.models.dkn.config import DKN
from hoplight.models.dkn.linking import link
from hoplight.nn.matrices import averages


class Titles:
    """Word 0 and entity 0 are padding. Word 1 is any that no two items share.

    `words` and `entities` are `items × title_length`. `entities` holds places in `linked`, whose values are nodes.
    """

    def __init__(self, settings: DKN, catalogue: Catalogue) -> None:
        features = ItemContent(catalogue)
        self.features = features
        tokens = features.tokens
        graph = catalogue.graph
        count = len(catalogue)
        shared = np.unique(features.words.indices)
        self.vocabulary = Vocabulary(tokens.vocabulary.ids.gather(shared))
        numbers = np.ones(len(tokens.vocabulary) + 1, np.int64)
        numbers[shared] = np.arange(len(shared)) + 2
        bag = features.words
        self.word_bags = csr_array((bag.data, numbers[bag.indices], bag.indptr), shape=(count, len(shared) + 2))

        is_attribute = np.isin(graph.edges.relations // 2, graph.relations.look_up(attribute_names(catalogue.table)))
        is_mention = graph.edges.relations // 2 == graph.relations.look_up(["mentions"])[0]
        self.knowledge = graph.edges.filter(~is_attribute & ~is_mention)
        has_knowledge = settings.knowledge != "none"
        self._attached = graph.edges if has_knowledge else graph.edges.filter(is_attribute)
        self.node_bags = tf_idf(self._attached.neighbours.take(np.arange(count)), len(graph.nodes))

        nodes = link(catalogue, tokens) if has_knowledge else np.full(len(tokens.starts), -1)
        as_entity = np.where(has_knowledge & (self.knowledge.degrees[:count] > 0), np.arange(count), -1)
        # Where an item is itself an entity, that is the entity of the words that name no other.
        nodes = np.where(nodes < 0, as_entity[tokens.words.rows], nodes)
        self.mentioned = replace(tokens.words, values=nodes).filter(nodes >= 0)
        self.mentioned = self.mentioned.followed_by(Ragged.singles(as_entity).filter(as_entity >= 0)).distinct()
        self.linked = np.unique(np.append(-1, self.mentioned.values))
        self.entity_bags = averages(
            replace(self.mentioned, values=self._places(self.mentioned.values)), len(self.linked)
        )

        ranks = np.arange(len(nodes)) - tokens.words.offsets[tokens.words.rows]
        read = ranks < settings.title_length
        self.words, self.entities = np.zeros((2, count, settings.title_length), np.int64)
        self.words[tokens.words.rows[read], ranks[read]] = numbers[tokens.words.values[read]]
        self.entities[tokens.words.rows[read], ranks[read]] = self._places(nodes[read])

    def _places(self, nodes: Ints) -> Ints:
        return np.searchsorted(self.linked, nodes)

    def content(self) -> Inputs:
        """What a new item's popularity is guessed from."""
        relation_count = len(self.features.catalogue.graph.relations)
        return graph_inputs(self._attached, self.node_bags, relation_count) | {"words": self.word_bags}

    def contexts(self) -> csr_array:
        """Takes each linked entity to the mean of its neighbours, counted once for each triple that joins them."""
        return averages(
            Ragged(self.knowledge.offsets, self.knowledge.tails).take(self.linked), len(self.knowledge.degrees)
        )
