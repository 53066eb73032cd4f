"""SR-GNN's weights, and how they are learned."""

import math
from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np
import torch
from torch import Tensor, nn

from hoplight.data.arrays import Bools, Floats, Ints
from hoplight.data.blocks import gathered
from hoplight.data.ragged import Ragged
from hoplight.models.base.sequences import SequenceModel
from hoplight.models.base.updating import REPLAY, train_onwards
from hoplight.models.srgnn.config import SRGNN
from hoplight.models.srgnn.examples import Runs
from hoplight.models.srgnn.graphs import SessionGraphs, matrix_count
from hoplight.models.srgnn.network import MOST_NODES, MOST_VISITS, SessionEquations
from hoplight.nn.layers import Dense, distinct, look_up, pick, pick_each, tensor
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


class SessionNetwork(nn.Module):
    """The weights of `SessionEquations`."""

    def __init__(self, settings: SRGNN, item_count: int) -> None:
        super().__init__()
        self.settings = settings
        dim = settings.dim
        count = matrix_count(settings.edges)
        self.items = nn.Parameter(torch.empty(item_count, dim))
        self.send = Dense(dim, count * dim)
        self.message_bias = nn.Parameter(torch.empty(count * dim))
        self.from_messages = Dense(count * dim, 3 * dim)
        self.from_states = Dense(dim, 3 * dim)
        self.attend_last = Dense(dim, dim)
        self.attend_click = Dense(dim, dim)
        self.attend = Dense(dim, 1, bias=False)
        self.combine = Dense(2 * dim, dim)
        for weights in self.parameters():
            nn.init.uniform_(weights, -1 / math.sqrt(dim), 1 / math.sqrt(dim))
        self.biases = nn.Parameter(torch.zeros(item_count, 1))
        self.places = nn.Parameter(torch.zeros(settings.window, dim))
        self.return_by_age = nn.Parameter(torch.zeros(settings.window * MOST_VISITS))
        self.return_by_size = nn.Parameter(torch.zeros(MOST_NODES * MOST_VISITS))
        self.return_by_state = Dense(dim, 1)
        if settings.residual:
            nn.init.constant_(self.from_states.bias[dim : 2 * dim], 2.0)

    def equations(self) -> SessionEquations:
        """For one step of training."""
        return SessionEquations(self.settings, dict(self.named_parameters()), self.training)


Learner: TypeAlias = SequenceModel[SRGNN, SessionNetwork]
GraphBuilder: TypeAlias = Callable[[Ragged, Ints], SessionGraphs]


def learn(model: Learner, graphs_of: GraphBuilder, run: Run, fresh: Bools | None) -> None:
    settings = model.settings
    network = model.network
    rows = model.sequence_rows()
    sequences = model.data.events.items_of(rows)
    is_fresh = None if fresh is None else fresh[rows.values]
    runs = Runs.covering(sequences, settings.run_length_for(sequences), settings.window, is_fresh)
    target_count = max(1, int(runs.sizes.sum()))
    size = min(settings.batch_size, max(16, target_count // _LEAST_STEPS_PER_EPOCH))
    epochs = settings.epochs or int(np.clip(round(_LEAST_STEPS * size / target_count), 3, 12))
    runs_in_batch = max(1, round(size * len(runs) / target_count))
    negatives = model.negative_sampler(sequences)

    def loss(batch: Ints) -> Tensor:
        chosen = runs.take(batch)
        graphs = graphs_of(chosen.sessions(sequences.values), chosen.sizes)
        return loss_of(model, graphs, chosen.targets(sequences.values), negatives, run.rng)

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
        train_onwards(model, "SR-GNN", replayed, loss, optimiser, run, _AUTHORS_DECAY if is_authors else lr_scale)
        return
    ages = model.data.events.ages_of(gathered(rows.values, runs.lasts))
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
    model.epochs_kept = train(network, stage, run)


def loss_of(
    model: Learner, graphs: SessionGraphs, targets: Ints, negatives: Negatives | None, rng: np.random.Generator
) -> Tensor:
    """Cross-entropy over the target, the session's own items, and all the others or an estimate from a sample."""
    settings = model.settings
    network = model.network
    equations = network.equations()
    sampled = np.flatnonzero(model.is_trained) if settings.negatives and negatives is None else np.zeros(0, np.int64)
    corrections: Floats = np.zeros(len(sampled))
    if negatives is not None:
        sampled, corrections = negatives.draw_distinct(settings.negatives, rng)
    ids, (input_places, target_places, sampled_places) = distinct(graphs.items, targets, sampled)
    vectors = equations.item_vectors(look_up(network.items, ids))
    biases = look_up(network.biases, ids)[:, 0] if settings.item_bias else vectors.new_zeros(len(ids))
    inputs, target_vectors, other_vectors = pick_each(vectors, input_places, target_places, sampled_places)
    if not settings.negatives:
        # The full softmax gives every row a gradient, and the few rows of the input are added to that.
        others = np.arange(len(network.items))
        other_vectors = equations.item_vectors(network.items)
        other_offsets = network.biases[:, 0] if settings.item_bias else network.biases[:, 0].detach()
    else:
        others = sampled
        other_offsets = pick(biases, sampled_places) + tensor(corrections, biases)

    nodes = graphs.by_node(graphs.items)
    states = equations.states(to_bfloat16(inputs, settings.low_precision), graphs)
    queries = equations.queries(states.sessions.to(vectors.dtype))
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


def _authors_schedule(epochs: int, progress: float) -> float:
    return float(_AUTHORS_DECAY ** ((progress * epochs + 1) // 3))
