"""SASRec's settings."""

import math
from typing import TYPE_CHECKING, Self

from pydantic import Field, model_validator

from hoplight.models.base.settings import Range, SequenceSettings

if TYPE_CHECKING:
    from hoplight.data.dataset import Dataset

_TARGETS_IN_A_FIT = 12_000_000
_LONG_HISTORY = 20
_NARROW = 64


class SASRec(SequenceSettings):
    """The next item, by causal self-attention over a long history."""

    name = "sasrec"
    tasks = ("feed", "next", "related")
    citation = "Kang and McAuley, Self-Attentive Sequential Recommendation, ICDM 2018"
    search_space = {
        "dim": (32, 64, 128),
        "learning_rate": Range(0.001, 0.02, log=True),
        "dropout": Range(0.0, 0.6),
        "layers": (1, 2, 3),
    }

    dim: int | None = Field(default=None, ge=1, le=1024)  # type: ignore[assignment]
    """The width of the vectors. By default 64, or 128 where histories have under 20 items on average."""
    epochs: int | None = Field(default=None, ge=1)  # type: ignore[assignment]
    """The passes over the data. By default 12, and fewer where that would make over 12 million targets."""
    batch_size: int = Field(default=2048, ge=1)
    """The most targets in a step. Small data takes smaller batches."""
    learning_rate: float = Field(default=0.008, gt=0)
    l2: float = Field(default=0.0, ge=0)
    dropout: float | None = Field(default=None, ge=0, lt=1)  # type: ignore[assignment]
    """The share of values that training blanks out. By default from 0.5, with few likes for each item, down to 0.1."""
    patience: int = Field(default=8, ge=1)

    window: int = Field(default=64, ge=1, le=1000)
    negatives: int = Field(default=512, ge=0, le=1_000_000)
    layers: int | None = Field(default=None, ge=1, le=16)
    """The blocks of attention. By default 2, or 1 where histories have under 20 items on average."""
    heads: int = Field(default=2, ge=1, le=64)
    """The heads of each block. They must divide `dim`."""
    attributes: bool = True
    """Adds to each item's vector those of its attributes and its other neighbours in the graph."""
    time_gaps: bool = True
    """Reads the time between a user's likes, where the log has real times."""

    @model_validator(mode="after")
    def _heads_divide_dim(self) -> Self:
        dim = self.dim or _NARROW
        if dim % self.heads:
            raise ValueError(f"`heads` must divide `dim`, and {self.heads} does not divide {dim}")
        return self

    def suited_to(self, data: "Dataset") -> Self:
        """With the open settings filled in."""
        counts = data.events.like_counts
        likes = max(1, int(counts.sum()))
        likes_per_item = likes / max(1, int((counts > 0).sum()))
        has_long_histories = likes >= _LONG_HISTORY * data.events.owner_count
        suited = {
            "dim": _NARROW if has_long_histories else 2 * _NARROW,
            "layers": 2 if has_long_histories else 1,
            "epochs": min(12, max(2, round(_TARGETS_IN_A_FIT / likes))),
            "dropout": round(min(0.5, max(0.1, 0.5 - 0.3 * math.log10(likes_per_item / 15))), 2),
        }
        return self.model_copy(update={name: value for name, value in suited.items() if getattr(self, name) is None})

    def memory(self, data: "Dataset") -> tuple[float, str]:
        suited = self.suited_to(data)
        assert suited.dim is not None
        assert suited.layers is not None
        negatives = min(self.negatives or len(data.catalogue), len(data.catalogue))
        per_target = negatives / 4 + suited.layers * (5 * suited.dim + self.heads * self.window)
        numbers = len(data.catalogue) * suited.dim + max(self.batch_size, self.window) * per_target
        return 20.0 * numbers, "`dim`, `batch_size`, `window` or `negatives`"
