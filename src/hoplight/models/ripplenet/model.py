"""RippleNet under the model contract."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from hoplight.data.arrays import Bools, Floats, Ints
from hoplight.data.dataset import Dataset
from hoplight.data.queries import QueryBatch
from hoplight.data.ragged import Ragged
from hoplight.data.tasks import TaskSpec
from hoplight.features.evidence import Evidence
from hoplight.models.base.model import Scorer
from hoplight.models.base.neural import NeuralModel
from hoplight.models.ripplenet.config import RippleNet
from hoplight.models.ripplenet.encoding import Encoder, Items
from hoplight.models.ripplenet.examples import LabelBatch, label_batches
from hoplight.models.ripplenet.network import Memories, RippleNetwork
from hoplight.models.ripplenet.reasons import evidence
from hoplight.models.ripplenet.ripples import RippleSets
from hoplight.nn.item_table import ItemTable
from hoplight.nn.layers import Candidates, distinct, pick, pick_each, tensor
from hoplight.training.examples import LikeBatch, Likes
from hoplight.training.loop import Stage, train
from hoplight.training.losses import sampled_softmax
from hoplight.training.optimisers import Adam
from hoplight.training.run import Run
from hoplight.training.samplers import Negatives

_CELLS_AT_ONCE = 2_000_000
_SHORTLIST = 200
_SHRINK = 0.1
_BIAS_LR_SCALE = 0.3


class RippleNetModel(NeuralModel[RippleNet, RippleNetwork]):
    epochs_kept = 10

    def build(self) -> RippleNetwork:
        self.settings = self.settings.suited_to(self.data)
        self.encoder = Encoder(self.settings, self.data)
        graph = self.data.catalogue.graph
        has_edges = self.encoder.edges.degrees[: len(self.data.catalogue)] > 0
        self._is_informative = has_edges | (self.settings.hop_zero & self.encoder.is_known)
        return RippleNetwork(
            self.settings, len(graph.nodes), max(1, 2 * len(graph.relations)), self.data.events.ordered
        )

    def origins(self, earlier: Dataset) -> Mapping[str, Ints]:
        nodes = self.data.catalogue.node_origins(earlier.catalogue)
        relations = earlier.catalogue.graph.relations.encode(self.data.catalogue.graph.relations.ids)
        both_ways = np.where(relations[:, None] < 0, -1, 2 * relations[:, None] + [0, 1]).ravel()
        return {"entities": nodes, "biases": nodes, "relations": both_ways}

    def update(self, data: Dataset, fresh: Bools, run: Run) -> None:
        """The authors' recipe fits its weights to fixed ripple sets, which new likes redraw. So it starts again."""
        if self.settings.loss == "bce":
            self.data = data
            self.fit(replace(run, validate=None))
        else:
            super().update(data, fresh, run)

    def learn(self, run: Run, fresh: Bools | None) -> None:
        settings = self.settings
        events = self.data.events
        network = self.network
        assert settings.batch_size is not None
        assert settings.epochs is not None
        batches: Any
        loss: Any
        if settings.loss == "bce":
            batches = partial(label_batches, events, settings.batch_size, settings.rows_per_set)
            loss = partial(self._label_loss, self.encoder.ripples(events.histories))
        else:
            likes = Likes(events, settings.window, self._cold_share(), fresh)
            batches = partial(likes.batches, settings.batch_size)
            loss = partial(self._like_loss, likes, Negatives(events.like_counts, 0.5), run.rng)
        # A matrix moves every score at once, so it takes smaller steps than an item's vector does.
        lr_scales: dict[Tensor, float] = {network.mixers: 0.1, network.biases: _BIAS_LR_SCALE}
        optimiser = Adam(network.parameters(), settings.learning_rate, lr_scales=lr_scales)
        if fresh is None:
            epochs = settings.epochs if run.validate else min(settings.epochs, self.epochs_kept)
            stage = Stage("RippleNet", batches, loss, optimiser, epochs, settings.patience, settings.averaging)
            self.epochs_kept = train(network, stage, run)
        else:
            epochs = math.ceil(self.epochs_kept / 3)
            averaging = float(epochs) if settings.averaging else 0.0
            stage = Stage("RippleNet update", batches, loss, optimiser, epochs, None, averaging, lambda _: 0.5)
            train(network, stage, run)

    def _cold_share(self) -> float:
        """The extra training that goes to ranking new items: a little always, and more where there are many."""
        if not self.encoder.has_features.any():
            return 0.0
        return 0.1 + min(0.6, 4 * float((self.data.events.is_new & self.encoder.has_features).mean()))

    def _like_loss(self, likes: Likes, negatives: Negatives, rng: np.random.Generator, batch: LikeBatch) -> Tensor:
        settings = self.settings
        encoder = self.encoder
        network = self.network
        histories = likes.histories(batch, rng)
        layout = batch.targets.padded()
        targets = self.data.events.histories.values[layout]
        drawn = negatives.draw(settings.negatives, rng)
        ids, (history_places, target_places, drawn_places) = distinct(histories.values, targets, drawn)
        if batch.cold:
            # The same items serve twice: whole in the histories, and as new items among the candidates.
            again, (target_places, drawn_places) = distinct(targets, drawn)
            target_places = target_places + len(ids)
            drawn_places = drawn_places + len(ids)
            hidden = np.arange(len(ids) + len(again)) >= len(ids)
            ids = np.append(ids, again)
        else:
            hidden = (rng.random(len(ids)) < settings.id_dropout) & encoder.has_features[ids]
        sets = encoder.ripples(histories, rng)
        items, memories = encoder.embed(network, ids, ~hidden, hidden & batch.cold, sets)
        candidates = Candidates(*pick_each(items.vectors, target_places, drawn_places))
        places = np.hstack([target_places, np.broadcast_to(drawn_places, (len(targets), len(drawn)))])
        logits = encoder.direct_logits(network, items, Ragged(histories.offsets, history_places), candidates, places)
        # Side by side, the two kinds of candidate would be copied in each of the hops' large tensors.
        parts = Candidates(per_query=candidates.per_query), Candidates(shared=candidates.shared)
        hops = torch.cat([network(memories, part) for part in parts], 1)
        logits = logits + hops - tensor(negatives.log_shares[ids[places]], logits)
        allowed = ~histories.followed_by(Ragged(batch.targets.offsets, targets[layout >= 0])).contains(drawn)
        positive_logits, negative_logits = logits.split([targets.shape[1], len(drawn)], 1)
        losses = sampled_softmax(positive_logits, negative_logits, tensor(allowed, logits))
        weights = tensor(np.where(layout >= 0, self.data.events.strengths[layout], 0), logits)
        if not settings.cosine:
            squares = items.vectors.square().sum(1)
            losses = losses + _SHRINK * (pick(squares, target_places) + pick(squares, drawn_places).mean())
        return (losses * weights).sum() / weights.sum() + network.graph_loss(memories, sets.relations, weights.sum(1))

    def _label_loss(self, all_sets: RippleSets, batch: LabelBatch) -> Tensor:
        sets = all_sets.take(batch.owners)
        window = self.settings.window if self.settings.hop_zero else 0
        histories = self.data.events.histories.take(batch.owners).latest(window)
        histories = histories.filter((histories.values[:, None] != batch.items[histories.rows]).all(1))
        ids, (history_places, places) = distinct(histories.values, np.maximum(batch.items, 0))
        is_known = self.encoder.is_known[ids]
        items, memories = self.encoder.embed(self.network, ids, is_known, ~is_known, sets)
        candidates = Candidates(pick(items.vectors, places))
        logits = self.encoder.direct_logits(
            self.network, items, Ragged(histories.offsets, history_places), candidates, places
        )
        logits = logits + self.network(memories, candidates)
        labels, real = (tensor(flags.astype(np.float32), logits) for flags in (batch.labels, batch.items >= 0))
        loss = functional.binary_cross_entropy_with_logits(logits, labels, real, reduction="sum") / real.sum()
        return loss + self.network.graph_loss(memories, sets.relations, real.sum(1))

    def items(self) -> Items:
        no_sets = self.encoder.ripples(Ragged.empty(1))
        is_known = self.encoder.is_known
        items, _ = self.encoder.embed(self.network, self.data.catalogue.everything[0], is_known, ~is_known, no_sets)
        return items

    def memories(self, sets: RippleSets) -> Memories:
        heads, tails = (pick(self.network.entities, nodes) for nodes in (sets.heads, sets.tails))
        return self.network.memories(heads, sets.relations, tails, sets.reached)

    def scores(self, queries: QueryBatch, candidates: Ints) -> Tensor:
        items = self.cached(self.items)
        everything = self.data.catalogue.everything
        step = max(1, _CELLS_AT_ONCE // (candidates.shape[1] * self.settings.memories * 4))
        parts = []
        for start in range(0, len(queries), step):
            rows = np.arange(start, min(start + step, len(queries)))
            histories = queries.items.take(rows).distinct()
            wanted = candidates if len(candidates) == 1 else candidates[rows]
            vectors = Candidates.among(items.vectors, wanted, everything)
            direct = self.encoder.direct_logits(
                self.network, items, histories.latest(self.settings.window), vectors, wanted
            )
            parts.append(direct + self.network(self.memories(self.encoder.ripples(histories)), vectors))
        return torch.cat(parts)

    def retrievers(self, task: TaskSpec) -> list[tuple[Scorer, int]]:
        return [(self._direct_scores, _SHORTLIST)] if self.settings.hop_zero else []

    def _table(self) -> ItemTable:
        items = self.cached(self.items)
        return ItemTable(items.vectors, items.biases, self.data.catalogue.everything)

    @torch.inference_mode()
    def _direct_scores(self, queries: QueryBatch, candidates: Ints) -> Floats:
        """Hop 0 and the bias. Items with likes are scored by the recent vector, and new ones by the lasting one."""
        table = self.cached(self._table)
        histories = queries.items.distinct().latest(self.settings.window)
        sums = self.encoder.history_sums(self.network, self.cached(self.items), histories)
        recent, lasting = self.network.hop_zero(*sums).unbind(1)
        scores = table.scores(recent, candidates)
        if len(new := np.flatnonzero(~self.encoder.is_known[candidates[0]])):
            scores[:, new] = table.scores(lasting, candidates[:, new])
        return scores.cpu().numpy()

    def item_vectors(self) -> Floats:
        return self.cached(self.items).vectors.cpu().numpy()

    def can_answer(self, queries: QueryBatch) -> Bools:
        return queries.items.has_any(self._is_informative)

    @torch.inference_mode()
    def explain(self, query: QueryBatch, items: Ints) -> list[list[Evidence]]:
        history = query.items.distinct()
        sets = self.encoder.ripples(history)
        return evidence(self.network, self.encoder, self.cached(self.items), history, sets, self.memories(sets), items)
