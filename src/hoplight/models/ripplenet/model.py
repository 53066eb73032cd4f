"""RippleNet under the model contract."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from hoplight.data.appending import followed_by
from hoplight.data.arrays import Arrays, Bools, Floats, Ints
from hoplight.data.dataset import Dataset
from hoplight.data.queries import QueryBatch
from hoplight.data.ragged import Ragged
from hoplight.data.tasks import TaskSpec
from hoplight.features.evidence import Evidence
from hoplight.features.regression import ContentRegression, content_origins
from hoplight.models.base.model import Scorer
from hoplight.models.base.neural import NeuralModel
from hoplight.models.base.new_items import fit_new_items, predicted_vectors
from hoplight.models.ripplenet.co_likes import spectral_vectors
from hoplight.models.ripplenet.config import RippleNet
from hoplight.models.ripplenet.encoding import Encoder, Items, direct_logits
from hoplight.models.ripplenet.examples import LabelBatch, label_batches
from hoplight.models.ripplenet.network import PRIOR_LIKES, Memories, RippleNetwork, co_like_logits
from hoplight.models.ripplenet.reasons import co_like_shares, evidence, logit_shares
from hoplight.models.ripplenet.ripples import RippleSets
from hoplight.nn.item_table import ItemTable
from hoplight.nn.layers import Candidates, distinct, pick, pick_each, tensor
from hoplight.training.examples import Likes
from hoplight.training.loop import Stage, linear_decay, train
from hoplight.training.losses import sampled_softmax
from hoplight.training.optimisers import Adam
from hoplight.training.run import Run
from hoplight.training.samplers import Negatives

_CELLS_AT_ONCE = 2_000_000
_SHORTLIST = 200
_SHRINK = 0.1
_TRAINING_WINDOW = 150
_UPDATE_EPOCHS = 3
_BIAS_LR_SCALE = 0.3
_MIXER_LR_SCALE = 0.1
_SCALAR_LR_SCALE = 10.0
_SHARPNESS_LR_SCALE = 3.0
_CO_LIKE_WEIGHTS = (0.0, 1.0, 3.0, 8.0)
_CO_LIKE_TIE = 0.001


class RippleNetModel(NeuralModel[RippleNet, RippleNetwork]):
    epochs_kept = 10
    _new_items: ContentRegression | None = None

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
        origins = content_origins(self.data.catalogue, earlier.catalogue)
        return {"entities": origins["nodes"], "biases": origins["nodes"], "relations": origins["relations"]}

    def reindex(self, data: Dataset) -> None:
        earlier = self.data
        super().reindex(data)
        if self._new_items is not None:
            self._new_items = self._new_items.moved(content_origins(data.catalogue, earlier.catalogue))

    @torch.no_grad()
    def with_items(self, data: Dataset) -> Self:
        grown = self.successor(data)
        grown.encoder, of_added = self.encoder.with_items(data)
        grown._is_informative = followed_by(self._is_informative, of_added.has_features & self.settings.hop_zero)
        added = self._items_of(of_added)
        grown.remember(grown.items, self.cached(self.items).followed_by(added))
        if self.settings.hop_zero:
            table = self.cached(self._table).followed_by(added.vectors, added.biases, data.catalogue.everything)
            grown.remember(grown._table, table)
        return grown

    def state(self) -> Arrays:
        return {**super().state(), **(self._new_items.state() if self._new_items else {})}

    def restore(self, state: Arrays) -> None:
        if "hop_gain" not in state:
            # Format 1 answers as it did, until an update regresses the vectors of the new items that it could rank.
            state = {**state, "hop_gain": np.array(1, np.float32), "unliked_prior": np.array(PRIOR_LIKES, np.float32)}
            self.settings = self.settings.model_copy(update={"regress_new_items": self.settings.compose_items})
        super().restore(state)
        self._new_items = ContentRegression.restored(state)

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
            # With no order, a random stretch of a long history stands for the whole of it.
            window = self.encoder.window if events.ordered else min(self.encoder.window, _TRAINING_WINDOW)
            likes = Likes(events, window, fresh)
            batches = partial(likes.batches, settings.batch_size)
            loss = partial(self._like_loss, likes, Negatives(events.like_counts, 0.5), run.rng)
        # A matrix moves every score at once, so it takes smaller steps than an item's vector does.
        lr_scales: dict[Tensor, float] = {network.mixers: _MIXER_LR_SCALE, network.biases: _BIAS_LR_SCALE}
        lr_scales |= dict.fromkeys((network.hop_gain, network.recency), _SCALAR_LR_SCALE)
        lr_scales[network.log_scales] = _SHARPNESS_LR_SCALE if settings.cosine else 1.0
        optimiser = Adam(network.parameters(), settings.learning_rate, lr_scales=lr_scales)
        network.unliked_prior.fill_(_unliked_prior(events.like_counts))
        if fresh is None:
            self._new_items = None
            if settings.hop_zero:
                network.start_from(spectral_vectors(events, settings.dim))
            epochs = settings.epochs if run.validate else min(settings.epochs, self.epochs_kept)
            stage = Stage("RippleNet", batches, loss, optimiser, epochs, settings.patience, settings.averaging)
            self.epochs_kept = train(network, stage, run)
        elif run.is_end_of_fit:
            epochs = math.ceil(self.epochs_kept / 3)
            averaging = float(epochs) if settings.averaging else 0.0
            stage = Stage("RippleNet update", batches, loss, optimiser, epochs, None, averaging, lambda _: 0.5)
            train(network, stage, run)
        else:
            # A day's likes make only a few steps, and a new item's vector needs them at the full rate.
            epochs = min(settings.epochs, _UPDATE_EPOCHS)
            train(network, Stage("RippleNet update", batches, loss, optimiser, epochs, schedule=linear_decay), run)
        self._regress_new_items()
        if fresh is None and settings.co_likes is None:
            run.choose(_CO_LIKE_WEIGHTS, self._weigh_co_likes, 1.0, _CO_LIKE_TIE)

    @torch.no_grad()
    def _regress_new_items(self) -> None:
        encoder = self.encoder
        events = self.data.events
        if not (self.settings.regress_new_items and (encoder.has_features & encoder.is_known).any()):
            return
        items = self.cached(self.items)
        if (tastes := encoder.tastes(self.network, items, events.histories)) is not None:
            _, lasting = tastes.unbind(1)
            length = float(pick(items.vectors, np.flatnonzero(encoder.is_known)).norm(dim=1).mean())
            self._new_items = fit_new_items(encoder.graph_inputs, events, lasting, length)
            self.forget()

    def _weigh_co_likes(self, weight: float) -> None:
        self.settings = self.settings.model_copy(update={"co_likes": weight})

    def _like_loss(self, likes: Likes, negatives: Negatives, rng: np.random.Generator, batch: Ragged) -> Tensor:
        settings = self.settings
        encoder = self.encoder
        network = self.network
        histories = likes.histories(batch, rng)
        layout = batch.padded()
        targets = self.data.events.histories.values[layout]
        drawn, log_weights = negatives.draw_distinct(settings.negatives, rng)
        ids, (history_places, target_places, drawn_places) = distinct(histories.values, targets, drawn)
        is_hidden = (rng.random(len(ids)) < settings.id_dropout) & encoder.is_composed[ids]
        has_ripples = encoder.has_ripples and rng.random() < settings.ripple_share
        sets = encoder.ripples(histories if has_ripples else Ragged.empty(1), rng)
        items, memories = encoder.embed(network, ids, ~is_hidden, np.zeros_like(is_hidden), sets)
        histories = replace(histories, values=history_places)
        tastes = encoder.tastes(network, items, histories, with_lasting=False)
        target_vectors, drawn_vectors = pick_each(items.vectors, target_places, drawn_places)

        # Side by side, the two kinds of candidate would be copied in each of the hops' large tensors.
        def logits_of(candidates: Candidates, places: Ints, corrections: Floats) -> Tensor:
            logits = direct_logits(tastes, items, candidates, places) + tensor(corrections, items.vectors)
            return logits + network(memories, candidates) if has_ripples else logits

        positives = logits_of(Candidates(per_query=target_vectors), target_places, -negatives.log_shares[targets])
        rivals = logits_of(Candidates(shared=drawn_vectors), drawn_places[None], log_weights + np.log(len(drawn)))
        liked = histories.followed_by(Ragged(batch.offsets, target_places[layout >= 0]))
        losses = sampled_softmax(positives, rivals, tensor(~liked.contains(drawn_places), rivals))
        if not settings.cosine:
            losses = losses + _SHRINK * (target_vectors.square().sum(2) + drawn_vectors.square().sum(1).mean())
        weights = tensor(np.where(layout >= 0, self.data.events.strengths[layout], 0), losses)
        loss = (losses * weights).sum() / weights.sum()
        return loss + network.graph_loss(memories, sets.relations, weights.sum(1)) if has_ripples else loss

    def _label_loss(self, all_sets: RippleSets, batch: LabelBatch) -> Tensor:
        sets = all_sets.take(batch.owners)
        window = self.encoder.window if self.settings.hop_zero else 0
        histories = self.data.events.histories.take(batch.owners).latest(window)
        histories = histories.filter((histories.values[:, None] != batch.items[histories.rows]).all(1))
        ids, (history_places, places) = distinct(histories.values, np.maximum(batch.items, 0))
        is_known = self.encoder.is_known[ids]
        items, memories = self.encoder.embed(self.network, ids, is_known, ~is_known, sets)
        candidates = Candidates(pick(items.vectors, places))
        tastes = self.encoder.tastes(self.network, items, replace(histories, values=history_places))
        logits = direct_logits(tastes, items, candidates, places) + self.network(memories, candidates)
        labels, real = (tensor(flags.astype(np.float32), logits) for flags in (batch.labels, batch.items >= 0))
        loss = functional.binary_cross_entropy_with_logits(logits, labels, real, reduction="sum") / real.sum()
        return loss + self.network.graph_loss(memories, sets.relations, real.sum(1))

    def items(self) -> Items:
        return self._items_of(self.encoder)

    def _items_of(self, encoder: Encoder) -> Items:
        no_sets = encoder.ripples(Ragged.empty(1))
        is_known = encoder.is_known
        items, _ = encoder.embed(self.network, np.arange(len(is_known)), is_known, ~is_known, no_sets)
        if self._new_items is not None and len(new := np.flatnonzero(~is_known & encoder.has_features)):
            vectors = predicted_vectors(self._new_items, encoder.graph_inputs, new)
            items.vectors[new] = tensor(vectors, items.vectors)
        return items

    def memories(self, sets: RippleSets) -> Memories:
        heads, tails = (pick(self.network.entities, nodes) for nodes in (sets.heads, sets.tails))
        return self.network.memories(heads, sets.relations, tails, sets.reached)

    def scores(self, queries: QueryBatch, candidates: Ints) -> Tensor:
        items = self.cached(self.items)
        everything = self.data.catalogue.everything
        histories = queries.items.distinct()
        step = max(1, _CELLS_AT_ONCE // (candidates.shape[1] * self.settings.memories * 4))
        parts = []
        for start in range(0, len(queries), step):
            rows = np.arange(start, min(start + step, len(queries)))
            block = histories.take(rows)
            wanted = candidates if len(candidates) == 1 else candidates[rows]
            vectors = Candidates.among(items.vectors, wanted, everything)
            logits = direct_logits(self.encoder.tastes(self.network, items, block), items, vectors, wanted)
            if self.encoder.has_ripples:
                logits = logits + self.network(self.memories(self.encoder.ripples(block)), vectors)
            parts.append(logits)
        return self._with_co_likes(torch.cat(parts), histories, candidates)

    def _with_co_likes(self, logits: Tensor, histories: Ragged, candidates: Ints) -> Tensor:
        if not self.settings.co_likes:
            return logits
        flows = self.encoder.flows(self.network, histories, candidates)
        return logits + co_like_logits(flows, self.settings.co_likes)

    def retrievers(self, task: TaskSpec) -> list[tuple[Scorer, int]]:
        return [(self._direct_scores, _SHORTLIST)] if self.settings.hop_zero else []

    def _table(self) -> ItemTable:
        items = self.cached(self.items)
        return ItemTable(items.vectors, items.biases, self.data.catalogue.everything)

    @torch.inference_mode()
    def _direct_scores(self, queries: QueryBatch, candidates: Ints) -> Floats:
        """All but the graph's hops. The recent vector scores items with likes, and the lasting one new items."""
        table = self.cached(self._table)
        histories = queries.items.distinct()
        tastes = self.encoder.tastes(self.network, self.cached(self.items), histories)
        assert tastes is not None
        recent, lasting = tastes.unbind(1)
        scores = table.scores(recent, candidates)
        if len(new := np.flatnonzero(~self.encoder.is_known[candidates[0]])):
            scores[:, new] = table.scores(lasting, candidates[:, new])
        return self._with_co_likes(scores, histories, candidates).cpu().numpy()

    def item_vectors(self) -> Floats:
        return self.cached(self.items).vectors.cpu().numpy()

    def can_answer(self, queries: QueryBatch) -> Bools:
        return queries.items.has_any(self._is_informative)

    @torch.inference_mode()
    def explain(self, query: QueryBatch, items: Ints) -> list[list[Evidence]]:
        history = query.items.distinct()
        sets = self.encoder.ripples(history)
        known = self.cached(self.items)
        shares, trails = logit_shares(self.network, self.encoder, known, history, sets, self.memories(sets), items)
        if self.settings.co_likes:
            shares += co_like_shares(self.network, self.encoder, history, items, self.settings.co_likes)
        return evidence(self.network, self.encoder, known, history.values, shares, trails, items)


def _unliked_prior(like_counts: Ints) -> float:
    """The Good-Turing estimate of the likes due to an item that has none, held between the priors of 0 and 1 likes."""
    estimate = int((like_counts == 1).sum()) / max(1, int((like_counts == 0).sum()))
    return float(np.clip(estimate, PRIOR_LIKES, 1 + PRIOR_LIKES))
