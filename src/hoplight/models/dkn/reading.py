"""From item numbers to DKN's logits. Training, scoring and reasons share this forward pass."""

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from hoplight.data.arrays import Ints
from hoplight.data.ragged import Ragged
from hoplight.models.dkn.network import KnowledgeNetwork
from hoplight.models.dkn.titles import Titles
from hoplight.nn.layers import distinct, dropout, look_up, pick, pick_each, tensor
from hoplight.nn.matrices import averages, profile_dots
from hoplight.nn.sparse import Sparse, mix

# Each similarity is brought to a like size, so that one learning rate suits all their weights.
_TYPICAL_INVERSES = (10.0, 1.0, 4.0, 1.0)
# One more pass of the network costs about as much as this many pairs of a click and a candidate.
_CELLS_PER_CALL = 30_000


def encode(network: KnowledgeNetwork, titles: Titles, contexts: Tensor, items: Ints) -> Tensor:
    """The vectors of some items. Each distinct word and entity is looked up, and mapped, once."""
    settings = network.settings
    word_bags = titles.word_bags[items]
    entity_bags = titles.entity_bags[items]
    # Windows that hold only padding all give the same response, so one of them is enough.
    length = np.count_nonzero(titles.words[items].any(axis=0)) + max(settings.windows)
    words, (word_places, in_word_bags) = distinct(titles.words[items, :length], word_bags.indices)
    entities, (entity_places, in_entity_bags) = distinct(titles.entities[items, :length], entity_bags.indices)
    word_vectors = look_up(network.words, words) * tensor(words > 0, network.words)[:, None]
    knowledge = word_vectors.new_zeros(len(entities), 0)
    channels = [(word_vectors, word_places)]
    if settings.knowledge != "none":
        is_entity = tensor(titles.embedded[entities] >= 0, word_vectors)[:, None]
        entity_vectors = pick(network.entities, titles.embedded[entities].clip(0)) * is_entity
        knowledge = network.knowledge(entity_vectors, pick(contexts, entities))
        channels.append((knowledge, entity_places))
    features = network.kcnn(channels)
    if not settings.residual:
        return dropout(features, settings.dropout, network.training)
    node_bags = titles.node_bags[items]
    nodes, (in_node_bags,) = distinct(node_bags.indices)
    from_words = _pooled(word_bags, in_word_bags, word_vectors)
    bags = from_words + _pooled(node_bags, in_node_bags, look_up(network.nodes, nodes))
    vectors = None if titles.features.vectors is None else tensor(titles.features.vectors[items], bags)
    return network.enrich(features, bags, _pooled(entity_bags, in_entity_bags, knowledge), vectors)


def _pooled(bags: csr_array, places: Ints, table: Tensor) -> Tensor:
    if not bags.nnz or not table.shape[1]:
        return table.new_zeros(bags.shape[0], table.shape[1])
    return mix(Sparse(bags.data, places, bags.indptr), table)


def match_weights(network: KnowledgeNetwork) -> Tensor:
    return network.match_weights * network.match_weights.new_tensor(_TYPICAL_INVERSES)


def matches(network: KnowledgeNetwork, titles: Titles, histories: Ragged, candidates: Ints) -> Tensor:
    """What plain similarity adds to the logits of `B × C` candidates.

    The mean cosine with the history counts in words and in nodes, and the mean and the best one in the items' vectors.
    """
    weights = match_weights(network)
    vectors = titles.features.vectors
    means = averages(histories, titles.word_bags.shape[0])
    similarities = [
        tensor(profile_dots(means, bags, candidates), weights) for bags in (titles.word_bags, titles.node_bags)
    ]
    if vectors is not None and len(histories.values):
        layout = histories.padded()
        table = tensor(vectors, weights)
        cosines = (pick(table, candidates) @ pick(table, layout.clip(0)).mT) * tensor(layout >= 0, weights)[:, None]
        similarities += [cosines.sum(2) / tensor(histories.lengths.clip(1), weights)[:, None], cosines.amax(2).relu()]
    return torch.stack(similarities, 2) @ weights[: len(similarities)]


def attend(network: KnowledgeNetwork, vectors: Tensor, histories: Ragged, candidates: Ints) -> tuple[Tensor, Tensor]:
    """The network's logits and attention. `histories` and the `B × C` candidates are places in `vectors`."""
    layout = histories.padded() if len(histories.values) else np.full((len(histories), 1), -1)
    clicks, candidate_vectors = pick_each(vectors, layout.clip(0), candidates)
    logits, attention = network(clicks, tensor(layout >= 0, vectors), candidate_vectors)
    return logits, attention


def logits_of(network: KnowledgeNetwork, vectors: Tensor, histories: Ragged, candidates: Ints) -> Tensor:
    """The logits alone. Where it spares much padding, short histories are read apart from long ones."""
    order = np.argsort(histories.lengths, kind="stable")
    spared = (histories.lengths[order[-1]] - histories.lengths[order]) * np.arange(1, len(order) + 1)
    if spared.max() * candidates.shape[1] < _CELLS_PER_CALL:
        return attend(network, vectors, histories, candidates)[0]
    parts = [
        logits_of(network, vectors, histories.take(rows), candidates[rows])
        for rows in np.split(order, [spared.argmax() + 1])
    ]
    return pick(torch.cat(parts), np.argsort(order))
