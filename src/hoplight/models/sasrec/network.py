"""SASRec's equations."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from hoplight.data.arrays import Floats, Ints
from hoplight.models.sasrec.config import SASRec
from hoplight.models.sasrec.windows import Timeline
from hoplight.nn.layers import Dense, dropout, pick, tensor

DEPTH_BANDS = 12
GAP_BANDS = 16
_WIDENING = 2
_FIRST_ID_SHARE = 0.2
"""The length that an id's vector starts with, beside an attribute's."""
_FIRST_SCALE = 8.0
"""The length that a query's vector starts with."""


class AttentionNetwork(nn.Module):
    """For a window of `L` items, with `e_i = unit(id_i + Σ attribute vectors of i / √count)`:

    X = √d · e + P[band of depth] + G[band of the gap before]           L × d
    for each block, with Q, K, V = LN(X) W split among the heads:
        A_ij = softmax over j ≤ i of  Q_i · K_j / √(d / heads)
                                      + b[i - j] + s · log(1 + minutes from j to i)
        X = X + (A V) W_o
        X = X + relu(LN(X) W₁) W₂
    score(c after item i) = 8 / √d · LN(X_i) · e_c + bias_c

    Only the last LN has a gain and an offset. Each head has its own `b` and `s`.
    Where a time is unknown, its `G` and `s` terms are 0.
    """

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

    def forward(self, items: Tensor, timeline: Timeline, lasts: Ints | None = None) -> Tensor:
        """From the items' vectors (`B × L × d`) to the state after each, or only after each window's `lasts` cell."""
        settings = self.settings
        depths = pick(self.depths.to(items.dtype), _depth_bands(timeline.depths))
        states = torch.add(depths, items, alpha=math.sqrt(items.shape[-1]))
        elapsed = None
        if timeline.seconds is not None:
            gaps = functional.pad(self.gaps, (0, 0, 0, 1))
            states = states + pick(gaps.to(items.dtype), _gap_bands(timeline.seconds))
            elapsed = _log_minutes(timeline.seconds, states)
        states = dropout(states, settings.dropout or 0.0, self.training)
        for depth, block in enumerate(self.blocks, 1):
            states = block(states, elapsed, lasts if depth == len(self.blocks) else None)
        return states

    def queries(self, states: Tensor) -> Tensor:
        normalised: Tensor = self.norm(states)
        return normalised * (_FIRST_SCALE / math.sqrt(states.shape[-1]))


class AttentionBlock(nn.Module):
    def __init__(self, settings: SASRec, dim: int) -> None:
        super().__init__()
        self.settings = settings
        self.project = Dense(dim, 3 * dim)
        self.merge = Dense(dim, dim)
        self.widen = Dense(dim, _WIDENING * dim)
        self.narrow = Dense(_WIDENING * dim, dim)
        # The first head starts by looking at the latest items, and each of the others further back.
        slopes = 0.5 ** torch.arange(settings.heads).unsqueeze(1)
        self.by_distance = nn.Parameter(-slopes * torch.arange(settings.window).log1p())
        self.by_time = nn.Parameter(torch.zeros(settings.heads, 1, 1))

    def forward(self, states: Tensor, elapsed: Tensor | None, lasts: Ints | None) -> Tensor:
        rate = self.settings.dropout or 0.0
        attended = self.merge(self._attend(_normalised(states), elapsed, lasts))
        states = _at(states, lasts) + dropout(attended, rate, self.training)
        transformed = self.narrow(self.widen(_normalised(states)).relu())
        return states + dropout(transformed, rate, self.training)

    def _attend(self, states: Tensor, elapsed: Tensor | None, lasts: Ints | None) -> Tensor:
        count, length, dim = states.shape
        heads = self.settings.heads
        if lasts is None:
            projected: Tensor = self.project(states).view(count, length, 3, heads, dim // heads)
            queries, keys, values = (part.transpose(1, 2).contiguous() for part in projected.unbind(2))
            attended = self._attention(queries @ keys.mT, elapsed, np.arange(length)[None]) @ values
            return attended.transpose(1, 2).reshape(count, length, dim)
        # For one cell, it is cheaper to take its query back through W_k, and to apply W_v after the weighted sum.
        # The keys' bias adds the same to all of a cell's logits.
        to_query, to_key, to_value = self.project.weight.view(3, heads, dim // heads, dim).unbind()
        query_bias, _, value_bias = self.project.bias.view(3, heads, 1, dim // heads).unbind()
        queries = _at(states, lasts)[:, 0] @ to_query.mT + query_bias
        dots = (queries @ to_key).transpose(0, 1) @ states.mT
        elapsed = None if elapsed is None else _at(elapsed, lasts)
        sums = self._attention(dots.unsqueeze(2), elapsed, lasts[:, None])[:, :, 0] @ states
        return (sums.transpose(0, 1) @ to_value.mT + value_bias).transpose(0, 1).reshape(count, 1, dim)

    def _attention(self, dots: Tensor, elapsed: Tensor | None, cells: Ints) -> Tensor:
        """`A`, from `Q · K`, as `B × heads × cells × L`. The `cells` that attend are each window's own, or shared."""
        width = self.merge.in_features // self.settings.heads
        logits = torch.add(self._distance_biases(cells, dots), dots, alpha=width**-0.5)
        if elapsed is not None:
            logits = torch.addcmul(logits, self.by_time.to(dots.dtype), elapsed.unsqueeze(1))
        return logits.softmax(-1)

    def _distance_biases(self, cells: Ints, like: Tensor) -> Tensor:
        """With minus infinity for the items that come later."""
        distances = cells[..., None] - np.arange(like.shape[-1])
        columns = np.where(distances < 0, self.settings.window, distances)
        biases = functional.pad(self.by_distance, (0, 1), value=-math.inf).to(like.dtype)
        return biases.index_select(1, tensor(columns.ravel(), like)).view(-1, *columns.shape).transpose(0, 1)


def _at(values: Tensor, cells: Ints | None) -> Tensor:
    """One cell of each window, as `B × 1 × …`. None stands for all."""
    if cells is None:
        return values
    return pick(values.flatten(0, 1), np.arange(len(cells)) * values.shape[1] + cells).unsqueeze(1)


def _normalised(states: Tensor) -> Tensor:
    """With no gain or offset, which the next linear layer makes needless."""
    return functional.layer_norm(states, states.shape[-1:])


def _depth_bands(depths: Ints) -> Ints:
    """Each band is twice as wide as the one before."""
    return np.minimum(np.log2(depths + 1).astype(np.int64), DEPTH_BANDS - 1)


def _gap_bands(seconds: Floats) -> Ints:
    """Each band is three times as wide as the one before. An unknown gap gets `GAP_BANDS`."""
    gaps = np.maximum(np.diff(seconds, prepend=np.nan), 0)
    bands = np.minimum(np.log1p(gaps) / math.log(3), GAP_BANDS - 1)
    return np.nan_to_num(bands, nan=GAP_BANDS).astype(np.int64)


def _log_minutes(seconds: Floats, like: Tensor) -> Tensor:
    """`B × L × L`: the log of one plus the minutes between two items."""
    minutes = torch.from_numpy(seconds / 60).to(like.device)
    between = (minutes.unsqueeze(2) - minutes.unsqueeze(1)).float()
    return between.nan_to_num_().clamp_(min=0).log1p_().to(like.dtype)
