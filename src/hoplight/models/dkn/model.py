"""DKN under the model contract."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from hoplight.data.appending import padded
from hoplight.data.arrays import Arrays, Bools, Floats, Ints
from hoplight.data.dataset import Dataset
from hoplight.data.queries import QueryBatch
from hoplight.data.ragged import Ragged
from hoplight.data.tasks import TaskSpec
from hoplight.features.evidence import Evidence
from hoplight.features.regression import ContentRegression, content_origins
from hoplight.models.base.model import Scorer
from hoplight.models.base.neural import EncodingModel
from hoplight.models.dkn.audiences import Audiences, popularity_gains, regress_audiences
from hoplight.models.dkn.config import DKN, LARGEST_BATCH
from hoplight.models.dkn.embedding import Translation, embed, triples_around
from hoplight.models.dkn.examples import Examples, Impressions, click_lifts
from hoplight.models.dkn.network import KnowledgeNetwork
from hoplight.models.dkn.postings import Postings
from hoplight.models.dkn.reading import attend, encode, logits_of, match_weights, matches
from hoplight.models.dkn.reasons import reasons
from hoplight.models.dkn.titles import Titles
from hoplight.nn.layers import distinct, look_up, pick, tensor
from hoplight.nn.matrices import averages
from hoplight.nn.sparse import mix
from hoplight.training.examples import Likes
from hoplight.training.loop import Stage, linear_decay, train
from hoplight.training.losses import sampled_softmax
from hoplight.training.optimisers import Adam
from hoplight.training.run import Run
from hoplight.training.samplers import Negatives

_CELLS_AT_ONCE = 4_000_000
_SHORTLIST = 200
_POOLED_NEGATIVES = 512
_LEAST_STEPS_PER_EPOCH = 30
_AMPLE_STEPS_PER_EPOCH = 400
_MOST_EPOCHS = 10
_AMPLE_LIKES = 1_200_000
_SPREAD = 0.1
_PRIOR_LIKES = 0.5
_BIAS_PRECISION = 8.0
_TRUSTS = (0.1, 1.0)
_AUC_SPREAD = 0.3
_HELD_OUT_PER_TRAINED = 1 / 9
_FINE_LR_SCALE = 0.3
_BIAS_LR_SCALE = 2.0
_SCALAR_LR_SCALE = 10.0

_BatchesAndLoss = tuple[Callable[[np.random.Generator], Sequence[Any]], Callable[[Any], Tensor]]


class DKNModel(EncodingModel[DKN, KnowledgeNetwork]):
    items_at_once = 4096
    _new_items: ContentRegression | None = None

    def build(self) -> KnowledgeNetwork:
        catalogue = self.data.catalogue
        self.titles: Titles = Titles(self.settings, catalogue)
        events = self.data.events
        vectors = self.titles.features.vectors
        is_shown = events.ints("impression") >= 0
        self._log_likes = np.log(
            np.bincount(events.ints("item"), events.liked & ~is_shown, len(catalogue)) + _PRIOR_LIKES
        )
        showings = is_shown if is_shown.any() else np.where(events.liked, 1.0 + self.settings.negatives, 0)
        self._showings = np.maximum(1, np.bincount(events.ints("item"), showings, len(catalogue)))
        sizes = len(self.titles.vocabulary) + 2, len(catalogue.graph.nodes), len(catalogue)
        return KnowledgeNetwork(self.settings, *sizes, 0 if vectors is None else vectors.shape[1])

    def reindex(self, data: Dataset) -> None:
        earlier = self.data
        self._earlier_words = self.titles.vocabulary
        super().reindex(data)
        if self._new_items is not None:
            origins = content_origins(data.catalogue, earlier.catalogue) | {"words": self._word_origins()}
            self._new_items = self._new_items.moved(origins)

    @torch.no_grad()
    def with_items(self, data: Dataset) -> Self:
        grown = self.successor(data)
        grown.titles, added = self.titles.with_items(data.catalogue)
        grown._log_likes = padded(self._log_likes, len(data.catalogue), np.log(_PRIOR_LIKES))
        rows = np.arange(len(added.words))
        vectors = encode(self.network, added, self._contexts_of(added), rows)
        offsets = grown._priors(added.features.numbers) + popularity_gains(self._new_items, added, rows, vectors)
        grown.follow(self, vectors, offsets * self.settings.item_bias)
        if self._new_items is not None:
            grown.remember(grown._audiences, self.cached(self._audiences).with_items(added.content(), rows))
        if self.settings.matches:
            of_words, of_nodes = self.cached(self._postings)
            postings = [of_words.with_bags(grown.titles.word_bags), of_nodes.with_bags(grown.titles.node_bags)]
            grown.remember(grown._postings, postings)
        return grown

    def origins(self, earlier: Dataset) -> Mapping[str, Ints]:
        nodes = self.data.catalogue.node_origins(earlier.catalogue)
        tables = {name: nodes for name in ("nodes", "entities") if len(getattr(self.network, name))}
        return {"words": self._word_origins(), **tables}

    def _word_origins(self) -> Ints:
        words = self._earlier_words.encode(self.titles.vocabulary.ids)
        return np.append([0, 1], np.where(words < 0, -1, words + 2))

    def state(self) -> Arrays:
        return {**super().state(), **(self._new_items.state() if self._new_items else {})}

    def restore(self, state: Arrays) -> None:
        super().restore(state)
        self._new_items = ContentRegression.restored(state)

    def learn(self, run: Run, fresh: Bools | None) -> None:
        settings = self.settings
        events = self.data.events
        network = self.network
        has_impressions = events.has("impression") and events.has_refusals
        if fresh is None:
            self._new_items = None
            self._initialise(run.within(0.3))
        lr_scales: dict[Tensor, float] = {network.biases: _BIAS_LR_SCALE, network.popularity: 1.0}
        lr_scales |= dict.fromkeys((network.scale, network.sharpness, network.match_weights), _SCALAR_LR_SCALE)
        if has_impressions and settings.pretraining_epochs:
            lr_scales = dict.fromkeys(network.parameters(), _FINE_LR_SCALE) | lr_scales
            if fresh is None:
                self._pretrain(run.within(0.6))
        if has_impressions:
            batches, loss = self._from_impressions(fresh)
        else:
            batches, loss = self._from_histories(fresh, run.rng, is_final=True)
        optimiser = Adam(network.parameters(), settings.learning_rate, settings.l2, lr_scales=lr_scales)
        if fresh is None:
            epochs = settings.epochs or (_MOST_EPOCHS if has_impressions else self._epochs_over_likes())
            epochs = epochs if run.validate else min(epochs, 4)
            stage = Stage("DKN", batches, loss, optimiser, epochs, settings.patience, settings.averaging)
            self.epochs_kept = train(network, stage, run)
            if has_impressions and settings.item_bias and settings.trust is None:
                # The epoch was chosen on the same rows, so the network must win by a standard error of their AUC.
                error = _AUC_SPREAD / np.sqrt(_HELD_OUT_PER_TRAINED * len(np.unique(events.ints("impression"))))
                run.choose(_TRUSTS, partial(self.reweigh, "trust"), 1.0, float(error))
        else:
            epochs = math.ceil(self.epochs_kept / 2)
            train(network, Stage("DKN update", batches, loss, optimiser, epochs, schedule=linear_decay), run)
        if settings.item_bias:
            with torch.no_grad():
                self._new_items = regress_audiences(self.titles, events, self.table.vectors)
                self.table.offsets = self.offsets()

    def _pretrain(self, run: Run) -> None:
        settings = self.settings
        batches, loss = self._from_histories(None, run.rng, is_final=False)
        optimiser = Adam(self.network.parameters(), 2 * settings.learning_rate, settings.l2)
        stage = Stage("DKN on histories", batches, loss, optimiser, settings.pretraining_epochs, schedule=linear_decay)
        train(self.network, stage, run)

    def _from_histories(self, fresh: Bools | None, rng: np.random.Generator, is_final: bool) -> _BatchesAndLoss:
        events = self.data.events
        likes = Likes(events, self.settings.history, fresh)
        # Before impressions, negatives are as popular as the likes are, so that only what goes together is learned.
        negatives = Negatives(events.like_counts, 0.5 if is_final else 1.0)

        def loss(batch: Ragged) -> Tensor:
            return self._loss(self._like_examples(likes, negatives, batch, rng), is_final)

        return partial(likes.batches, self._batch_size(len(events.likes.values) // 3)), loss

    def _from_impressions(self, fresh: Bools | None) -> _BatchesAndLoss:
        settings = self.settings
        events = self.data.events
        shown = Impressions(events, settings.history, fresh)
        size = self._batch_size(int(events.ints("impression").max()))
        if settings.loss == "bce":
            return partial(shown.rows, size), self._loss
        return partial(shown.clicks_with_negatives, settings.negatives, size), self._loss

    def _epochs_over_likes(self) -> int:
        return int(np.clip(_AMPLE_LIKES // max(1, len(self.data.events.likes.values)), 3, _MOST_EPOCHS))

    def _batch_size(self, examples: int) -> int:
        # Histories that share a step share their words and items, so a large step is cheaper for each of them.
        size = self.settings.batch_size or int(np.clip(examples // _AMPLE_STEPS_PER_EPOCH, 256, LARGEST_BATCH))
        return min(size, max(16, examples // _LEAST_STEPS_PER_EPOCH))

    def _initialise(self, run: Run) -> None:
        """Gives the words their first vectors, and embeds the graph."""
        settings = self.settings
        network = self.network
        titles = self.titles
        nn.init.normal_(network.words, std=_SPREAD)
        nn.init.normal_(network.from_vectors, std=_SPREAD)
        used = np.unique(titles.node_bags.indices)[: len(network.nodes)]
        network.nodes.data[used] += _SPREAD * torch.randn_like(network.nodes[: len(used)])
        heads, relations, tails = triples_around(titles.knowledge, titles.linked[1:])
        if len(heads) and settings.embedding_epochs:
            nodes, (heads, tails) = distinct(heads, tails)
            kinds, (relations,) = distinct(relations)
            translation = Translation(settings.embedding, len(nodes), len(kinds), settings.entity_dim).to(self.device)
            embed(translation, (heads, relations, tails), settings.embedding_epochs, run)
            network.entities[nodes] = translation.vectors(np.arange(len(nodes))).detach()
        self.forget()

    def _like_examples(self, likes: Likes, negatives: Negatives, batch: Ragged, rng: np.random.Generator) -> Examples:
        histories = likes.histories(batch, rng)
        layout = batch.padded()
        targets = self.data.events.histories.values[layout]
        # Each distinct item costs a pass of the convolution, so the histories take their negatives from one pool.
        pool = negatives.draw(max(_POOLED_NEGATIVES, 2 * self.settings.negatives), rng)
        drawn = rng.choice(pool, (len(layout), self.settings.negatives))
        liked = histories.followed_by(Ragged(batch.offsets, targets[layout >= 0])).padded()
        items = np.hstack([targets, drawn])
        nothing = np.zeros_like(drawn, np.bool_)
        refused = np.hstack([np.zeros_like(targets, np.bool_), (drawn[..., None] != liked[:, None]).all(2)])
        return Examples(histories, items, np.hstack([layout >= 0, nothing]), refused, -negatives.log_shares[items])

    def _loss(self, examples: Examples, is_final: bool = True) -> Tensor:
        settings = self.settings
        network = self.network
        histories = examples.histories
        ids, (history_places, item_places) = distinct(histories.values, examples.items)
        vectors = self.encode(ids)
        logits = logits_of(network, vectors, replace(histories, values=history_places), item_places)
        penalty = vectors.new_zeros(())
        if settings.matches and is_final:
            logits = logits + matches(network, self.titles, histories, examples.items)
        if settings.item_bias and is_final:
            shown, (places,) = distinct(examples.items)
            biases = pick(look_up(network.biases, shown)[:, 0], places)
            is_real = examples.clicked | examples.refused
            # Each showing bears its share of one prior on the item's offset.
            penalty = (biases.square() * tensor(is_real / self._showings[examples.items], biases)).sum()
            penalty = _BIAS_PRECISION / 2 * penalty / (is_real if settings.loss == "bce" else examples.clicked).sum()
            logits = logits + biases + self._priors(examples.items)
            if examples.offsets is not None:
                logits = logits + tensor(examples.offsets, logits)
        clicked = tensor(examples.clicked, logits)
        refused = tensor(examples.refused, logits)
        if settings.loss == "bce":
            total = functional.softplus(-logits)[clicked].sum() + functional.softplus(logits)[refused].sum()
            return total / (clicked | refused).sum() + penalty
        return sampled_softmax(logits, logits, refused)[clicked].mean() + penalty

    def _priors(self, items: Ints) -> Tensor:
        """Popularity outside of impressions. Where there are impressions, they teach how much it counts."""
        events = self.data.events
        weight = self.network.popularity
        return tensor(self._log_likes[items], weight) * (weight if events.has("impression") else 1)

    def _contexts(self) -> Tensor:
        return self._contexts_of(self.titles)

    def _contexts_of(self, titles: Titles) -> Tensor:
        entities = self.network.entities
        return mix(titles.contexts(), entities) if len(entities) else entities

    def encode(self, items: Ints) -> Tensor:
        return encode(self.network, self.titles, self.cached(self._contexts), items)

    @property
    def _trust(self) -> float:
        return self.settings.trust or 1.0

    def offsets(self) -> Tensor:
        biases = self.network.biases[:, 0]
        if not self.settings.item_bias:
            return torch.zeros_like(biases)
        lifts = tensor(click_lifts(self.data.events, _BIAS_PRECISION), biases)
        offsets = torch.lerp(lifts, biases, self._trust) + self._priors(self.data.catalogue.everything[0])
        if len(new := np.flatnonzero(self.data.events.like_counts == 0)):
            offsets[new] += popularity_gains(self._new_items, self.titles, new, offsets)
        return offsets

    def scores(self, queries: QueryBatch, candidates: Ints) -> Tensor:
        table = self.table
        settings = self.settings
        vectors = table.vectors
        histories = queries.items.latest(settings.history)
        candidates = np.broadcast_to(candidates, (len(queries), candidates.shape[1]))
        pairs = max(1, _CELLS_AT_ONCE // max(vectors.shape[1], settings.hidden * histories.lengths.max(initial=1)))
        height = min(256, max(1, pairs // candidates.shape[1]))
        scores = vectors.new_zeros(candidates.shape)
        for top in range(0, len(queries), height):
            block = histories.take(np.arange(top, min(top + height, len(queries))))
            for left in range(0, candidates.shape[1], pairs):
                cells = slice(top, top + height), slice(left, left + pairs)
                scores[cells] += logits_of(self.network, vectors, block, candidates[cells])
                if settings.matches:
                    scores[cells] += matches(self.network, self.titles, block, candidates[cells])
        return self._with_audiences(self._trust * scores + pick(table.offsets, candidates), queries, candidates)

    def _with_audiences(self, scores: Tensor, queries: QueryBatch, candidates: Ints) -> Tensor:
        if self._new_items is None:
            return scores
        return self.cached(self._audiences).added_to(scores, queries.items, self.table.vectors, candidates)

    def _audiences(self) -> Audiences:
        assert self._new_items is not None
        is_new = self.data.events.like_counts == 0
        return Audiences.of(self._new_items, self.titles.content(), is_new, self.network.scale)

    def retrievers(self, task: TaskSpec) -> list[tuple[Scorer, int]]:
        """The mean of the history, and its latest item, each put forward what is nearest."""
        if not self.settings.residual:
            return []
        windows = (1,) if task.starts_from_item else (1, self.settings.history)
        return [(partial(self._linear_scores, window), _SHORTLIST) for window in windows]

    @torch.inference_mode()
    def _linear_scores(self, window: int, queries: QueryBatch, candidates: Ints) -> Floats:
        """The score's terms that are linear in the history. On a large catalogue the matches outweigh the rest."""
        table = self.table
        histories = queries.items.latest(window)
        users = mix(averages(histories, len(table.vectors)), table.vectors)
        products = table.scores(users * (2 * self._trust * self.network.scale.abs()), candidates)
        scores = self._with_audiences(products, queries, candidates).cpu().numpy()
        if self.settings.matches:
            columns = self.data.catalogue.places_among(candidates)
            weights = match_weights(self.network).tolist()
            for postings, weight in zip(self.cached(self._postings), weights, strict=False):
                postings.add_similarities(scores, self._trust * weight, histories, columns)
        return scores

    def _postings(self) -> list[Postings]:
        return [Postings(self.titles.word_bags), Postings(self.titles.node_bags)]

    def can_answer(self, queries: QueryBatch) -> Bools:
        has_history = super().can_answer(queries)
        if queries.task.predicts_clicks and self.task.predicts_clicks:
            # With impressions it has learned what draws a click from someone with no history, too.
            return has_history | (queries.users >= 0)
        return has_history

    @torch.inference_mode()
    def explain(self, query: QueryBatch, items: Ints) -> list[list[Evidence]]:
        history = query.items.latest(self.settings.history)
        sources = history.values
        _, attention = attend(self.network, self.table.vectors, history, items[None])
        weights = np.where(items[:, None] == sources, 0, attention[0, :, : len(sources)].cpu().numpy())
        return [reasons(self.titles, sources, row, item) for item, row in zip(items.tolist(), weights, strict=True)]
