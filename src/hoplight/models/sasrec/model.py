"""SASRec under the model contract."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
import torch
from torch import Tensor

from hoplight.data.arrays import Bools, Floats, Ints
from hoplight.data.catalogue import Catalogue
from hoplight.data.dataset import Dataset
from hoplight.data.histories import user_events
from hoplight.data.kinds import shows_interest
from hoplight.data.policy import AFTER_ALL, NO_TIME, SECOND, Timing
from hoplight.data.queries import QueryBatch
from hoplight.data.ragged import Ragged
from hoplight.features.evidence import Evidence
from hoplight.models.base.sequences import REPLAY, QueryVectors, SequenceModel
from hoplight.models.sasrec.config import SASRec
from hoplight.models.sasrec.network import AttentionNetwork
from hoplight.models.sasrec.windows import Timeline, Windows
from hoplight.nn.layers import distinct, look_up, pick, pick_each, tensor, unit
from hoplight.nn.products import spare_rows, to_bfloat16
from hoplight.nn.sparse import Sparse, mix
from hoplight.training import distributed
from hoplight.training.loop import Stage, rise_and_fall, train
from hoplight.training.losses import log_partition
from hoplight.training.optimisers import Adam
from hoplight.training.run import Run
from hoplight.training.samplers import Negatives, leaning_to_latest, with_replay

_LEAST_STEPS_PER_EPOCH = 40
_LEAST_BATCH = 64
_SCALAR_LR_SCALE = 5.0
# Adam moves a rare item as far as a common one. Small steps keep it near its attributes and its popularity.
_ID_LR_SCALE = 0.4
_BIAS_LR_SCALE = 0.3
_POPULARITY_PRIOR = 0.7
_VALIDATION_NOISE = 0.08
# A request may bring a history with no times, so some windows are learned without theirs.
_UNTIMED_SHARE = 0.15
# A history's window with a fresh target holds many old ones too, which every update would otherwise learn by heart.
_FEED_REPLAY = 1
_FEED_UPDATE_EPOCHS = 2
_SETTLED_LR_SCALE = 0.25
_TURNOVER_SHARE = 0.03
_MOST_ATTRIBUTES = 32
_CELLS_AT_ONCE = 4096
_EXPLAINED_ITEMS = 20

Order = Callable[[Windows, np.random.Generator], Ints]


class SASRecModel(SequenceModel[SASRec, AttentionNetwork]):
    def build(self) -> AttentionNetwork:
        self.settings = self.settings.suited_to(self.data)
        self._attribute_nodes, self._attributes = self._attributes_of(self.data.catalogue)
        return AttentionNetwork(self.settings, len(self.data.catalogue), len(self._attribute_nodes))

    def origins(self, earlier: Dataset) -> Mapping[str, Ints]:
        earlier_nodes, _ = self._attributes_of(earlier.catalogue)
        earlier_rows = np.full(len(earlier.catalogue.graph.nodes) + 1, -1)
        earlier_rows[earlier_nodes] = np.arange(len(earlier_nodes))
        return {"attributes": earlier_rows[self.data.catalogue.node_origins(earlier.catalogue)[self._attribute_nodes]]}

    def reindex(self, data: Dataset) -> None:
        """An attribute that is shared for the first time starts at zero, so that it adds no noise to a trained item."""
        earlier = self.data
        super().reindex(data)
        attributes = self.network.attributes.data
        attributes.masked_fill_(tensor(self.origins(earlier)["attributes"] < 0, attributes).unsqueeze(1), 0)

    def learn(self, run: Run, fresh: Bools | None) -> None:
        settings = self.settings
        network = self.network
        events = self.data.events
        assert settings.epochs is not None
        rows = self.sequence_rows()
        sequences = events.items_of(rows)
        seconds = _in_seconds(events.times[rows.values]) if self._reads_times else None
        loss = partial(self._loss, sequences.values, seconds, self.negative_sampler(sequences), run.rng)
        size = min(settings.batch_size, max(_LEAST_BATCH, len(rows.values) // _LEAST_STEPS_PER_EPOCH))

        def batches(order: Order, rng: np.random.Generator) -> list[Windows]:
            windows = Windows.covering(sequences, settings.window, rng)
            windows = windows.take(order(windows, rng))
            groups = windows.groups(size // distributed.size())
            return [windows.take(groups[number]) for number in rng.permutation(len(groups))]

        scalars = [weights for name, weights in network.named_parameters() if ".by_" in name]
        lr_scales: dict[Tensor, float] = dict.fromkeys(scalars, _SCALAR_LR_SCALE)
        lr_scales |= {network.items: _ID_LR_SCALE, network.biases: _BIAS_LR_SCALE}
        optimiser = Adam(network.parameters(), settings.learning_rate, settings.l2, decoupled=True, lr_scales=lr_scales)
        if fresh is not None:
            replay = _FEED_REPLAY if self.task.starts_from_user else REPLAY
            replayed = partial(batches, partial(_fresh_with_replay, fresh[rows.values], replay))
            if self.task.starts_from_user:
                lr_scale = _feed_update_lr_scale(sequences.values, fresh[rows.values])
                self.train_onwards("SASRec", replayed, loss, optimiser, run, lr_scale, _FEED_UPDATE_EPOCHS)
            else:
                self.train_onwards("SASRec", replayed, loss, optimiser, run)
            return
        network.biases.data[:, 0].copy_(tensor(_POPULARITY_PRIOR * events.log_like_counts, network.biases))
        ages = events.ages[rows.values]
        if events.policy.timing is Timing.ORDER:
            # Queries come at the ends of sequences, and a window's width back from there counts as half way.
            ages = rows.ages / (rows.ages + settings.window)
        stage = Stage(
            "SASRec",
            partial(batches, partial(_leaning_to_latest, ages, 0)),
            loss,
            optimiser,
            settings.epochs,
            settings.patience,
            schedule=rise_and_fall,
            tolerance=_VALIDATION_NOISE,
            last_batches=partial(batches, partial(_leaning_to_latest, ages, settings.recency)),
        )
        self.epochs_kept = train(network, stage, run)

    def _loss(
        self, items: Ints, seconds: Floats | None, negatives: Negatives | None, rng: np.random.Generator, batch: Windows
    ) -> Tensor:
        """Cross-entropy of the item after each cell, against all the others or an estimate from a sample.

        A feed never lists what its history holds, so there the earlier items are left out of the softmax.
        """
        settings = self.settings
        network = self.network
        if negatives is None:
            others = np.flatnonzero(self.is_trained)
            corrections: Floats = np.zeros(len(others))
        else:
            others, corrections = negatives.draw_distinct(settings.negatives, rng)
        places = batch.places
        filled = np.flatnonzero(batch.is_filled)
        # Without these repeats, which the loss leaves out, each product would copy the batch to fill it up.
        cells = np.append(filled, filled[: spare_rows(len(filled))])
        targets = items[places.ravel()[cells] + 1]
        ids, (input_places, target_places, other_places) = distinct(items[places], targets, others)
        vectors = self._vectors(ids, look_up(network.items, ids))
        inputs, target_vectors, other_vectors = pick_each(vectors, input_places, target_places, other_places)
        target_biases, other_biases = pick_each(look_up(network.biases, ids)[:, 0], target_places, other_places)

        timeline = Timeline.of(batch, seconds)
        if timeline.seconds is not None:
            timeline.seconds[rng.random(len(batch)) < _UNTIMED_SHARE] = np.nan
        states = network(to_bfloat16(inputs, settings.low_precision), timeline)
        queries = network.queries(pick(states.flatten(0, 1), cells).to(vectors.dtype))

        rows, columns = Ragged.singles(targets).places_in(others)
        if self.task.starts_from_user:
            seen_rows, seen_columns = batch.seen_among(items, others)
            rows = np.append(rows, seen_rows)
            columns = np.append(columns, seen_columns)
        offsets = other_biases + tensor(corrections, other_biases)
        rest = log_partition(queries, other_vectors, offsets, (rows, columns), settings.low_precision)
        target_logits = (queries * target_vectors).sum(1) + target_biases
        return torch.nn.functional.softplus(rest - target_logits)[: len(filled)].mean()

    def vectors_and_offsets(self) -> tuple[Tensor, Tensor]:
        """An item that nobody has liked has only its attributes' vectors."""
        ids = self.network.items.masked_fill(~tensor(self.is_trained, self.network.items).unsqueeze(1), 0)
        return self._vectors(np.arange(len(ids)), ids), self.network.biases[:, 0]

    def encode(self, queries: QueryBatch) -> QueryVectors:
        """A query with no known item gets zeros."""
        table = self.table.vectors
        sequences = self.known_items(queries)
        seconds = self._seconds_of(queries, sequences)
        windows = Windows.latest(sequences, self.settings.window)
        vectors = table.new_zeros(len(windows), table.shape[1])
        for rows in windows.groups(_CELLS_AT_ONCE):
            group = windows.take(rows)
            inputs = pick(table, sequences.values[group.places])
            vectors.index_copy_(0, tensor(rows, table), self._query_vectors(inputs, group, seconds))
        return QueryVectors(vectors, sequences.latest(self.settings.window))

    @torch.inference_mode()
    def explain(self, query: QueryBatch, items: Ints) -> list[list[Evidence]]:
        """An item's weight is how far the score falls when its vector in the history is set to zero."""
        table = self.table.vectors
        history = self.known_items(query)
        sources = history.latest(self.settings.window).distinct().values[-_EXPLAINED_ITEMS:]
        if not len(sources):
            return [[] for _ in items]
        # The first copy of the window is whole, and each of the others lacks one source.
        blanked = np.append(-1, sources)
        copies = Windows.latest(history, self.settings.window).take(np.zeros_like(blanked))
        cells = history.values[copies.places]
        inputs = pick(table, cells).masked_fill(tensor(cells == blanked[:, None], table).unsqueeze(2), 0)
        vectors = self._query_vectors(inputs, copies, self._seconds_of(query, history))
        falls = (vectors[:1] - vectors[1:]) @ pick(table, items).T
        return self.evidence(sources, items, falls.cpu().numpy())

    @property
    def _reads_times(self) -> bool:
        """A session comes with no times, so only feeds learn from them."""
        has_clock = self.data.events.policy.timing is Timing.CLOCK
        return self.settings.time_gaps and has_clock and self.task.starts_from_user

    def _attributes_of(self, catalogue: Catalogue) -> tuple[Ints, Ragged]:
        """The nodes that several items share, and for each item the places among them of its commonest."""
        count = len(catalogue)
        if not self.settings.attributes:
            return np.zeros(0, np.int64), Ragged.empty(count)
        neighbours = catalogue.graph.edges.neighbours.take(np.arange(count))
        holders = np.bincount(neighbours.values)[neighbours.values]
        order = np.lexsort((holders, neighbours.rows))
        is_shared = (holders > 1) & (neighbours.values >= count)
        kept = Ragged(neighbours.offsets, neighbours.values[order]).filter(is_shared[order]).latest(_MOST_ATTRIBUTES)
        nodes, places = np.unique(kept.values, return_inverse=True)
        return nodes, Ragged(kept.offsets, places)

    def _vectors(self, items: Ints, id_vectors: Tensor) -> Tensor:
        attributes = self._attributes.take(items)
        if not len(attributes.values):
            return unit(id_vectors)
        rows, (columns,) = distinct(attributes.values)
        weights = attributes.lengths.repeat(attributes.lengths).astype(np.float32) ** -0.5
        summed = mix(Sparse(weights, columns, attributes.offsets), look_up(self.network.attributes, rows))
        return unit(id_vectors + summed)

    def _query_vectors(self, inputs: Tensor, windows: Windows, seconds: Floats | None) -> Tensor:
        """`B × d`, from the state after each window's last item."""
        states = self.network(inputs, Timeline.of(windows, seconds), windows.lengths - 1)
        return self.network.queries(states[:, 0])

    def _seconds_of(self, queries: QueryBatch, sequences: Ragged) -> Floats | None:
        """When each query's user last liked each item of its sequence."""
        if not self._reads_times or not queries.task.starts_from_user:
            return None
        past = user_events(self.data.events, queries)
        likes = past.filter(shows_interest(past.kinds))
        likes = likes.filter(likes.items.lasts())
        wanted, known = (lists.rows * len(self.data.catalogue) + lists.values for lists in (sequences, likes.items))
        _, in_sequences, in_likes = np.intersect1d(wanted, known, return_indices=True)
        seconds = np.full(len(wanted), np.nan)
        seconds[in_sequences] = _in_seconds(likes.times[in_likes])
        return seconds


def _in_seconds(times: Ints) -> Floats:
    return np.where((times == NO_TIME) | (times == AFTER_ALL), np.nan, times / SECOND)


def _feed_update_lr_scale(items: Ints, is_fresh: Bools) -> float:
    """New items need the full rate to be learned in time. Where they are rare, it unsettles more than it teaches."""
    is_of_new_item = np.isin(items[is_fresh], items[~is_fresh], invert=True)
    return 1.0 if is_of_new_item.sum() > _TURNOVER_SHARE * len(is_of_new_item) else _SETTLED_LR_SCALE


def _leaning_to_latest(ages: Floats, strength: float, windows: Windows, rng: np.random.Generator) -> Ints:
    return leaning_to_latest(ages[windows.starts + windows.lengths], strength, rng)


def _fresh_with_replay(fresh: Bools, replay: int, windows: Windows, rng: np.random.Generator) -> Ints:
    return with_replay(windows.has_target(fresh), replay, rng)
