"""MultiSage under the model contract."""

from collections.abc import Mapping
from dataclasses import asdict
from functools import partial
from typing import Self

import numpy as np
import torch
from scipy.sparse import csr_array, eye_array
from torch import Tensor
from torch.nn import functional

from hoplight.data.appending import followed_by, padded
from hoplight.data.arrays import Arrays, Bools, Floats, Ints
from hoplight.data.dataset import Dataset
from hoplight.data.queries import QueryBatch
from hoplight.data.ragged import Ragged
from hoplight.features.contexts import holders, with_context_bonus
from hoplight.features.evidence import Evidence
from hoplight.models.base.neural import EncodingModel
from hoplight.models.multisage.config import MultiSage
from hoplight.models.multisage.contexts import OWNER_TYPES, context_type, default_types
from hoplight.models.multisage.examples import draw_pairs, log_counts, shared_contexts, unseen_pairs
from hoplight.models.multisage.features import ContentMatrix, item_features, principal_axes
from hoplight.models.multisage.network import ContextNetwork, PathAttention, Triples
from hoplight.models.multisage.paths import Paths
from hoplight.models.multisage.reasons import SharedContexts
from hoplight.models.multisage.unseen import Cases, cases_of, refine_attention, weight_changes
from hoplight.models.multisage.visits import Visits
from hoplight.models.multisage.walks import Neighbours, walk
from hoplight.nn.layers import distinct, pick, tensor, unit, with_rows
from hoplight.nn.matrices import averages, keep_largest, sums_at
from hoplight.nn.products import spare_rows, to_bfloat16
from hoplight.nn.sparse import mix
from hoplight.training.loop import Stage, in_batches, train
from hoplight.training.optimisers import Adam
from hoplight.training.run import Run

_MEMBERS_READ = 32
_LEAST_STEPS_PER_EPOCH = 20
_SCALAR_LR_SCALE = 30.0
_WEIGHT_GRIDS = {
    "trend": (0.0, 0.02, 0.05, 0.1),
    "walk_weight": (0.0, 0.015, 0.03, 0.06, 0.12, 0.25, 0.5),
    "popularity": (0.0, 0.01, 0.02, 0.03, 0.04, 0.05, 0.065, 0.08),
}
_USUAL_POPULARITY = 0.03
_FEED_DECAY = 0.9


class MultiSageModel(EncodingModel[MultiSage, ContextNetwork]):
    items_at_once = 512
    has_index = True
    _content: ContentMatrix
    _learned_weights: tuple[str, ...] = ()
    """Those of `_WEIGHT_GRIDS` that the user left open."""

    def build(self) -> ContextNetwork:
        contexts = default_types(self.data) if self.settings.contexts is None else self.settings.contexts
        self.settings = self.settings.model_copy(update={"contexts": contexts, "dim": self.settings.dim_for(self.data)})
        self._content = ContentMatrix(self.data)
        self._types = [context_type(self.data, name) for name in self.settings.contexts or ()]
        self._neighbours: list[Neighbours] | None = None
        self._visits: Visits | None = None
        self._features: Tensor | None = None
        self._log_counts = log_counts(self.data)
        self._is_informative = np.logical_or.reduce(
            [self._content.features.has_any, *(kind.held_by.lengths > 0 for kind in self._types)]
        )
        return ContextNetwork(self.settings, self._content.matrix.shape[1], len(self.data.catalogue))

    def origins(self, earlier: Dataset) -> Mapping[str, Ints]:
        return {"projection": self._content.origins(ContentMatrix(earlier))}

    @torch.no_grad()
    def with_items(self, data: Dataset) -> Self:
        count = len(data.catalogue)
        grown = self.successor(data)
        grown._content, added = self._content.with_items(data.catalogue)
        features = item_features(grown._content.matrix, self.network.projection, self.network.steering.new_zeros(()))
        grown._features = with_rows(self.features, features)
        names = self.settings.contexts or ()
        grown._types = [kind.with_items(name, added) for name, kind in zip(names, self._types, strict=True)]
        walks = grown._walks_from(len(self.data.catalogue))
        grown._neighbours = [known.followed_by(later) for known, later in zip(self.neighbours, walks, strict=True)]
        grown._visits = self._visits and self._visits.with_items(count)
        grown._log_counts = {name: padded(values, count) for name, values in self._log_counts.items()}
        grown._is_informative = followed_by(self._is_informative, added.has_any)
        grown.follow(self, grown.encode(added.numbers), features.new_zeros(len(features)))
        return grown

    @property
    def neighbours(self) -> list[Neighbours]:
        if self._neighbours is None:
            self._neighbours = self._walks_from(0)
        return self._neighbours

    def _walks_from(self, start: int) -> list[Neighbours]:
        settings = self.settings
        return [
            walk(kind, settings.neighbours, settings.walks, 1 if name == "pairs" else settings.walk_length, start)
            for name, kind in zip(settings.contexts or (), self._types, strict=True)
        ]

    @property
    def visits(self) -> Visits:
        """Along what the model learns from: the known pairs, or else what people liked together."""
        if self._visits is None:
            count = len(self.data.catalogue)
            walks = dict(zip(self.settings.contexts or (), self.neighbours, strict=True))
            if "pairs" in walks:
                self._visits = Visits.along_pairs(self.data.pair_codes, count)
            else:
                self._visits = Visits.among_neighbours([walks[name] for name in OWNER_TYPES if name in walks], count)
        return self._visits

    def state(self) -> Arrays:
        state = super().state() | {f"learned.{name}": np.ones(1, np.bool_) for name in self._learned_weights}
        for at, neighbours in enumerate(self.neighbours):
            state |= {f"walks.{at}.{name}": part for name, part in asdict(neighbours).items()}
        return state

    def restore(self, state: Arrays) -> None:
        super().restore(state)
        self._learned_weights = tuple(name for name in _WEIGHT_GRIDS if f"learned.{name}" in state)
        names = ("items", "contexts", "shares")
        self._neighbours = [
            Neighbours(*(state[f"walks.{at}.{name}"] for name in names)) for at in range(len(self._types))
        ]

    def update(self, data: Dataset, fresh: Bools, run: Run) -> None:
        now, before = (each.pair_codes @ [len(data.catalogue), 1] for each in (data, self.data))
        self._fresh_pairs = ~np.isin(now, before)
        attention = self.network.path_attention
        if (self._learned_weights or attention) and not run.out_of_time:
            pairs = unseen_pairs(data, fresh, self._fresh_pairs, len(self.data.catalogue), run.rng)
            plain, in_context = cases_of(pairs, self.data, self.score, run.rng)
            if self._learned_weights and plain.are_enough:
                # The best weights move as the log grows.
                changes = weight_changes(plain, self._terms_of(plain), self.score, self.settings.scale)
                for name, change in zip(self._learned_weights, changes, strict=True):
                    weight = getattr(self.settings, name) + change
                    self.reweigh(name, round(min(max(weight, 0.0), _WEIGHT_GRIDS[name][-1]), 4))
            if attention and in_context.are_enough:
                refine_attention(attention, in_context, self._paths, self.score, self.settings.scale)
        super().update(data, fresh, run)

    def _terms_of(self, cases: Cases) -> list[Floats]:
        """What each learned weight multiplies in the candidates' scores."""
        terms = {name: values[cases.candidates] for name, values in self._log_counts.items()}
        terms["walk_weight"] = self._visits_to(cases.plain_queries, cases.candidates)
        return [terms[name] for name in self._learned_weights]

    def learn(self, run: Run, fresh: Bools | None) -> None:
        settings = self.settings
        network = self.network
        if fresh is None:
            axes = principal_axes(self.data, self._content.matrix, network.projection.shape[1])
            for buffer, values in zip((network.projection, network.from_admirers), axes, strict=True):
                buffer.copy_(values)

        def batches(rng: np.random.Generator) -> list[Ints]:
            pairs = draw_pairs(self.data, fresh, None if fresh is None else self._fresh_pairs, rng)
            return in_batches(pairs, min(settings.batch_size, max(32, len(pairs) // _LEAST_STEPS_PER_EPOCH)))

        lr_scales: dict[Tensor, float] = {
            weights: _SCALAR_LR_SCALE for weights in network.parameters() if weights.dim() == 0
        }
        optimiser = Adam(network.parameters(), settings.learning_rate, settings.l2, lr_scales=lr_scales)
        loss = partial(self._loss, run.rng)
        if fresh is not None:
            stage = Stage("MultiSage update", batches, loss, optimiser, 1, schedule=lambda at: (1 - at) / 2)
            train(network, stage, run)
            return
        stage = Stage("MultiSage", batches, loss, optimiser, settings.epochs, settings.patience)
        self.epochs_kept = train(network, stage, run)
        if settings.trend is None and not self._log_counts["trend"].any():
            self.reweigh("trend", 0.0)
        self._learned_weights = tuple(name for name in _WEIGHT_GRIDS if getattr(self.settings, name) is None)
        if settings.popularity is None:
            # Walks favour popular items, and would be chosen for that alone if nothing else did.
            self.reweigh("popularity", _USUAL_POPULARITY)
        for name in self._learned_weights:
            run.choose(_WEIGHT_GRIDS[name], partial(self.reweigh, name), 0.0)

    def _loss(self, rng: np.random.Generator, pairs: Ints) -> Tensor:
        """Each pair's first item is a query, its second the answer, and the other pairs' answers are negatives."""
        settings = self.settings
        size = len(pairs)
        egos = pairs.T.ravel()
        partners = pairs[:, ::-1].T.ravel()
        if settings.loss == "margin":
            egos = np.append(egos, self._hard_negatives(pairs[:, 0], rng))
            partners = np.append(partners, np.full(size, -1))
        queries, answers, hard = self.encode(egos, partners).tensor_split([size, 2 * size])
        rows = np.arange(size)
        if settings.context_query == "mask":
            # A pair that shares a context is asked a second time, under it.
            contexts = shared_contexts(self.data.catalogue.graph.edges, pairs, rng)
            if len(with_context := np.flatnonzero(contexts >= 0)):
                rows = np.append(rows, with_context)
                queries = torch.cat([queries, self._masked(pick(queries, with_context), contexts[with_context])])
        cosines = queries @ answers.T
        is_negative = tensor((pairs[rows, :, None] != egos[size : 2 * size]).all(1), cosines)
        positives = cosines[np.arange(len(rows)), rows]
        if settings.loss == "margin":
            easy_losses = ((cosines - positives[:, None] + settings.margin).relu() * is_negative).mean(1)
            is_hard = tensor(egos[2 * size :][rows] != pairs[rows, 1], cosines)
            hard_losses = ((queries * pick(hard, rows)).sum(1) - positives + settings.margin).relu()
            return (easy_losses + is_hard * hard_losses).mean()
        negatives = (settings.scale * cosines).masked_fill(~is_negative, -1e4).logsumexp(1)
        return functional.softplus(negatives - settings.scale * positives).mean()

    def _hard_negatives(self, items: Ints, rng: np.random.Generator) -> Ints:
        """A neighbour's neighbour's neighbour: near enough to be hard, and seldom related."""
        if not self.neighbours:
            return items
        for _ in range(3):
            walks = self.neighbours[rng.integers(len(self.neighbours))]
            near = walks.items[items, rng.integers(self.settings.neighbours, size=len(items))]
            items = np.where(near < 0, rng.integers(len(self.data.catalogue), size=len(items)), near)
        return items

    @property
    def features(self) -> Tensor:
        if self._features is None:
            with torch.inference_mode(False), torch.no_grad():
                self._features = item_features(
                    self._content.matrix, self.network.projection, self.network.from_admirers
                )
        return self._features

    def encode(self, egos: Ints, partners: Ints | None = None) -> Tensor:
        """`h(v)` for some items. In training, each one's partner is hidden from its neighbours."""
        network = self.network
        masks = []
        neighbour_ids = []
        for name, neighbours in zip(self.settings.contexts or (), self.neighbours, strict=True):
            near = neighbours.items[egos]
            kept = near >= 0
            # Sharing a tag does not give a pair away. Being that pair, or being drawn from those likes, does.
            leaks = name == "pairs" or (name in OWNER_TYPES and not len(self.data.pairs))
            if leaks and partners is not None:
                kept &= near != partners[:, None]
            masks.append(kept)
            neighbour_ids.append(near[kept])
        ids, (ego_places, *neighbour_places) = distinct(egos, *neighbour_ids)
        triples = []
        for neighbours, kept, places, kind in zip(self.neighbours, masks, neighbour_places, self._types, strict=True):
            contexts, (context_places,) = distinct(neighbours.contexts[egos][kept])
            # A context's features are the mean of a few of its items', so that a hub costs no more than any other.
            members = kind.members.take(_padded(contexts), _MEMBERS_READ)
            features = to_bfloat16(self._mean_features(members), network.training)
            triples.append(
                Triples(np.nonzero(kept)[0], places, context_places, features, neighbours.shares[egos][kept])
            )
        features = to_bfloat16(pick(self.features, _padded(ids)), network.training)
        vectors: Tensor = network(features, ego_places, triples)
        return vectors

    def _masked(self, vectors: Tensor, nodes: Ints) -> Tensor:
        contexts, (places,) = distinct(nodes)
        features = self._mean_features(holders(self.data, contexts).latest(_MEMBERS_READ * 8))
        return self.network.in_context(vectors, pick(features, places))

    def _paths(self, sources: Ints, shares: Floats, context: int) -> Paths:
        is_holder = np.zeros(len(self.data.catalogue), np.bool_)
        is_holder[holders(self.data, np.array([context])).values] = True
        return Paths.within(is_holder, self._types, sources, shares)

    def _mean_features(self, groups: Ragged) -> Tensor:
        return unit(mix(averages(groups, len(self.features)), self.features)) if len(groups) else self.features[:0]

    def offsets(self) -> Tensor:
        terms = [(getattr(self.settings, name) or 0.0) * values for name, values in self._log_counts.items()]
        return tensor(np.sum(terms, axis=0), self.network.steering)

    def _weights(self, items: Ragged) -> Floats:
        return np.asarray((_FEED_DECAY if self.data.events.ordered else 1.0) ** items.ages)

    def _starts(self, queries: QueryBatch) -> csr_array:
        """Queries by items: each item's share of its query."""
        return averages(queries.items, len(self.data.catalogue), self._weights(queries.items))

    def _query_vectors(self, queries: QueryBatch) -> Tensor:
        vectors = unit(mix(self._starts(queries), self.table.vectors))
        with_context = np.flatnonzero(queries.contexts >= 0)
        if len(with_context) and self.settings.context_query == "mask":
            vectors[with_context] = self._masked(vectors[with_context], queries.contexts[with_context])
        return vectors

    @torch.inference_mode()
    def nearby(self, queries: QueryBatch, count: int) -> Ints:
        """With the items that the walks visit most. None under a context, whose bonus the index knows nothing of."""
        near = self.table.index.nearest(self._query_vectors(queries).cpu().numpy(), count)
        if self.settings.walk_weight:
            visited = self.visits.of(self._starts(queries))
            keep_largest(visited, count)
            near = np.hstack([near, Ragged(visited.indptr, visited.indices).padded()])
        return np.where(queries.contexts[:, None] < 0, near, -1)

    def scores(self, queries: QueryBatch, candidates: Ints) -> Tensor:
        scores: Tensor = self.table.scores(self._query_vectors(queries), candidates)
        return scores

    def score(self, queries: QueryBatch, candidates: Ints) -> Floats:
        scores = super().score(queries, candidates)
        if weight := self.settings.walk_weight:
            scores += weight * self._visits_to(queries, candidates)
        if (attention := self.network.path_attention) and queries.has_contexts:
            self._add_paths(scores, attention, queries, candidates)
        return with_context_bonus(scores, self.data, queries.contexts, candidates, self.settings.context_bonus)

    def _visits_to(self, queries: QueryBatch, candidates: Ints) -> Floats:
        return sums_at(eye_array(len(queries), format="csr"), self.visits.of(self._starts(queries)), candidates)

    @torch.inference_mode()
    def _add_paths(self, scores: Floats, attention: PathAttention, queries: QueryBatch, candidates: Ints) -> None:
        starts = self._starts(queries)
        for row in np.flatnonzero(queries.contexts >= 0):
            own = slice(*starts.indptr[row : row + 2])
            paths = self._paths(starts.indices[own], starts.data[own], queries.contexts[row])
            logits = attention(tensor(paths.sizes, attention.gains), tensor(paths.flows, attention.gains))
            wanted = candidates[row % len(candidates)]
            columns = np.flatnonzero(np.isin(wanted, paths.ends))
            scores[row, columns] += logits.cpu().numpy()[paths.ends.searchsorted(wanted[columns])] / self.settings.scale

    def can_answer(self, queries: QueryBatch) -> Bools:
        return queries.items.has_any(self._is_informative)

    def main_contexts(self, item: int) -> Ints:
        """Those through which the item's walks reach most of its neighbours come first."""
        nodes = super().main_contexts(item)
        return nodes[np.argsort(-self._shared_contexts.shares(item, nodes), kind="stable")]

    def explain(self, query: QueryBatch, items: Ints) -> list[list[Evidence]]:
        vectors = self.item_vectors()
        sources = query.items.values
        shares = self._weights(query.items)[:, None] * (vectors[sources] @ vectors[items].T)
        shared = self._shared_contexts
        asked = int(query.contexts[0])
        return [
            shared.reasons(sources, np.where(sources == item, 0, column), item, asked)
            for item, column in zip(items.tolist(), shares.T, strict=True)
        ]

    @property
    def _shared_contexts(self) -> SharedContexts:
        return SharedContexts(self._content.features, self.settings.contexts or (), self._types, self.neighbours)


def _padded(ids: Ints) -> Ints:
    """Filled up with repeats to a size that `linear` takes as it is. It would otherwise pad a copy for each product."""
    return np.append(ids, ids[: spare_rows(len(ids))])
