"""SASRec's weights, and how they are learned."""

import math
from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np
import torch
from torch import Tensor, nn

from hoplight.data.arrays import Bools, Floats, Ints
from hoplight.data.blocks import blockwise, gathered, joined, sums_by_key
from hoplight.data.policy import Timing
from hoplight.data.ragged import Ragged
from hoplight.models.base.sequences import SequenceModel
from hoplight.models.base.updating import REPLAY, train_onwards
from hoplight.models.sasrec.config import SASRec
from hoplight.models.sasrec.network import DEPTH_BANDS, GAP_BANDS, AttentionEquations
from hoplight.models.sasrec.windows import Timeline, Windows
from hoplight.nn.layers import Dense, distinct, look_up, pick, pick_each, tensor
from hoplight.nn.products import spare_rows, to_bfloat16
from hoplight.training import distributed
from hoplight.training.loop import Stage, rise_and_fall, train
from hoplight.training.losses import log_partition
from hoplight.training.optimisers import Adam
from hoplight.training.run import Run
from hoplight.training.samplers import Negatives, leaning_to_latest, with_replay

_WIDENING = 2
_FIRST_ID_SHARE = 0.2
"""The length that an id's vector starts with, beside an attribute's."""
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


class AttentionNetwork(nn.Module):
    """The weights of `AttentionEquations`."""

    def __init__(self, settings: SASRec, item_count: int, attribute_count: int) -> None:
        super().__init__()
        self.settings = settings
        assert settings.dim is not None
        assert settings.layers is not None
        dim = settings.dim
        bound = 1 / math.sqrt(dim)
        self.items = nn.Parameter(torch.empty(item_count, dim).uniform_(-bound, bound) * _FIRST_ID_SHARE)
        self.attributes = nn.Parameter(torch.empty(attribute_count, dim).uniform_(-bound, bound))
        self.biases = nn.Parameter(torch.zeros(item_count, 1))
        self.depths = nn.Parameter(torch.zeros(DEPTH_BANDS, dim))
        self.gaps = nn.Parameter(torch.zeros(GAP_BANDS, dim))
        self.blocks = nn.ModuleList(AttentionBlock(settings, dim) for _ in range(settings.layers))
        self.norm = nn.LayerNorm(dim)

    def equations(self) -> AttentionEquations:
        """For one step of training."""
        return AttentionEquations(self.settings, dict(self.named_parameters()), self.training)


class AttentionBlock(nn.Module):
    def __init__(self, settings: SASRec, dim: int) -> None:
        super().__init__()
        self.project = Dense(dim, 3 * dim)
        self.merge = Dense(dim, dim)
        self.widen = Dense(dim, _WIDENING * dim)
        self.narrow = Dense(_WIDENING * dim, dim)
        # The first head starts by looking at the latest items, and each of the others further back.
        slopes = 0.5 ** torch.arange(settings.heads).unsqueeze(1)
        self.by_distance = nn.Parameter(-slopes * torch.arange(settings.window).log1p())
        self.by_time = nn.Parameter(torch.zeros(settings.heads, 1, 1))


Learner: TypeAlias = SequenceModel[SASRec, AttentionNetwork]
Batch: TypeAlias = tuple[Windows, Ints]
"""An epoch's windows, and the numbers of some."""
Order: TypeAlias = Callable[[Windows, np.random.Generator], Ints]
Clock: TypeAlias = Callable[[Ints], Floats | None]
"""Gives some events' times in seconds, if the network reads them."""


def learn(model: Learner, attributes: Ragged, clock: Clock, run: Run, fresh: Bools | None) -> None:
    settings = model.settings
    network = model.network
    events = model.data.events
    assert settings.epochs is not None
    rows = model.sequence_rows()
    sequences = events.items_of(rows)
    seconds = clock(rows.values)
    negatives = model.negative_sampler(sequences)
    size = min(settings.batch_size, max(_LEAST_BATCH, len(rows.values) // _LEAST_STEPS_PER_EPOCH))

    def loss(batch: Batch) -> Tensor:
        windows, chosen = batch
        return loss_of(model, attributes, sequences.values, seconds, negatives, run.rng, windows.take(chosen))

    def batches(order: Order, rng: np.random.Generator) -> list[Batch]:
        windows = Windows.covering(sequences, settings.window, rng)
        windows = windows.take(order(windows, rng))
        groups = windows.groups(size // distributed.size())
        return [(windows, groups[number]) for number in rng.permutation(len(groups))]

    scalars = [weights for name, weights in network.named_parameters() if ".by_" in name]
    lr_scales: dict[Tensor, float] = dict.fromkeys(scalars, _SCALAR_LR_SCALE)
    lr_scales |= {network.items: _ID_LR_SCALE, network.biases: _BIAS_LR_SCALE}
    optimiser = Adam(network.parameters(), settings.learning_rate, settings.l2, decoupled=True, lr_scales=lr_scales)
    if fresh is not None:
        replay = _FEED_REPLAY if model.task.starts_from_user else REPLAY
        replayed = partial(batches, partial(_fresh_with_replay, fresh[rows.values], replay))
        if model.task.starts_from_user:
            lr_scale = _feed_update_lr_scale(sequences.values, fresh[rows.values])
            train_onwards(model, "SASRec", replayed, loss, optimiser, run, lr_scale, _FEED_UPDATE_EPOCHS)
        else:
            train_onwards(model, "SASRec", replayed, loss, optimiser, run)
        return
    network.biases.data[:, 0].copy_(tensor(_POPULARITY_PRIOR * events.log_like_counts, network.biases))
    ages = events.ages_of(rows.values)
    if events.policy.timing is Timing.ORDER:
        # Queries come at the ends of sequences, and a window's width back from there counts as half way.
        ages = joined((block.ages / (block.ages + settings.window) for block in rows.blocks()), len(ages))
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
    model.epochs_kept = train(network, stage, run)


def loss_of(
    model: Learner,
    attributes: Ragged,
    items: Ints,
    seconds: Floats | None,
    negatives: Negatives | None,
    rng: np.random.Generator,
    batch: Windows,
) -> Tensor:
    """Cross-entropy of the item after each cell, against all the others or an estimate from a sample.

    A feed never lists what its history holds, so there the earlier items are left out of the softmax.
    """
    settings = model.settings
    network = model.network
    equations = network.equations()
    if negatives is None:
        others = np.flatnonzero(model.is_trained)
        corrections: Floats = np.zeros(len(others))
    else:
        others, corrections = negatives.draw_distinct(settings.negatives, rng)
    places = batch.places
    filled = np.flatnonzero(batch.is_filled)
    # Without these repeats, which the loss leaves out, each product would copy the batch to fill it up.
    cells = np.append(filled, filled[: spare_rows(len(filled))])
    targets = items[places.ravel()[cells] + 1]
    ids, (input_places, target_places, other_places) = distinct(items[places], targets, others)
    own = attributes.take(ids)
    attribute_rows, (columns,) = distinct(own.values)
    id_vectors, attribute_vectors = look_up(network.items, ids), look_up(network.attributes, attribute_rows)
    vectors = equations.item_vectors(id_vectors, Ragged(own.offsets, columns), attribute_vectors)
    inputs, target_vectors, other_vectors = pick_each(vectors, input_places, target_places, other_places)
    target_biases, other_biases = pick_each(look_up(network.biases, ids)[:, 0], target_places, other_places)

    timeline = Timeline.of(batch, seconds)
    if timeline.seconds is not None:
        timeline.seconds[rng.random(len(batch)) < _UNTIMED_SHARE] = np.nan
    states = equations.states(to_bfloat16(inputs, settings.low_precision), timeline)
    queries = equations.queries(pick(states.flatten(0, 1), cells).to(vectors.dtype))

    rows, columns = Ragged.singles(targets).places_in(others)
    if model.task.starts_from_user:
        seen_rows, seen_columns = batch.seen_among(items, others)
        rows = np.append(rows, seen_rows)
        columns = np.append(columns, seen_columns)
    offsets = other_biases + tensor(corrections, other_biases)
    rest = log_partition(queries, other_vectors, offsets, (rows, columns), settings.low_precision)
    target_logits = (queries * target_vectors).sum(1) + target_biases
    return torch.nn.functional.softplus(rest - target_logits)[: len(filled)].mean()


def _feed_update_lr_scale(items: Ints, is_fresh: Bools) -> float:
    """New items need the full rate to be learned in time. Where they are rare, it unsettles more than it teaches."""
    is_of_new_item = sums_by_key(items, ~is_fresh, items.max(initial=-1) + 1)[items[is_fresh]] == 0
    return 1.0 if is_of_new_item.sum() > _TURNOVER_SHARE * len(is_of_new_item) else _SETTLED_LR_SCALE


def _leaning_to_latest(ages: Floats, strength: float, windows: Windows, rng: np.random.Generator) -> Ints:
    return leaning_to_latest(gathered(ages, blockwise(np.add, windows.starts, windows.lengths)), strength, rng)


def _fresh_with_replay(fresh: Bools, replay: int, windows: Windows, rng: np.random.Generator) -> Ints:
    return with_replay(windows.has_target(fresh), replay, rng)
