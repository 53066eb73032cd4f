"""MultiSage under the model contract."""

from collections.abc import Mapping
from dataclasses import asdict
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from hoplight.data.arrays import Arrays, Bools, Floats, Ints
from hoplight.data.dataset import Dataset
from hoplight.data.queries import QueryBatch
from hoplight.data.ragged import Ragged
from hoplight.features.contexts import holders, with_context_bonus
from hoplight.features.evidence import Evidence
from hoplight.models.base.neural import EncodingModel
from hoplight.models.multisage.config import MultiSage
from hoplight.models.multisage.contexts import context_type, default_types
from hoplight.models.multisage.examples import draw_pairs, shared_contexts
from hoplight.models.multisage.features import Content, item_features, principal_axes
from hoplight.models.multisage.network import ContextNetwork, Triples
from hoplight.models.multisage.reasons import Ties
from hoplight.models.multisage.walks import Neighbours, walk
from hoplight.nn.layers import distinct, pick, tensor, unit
from hoplight.nn.matrices import averages
from hoplight.nn.products import spare_rows, to_bfloat16
from hoplight.nn.sparse import mix
from hoplight.training.loop import Stage, in_batches, train
from hoplight.training.optimisers import Adam
from hoplight.training.run import Run

_MEMBERS_READ = 32
_LEAST_STEPS_PER_EPOCH = 20
_SCALAR_LR_SCALE = 30.0
_POPULARITIES = (0.0, 0.01, 0.02, 0.03, 0.04, 0.05, 0.065, 0.08)
_FEED_DECAY = 0.9


class MultiSageModel(EncodingModel[MultiSage, ContextNetwork]):
    items_at_once = 512
    has_index = True
    _content: Content

    def build(self) -> ContextNetwork:
        contexts = default_types(self.data) if self.settings.contexts is None else self.settings.contexts
        self.settings = self.settings.model_copy(update={"contexts": contexts, "dim": self.settings.dim_for(self.data)})
        self._content = Content(self.data)
        self._types = [context_type(self.data, name) for name in self.settings.contexts or ()]
        self._neighbours: list[Neighbours] | None = None
        self._features: Tensor | None = None
        pairs = self.data.pair_codes.ravel()
        self._counts = (
            np.bincount(pairs, minlength=len(self.data.catalogue)) if len(pairs) else self.data.events.like_counts
        )
        self._is_informative = np.logical_or.reduce(
            [self._content.features.has_any, *(own.held_by.lengths > 0 for own in self._types)]
        )
        return ContextNetwork(self.settings, self._content.matrix.shape[1], len(self.data.catalogue))

    def origins(self, earlier: Dataset) -> Mapping[str, Ints]:
        return {"projection": self._content.origins(Content(earlier))}

    @property
    def neighbours(self) -> list[Neighbours]:
        if self._neighbours is None:
            settings = self.settings
            self._neighbours = [
                walk(own, settings.neighbours, settings.walks, 1 if name == "pairs" else settings.walk_length)
                for name, own in zip(settings.contexts or (), self._types, strict=True)
            ]
        return self._neighbours

    def state(self) -> Arrays:
        walks = {
            f"walks.{at}.{name}": part for at, own in enumerate(self.neighbours) for name, part in asdict(own).items()
        }
        return super().state() | walks

    def restore(self, state: Arrays) -> None:
        super().restore(state)
        names = ("items", "contexts", "shares")
        self._neighbours = [
            Neighbours(*(state[f"walks.{at}.{name}"] for name in names)) for at in range(len(self._types))
        ]

    def update(self, data: Dataset, fresh: Bools, run: Run) -> None:
        now, before = (each.pair_codes @ [len(data.catalogue), 1] for each in (data, self.data))
        self._fresh_pairs = ~np.isin(now, before)
        super().update(data, fresh, run)

    def learn(self, run: Run, fresh: Bools | None) -> None:
        settings, network = self.settings, self.network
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
        if settings.popularity is None:
            run.choose(_POPULARITIES, partial(self.reweigh, "popularity"), 0.0)

    def _loss(self, rng: np.random.Generator, pairs: Ints) -> Tensor:
        settings, size = self.settings, len(pairs)
        egos, hidden = pairs.T.ravel(), pairs[:, ::-1].T.ravel()
        if settings.loss == "margin":
            egos, hidden = np.append(egos, self._hard_negatives(pairs[:, 0], rng)), np.append(hidden, np.full(size, -1))
        queries, answers, hard = self.encode(egos, hidden).tensor_split([size, 2 * size])
        contexts = shared_contexts(self.data.catalogue.graph.edges, pairs, rng)
        steered = np.flatnonzero(contexts >= 0)
        rows = np.append(np.arange(size), steered)
        if len(steered):
            queries = torch.cat([queries, self._under(pick(queries, steered), contexts[steered])])
        cosines = queries @ answers.T
        is_rival = tensor((pairs[rows, :, None] != egos[size : 2 * size]).all(1), cosines)
        own = cosines[np.arange(len(rows)), rows]
        if settings.loss == "margin":
            easy = ((cosines - own[:, None] + settings.margin).relu() * is_rival).mean(1)
            is_hard = tensor(egos[2 * size :][rows] != pairs[rows, 1], cosines)
            return (easy + is_hard * ((queries * pick(hard, rows)).sum(1) - own + settings.margin).relu()).mean()
        rivals = (settings.scale * cosines).masked_fill(~is_rival, -1e4).logsumexp(1)
        return functional.softplus(rivals - settings.scale * own).mean()

    def _hard_negatives(self, items: Ints, rng: np.random.Generator) -> Ints:
        """A neighbour's neighbour's neighbour: near enough to be hard, and seldom related."""
        for _ in range(3 * bool(self.neighbours)):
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

    def encode(self, egos: Ints, hidden: Ints | None = None) -> Tensor:
        """`h(v)` for some items. In training, each one's partner is `hidden` from its neighbours."""
        network, chosen = self.network, []
        for name, own in zip(self.settings.contexts or (), self.neighbours, strict=True):
            near = own.items[egos]
            # Sharing a tag does not give a pair away. Being that pair, or being drawn from those likes, does.
            leaks = name == "pairs" or (name in ("user", "session") and not len(self.data.pairs))
            chosen.append((near >= 0) & (near != hidden[:, None]) if leaks and hidden is not None else near >= 0)
        ids, (places, *others) = distinct(
            egos, *(own.items[egos][kept] for own, kept in zip(self.neighbours, chosen, strict=True))
        )
        triples = []
        for own, kept, near, kind in zip(self.neighbours, chosen, others, self._types, strict=True):
            owners = np.nonzero(kept)[0]
            contexts, (through,) = distinct(own.contexts[egos][kept])
            # A context's features are the mean of a few of its items', so that a hub costs no more than any other.
            features = to_bfloat16(
                self._mean_features(kind.members.take(_filled(contexts), _MEMBERS_READ)), network.training
            )
            triples.append(Triples(owners, near, through, features, own.shares[egos][kept]))
        vectors: Tensor = network(to_bfloat16(pick(self.features, _filled(ids)), network.training), places, triples)
        return vectors

    def _under(self, vectors: Tensor, nodes: Ints) -> Tensor:
        contexts, (places,) = distinct(nodes)
        features = self._mean_features(holders(self.data, contexts).latest(_MEMBERS_READ * 8))
        return self.network.under(vectors, pick(features, places))

    def _mean_features(self, groups: Ragged) -> Tensor:
        return unit(mix(averages(groups, len(self.features)), self.features)) if len(groups) else self.features[:0]

    def offsets(self) -> Tensor:
        return tensor((self.settings.popularity or 0.0) * np.log1p(self._counts), self.network.steering)

    def _weights(self, items: Ragged) -> Floats:
        return np.asarray((_FEED_DECAY if self.data.events.ordered else 1.0) ** items.ages)

    def _asked(self, queries: QueryBatch) -> Tensor:
        vectors, steered = self.table.vectors, np.flatnonzero(queries.contexts >= 0)
        asked = unit(mix(averages(queries.items, len(vectors), self._weights(queries.items)), vectors))
        if len(steered):
            asked[steered] = self._under(asked[steered], queries.contexts[steered])
        return asked

    @torch.inference_mode()
    def nearby(self, queries: QueryBatch, count: int) -> Ints:
        """None under a context, whose bonus the index knows nothing of."""
        near = self.table.index.nearest(self._asked(queries).cpu().numpy(), count)
        return np.where(queries.contexts[:, None] < 0, near, -1)

    def scores(self, queries: QueryBatch, candidates: Ints) -> Tensor:
        return self.table.scores(self._asked(queries), candidates)

    def score(self, queries: QueryBatch, candidates: Ints) -> Floats:
        scores = super().score(queries, candidates)
        return with_context_bonus(scores, self.data, queries.contexts, candidates, self.settings.context_bonus)

    def can_answer(self, queries: QueryBatch) -> Bools:
        return queries.items.has_any(self._is_informative)

    def main_contexts(self, item: int) -> Ints:
        """Those through which the item's walks reach most of its neighbours come first."""
        nodes = super().main_contexts(item)
        return nodes[np.argsort(-self._ties.shares(item, nodes), kind="stable")]

    def explain(self, query: QueryBatch, items: Ints) -> list[list[Evidence]]:
        vectors, sources = self.item_vectors(), query.items.values
        shares = self._weights(query.items)[:, None] * (vectors[sources] @ vectors[items].T)
        ties, asked = self._ties, int(query.contexts[0])
        return [
            ties.reasons(sources, column * (sources != item), item, asked)
            for item, column in zip(items.tolist(), shares.T, strict=True)
        ]

    @property
    def _ties(self) -> Ties:
        return Ties(self._content.features, self.settings.contexts or (), self._types, self.neighbours)


def _filled(ids: Ints) -> Ints:
    """With repeats at the end. Otherwise each product would copy the batch to fill it up."""
    return np.append(ids, ids[: spare_rows(len(ids))])
