"""From item numbers to RippleNet's vectors. Training, scoring and reasons share this forward pass."""

import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from hoplight.data.appending import padded
from hoplight.data.arrays import Bools, Ints
from hoplight.data.dataset import Dataset
from hoplight.data.graph import Edges
from hoplight.data.ragged import Ragged
from hoplight.data.vocabulary import Vocabulary
from hoplight.errors import unknown_name
from hoplight.features.item_content import GrownContent, ItemContent, TfIdf
from hoplight.features.regression import Inputs, graph_inputs
from hoplight.models.ripplenet.co_likes import CoLikes
from hoplight.models.ripplenet.config import RippleNet
from hoplight.models.ripplenet.network import PRIOR_LIKES, Memories, RippleNetwork
from hoplight.models.ripplenet.ripples import RippleSets, draw_ripples
from hoplight.nn.layers import Candidates, distinct, look_up, pick, pick_each, tensor, with_rows
from hoplight.nn.sparse import Sparse, mix, pooled

_ORDERED_SEEDS = 30


@dataclass(frozen=True)
class Items:
    """Some items' vectors (`U × d`), offsets (`U`), and whether each uses its own vector (`U`, 0 or 1)."""

    vectors: Tensor
    biases: Tensor
    is_known: Tensor

    def followed_by(self, later: "Items") -> "Items":
        return Items(**{name: with_rows(part, getattr(later, name)) for name, part in vars(self).items()})


class Encoder:
    def __init__(self, settings: RippleNet, data: Dataset) -> None:
        self.settings = settings
        self.content = ItemContent(data.catalogue)
        self._graph = graph = data.catalogue.graph
        count = len(data.catalogue)
        self._ripple_edges = _ripple_edges(settings, self.edges)
        self._weights = TfIdf.of(self.content.neighbours(self.edges), len(graph.nodes))
        self._describe()
        tells_new_items = settings.compose_items or settings.regress_new_items
        self.is_known = data.events.like_counts > 0 if tells_new_items else np.ones(count, np.bool_)
        self._priors = np.log(data.events.like_counts + PRIOR_LIKES)
        assert settings.window is not None
        self.window = settings.window
        self._seeds = _ORDERED_SEEDS if data.events.ordered else self.window
        self.has_ripples = len(self._ripple_edges) > 0
        self._data = data

    def _describe(self) -> None:
        self.features = self._weights.rows(self.content.neighbours(self.edges), self.content.are_added)
        self.has_features = np.diff(self.features.indptr) > 0
        composes = self.settings.compose_items
        self._blends = self.features if composes else csr_array(self.features.shape, dtype=np.float32)
        self.is_composed = np.diff(self._blends.indptr) > 0

    def with_items(self, data: Dataset) -> tuple[Self, Self]:
        """One to answer with once `data` has appended items, and one that embeds those alone, numbered from 0."""
        content: GrownContent = self.content.with_items(data.catalogue)
        grown, of_added = self._over(content), self._over(content.added)
        grown._data = data
        grown.is_known = padded(self.is_known, len(data.catalogue), False)
        if "_co_likes" in vars(self):
            grown._co_likes = self._co_likes.with_items(len(data.catalogue))
        of_added._describe()
        of_added.is_known = grown.is_known[content.added.numbers]
        return grown, of_added

    def _over(self, content: ItemContent) -> Self:
        encoder = copy.copy(self)
        encoder.content = content
        for name in ("edges", "graph_inputs"):
            vars(encoder).pop(name, None)
        return encoder

    @cached_property
    def edges(self) -> Edges:
        return _chosen_edges(self.settings, self._graph.relations, self.content.edges)

    @cached_property
    def graph_inputs(self) -> Inputs:
        return graph_inputs(self.edges, self.features, len(self._graph.relations))

    @cached_property
    def _co_likes(self) -> CoLikes:
        return CoLikes(self._data.events)

    def ripples(self, histories: Ragged, rng: np.random.Generator | None = None) -> RippleSets:
        """Random ripple sets, or without `rng` the fixed ones of these histories. An added item starts none."""
        settings = self.settings
        if self.content is not self.content.indexed:
            histories = histories.filter(histories.values < len(self.content.indexed.catalogue))
        seeds = np.zeros(len(histories), np.int64) if rng is None else rng.integers(2**62, size=len(histories))
        histories = histories.latest(self._seeds) if settings.sampling == "walk" else histories
        return draw_ripples(self._ripple_edges, histories, settings.hops, settings.memories, settings.sampling, seeds)

    def embed(
        self, network: RippleNetwork, items: Ints, is_known: Bools, is_new: Bools, sets: RippleSets
    ) -> tuple[Items, Memories]:
        """Looks each entity up once, however often these items and ripple sets use it.

        An item that is not known goes without its own vector. One that is new also takes its neighbours' offsets.
        """
        rows = self._blends[items]
        nodes, (places, neighbours, heads, tails) = distinct(items, rows.indices, sets.heads, sets.tails)
        vectors = look_up(network.entities, nodes, self.settings.sparse_updates)
        blend = Sparse(rows.data, neighbours, rows.indptr)
        known = tensor(is_known.astype(np.float32), vectors)
        id_vectors, head_vectors, tail_vectors = pick_each(vectors, places, heads, tails)
        biases = torch.zeros_like(known)
        if self.settings.item_bias:
            offsets = look_up(network.biases, nodes, self.settings.sparse_updates)
            biases = pick(offsets, places)[:, 0] * known
            if is_new.any():
                biases = biases + mix(blend, offsets)[:, 0] * tensor(is_new, known)
            log_likes = tensor(self._priors[items], known)
            biases = biases + torch.where(tensor(is_new, known), network.unliked_prior.log(), log_likes)
        from_neighbours = mix(blend, vectors) if rows.nnz else torch.zeros_like(id_vectors)
        embedded = Items(network.item_vectors(id_vectors, from_neighbours, known), biases, known)
        return embedded, network.memories(head_vectors, sets.relations, tail_vectors, sets.reached)

    def history_sums(
        self, network: RippleNetwork, items: Items, histories: Ragged, with_lasting: bool = True
    ) -> tuple[Tensor, Tensor]:
        """Each history's weighted sums of vectors, and their total weights. `histories` holds places in `items`."""
        weights = network.history_weights(histories.ages)[: 2 if with_lasting else 1]
        totals = weights.new_zeros(len(weights), len(histories)).index_add(1, tensor(histories.rows, weights), weights)
        return torch.stack([pooled(items.vectors, histories, row) for row in weights], 1), totals.T[..., None]

    def tastes(
        self, network: RippleNetwork, items: Items, histories: Ragged, with_lasting: bool = True
    ) -> Tensor | None:
        """Hop 0's recent vector, and its lasting one for new items: `B × 2 × d`. None without hop 0."""
        if not self.settings.hop_zero:
            return None
        return network.hop_zero(*self.history_sums(network, items, histories.latest(self.window), with_lasting))

    def flows(self, network: RippleNetwork, histories: Ragged, candidates: Ints) -> Tensor:
        """How much of the ripple along likes reaches each candidate, under hop 0's recency curve: `B × C`."""
        histories = histories.latest(self.window)
        weights = network.history_weights(histories.ages)[0]
        return tensor(self._co_likes.flows(histories, weights.detach().cpu().numpy(), candidates), weights)


def direct_logits(tastes: Tensor | None, items: Items, candidates: Candidates, places: Ints) -> Tensor:
    """Hop 0 and the bias, which cost one dot product for each candidate. `places` are theirs in `items`."""
    biases = pick(items.biases, places)
    if tastes is None:
        return biases
    products = candidates.dot(tastes)
    if tastes.shape[1] == 1:
        return biases + products.squeeze(1)
    recent, lasting = products.unbind(1)
    return biases + torch.lerp(lasting, recent, pick(items.is_known, places))


def _ripple_edges(settings: RippleNet, edges: Edges) -> Edges:
    if settings.loss == "softmax" and not settings.ripple_share:
        return edges.filter(np.zeros(len(edges), np.bool_))
    return edges if settings.inverse_relations else edges.filter(edges.relations % 2 == 0)


def _chosen_edges(settings: RippleNet, relations: Vocabulary, edges: Edges) -> Edges:
    if settings.relations is None:
        return edges
    chosen = relations.look_up(settings.relations)
    for name in np.array(settings.relations)[chosen < 0]:
        raise unknown_name("relation", str(name), relations.ids)
    return edges.filter(np.isin(edges.relations // 2, chosen))
