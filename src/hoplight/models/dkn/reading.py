"""Integers to DKN's logits: the one forward pass that training, scoring and reasons share."""

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from hoplight.data.arrays import Ints
from hoplight.data.ragged import Ragged
from hoplight.models.dkn.network import KnowledgeNetwork
from hoplight.models.dkn.titles import Titles
from hoplight.models.features import averages, profile_dots
from hoplight.models.layers import distinct, dropout, look_up, pick, tensor
from hoplight.models.sparse import mix

# Each similarity is brought to a like size, so that one learning rate suits all their weights.
_TYPICAL_INVERSES = (10.0, 1.0, 4.0, 1.0)


def encode(network: KnowledgeNetwork, titles: Titles, contexts: Tensor, items: Ints) -> Tensor:
    """The vectors of some items. Each distinct word and entity is looked up, and mapped, once."""
    settings, word_bags, entity_bags = network.settings, titles.word_bags[items], titles.entity_bags[items]
    words, (word_places, in_word_bags) = distinct(titles.words[items], word_bags.indices)
    entities, (entity_places, in_entity_bags) = distinct(titles.entities[items], entity_bags.indices)
    word_vectors = look_up(network.words, words) * tensor(words > 0, network.words)[:, None]
    knowledge = word_vectors.new_zeros(len(entities), 0)
    if settings.knowledge != "none":
        own = pick(network.entities, titles.linked[entities].clip(0)) * tensor(entities > 0, word_vectors)[:, None]
        knowledge = network.knowledge(own, pick(contexts, entities))
    features = network.kcnn([(word_vectors, word_places), (knowledge, entity_places)][: 1 + bool(knowledge.shape[1])])
    if not settings.residual:
        return dropout(features, settings.dropout, network.training)
    node_bags = titles.node_bags[items]
    nodes, (in_node_bags,) = distinct(node_bags.indices)
    bags = _pooled(word_bags, in_word_bags, word_vectors) + _pooled(
        node_bags, in_node_bags, look_up(network.nodes, nodes)
    )
    vectors = None if titles.features.vectors is None else tensor(titles.features.vectors[items], bags)
    return network.enrich(features, bags, _pooled(entity_bags, in_entity_bags, knowledge), vectors)


def _pooled(bags: csr_array, places: Ints, table: Tensor) -> Tensor:
    if not bags.nnz or not table.shape[1]:
        return table.new_zeros(bags.shape[0], table.shape[1])
    return mix(csr_array((bags.data, places, bags.indptr), shape=(bags.shape[0], len(table))), table)


def matches(network: KnowledgeNetwork, titles: Titles, histories: Ragged, candidates: Ints) -> Tensor:
    """What plain similarity adds to the logits of `B × C` candidates.

    The mean cosine with the history counts in words and in nodes, and the mean and the best one in the items' vectors.
    """
    weights, vectors = network.match_weights, titles.features.vectors
    means = averages(histories, len(titles.words))
    similarities = [
        tensor(profile_dots(means, bags, candidates), weights) for bags in (titles.word_bags, titles.node_bags)
    ]
    if vectors is not None and len(histories.values):
        layout, table = histories.padded(), tensor(vectors, weights)
        cosines = (pick(table, candidates) @ pick(table, layout.clip(0)).mT) * tensor(layout >= 0, weights)[:, None]
        similarities += [cosines.sum(2) / tensor(histories.lengths.clip(1), weights)[:, None], cosines.amax(2).relu()]
    return torch.stack(similarities, 2) @ (weights * weights.new_tensor(_TYPICAL_INVERSES))[: len(similarities)]


def attend(network: KnowledgeNetwork, vectors: Tensor, histories: Ragged, candidates: Ints) -> tuple[Tensor, Tensor]:
    """The network's logits and attention. `histories` and the `B × C` candidates are places in `vectors`."""
    layout = histories.padded() if len(histories.values) else np.full((len(histories), 1), -1)
    logits, attention = network(pick(vectors, layout.clip(0)), tensor(layout >= 0, vectors), pick(vectors, candidates))
    return logits, attention
