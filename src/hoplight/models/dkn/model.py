"""DKN under the model contract."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from hoplight.data.arrays import Bools, Floats, Ints
from hoplight.data.dataset import Dataset
from hoplight.data.ragged import Ragged
from hoplight.data.tasks import Task
from hoplight.models.contract import Evidence, Queries, Scorer, strongest
from hoplight.models.dkn.config import DKN
from hoplight.models.dkn.embedding import Translation, around, embed
from hoplight.models.dkn.examples import Examples, Impressions
from hoplight.models.dkn.network import KnowledgeNetwork
from hoplight.models.dkn.reading import attend, encode, matches
from hoplight.models.dkn.titles import Titles
from hoplight.models.examples import LikeBatch, Likes
from hoplight.models.features import averages
from hoplight.models.layers import distinct, look_up, pick, tensor
from hoplight.models.neural import EncodingModel
from hoplight.models.paths import bridge, connect
from hoplight.models.sparse import mix
from hoplight.training.loop import Stage, train
from hoplight.training.losses import sampled_softmax
from hoplight.training.optimisers import Adam
from hoplight.training.run import Run
from hoplight.training.samplers import Negatives

_CELLS_AT_ONCE = 4_000_000
_SHORTLIST = 200
_LEAST_STEPS_PER_EPOCH = 30
_SPREAD = 0.1
_BIAS_PRECISION = 8.0
_FINE_PACE = 0.3
_BIAS_PACE = 2.0
_SCALAR_PACE = 10.0


class DKNModel(EncodingModel[DKN, KnowledgeNetwork]):
    items_at_once = 4096

    def build(self) -> KnowledgeNetwork:
        catalogue = self.data.catalogue
        self._earlier_words = self.titles.vocabulary if hasattr(self, "titles") else None
        self.titles: Titles = Titles(self.settings, catalogue)
        events, vectors = self.data.events, self.titles.features.vectors
        is_shown = events.ints("impression") >= 0
        self._log_likes = np.log(np.bincount(events.ints("item"), events.liked & ~is_shown, len(catalogue)) + 0.5)
        self._showings = np.maximum(
            1,
            np.bincount(
                events.ints("item"),
                is_shown if is_shown.any() else events.liked * (1.0 + self.settings.negatives),
                len(catalogue),
            ),
        )
        sizes = len(self.titles.vocabulary) + 2, len(catalogue.graph.nodes), len(catalogue)
        return KnowledgeNetwork(self.settings, *sizes, 0 if vectors is None else vectors.shape[1])

    def origins(self, earlier: Dataset) -> Mapping[str, Ints]:
        assert self._earlier_words is not None
        words, nodes = (
            self._earlier_words.encode(self.titles.vocabulary.ids),
            self.data.catalogue.node_origins(earlier.catalogue),
        )
        tables = {name: nodes for name in ("nodes", "entities") if len(getattr(self.network, name))}
        return {"words": np.append([0, 1], np.where(words < 0, -1, words + 2)), **tables}

    def learn(self, run: Run, fresh: Bools | None) -> None:
        settings, events, network = self.settings, self.data.events, self.network
        if fresh is None:
            self._start(run.within(0.3))
        has_impressions = events.has("impression") and events.has_refusals
        likes = Likes(events, settings.history, 0.0, fresh)
        # Before impressions, negatives are as popular as the likes are, so that only what goes together is learned.
        negatives = Negatives(events.like_counts, 1.0 if has_impressions else 0.5)
        batches: Any = partial(likes.batches, self._batch_size(len(events.likes.values) // 3))
        loss: Any = lambda batch: self._loss(self._from_likes(likes, negatives, batch, run.rng), not has_impressions)  # noqa: E731
        paces: dict[Tensor, float] = {
            network.biases: _BIAS_PACE,
            network.scale: _SCALAR_PACE,
            network.sharpness: _SCALAR_PACE,
            network.match_weights: _SCALAR_PACE,
            network.popularity: 1.0,
        }
        if has_impressions:
            if fresh is None and settings.pretraining_epochs:
                optimiser = Adam(network.parameters(), 2 * settings.learning_rate, settings.l2)
                stage = Stage(
                    "DKN on histories",
                    batches,
                    loss,
                    optimiser,
                    settings.pretraining_epochs,
                    schedule=lambda at: 1 - at,
                )
                train(network, stage, run.within(0.6))
            if settings.pretraining_epochs:
                paces = dict.fromkeys(network.parameters(), _FINE_PACE) | paces
            shown, size = (
                Impressions(events, settings.history, fresh),
                self._batch_size(int(events.ints("impression").max())),
            )
            batches = (
                partial(shown.rows, size)
                if settings.loss == "bce"
                else partial(shown.contests, settings.negatives, size)
            )
            loss = self._loss
        optimiser = Adam(network.parameters(), settings.learning_rate, settings.l2, paces=paces)
        if fresh is None:
            epochs = settings.epochs if run.validate else min(settings.epochs, 4)
            stage = Stage("DKN", batches, loss, optimiser, epochs, settings.patience, settings.averaging)
            self.epochs_kept = train(network, stage, run)
        else:
            epochs = -(-self.epochs_kept // 2)
            train(network, Stage("DKN update", batches, loss, optimiser, epochs, schedule=lambda at: 1 - at), run)

    def _batch_size(self, examples: int) -> int:
        return min(self.settings.batch_size, max(16, examples // _LEAST_STEPS_PER_EPOCH))

    def _start(self, run: Run) -> None:
        """Gives the words their first vectors, and embeds the graph."""
        settings, network, titles = self.settings, self.network, self.titles
        nn.init.normal_(network.words, std=_SPREAD)
        nn.init.normal_(network.from_vectors, std=_SPREAD)
        network.nodes.data[np.unique(titles.node_bags.indices)[: len(network.nodes)]] += _SPREAD * torch.randn_like(
            network.nodes[: len(np.unique(titles.node_bags.indices))]
        )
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
        drawn = negatives.draw(len(layout) * self.settings.negatives, rng).reshape(len(layout), -1)
        own = histories.followed_by(Ragged(batch.targets.offsets, targets[layout >= 0])).padded()
        items, nothing = np.hstack([targets, drawn]), np.zeros_like(drawn, np.bool_)
        refused = np.hstack([np.zeros_like(targets, np.bool_), (drawn[..., None] != own[:, None]).all(2)])
        return Examples(histories, items, np.hstack([layout >= 0, nothing]), refused, -negatives.log_shares[items])

    def _loss(self, examples: Examples, is_final: bool = True) -> Tensor:
        settings, network, histories = self.settings, self.network, examples.histories
        ids, (past, own) = distinct(histories.values, examples.items)
        vectors = self.encode(ids)
        logits, penalty = attend(network, vectors, replace(histories, values=past), own)[0], vectors.new_zeros(())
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
            return (functional.softplus(-logits)[clicked].sum() + functional.softplus(logits)[refused].sum()) / (
                clicked | refused
            ).sum() + penalty
        return sampled_softmax(logits, logits, refused)[clicked].mean() + penalty

    def _priors(self, items: Ints) -> Tensor:
        """Popularity outside of impressions. Where there are impressions, they teach how much it counts."""
        events, weight = self.data.events, self.network.popularity
        return tensor(self._log_likes[items], weight) * (weight if events.has("impression") else 1)

    def _contexts(self) -> Tensor:
        return (
            mix(self.titles.contexts(), self.network.entities) if len(self.network.entities) else self.network.entities
        )

    def encode(self, items: Ints) -> Tensor:
        return encode(self.network, self.titles, self.remembered(self._contexts), items)

    def offsets(self) -> Tensor:
        return (self.network.biases[:, 0] + self._priors(self.data.catalogue.everything[0])) * self.settings.item_bias

    def scores(self, queries: Queries, candidates: Ints) -> Tensor:
        table, settings = self.table, self.settings
        vectors, histories = table.vectors, queries.items.latest(settings.history)
        candidates = np.broadcast_to(candidates, (len(queries), candidates.shape[1]))
        pairs = max(1, _CELLS_AT_ONCE // max(vectors.shape[1], settings.hidden * histories.lengths.max(initial=1)))
        height, scores = min(256, max(1, pairs // candidates.shape[1])), pick(table.offsets, candidates)
        for top in range(0, len(queries), height):
            own = histories.take(np.arange(top, min(top + height, len(queries))))
            for left in range(0, candidates.shape[1], pairs):
                cells = slice(top, top + height), slice(left, left + pairs)
                scores[cells] += attend(self.network, vectors, own, candidates[cells])[0]
                if settings.matches:
                    scores[cells] += matches(self.network, self.titles, own, candidates[cells])
        return scores

    def retrievers(self, task: Task) -> list[tuple[Scorer, int]]:
        """The mean of the history, and its latest item, each put forward what is nearest."""
        if not self.settings.residual:
            return []
        return [
            (partial(self._nearness, window), _SHORTLIST)
            for window in ((1,) if task == "related" else (1, self.settings.history))
        ]

    @torch.inference_mode()
    def _nearness(self, window: int, queries: Queries, candidates: Ints) -> Floats:
        table = self.table
        users = mix(averages(queries.items.latest(window), len(table.vectors)), table.vectors)
        return table.scores(users * (2 * self.network.scale.abs()), candidates).cpu().numpy()

    def can_answer(self, queries: Queries) -> Bools:
        # With impressions it has learned what draws a click from someone with no history, too.
        return super().can_answer(queries) | (queries.task == "click" and self.task == "click") & (queries.users >= 0)

    @torch.inference_mode()
    def explain(self, query: Queries, items: Ints) -> list[list[Evidence]]:
        history = query.items.latest(self.settings.history)
        attention = attend(self.network, self.table.vectors, history, items[None])[1][0].cpu().numpy()
        return [
            [
                self._evidence(int(history.values[at]), int(item), float(own[at]))
                for at in strongest(own[: len(history.values)] * (history.values != item))
            ]
            for item, own in zip(items, attention, strict=True)
        ]

    def _evidence(self, source: int, item: int, weight: float) -> Evidence:
        graph, titles = self.data.catalogue.graph, self.titles
        shared = np.intersect1d(titles.mentioned[source], titles.mentioned[item])
        nodes = connect(graph.edges, source, item)[0]
        if len(shared) and not np.isin(nodes, shared).any():
            name = graph.nodes["name"][int(shared[graph.edges.degrees[shared].argmin()])]
            return Evidence(source, weight, link=f"names {name}, as does")
        found = titles.features.evidence(source, item, weight, "reads like")
        if len(shared) or found.path or found.link != "reads like":
            return Evidence(source, weight, graph.edges.steps(nodes)) if len(shared) else found
        return replace(found, path=graph.edges.steps(bridge(graph.edges, source, item)))
