"""The small network that puts a panel's candidates in order."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from hoplight.data.arrays import Bools, Floats, Ints
from hoplight.data.ragged import Ragged
from hoplight.models.layers import Dense, pick, tensor
from hoplight.training.loop import Stage, in_batches, train
from hoplight.training.optimisers import Adam
from hoplight.training.products import rough
from hoplight.training.run import Run

_WIDTHS = (64, 32)
_STEPS_PER_EPOCH = 60
_MOST_EPOCHS = 20
_ROWS_PER_STEP = 16_384
_LEARNING_RATE = 0.01
_L2_GROUPS = (2.0, 15.0, 100.0)
_AMPLE_GROUPS = 20_000
_POINTWISE_WEIGHT = 0.1


@dataclass(frozen=True)
class Lessons:
    """`rows × F` features, standardised by the untrained ranker `start`, and their labels.

    `groups` holds the rows that compete; with `pooled`, each row stands alone.
    """

    start: "Reranker"
    standard: Tensor
    labels: Bools
    groups: Ragged
    pooled: bool

    def scores(self, ranker: "Reranker", rows: Ints) -> Tensor:
        is_used = ranker.scaling[3] != 0
        return ranker.judge(rough(pick(self.standard, rows).float().mul_(is_used), ranker.training))


class Reranker(nn.Module):
    """`score = w · z + MLP(z)`, for features `x` (`… × F`) and `z = gain · (asinh((x - centre) / spread) - mean)`.

    The asinh tames counts and similarities with long tails. A missing feature is NaN, and counts as average.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.scaling = nn.Buffer(torch.ones(4, width))
        self.direct = Dense(width, 1)
        self.deep = nn.Sequential(
            Dense(width, _WIDTHS[0]), nn.ReLU(), Dense(*_WIDTHS), nn.ReLU(), Dense(_WIDTHS[1], 1, bias=False)
        )
        # It starts as the best member, whose score comes first, and as the last signal for new items.
        self.start = nn.Buffer(
            torch.zeros(1, width).index_fill_(1, torch.tensor([0, width - 1]), 1.0), persistent=False
        )
        self.direct.weight.data.copy_(self.start)
        nn.init.zeros_(self.deep.get_parameter("4.weight"))

    def measure(self, sample: Floats) -> None:
        for column, values in enumerate(sample.astype(np.float64).T):
            values = values[~np.isnan(values)]
            centre = np.median(values) if len(values) else 0.0
            gaps = np.abs(values - centre)
            if not (gaps > 1e-9).any():
                self.scaling[:, column] = torch.tensor([0.0, 1.0, 0.0, 0.0])
                continue
            spread = 2 * np.median(gaps[gaps > 1e-9])
            tamed = np.arcsinh((values - centre) / spread)
            self.scaling[:, column] = torch.tensor([centre, spread, tamed.mean(), 1 / max(tamed.std(), 0.1)])

    def standardised(self, features: Tensor) -> Tensor:
        centre, spread, mean, gain = self.scaling
        scaled = (features - centre) / spread
        # PyTorch's own asinh is not vectorised.
        tamed = (scaled.abs() + (scaled.square() + 1).sqrt()).log().copysign(scaled)
        return torch.nan_to_num((tamed - mean) * gain).clamp(-8, 8)

    def judge(self, standard: Tensor) -> Tensor:
        scores: Tensor = self.direct(standard)[..., 0].float() + self.deep(standard)[..., 0].float()
        return scores

    def forward(self, features: Tensor) -> Tensor:
        return self.judge(self.standardised(features))


class Tutor:
    """Trains rankers on some of the groups, and judges them on the `held` ones."""

    def __init__(self, lessons: Lessons, held: Bools) -> None:
        self._lessons, self._l2 = lessons, _L2_GROUPS[0]
        self.hold(held)

    def hold(self, held: Bools) -> None:
        self._taught, self._held = np.flatnonzero(~held), np.flatnonzero(held)

    def teach_afresh(self, run: Run) -> tuple[Reranker, float]:
        """The best of a few strengths of penalty. With ample data, the strength hardly matters."""
        tries = []
        for l2 in _L2_GROUPS[: 1 if len(self._taught) > _AMPLE_GROUPS and not self._lessons.pooled else None]:
            self._l2 = l2
            tries.append((*self.teach(np.ones(self._lessons.standard.shape[1], np.bool_), run), self._l2))
        network, loss, self._l2 = min(tries, key=lambda each: each[1])
        return network, loss

    def teach(self, used: Bools, run: Run, start: Reranker | None = None) -> tuple[Reranker, float]:
        """A ranker of the `used` features, and its held-out loss. From a `start`, it trains briefly."""
        lessons, network = self._lessons, Reranker(len(used))
        network.load_state_dict((start or lessons.start).state_dict())
        network.scaling[3] *= torch.from_numpy(used)
        rows_per_group = len(lessons.labels) / len(lessons.groups)
        size = int(np.clip(len(self._taught) // 10, 8, _ROWS_PER_STEP // rows_per_group + 1))
        penalty = self._l2 / len(self._taught)

        def batches(rng: np.random.Generator) -> list[Ints]:
            passes = -(-_STEPS_PER_EPOCH * size // len(self._taught))
            ample = [batch for _ in range(passes) for batch in in_batches(rng.permutation(self._taught), size)]
            return ample[:_STEPS_PER_EPOCH]

        def loss(groups: Ints) -> Tensor:
            squares = [weights.square().sum() for weights in network.deep.parameters() if weights.dim() > 1]
            squares.append((network.direct.weight * (1 - network.start)).square().sum())
            return self._loss(network, groups) + penalty * torch.stack(squares).sum()

        @torch.no_grad()
        def validate() -> float:
            blocks = in_batches(self._held, max(1, int(65_536 // rows_per_group)))
            return -sum(float(self._loss(network, block)) * len(block) for block in blocks) / len(self._held)

        epochs = _MOST_EPOCHS if start is None else 3
        stage = Stage(
            "Ranker", batches, loss, Adam(network.parameters(), _LEARNING_RATE), epochs, 3, 1.5, noticeable_gain=0.0003
        )
        train(network, stage, Run(run.rng, deadline=run.deadline, validate=validate))
        return network, -validate()

    def _loss(self, network: Reranker, groups: Ints) -> Tensor:
        """Each positive against its group's negatives. A little of the pointwise loss puts all groups on one scale."""
        rows = self._lessons.groups.take(groups)
        scores = self._lessons.scores(network, rows.values)
        labels = tensor(self._lessons.labels[rows.values].astype(np.float32), scores)
        pointwise = functional.binary_cross_entropy_with_logits(scores, labels, reduction="sum")
        if self._lessons.pooled:
            return pointwise / len(scores)
        owners = tensor(rows.rows, scores)
        rivals, positives = (
            scores.new_zeros(len(rows)).index_add(0, owners, own)
            for own in (scores.clamp(-40, 40).exp() * (1 - labels), labels)
        )
        shares = labels / positives.clamp(min=1)[owners]
        listwise = functional.softplus((rivals + 1e-20).log()[owners] - scores) @ shares
        return (listwise + _POINTWISE_WEIGHT * pointwise * len(rows) / labels.sum().clamp(min=1)) / len(rows)
