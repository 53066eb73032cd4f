"""A ranker's training set, scaled and packed."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from hoplight.data.arrays import Bools, Floats, Ints
from hoplight.data.ragged import Ragged
from hoplight.ensemble.examples import RankerBatch
from hoplight.ensemble.ranker import MLPRanker

_MEASURED_ROWS = 100_000
_MANY_ANSWERS = 10


@dataclass(frozen=True)
class RankerDataset:
    """All the batches together.

    Attributes:
        untrained: A ranker with only its scaling set.
        standardised: The inputs as that ranker scales them, `rows × F`.
        best_scores: The best member's score in each row.
        groups: The rows of each group.
        is_pointwise: Whether each row stands alone, and all are compared with each other.
    """

    untrained: MLPRanker
    standardised: Tensor
    best_scores: Floats
    labels: Bools
    groups: Ragged
    relevant_counts: Ints
    folds: Ints
    is_for_training: Bools
    is_pointwise: bool

    @classmethod
    def drawn_from(cls, batches: list[RankerBatch], names: Sequence[str], is_pointwise: bool) -> Self:
        """Empties `batches`, so that the inputs are in memory only once. The first input is the best member's score."""
        row_count = sum(len(batch.labels) for batch in batches)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            untrained = MLPRanker(names).eval()
        untrained.measure(np.concatenate([batch.inputs[:: 1 + row_count // _MEASURED_ROWS] for batch in batches]))
        return cls.scaled_by(untrained, batches, is_pointwise)

    @classmethod
    def scaled_by(cls, untrained: MLPRanker, batches: list[RankerBatch], is_pointwise: bool) -> Self:
        """The same, for a ranker that has its scaling."""
        labels = np.concatenate([batch.labels for batch in batches])
        dataset = cls(
            untrained,
            # This is the largest array of a fit, and within ±8 half precision loses nothing that matters.
            torch.empty(len(labels), len(untrained.input_names), dtype=torch.float16),
            np.concatenate([batch.inputs[:, 0] for batch in batches]),
            labels,
            Ragged.from_lengths(np.concatenate([batch.sizes for batch in batches]), np.arange(len(labels))),
            np.concatenate([batch.relevant_counts for batch in batches]),
            np.concatenate([batch.folds for batch in batches]),
            np.concatenate([np.full(len(batch.sizes), batch.is_for_training) for batch in batches]),
            is_pointwise,
        )
        end = len(labels)
        while batches:
            inputs = untrained.as_arrays().standardised(batches.pop().inputs)
            dataset.standardised[end - len(inputs) : end] = torch.from_numpy(inputs)
            end -= len(inputs)
        return dataset

    @cached_property
    def has_many_answers(self) -> bool:
        """Whether a question usually has many relevant items, as a shop's have."""
        is_impression = self.relevant_counts == self.groups.lengths
        return not is_impression.all() and bool(np.median(self.relevant_counts[~self.is_for_training]) >= _MANY_ANSWERS)

    def real_groups_in(self, fold: int) -> Ints:
        return np.flatnonzero((self.folds == fold) & ~self.is_for_training)
