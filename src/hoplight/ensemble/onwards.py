"""Training a ranker on, by a few passes over questions that it has never seen.

One day's questions share that day's hits, so steps that are large enough to keep up also follow its accidents. The
ranker that answers is therefore a running average. The latest weights are kept beside it, for the next update.

A day also holds far fewer of a busy user's purchases than the weeks that a fit looks ahead. Its lists therefore teach
only an order, and each keeps the level of its scores, on which the probabilities rest.
"""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from hoplight.data.arrays import Floats, Ints
from hoplight.ensemble.drift import shifts_to
from hoplight.ensemble.ensemble import Ensemble, Ranker
from hoplight.ensemble.examples import Examples, RankerBatch
from hoplight.ensemble.inference import TrainedRanker
from hoplight.ensemble.ranker import MLPRanker
from hoplight.ensemble.trainer import RankerTrainer
from hoplight.ensemble.training_set import RankerDataset
from hoplight.training.loop import in_batches
from hoplight.training.optimisers import Adam
from hoplight.training.run import Run

_LEARNING_RATE = 0.003
_PASSES = 3
_LEAST_GROUPS_PER_STEP = 32
_MOST_STEPS_PER_PASS = 20
_AVERAGED_STEPS = 50
_LATEST = "latest."


def trained_onwards(ensemble: Ensemble, examples: Examples, run: Run) -> TrainedRanker | None:
    """A new ranker with the scaling of the ensemble's, unless its members find no answer to any of the `examples`."""
    ranker = ensemble.ranker
    assert ranker is not None
    if not (batches := list(examples.batches(ensemble, ranker.input_names, run))):
        return None
    offsets = np.concatenate([_offsets(ranker, batch) for batch in batches]) if ensemble.task.ranks_items else None
    state = ranker.state()
    average = {name: np.array(weights) for name, weights in state.items() if not name.startswith(_LATEST)}
    latest = {name: np.array(state.get(_LATEST + name, weights)) for name, weights in average.items()}
    network = MLPRanker.restored(ranker.input_names, latest)
    learned = {name: weights.detach().numpy() for name, weights in network.named_parameters()}
    dataset = RankerDataset.scaled_by(network, batches, examples.is_pointwise)
    count = len(dataset.groups)
    trainer = RankerTrainer(dataset, np.zeros(count, np.bool_))

    def loss(groups: Ints) -> Tensor:
        rows = dataset.groups.take(groups).values
        return trainer.loss(network, groups, 0.0 if offsets is None else torch.from_numpy(offsets[rows]))

    optimiser = Adam(network.parameters(), _LEARNING_RATE)
    size = max(_LEAST_GROUPS_PER_STEP, -(-count // _MOST_STEPS_PER_PASS))
    # Adam's steps are as long for one question as for many.
    lr_scale = min(1.0, count / size)
    for groups in [batch for _ in range(_PASSES) for batch in in_batches(run.rng.permutation(count), size)]:
        if run.out_of_time:
            break
        optimiser.step(partial(loss, groups), lr_scale)
        for name, weights in learned.items():
            average[name] += (weights - average[name]) / _AVERAGED_STEPS
    return TrainedRanker(ranker.input_names, average | {_LATEST + name: weights for name, weights in learned.items()})


def _offsets(ranker: Ranker, batch: RankerBatch) -> Floats:
    """What each row's score must gain for the pointwise loss to be least at its group's present level."""
    groups = np.arange(len(batch.sizes)).repeat(batch.sizes)
    relevant_counts = np.bincount(groups, batch.labels).astype(np.float64)
    return shifts_to(relevant_counts, ranker.score(batch.inputs), groups).astype(np.float32)[groups]
