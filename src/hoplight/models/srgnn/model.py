"""SR-GNN under the model contract."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from hoplight.data.arrays import Bools, Floats, Ints
from hoplight.data.queries import QueryBatch
from hoplight.data.ragged import Ragged
from hoplight.features.evidence import Evidence
from hoplight.models.base.sequences import REPLAY, QueryVectors, SequenceModel
from hoplight.models.srgnn.config import SRGNN
from hoplight.models.srgnn.examples import Runs
from hoplight.models.srgnn.graphs import SessionGraphs, session_graphs, transition_counts
from hoplight.models.srgnn.network import SessionNetwork, SessionStates
from hoplight.nn.layers import distinct, look_up, pick, pick_each, tensor
from hoplight.nn.products import to_bfloat16
from hoplight.nn.sparse import dots
from hoplight.training.loop import Stage, in_batches, rise_and_fall, train
from hoplight.training.losses import log_partition
from hoplight.training.optimisers import Adam
from hoplight.training.run import Run
from hoplight.training.samplers import Negatives, leaning_to_latest, with_replay

_LEAST_STEPS = 1000
_LEAST_STEPS_PER_EPOCH = 100
_SCALAR_LR_SCALE = 5.0
_AUTHORS_DECAY = 0.1
_FINISHING_LR_SCALE = 0.25


class SRGNNModel(SequenceModel[SRGNN, SessionNetwork]):
    def build(self) -> SessionNetwork:
        count = len(self.data.catalogue)
        self._transitions = None
        if self.settings.edges == "global":
            self._transitions = transition_counts(self.data.events.items_of(self.sequence_rows()), count)
        return SessionNetwork(self.settings, count)

    def learn(self, run: Run, fresh: Bools | None) -> None:
        settings = self.settings
        network = self.network
        rows = self.sequence_rows()
        sequences = self.data.events.items_of(rows)
        is_fresh = None if fresh is None else fresh[rows.values]
        runs = Runs.covering(sequences, settings.run_length_for(sequences), settings.window, is_fresh)
        target_count = max(1, int(runs.sizes.sum()))
        size = min(settings.batch_size, max(16, target_count // _LEAST_STEPS_PER_EPOCH))
        epochs = settings.epochs or int(np.clip(round(_LEAST_STEPS * size / target_count), 3, 12))
        runs_in_batch = max(1, round(size * len(runs) / target_count))
        negatives = self.negative_sampler(sequences)

        def loss(batch: Ints) -> Tensor:
            chosen = runs.take(batch)
            graphs = self._graphs(chosen.sessions(sequences.values), chosen.sizes)
            return self._loss(graphs, chosen.targets(sequences.values), negatives, run.rng)

        def batches(order: Callable[[np.random.Generator], Ints]) -> Callable[[np.random.Generator], list[Ints]]:
            return lambda rng: in_batches(order(rng), runs_in_batch)

        is_authors = settings.optimiser == "adam"
        scalars = network.return_by_age, network.return_by_size
        lr_scales: dict[Tensor, float] = dict.fromkeys(scalars, _SCALAR_LR_SCALE)
        optimiser = Adam(network.parameters(), settings.learning_rate, settings.l2, not is_authors, lr_scales)
        if is_fresh is not None:
            replayed = batches(partial(with_replay, is_fresh[runs.lasts], REPLAY))
            # Daily updates need the full rate to keep up. A single one at that rate unsettles more than it teaches.
            lr_scale = _FINISHING_LR_SCALE if run.is_end_of_fit else 1.0
            self.train_onwards("SR-GNN", replayed, loss, optimiser, run, _AUTHORS_DECAY if is_authors else lr_scale)
            return
        ages = self.data.events.ages[rows.values[runs.lasts]]
        stage = Stage(
            "SR-GNN",
            batches(partial(leaning_to_latest, ages, 0)),
            loss,
            optimiser,
            epochs,
            settings.patience,
            schedule=partial(_authors_schedule, epochs) if is_authors else rise_and_fall,
            last_batches=batches(partial(leaning_to_latest, ages, settings.recency)),
        )
        self.epochs_kept = train(network, stage, run)

    def _loss(
        self, graphs: SessionGraphs, targets: Ints, negatives: Negatives | None, rng: np.random.Generator
    ) -> Tensor:
        """Cross-entropy over the target, the session's own items, and all the others or an estimate from a sample."""
        settings = self.settings
        network = self.network
        sampled = np.flatnonzero(self.is_trained) if settings.negatives and negatives is None else np.zeros(0, np.int64)
        corrections: Floats = np.zeros(len(sampled))
        if negatives is not None:
            sampled, corrections = negatives.draw_distinct(settings.negatives, rng)
        ids, (input_places, target_places, sampled_places) = distinct(graphs.items, targets, sampled)
        vectors = network.item_vectors(look_up(network.items, ids))
        biases = look_up(network.biases, ids)[:, 0] if settings.item_bias else vectors.new_zeros(len(ids))
        inputs, target_vectors, other_vectors = pick_each(vectors, input_places, target_places, sampled_places)
        if not settings.negatives:
            # The full softmax gives every row a gradient, and the few rows of the input are added to that.
            others = np.arange(len(network.items))
            other_vectors = network.item_vectors(network.items)
            other_offsets = network.biases[:, 0] if settings.item_bias else network.biases[:, 0].detach()
        else:
            others = sampled
            other_offsets = pick(biases, sampled_places) + tensor(corrections, biases)

        nodes = graphs.by_node(graphs.items)
        states: SessionStates = network(to_bfloat16(inputs, settings.low_precision), graphs)
        queries = network.queries(states.sessions.to(vectors.dtype))
        target_logits = (queries * target_vectors).sum(1) + pick(biases, target_places)
        counted_apart = Ragged.singles(targets)
        if settings.repeats:
            counted_apart = nodes.followed_by(counted_apart)
        excluded = counted_apart.places_in(others)
        # Where the negatives are a sample anyway, a sample of those serves for the gradient.
        gradient_rng = None if negatives is None else rng
        rest = log_partition(queries, other_vectors, other_offsets, excluded, settings.low_precision, gradient_rng)
        if states.bonuses is not None:
            sessions = nodes.rows
            products = dots(graphs.by_node(np.arange(len(inputs))), queries, inputs)
            node_logits = products + pick(biases, graphs.by_node(input_places).values) + states.bonuses
            is_target = tensor((nodes.values == targets[sessions]).astype(np.float32), rest)
            target_logits = target_logits.index_add(0, tensor(sessions, rest), states.bonuses * is_target)
            returns = (node_logits - pick(rest, sessions)).clamp(max=60).exp() * (1 - is_target)
            rest = rest + torch.zeros_like(rest).index_add(0, tensor(sessions, rest), returns).log1p()
        return torch.nn.functional.softplus(rest - target_logits).mean()

    def vectors_and_offsets(self) -> tuple[Tensor, Tensor]:
        biases = self.network.biases[:, 0]
        offsets = biases if self.settings.item_bias else torch.zeros_like(biases)
        return self.network.item_vectors(self.network.items), offsets

    def encode(self, queries: QueryBatch) -> QueryVectors:
        graphs, states = self._forward(queries)
        bonuses = states.bonuses if queries.task.allows_repeats else None
        return QueryVectors(self.network.queries(states.sessions), Ragged(graphs.nodes.offsets, graphs.items), bonuses)

    @torch.inference_mode()
    def explain(self, query: QueryBatch, items: Ints) -> list[list[Evidence]]:
        """The session's vector is a sum of one term for each click, and so is each score."""
        network = self.network
        graphs, states = self._forward(query)
        last = states.clicks * tensor(graphs.clicks.ages == 0, states.clicks)[:, None]
        zeros = torch.zeros_like(last)
        terms = network.joined(states.attention * states.clicks, last) - network.joined(zeros, zeros)
        terms = terms * network.queries(states.sessions).norm() / states.sessions.norm().clamp(min=1e-12)
        by_click = (terms @ pick(self.table.vectors, items).T).cpu().numpy()
        sources = graphs.items
        shares = np.zeros((len(sources), len(items)))
        np.add.at(shares, graphs.clicks.values, by_click)
        if states.bonuses is not None and query.task.allows_repeats:
            shares += np.where(sources[:, None] == items, states.bonuses.cpu().numpy()[:, None], 0)
        return self.evidence(sources, items, shares)

    def _graphs(self, sessions: Ragged, prefixes: Ints | None = None) -> SessionGraphs:
        return session_graphs(sessions, self.settings.edges, self._transitions, prefixes)

    def _forward(self, queries: QueryBatch) -> tuple[SessionGraphs, SessionStates]:
        graphs = self._graphs(self.known_items(queries).latest(self.settings.window))
        inputs = pick(self.table.vectors, graphs.items)
        return graphs, self.network(inputs, graphs, self.cached(self.network.gate_layers))


def _authors_schedule(epochs: int, progress: float) -> float:
    return float(_AUTHORS_DECAY ** ((progress * epochs + 1) // 3))
