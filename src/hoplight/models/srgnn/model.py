"""SR-GNN under the model contract."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from hoplight.data.arrays import Bools, Floats, Ints
from hoplight.data.queries import QueryBatch
from hoplight.data.ragged import Ragged, spans
from hoplight.features.evidence import Evidence, connect, strongest
from hoplight.models.base.model import Block
from hoplight.models.base.neural import NeuralModel
from hoplight.models.srgnn.config import SRGNN
from hoplight.models.srgnn.graphs import SessionGraphs, session_graphs, transition_counts
from hoplight.models.srgnn.network import Reading, SessionNetwork
from hoplight.nn.item_table import ItemTable
from hoplight.nn.layers import distinct, look_up, pick, tensor
from hoplight.nn.products import to_bfloat16
from hoplight.training.loop import Stage, in_batches, rise_and_fall, train
from hoplight.training.losses import log_partition
from hoplight.training.optimisers import Adam
from hoplight.training.run import Run
from hoplight.training.samplers import Negatives, with_replay

_LEAST_STEPS = 1000
_LEAST_STEPS_PER_EPOCH = 100
_UNTRAINED_OFFSET = -100.0
_REPLAY = 3
_UPDATE_LR_SCALE = 0.25
_UPDATE_EPOCHS = 2
_SCALAR_LR_SCALE = 5.0


class SRGNNModel(NeuralModel[SRGNN, SessionNetwork]):
    has_index = True

    def build(self) -> SessionNetwork:
        count = len(self.data.catalogue)
        self._is_trained = self.data.events.like_counts > 0
        self._transitions = transition_counts(self._sequences()[0], count) if self.settings.edges == "global" else None
        return SessionNetwork(self.settings, count)

    def _sequences(self) -> tuple[Ragged, Ints]:
        """The sessions, or for a feed the whole histories, and the event of each click."""
        events = self.data.events
        rows = events.likes if self.task.starts_from_user else events.session_rows(self.settings.session_gap)
        return events.items_of(rows), rows.values

    def learn(self, run: Run, fresh: Bools | None) -> None:
        settings, network = self.settings, self.network
        sequences, rows = self._sequences()
        lengths = np.minimum(np.arange(len(rows)) - sequences.offsets[sequences.rows], settings.window)
        targets = np.flatnonzero(lengths > 0)
        size = min(settings.batch_size, max(16, len(targets) // _LEAST_STEPS_PER_EPOCH))
        epochs = settings.epochs or int(np.clip(round(_LEAST_STEPS * size / max(1, len(targets))), 3, 12))
        is_sampled = 0 < 2 * settings.negatives < self._is_trained.sum()
        negatives = Negatives(np.bincount(sequences.values, minlength=len(network.items)), 0.5) if is_sampled else None

        def loss(batch: Ints) -> Tensor:
            prefixes = Ragged.from_lengths(
                lengths[batch], sequences.values[spans(batch - lengths[batch], lengths[batch])]
            )
            return self._loss(prefixes, sequences.values[batch], negatives, run.rng)

        is_authors = settings.optimiser == "adam"
        lr_scales: dict[Tensor, float] = dict.fromkeys(
            (network.return_by_age, network.return_by_size), _SCALAR_LR_SCALE
        )
        optimiser = Adam(network.parameters(), settings.learning_rate, settings.l2, not is_authors, lr_scales)

        def batches(order: Callable[[np.random.Generator], Ints]) -> Callable[[np.random.Generator], list[Ints]]:
            return lambda rng: in_batches(targets[order(rng)], size)

        if fresh is None:
            lateness = 1 - self.data.events.ages[rows[targets]]
            even, recent = (batches(partial(_tilted, lateness, tilt)) for tilt in (0, settings.recency))
            schedule = partial(_in_steps, epochs) if is_authors else rise_and_fall
            stage = Stage("SR-GNN", even, loss, optimiser, epochs, settings.patience, 0, schedule, last_batches=recent)
            self.epochs_kept = train(network, stage, run)
        else:
            mixed = batches(partial(with_replay, fresh[rows[targets]], _REPLAY))
            gently = partial(_slowed, 0.1 if is_authors else _UPDATE_LR_SCALE)
            train(network, Stage("SR-GNN update", mixed, loss, optimiser, _UPDATE_EPOCHS, schedule=gently), run)

    def _loss(self, prefixes: Ragged, targets: Ints, negatives: Negatives | None, rng: np.random.Generator) -> Tensor:
        """Cross-entropy over the target, the session's own items, and all the others or an estimate from a sample."""
        settings, network, graphs = self.settings, self.network, self._graphs(prefixes)
        corrections: Floats
        if negatives is None:
            others, corrections = np.arange(len(network.items)), np.zeros(1)
        else:
            others, corrections = negatives.draw_distinct(settings.negatives, rng)
        named = graphs.nodes.followed_by(Ragged(np.arange(len(targets) + 1), targets)) if settings.repeats else None
        ids, (nodes, wanted, columns) = distinct(
            graphs.nodes.values, targets, others[: len(others) * (negatives is not None)]
        )
        # The full softmax gives every row a gradient, and the few rows of the input are added to that.
        vectors = network.item_vectors(look_up(network.items, ids))
        biases = look_up(network.biases, ids)[:, 0] if settings.item_bias else vectors.new_zeros(len(ids))
        if negatives is None:
            rivals, offsets = network.item_vectors(network.items), network.biases[:, 0]
            offsets = offsets if settings.item_bias else offsets.detach()
        else:
            rivals, offsets = pick(vectors, columns), pick(biases, columns) + tensor(corrections, biases)
        node_vectors = pick(vectors, nodes)
        reading: Reading = network(to_bfloat16(node_vectors, settings.low_precision), graphs)
        queries = network.queries(reading.sessions.to(vectors.dtype))
        target_logits = (queries * pick(vectors, wanted)).sum(1) + pick(biases, wanted)
        apart = Ragged(np.arange(len(targets) + 1), targets) if named is None else named
        rest = log_partition(queries, rivals, offsets, apart.places_in(others), settings.low_precision)
        if reading.bonuses is not None:
            owners = graphs.nodes.rows
            node_logits = (pick(queries, owners) * node_vectors).sum(1) + pick(biases, nodes) + reading.bonuses
            is_target = tensor((graphs.nodes.values == targets[owners]).astype(np.float32), rest)
            target_logits = target_logits.index_add(0, tensor(owners, rest), reading.bonuses * is_target)
            returns = (node_logits - pick(rest, owners)).clamp(max=60).exp() * (1 - is_target)
            rest = rest + torch.zeros_like(rest).index_add(0, tensor(owners, rest), returns).log1p()
        return torch.nn.functional.softplus(rest - target_logits).mean()

    def _graphs(self, sessions: Ragged) -> SessionGraphs:
        return session_graphs(sessions, self.settings.edges, self._transitions)

    def _table(self) -> ItemTable:
        """Every item's vector and offset. An item that nobody has clicked goes last."""
        offsets = self.network.biases[:, 0] * self.settings.item_bias
        offsets = offsets.masked_fill(~tensor(self._is_trained, offsets), _UNTRAINED_OFFSET)
        return ItemTable(self.network.item_vectors(self.network.items), offsets, self.data.catalogue.everything)

    def _read(self, queries: QueryBatch) -> tuple[SessionGraphs, Reading]:
        sessions = queries.items
        if not (usable := self._is_trained[sessions.values]).all():
            sessions = sessions.filter(usable)
        graphs = self._graphs(sessions.latest(self.settings.window))
        return graphs, self.network(pick(self.cached(self._table).vectors, graphs.nodes.values), graphs)

    def scores(self, queries: QueryBatch, candidates: Ints) -> Tensor:
        return self._against(*self._ask(queries), candidates)

    def score_blocks(self, queries: QueryBatch, candidates: Ints, blocks: Sequence[Ints]) -> Iterator[Block]:
        with torch.inference_mode():
            sessions, nodes, bonuses = self._ask(queries)
        is_rough = self.cached(self._table).can_estimate(candidates)

        @torch.inference_mode()
        def score(rows: Ints, wanted: Ints, roughly: bool = False) -> Floats:
            own = nodes.take(rows)
            own_bonuses = None if bonuses is None else pick(bonuses, spans(nodes.offsets[rows], own.lengths))
            return self._against(pick(sessions, rows), own, own_bonuses, wanted, roughly).cpu().numpy()

        for rows in blocks:
            scores = score(rows, candidates if len(candidates) == 1 else candidates[rows], is_rough)
            yield Block(scores, partial(score, rows) if is_rough else None)

    @torch.inference_mode()
    def nearby(self, queries: QueryBatch, count: int) -> Ints:
        sessions, nodes, _ = self._ask(queries)
        return np.hstack([self.cached(self._table).index.nearest(sessions.cpu().numpy(), count), nodes.padded()])

    def _ask(self, queries: QueryBatch) -> tuple[Tensor, Ragged, Tensor | None]:
        """Each session's vector, its items, and the bonus for returning to each."""
        graphs, reading = self._read(queries)
        return (
            self.network.queries(reading.sessions),
            graphs.nodes,
            reading.bonuses if queries.task.allows_repeats else None,
        )

    def _against(
        self, sessions: Tensor, nodes: Ragged, bonuses: Tensor | None, candidates: Ints, roughly: bool = False
    ) -> Tensor:
        scores = self.cached(self._table).scores(sessions, candidates, roughly)
        if bonuses is None:
            return scores
        rows, columns = nodes.rows, nodes.values
        if candidates is not self.data.catalogue.everything:
            places, columns = _matching(nodes, candidates)
            rows, bonuses = rows[places], pick(bonuses, places)
        scores.view(-1).index_add_(0, tensor(rows * scores.shape[1] + columns, scores), bonuses)
        return scores

    def item_vectors(self) -> Floats:
        return self.cached(self._table).vectors.cpu().numpy()

    def can_answer(self, queries: QueryBatch) -> Bools:
        return queries.items.has_any(self._is_trained)

    @torch.inference_mode()
    def explain(self, query: QueryBatch, items: Ints) -> list[list[Evidence]]:
        """The session's vector is a sum of one term for each click, and so is each score."""
        (graphs, reading), network = self._read(query), self.network
        last = reading.states * tensor(graphs.clicks.ages == 0, reading.states)[:, None]
        terms = network.joined(reading.attention * reading.states, last) - network.joined(
            *torch.zeros(2, *last.shape).to(last)
        )
        terms = terms * network.queries(reading.sessions).norm() / reading.sessions.norm().clamp(min=1e-12)
        by_click = (terms @ pick(self.cached(self._table).vectors, items).T).cpu().numpy()
        sources = graphs.nodes.values
        shares = np.zeros((len(sources), len(items)))
        np.add.at(shares, graphs.clicks.values, by_click)
        if reading.bonuses is not None and query.task.allows_repeats:
            shares += (sources[:, None] == items) * reading.bonuses.cpu().numpy()[:, None]
        return [
            [self._evidence(int(sources[node]), int(item), float(column[node])) for node in strongest(column)]
            for item, column in zip(items, shares.T, strict=True)
        ]

    def _evidence(self, source: int, item: int, weight: float) -> Evidence:
        if source == item:
            return Evidence(source, weight, key="viewed")
        edges = self.data.catalogue.graph.edges
        return Evidence(source, weight, edges.steps(connect(edges, source, item)[0]), "follows")


def _matching(nodes: Ragged, candidates: Ints) -> tuple[Ints, Ints]:
    """Each time that a session's item is among its candidates: its place in `nodes.values`, and its column."""
    columns = np.flatnonzero(np.isin(candidates, nodes.values).any(axis=0))
    own = np.broadcast_to(candidates[:, columns], (len(nodes), len(columns)))
    places, at = np.nonzero(own[nodes.rows] == nodes.values[:, None])
    return places, columns[at]


def _in_steps(epochs: int, progress: float) -> float:
    return float(0.1 ** ((progress * epochs + 1) // 3))


def _slowed(lr_scale: float, progress: float) -> float:
    return lr_scale * rise_and_fall(progress)


def _tilted(lateness: Floats, tilt: float, rng: np.random.Generator) -> Ints:
    """An epoch in which each example comes in proportion to `exp(tilt · lateness)`."""
    weights = np.exp(tilt * lateness)
    counts = (weights * len(weights) / max(weights.sum(), 1) + rng.random(len(weights))).astype(np.int64)
    return rng.permutation(np.repeat(np.arange(len(weights)), counts))
