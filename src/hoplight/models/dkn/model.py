"""DKN under the model contract."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from hoplight.data.arrays import Bools, Floats, Ints
from hoplight.data.dataset import Dataset
from hoplight.data.queries import QueryBatch
from hoplight.data.ragged import Ragged
from hoplight.data.tasks import TaskSpec
from hoplight.features.evidence import Evidence
from hoplight.models.base.model import Scorer
from hoplight.models.base.neural import EncodingModel
from hoplight.models.dkn.config import DKN, LARGEST_BATCH
from hoplight.models.dkn.embedding import Translation, around, embed
from hoplight.models.dkn.examples import Examples, Impressions, click_lifts
from hoplight.models.dkn.network import KnowledgeNetwork
from hoplight.models.dkn.postings import Postings
from hoplight.models.dkn.reading import attend, encode, logits_of, match_weights, matches
from hoplight.models.dkn.reasons import reasons
from hoplight.models.dkn.titles import Titles
from hoplight.nn.layers import distinct, look_up, pick, tensor
from hoplight.nn.matrices import averages
from hoplight.nn.sparse import mix
from hoplight.training.examples import LikeBatch, Likes
from hoplight.training.loop import Stage, train
from hoplight.training.losses import sampled_softmax
from hoplight.training.optimisers import Adam
from hoplight.training.run import Run
from hoplight.training.samplers import Negatives

_CELLS_AT_ONCE = 4_000_000
_SHORTLIST = 200
_POOLED_NEGATIVES = 512
_LEAST_STEPS_PER_EPOCH = 30
_AMPLE_STEPS_PER_EPOCH = 400
_SPREAD = 0.1
_BIAS_PRECISION = 8.0
_TRUSTS = (0.1, 1.0)
_AUC_SPREAD = 0.3
_HELD_PER_TAUGHT = 1 / 9
_FINE_LR_SCALE = 0.3
_BIAS_LR_SCALE = 2.0
_SCALAR_LR_SCALE = 10.0

_Course = tuple[Callable[[np.random.Generator], Sequence[Any]], Callable[[Any], Tensor]]
"""A stage's batches, and their loss."""


class DKNModel(EncodingModel[DKN, KnowledgeNetwork]):
    items_at_once = 4096

    def build(self) -> KnowledgeNetwork:
        catalogue = self.data.catalogue
        self.titles: Titles = Titles(self.settings, catalogue)
        events, vectors = self.data.events, self.titles.features.vectors
        is_shown = events.ints("impression") >= 0
        self._log_likes = np.log(np.bincount(events.ints("item"), events.liked & ~is_shown, len(catalogue)) + 0.5)
        showings = is_shown if is_shown.any() else events.liked * (1.0 + self.settings.negatives)
        self._showings = np.maximum(1, np.bincount(events.ints("item"), showings, len(catalogue)))
        sizes = len(self.titles.vocabulary) + 2, len(catalogue.graph.nodes), len(catalogue)
        return KnowledgeNetwork(self.settings, *sizes, 0 if vectors is None else vectors.shape[1])

    def reindex(self, data: Dataset) -> None:
        self._earlier_words = self.titles.vocabulary
        super().reindex(data)

    def origins(self, earlier: Dataset) -> Mapping[str, Ints]:
        words, nodes = (
            self._earlier_words.encode(self.titles.vocabulary.ids),
            self.data.catalogue.node_origins(earlier.catalogue),
        )
        tables = {name: nodes for name in ("nodes", "entities") if len(getattr(self.network, name))}
        return {"words": np.append([0, 1], np.where(words < 0, -1, words + 2)), **tables}

    def learn(self, run: Run, fresh: Bools | None) -> None:
        settings, events, network = self.settings, self.data.events, self.network
        has_impressions = events.has("impression") and events.has_refusals
        if fresh is None:
            self._start(run.within(0.3))
        lr_scales: dict[Tensor, float] = {network.biases: _BIAS_LR_SCALE, network.popularity: 1.0}
        lr_scales |= dict.fromkeys((network.scale, network.sharpness, network.match_weights), _SCALAR_LR_SCALE)
        if has_impressions and settings.pretraining_epochs:
            lr_scales = dict.fromkeys(network.parameters(), _FINE_LR_SCALE) | lr_scales
            if fresh is None:
                self._pretrain(run.within(0.6))
        batches, loss = self._impression_course(fresh) if has_impressions else self._like_course(fresh, True, run.rng)
        optimiser = Adam(network.parameters(), settings.learning_rate, settings.l2, lr_scales=lr_scales)
        if fresh is None:
            epochs = settings.epochs if run.validate else min(settings.epochs, 4)
            stage = Stage("DKN", batches, loss, optimiser, epochs, settings.patience, settings.averaging)
            self.epochs_kept = train(network, stage, run)
            if has_impressions and settings.item_bias and settings.trust is None:
                # The epoch was chosen on the same rows, so the network must win by a standard error of their AUC.
                error = _AUC_SPREAD / np.sqrt(_HELD_PER_TAUGHT * len(np.unique(events.ints("impression"))))
                run.choose(_TRUSTS, partial(self.reweigh, "trust"), 1.0, float(error))
        else:
            epochs = -(-self.epochs_kept // 2)
            train(network, Stage("DKN update", batches, loss, optimiser, epochs, schedule=lambda at: 1 - at), run)

    def _pretrain(self, run: Run) -> None:
        settings, (batches, loss) = self.settings, self._like_course(None, False, run.rng)
        optimiser = Adam(self.network.parameters(), 2 * settings.learning_rate, settings.l2)
        epochs = settings.pretraining_epochs
        train(
            self.network, Stage("DKN on histories", batches, loss, optimiser, epochs, schedule=lambda at: 1 - at), run
        )

    def _like_course(self, fresh: Bools | None, is_final: bool, rng: np.random.Generator) -> _Course:
        events = self.data.events
        likes = Likes(events, self.settings.history, 0.0, fresh)
        # Before impressions, negatives are as popular as the likes are, so that only what goes together is learned.
        negatives = Negatives(events.like_counts, 0.5 if is_final else 1.0)

        def loss(batch: LikeBatch) -> Tensor:
            return self._loss(self._from_likes(likes, negatives, batch, rng), is_final)

        return partial(likes.batches, self._batch_size(len(events.likes.values) // 3)), loss

    def _impression_course(self, fresh: Bools | None) -> _Course:
        settings, events = self.settings, self.data.events
        shown, size = (
            Impressions(events, settings.history, fresh),
            self._batch_size(int(events.ints("impression").max())),
        )
        if settings.loss == "bce":
            return partial(shown.rows, size), self._loss
        return partial(shown.contests, settings.negatives, size), self._loss

    def _batch_size(self, examples: int) -> int:
        # Histories that share a step share their words and items, so a large step is cheaper for each of them.
        size = self.settings.batch_size or int(np.clip(examples // _AMPLE_STEPS_PER_EPOCH, 256, LARGEST_BATCH))
        return min(size, max(16, examples // _LEAST_STEPS_PER_EPOCH))

    def _start(self, run: Run) -> None:
        """Gives the words their first vectors, and embeds the graph."""
        settings, network, titles = self.settings, self.network, self.titles
        nn.init.normal_(network.words, std=_SPREAD)
        nn.init.normal_(network.from_vectors, std=_SPREAD)
        used = np.unique(titles.node_bags.indices)[: len(network.nodes)]
        network.nodes.data[used] += _SPREAD * torch.randn_like(network.nodes[: len(used)])
        heads, relations, tails = around(titles.knowledge, titles.linked[1:])
        if len(heads):
            (nodes, (heads, tails)), (kinds, (relations,)) = distinct(heads, tails), distinct(relations)
            translation = Translation(settings.embedding, len(nodes), len(kinds), settings.entity_dim).to(self.device)
            embed(translation, (heads, relations, tails), settings.embedding_epochs, run)
            network.entities[nodes] = translation.vectors(np.arange(len(nodes))).detach()
        self.forget()

    def _from_likes(self, likes: Likes, negatives: Negatives, batch: LikeBatch, rng: np.random.Generator) -> Examples:
        histories, layout = likes.histories(batch, rng), batch.targets.padded()
        targets = self.data.events.histories.values[layout]
        # Each distinct item costs a pass of the convolution, so the histories take their negatives from one pool.
        pool = negatives.draw(max(_POOLED_NEGATIVES, 2 * self.settings.negatives), rng)
        drawn = rng.choice(pool, (len(layout), self.settings.negatives))
        own = histories.followed_by(Ragged(batch.targets.offsets, targets[layout >= 0])).padded()
        items, nothing = np.hstack([targets, drawn]), np.zeros_like(drawn, np.bool_)
        refused = np.hstack([np.zeros_like(targets, np.bool_), (drawn[..., None] != own[:, None]).all(2)])
        return Examples(histories, items, np.hstack([layout >= 0, nothing]), refused, -negatives.log_shares[items])

    def _loss(self, examples: Examples, is_final: bool = True) -> Tensor:
        settings, network, histories = self.settings, self.network, examples.histories
        ids, (past, own) = distinct(histories.values, examples.items)
        vectors = self.encode(ids)
        logits, penalty = logits_of(network, vectors, replace(histories, values=past), own), vectors.new_zeros(())
        if settings.matches and is_final:
            logits = logits + matches(network, self.titles, histories, examples.items)
        if settings.item_bias and is_final:
            shown, (places,) = distinct(examples.items)
            biases, is_real = pick(look_up(network.biases, shown)[:, 0], places), examples.clicked | examples.refused
            # Each showing bears its share of one prior on the item's offset.
            penalty = (biases.square() * tensor(is_real / self._showings[examples.items], biases)).sum()
            penalty = _BIAS_PRECISION / 2 * penalty / (is_real if settings.loss == "bce" else examples.clicked).sum()
            logits = logits + biases + self._priors(examples.items)
            if examples.offsets is not None:
                logits = logits + tensor(examples.offsets, logits)
        clicked, refused = tensor(examples.clicked, logits), tensor(examples.refused, logits)
        if settings.loss == "bce":
            total = functional.softplus(-logits)[clicked].sum() + functional.softplus(logits)[refused].sum()
            return total / (clicked | refused).sum() + penalty
        return sampled_softmax(logits, logits, refused)[clicked].mean() + penalty

    def _priors(self, items: Ints) -> Tensor:
        """Popularity outside of impressions. Where there are impressions, they teach how much it counts."""
        events, weight = self.data.events, self.network.popularity
        return tensor(self._log_likes[items], weight) * (weight if events.has("impression") else 1)

    def _contexts(self) -> Tensor:
        entities = self.network.entities
        return mix(self.titles.contexts(), entities) if len(entities) else entities

    def encode(self, items: Ints) -> Tensor:
        return encode(self.network, self.titles, self.cached(self._contexts), items)

    @property
    def _trust(self) -> float:
        return self.settings.trust or 1.0

    def offsets(self) -> Tensor:
        biases, rates = self.network.biases[:, 0], click_lifts(self.data.events, _BIAS_PRECISION)
        own = torch.lerp(tensor(rates, biases), biases, self._trust)
        return (own + self._priors(self.data.catalogue.everything[0])) * self.settings.item_bias

    def scores(self, queries: QueryBatch, candidates: Ints) -> Tensor:
        table, settings = self.table, self.settings
        vectors, histories = table.vectors, queries.items.latest(settings.history)
        candidates = np.broadcast_to(candidates, (len(queries), candidates.shape[1]))
        pairs = max(1, _CELLS_AT_ONCE // max(vectors.shape[1], settings.hidden * histories.lengths.max(initial=1)))
        height, scores = min(256, max(1, pairs // candidates.shape[1])), vectors.new_zeros(candidates.shape)
        for top in range(0, len(queries), height):
            own = histories.take(np.arange(top, min(top + height, len(queries))))
            for left in range(0, candidates.shape[1], pairs):
                cells = slice(top, top + height), slice(left, left + pairs)
                scores[cells] += logits_of(self.network, vectors, own, candidates[cells])
                if settings.matches:
                    scores[cells] += matches(self.network, self.titles, own, candidates[cells])
        return self._trust * scores + pick(table.offsets, candidates)

    def retrievers(self, task: TaskSpec) -> list[tuple[Scorer, int]]:
        """The mean of the history, and its latest item, each put forward what is nearest."""
        if not self.settings.residual:
            return []
        return [
            (partial(self._nearness, window), _SHORTLIST)
            for window in ((1,) if task.starts_from_item else (1, self.settings.history))
        ]

    @torch.inference_mode()
    def _nearness(self, window: int, queries: QueryBatch, candidates: Ints) -> Floats:
        """The score's terms that are linear in the history. On a large catalogue the matches outweigh the rest."""
        table, histories = self.table, queries.items.latest(window)
        users = mix(averages(histories, len(table.vectors)), table.vectors)
        scores = table.scores(users * (2 * self._trust * self.network.scale.abs()), candidates).cpu().numpy()
        if self.settings.matches:
            columns = self.data.catalogue.places_among(candidates)
            for postings, weight in zip(
                self.cached(self._postings), match_weights(self.network).tolist(), strict=False
            ):
                postings.add_similarities(scores, self._trust * weight, histories, columns)
        return scores

    def _postings(self) -> list[Postings]:
        return [Postings(self.titles.word_bags), Postings(self.titles.node_bags)]

    def can_answer(self, queries: QueryBatch) -> Bools:
        # With impressions it has learned what draws a click from someone with no history, too.
        return super().can_answer(queries) | (queries.task.predicts_clicks and self.task.predicts_clicks) & (
            queries.users >= 0
        )

    @torch.inference_mode()
    def explain(self, query: QueryBatch, items: Ints) -> list[list[Evidence]]:
        history = query.items.latest(self.settings.history)
        attention = attend(self.network, self.table.vectors, history, items[None])[1][0].cpu().numpy()
        sources = history.values
        return [
            reasons(self.titles, sources, own[: len(sources)] * (sources != item), item)
            for item, own in zip(items.tolist(), attention, strict=True)
        ]
