"""Training a ranker."""

import copy
from collections.abc import Collection

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from hoplight.data.arrays import Bools, Floats, Ints
from hoplight.ensemble.ranker import MLPRanker
from hoplight.ensemble.training_set import RankerDataset
from hoplight.features.new_items import cold_start_score, distinctive_likeness
from hoplight.nn.layers import pick, tensor
from hoplight.nn.products import to_bfloat16
from hoplight.training import distributed
from hoplight.training.loop import Stage, in_batches, train
from hoplight.training.optimisers import Adam
from hoplight.training.run import Run

_STEPS_PER_EPOCH = 60
_MOST_EPOCHS = 20
_REFINING_EPOCHS = 3
_ROWS_PER_STEP = 8192
_ROWS_AT_ONCE = 65_536
_LEARNING_RATE = 0.01
_PENALTIES = (2.0, 15.0, 100.0)
_AMPLE_GROUPS = 2000
_POINTWISE_WEIGHT = 0.1
_HALF_GAIN_LOG_RANK = 1.5
_GAIN_WEIGHT = 2.0


class RankerTrainer:
    """Trains rankers on some groups of a data set, and stops by the others, which are `held`."""

    def __init__(self, dataset: RankerDataset, held: Bools) -> None:
        self._dataset = dataset
        self._penalty = _PENALTIES[0]
        # A ranker starts as the best member, and for new items as the regressions on content.
        names = dataset.untrained.input_names
        starts = {names[0]: 1.0, cold_start_score.name: 1.0, distinctive_likeness.name: 0.5}
        self._prior = torch.tensor([[starts.get(name, 0.0) for name in names]])
        self.hold(held)

    def hold(self, held: Bools) -> None:
        self._training_groups = np.flatnonzero(~held)
        self._held_groups = np.flatnonzero(held)

    def fit_best(self, run: Run) -> tuple[MLPRanker, float]:
        """The best of a few strengths of penalty, which later fits keep. With ample data it hardly matters."""
        is_ample = len(self._training_groups) > _AMPLE_GROUPS and not self._dataset.is_pointwise
        fits = []
        for penalty in _PENALTIES[:1] if is_ample else _PENALTIES:
            self._penalty = penalty
            fits.append((*self.fit((), run), penalty))
        ranker, loss, self._penalty = min(fits, key=lambda fit: fit[1])
        return ranker, loss

    def fit(self, left_out: Collection[str], run: Run, start: MLPRanker | None = None) -> tuple[MLPRanker, float]:
        """A ranker without some inputs, and its held-out loss. From a `start`, it trains briefly."""
        ranker = copy.deepcopy(start or self._dataset.untrained)
        if start is None:
            ranker.direct.weight.data.copy_(self._prior)
        ranker.gain[[name in left_out for name in ranker.input_names]] = 0
        groups = self._training_groups
        size = int(np.clip(len(groups) // 10, 8, _ROWS_PER_STEP // self._rows_per_group + 1))

        def batches(rng: np.random.Generator) -> list[Ints]:
            passes = -(-_STEPS_PER_EPOCH * size // len(groups))
            drawn = [batch for _ in range(passes) for batch in in_batches(rng.permutation(groups), size)]
            return drawn[: _STEPS_PER_EPOCH * distributed.size()]

        def loss(batch: Ints) -> Tensor:
            squares = [weights.square().sum() for weights in ranker.deep.parameters() if weights.dim() > 1]
            squares.append((ranker.direct.weight * (self._prior == 0)).square().sum())
            return self.loss(ranker, batch) + self._penalty / len(groups) * torch.stack(squares).sum()

        epochs = _MOST_EPOCHS if start is None else _REFINING_EPOCHS
        optimiser = Adam(ranker.parameters(), _LEARNING_RATE)
        stage = Stage("Ranker", batches, loss, optimiser, epochs, patience=3, averaging=1.5, noticeable_gain=0.0003)
        train(ranker, stage, Run(run.rng, deadline=run.deadline, validate=lambda: -self._held_out_loss(ranker)))
        return ranker, self._held_out_loss(ranker)

    @torch.inference_mode()
    def scores(self, ranker: MLPRanker, rows: Ints) -> Floats:
        return torch.cat([self._scores(ranker, block) for block in in_batches(rows, _ROWS_AT_ONCE)]).numpy()

    def importances(self, ranker: MLPRanker) -> dict[str, float]:
        """Each input's share of how much the inputs move the scores of held-out candidates, largest first."""
        groups = self._dataset.groups.take(self._held_groups[: 1 + int(_ROWS_PER_STEP // self._rows_per_group)])
        inputs = self._inputs(ranker, groups.values).requires_grad_()
        (slopes,) = torch.autograd.grad(ranker(inputs).sum(), inputs)
        effects = (slopes * inputs).detach()
        if not self._dataset.is_pointwise:
            # What moves all of a group's scores alike changes no order.
            sums = effects.new_zeros(len(groups), effects.shape[1]).index_add(0, tensor(groups.rows, effects), effects)
            effects = effects - pick(sums / tensor(groups.lengths, effects)[:, None], groups.rows)
        sizes = effects.abs().mean(0)
        shares = zip(ranker.input_names, (sizes / sizes.sum().clamp(min=1e-12)).tolist(), strict=True)
        return dict(sorted(((name, share) for name, share in shares if share), key=lambda pair: -pair[1]))

    @property
    def _rows_per_group(self) -> float:
        return len(self._dataset.labels) / len(self._dataset.groups)

    def _inputs(self, ranker: MLPRanker, rows: Ints) -> Tensor:
        return pick(self._dataset.standardised, rows).float().mul_(ranker.gain != 0)

    def _scores(self, ranker: MLPRanker, rows: Ints) -> Tensor:
        scores: Tensor = ranker(to_bfloat16(self._inputs(ranker, rows), ranker.training))
        return scores

    @torch.no_grad()
    def _held_out_loss(self, ranker: MLPRanker) -> float:
        blocks = in_batches(self._held_groups, max(1, int(_ROWS_AT_ONCE // self._rows_per_group)))
        total = sum(float(self.loss(ranker, block)) * len(block) for block in blocks)
        return distributed.agreed(total / len(self._held_groups))

    def loss(self, ranker: MLPRanker, groups: Ints, offsets: Tensor | float = 0.0) -> Tensor:
        """Each positive against its group's negatives. A little of the pointwise loss puts all groups on one scale."""
        rows = self._dataset.groups.take(groups)
        scores = self._scores(ranker, rows.values) + offsets
        labels = tensor(self._dataset.labels[rows.values].astype(np.float32), scores)
        pointwise = functional.binary_cross_entropy_with_logits(scores, labels, reduction="sum")
        if self._dataset.is_pointwise:
            return pointwise / len(scores)
        owners = tensor(rows.rows, scores)
        rivals = scores.new_zeros(len(rows)).index_add(0, owners, scores.clamp(-40, 40).exp() * (1 - labels))
        log_ranks = functional.softplus((rivals + 1e-20).log()[owners] - scores)
        pointwise = pointwise / labels.sum().clamp(min=1)
        if self._dataset.has_many_answers:
            # Like NDCG, it cares little for a positive that is far down, and less for each of a user's many.
            relevant = tensor(self._dataset.relevant_counts[groups].astype(np.float32), scores)
            missed_gains = log_ranks / (log_ranks + _HALF_GAIN_LOG_RANK)
            return _GAIN_WEIGHT * missed_gains @ (labels / relevant.sqrt()[owners]) / len(rows) + pointwise
        positives = scores.new_zeros(len(rows)).index_add(0, owners, labels)
        return log_ranks @ (labels / positives.clamp(min=1)[owners]) / len(rows) + _POINTWISE_WEIGHT * pointwise
