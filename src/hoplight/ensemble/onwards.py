"""Training a ranker on, by a few passes over questions that it has never seen.

One day's questions share that day's hits, so steps that are large enough to keep up also follow its accidents. The
ranker that answers is therefore a running average. The latest weights are kept beside it, for the next update.
"""

from functools import partial

import numpy as np

from hoplight.ensemble.ensemble import Ranker
from hoplight.ensemble.examples import RankerBatch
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


def trained_onwards(ranker: Ranker, batches: list[RankerBatch], run: Run) -> TrainedRanker:
    """A new ranker, with the same scaling. Empties `batches`."""
    state = ranker.state()
    average = {name: np.array(weights) for name, weights in state.items() if not name.startswith(_LATEST)}
    latest = {name: np.array(state.get(_LATEST + name, weights)) for name, weights in average.items()}
    network = MLPRanker.restored(ranker.input_names, latest)
    learned = {name: weights.detach().numpy() for name, weights in network.named_parameters()}
    dataset = RankerDataset.scaled_by(network, batches, is_pointwise=False)
    count = len(dataset.groups)
    trainer = RankerTrainer(dataset, np.zeros(count, np.bool_))
    optimiser = Adam(network.parameters(), _LEARNING_RATE)
    size = max(_LEAST_GROUPS_PER_STEP, -(-count // _MOST_STEPS_PER_PASS))
    # Adam's steps are as long for one question as for many.
    lr_scale = min(1.0, count / size)
    for groups in [batch for _ in range(_PASSES) for batch in in_batches(run.rng.permutation(count), size)]:
        if run.out_of_time:
            break
        optimiser.step(partial(trainer.loss, network, groups), lr_scale)
        for name, weights in learned.items():
            average[name] += (weights - average[name]) / _AVERAGED_STEPS
    return TrainedRanker(ranker.input_names, average | {_LATEST + name: weights for name, weights in learned.items()})
