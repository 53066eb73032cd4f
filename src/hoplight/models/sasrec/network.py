"""SASRec's equations, for arrays and for tensors."""

import math
from collections.abc import Mapping

import numpy as np

from hoplight.data.arrays import Floats, Ints
from hoplight.data.ragged import Ragged
from hoplight.models.sasrec.config import SASRec
from hoplight.models.sasrec.windows import Timeline
from hoplight.nn.backend import Equations, Values
from hoplight.nn.matrices import Sparse

DEPTH_BANDS = 12
GAP_BANDS = 16
_FIRST_SCALE = 8.0
"""The length that a query's vector starts with."""


class AttentionEquations(Equations):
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

    def __init__(self, settings: SASRec, weights: Mapping[str, Values], is_training: bool = False) -> None:
        super().__init__(weights, is_training)
        self.settings = settings

    def item_vectors(self, id_vectors: Values, attributes: Ragged, attribute_vectors: Values) -> Values:
        """`attributes` has each item's rows of `attribute_vectors`."""
        if not len(attributes.values):
            return self.backend.unit(id_vectors)
        shares = attributes.lengths.repeat(attributes.lengths).astype(np.float32) ** -0.5
        summed = self.backend.mix(Sparse(shares, attributes.values, attributes.offsets), attribute_vectors)
        return self.backend.unit(id_vectors + summed)

    def states(self, items: Values, timeline: Timeline, lasts: Ints | None = None) -> Values:
        """From the items' vectors (`B × L × d`) to the state after each, or only after each window's `lasts` cell."""
        backend, layers, dim = self.backend, self.settings.layers, items.shape[-1]
        assert layers is not None
        depths = backend.pick(backend.cast(self.weights["depths"], items), _depth_bands(timeline.depths))
        states = backend.add_scaled(depths, items, math.sqrt(dim))
        elapsed = None
        if timeline.seconds is not None:
            gaps = self._followed_by(self.weights["gaps"], 0.0, axis=0)
            states = states + backend.pick(backend.cast(gaps, items), _gap_bands(timeline.seconds))
            elapsed = backend.cast(backend.log1p_(backend.differences(timeline.seconds / 60, states)), states)
        states = self.dropout(states, self.settings.dropout or 0.0)
        for number in range(layers):
            states = self._block(f"blocks.{number}", states, elapsed, lasts if number + 1 == layers else None)
        return states

    def queries(self, states: Values) -> Values:
        normalised = self.backend.layer_norm(states, self.weights["norm.weight"], self.weights["norm.bias"])
        return normalised * (_FIRST_SCALE / math.sqrt(states.shape[-1]))

    def _block(self, block: str, states: Values, elapsed: Values | None, lasts: Ints | None) -> Values:
        """Its norms have no gain or offset, which the next linear layer makes needless."""
        backend, rate = self.backend, self.settings.dropout or 0.0
        attended = self.dense(f"{block}.merge", self._attend(block, backend.layer_norm(states), elapsed, lasts))
        states = self._at(states, lasts) + self.dropout(attended, rate)
        widened = backend.relu(self.dense(f"{block}.widen", backend.layer_norm(states)))
        return states + self.dropout(self.dense(f"{block}.narrow", widened), rate)

    def _attend(self, block: str, states: Values, elapsed: Values | None, lasts: Ints | None) -> Values:
        backend, heads = self.backend, self.settings.heads
        count, length, dim = states.shape
        if lasts is None:
            parts = backend.split(self.dense(f"{block}.project", states), [dim] * 3)
            by_head = (part.reshape(count, length, heads, -1).swapaxes(1, 2) for part in parts)
            queries, keys, values = map(backend.contiguous, by_head)
            attended = self._attention(block, queries @ keys.mT, elapsed, np.arange(length)[None]) @ values
            return attended.swapaxes(1, 2).reshape(count, length, dim)
        # For one cell, it is cheaper to take its query back through W_k, and to apply W_v after the weighted sum.
        # The keys' bias adds the same to all of a cell's logits.
        to_query, to_key, to_value = self.weights[f"{block}.project.weight"].reshape(3, heads, -1, dim)
        query_bias, _, value_bias = self.weights[f"{block}.project.bias"].reshape(3, heads, 1, -1)
        queries = self._at(states, lasts)[:, 0] @ to_query.mT + query_bias
        dots = (queries @ to_key).swapaxes(0, 1) @ states.mT
        elapsed = None if elapsed is None else self._at(elapsed, lasts)
        sums = self._attention(block, dots[:, :, None], elapsed, lasts[:, None])[:, :, 0] @ states
        return (sums.swapaxes(0, 1) @ to_value.mT + value_bias).swapaxes(0, 1).reshape(count, 1, dim)

    def _attention(self, block: str, dots: Values, elapsed: Values | None, cells: Ints) -> Values:
        """`A`, from `Q · K`, as `B × heads × cells × L`. The `cells` that attend are each window's own, or shared."""
        backend = self.backend
        width = self.weights["depths"].shape[1] // self.settings.heads
        logits = backend.add_scaled(self._distance_biases(block, cells, dots), dots, width**-0.5)
        if elapsed is not None:
            by_time = backend.cast(self.weights[f"{block}.by_time"], dots)
            logits = backend.add_product(logits, by_time, elapsed[:, None])
        return backend.softmax(logits)

    def _distance_biases(self, block: str, cells: Ints, like: Values) -> Values:
        """With minus infinity for the items that come later."""
        distances = cells[..., None] - np.arange(like.shape[-1])
        columns = np.where(distances < 0, self.settings.window, distances)
        biases = self._followed_by(self.weights[f"{block}.by_distance"], -math.inf, axis=1)
        return self.backend.pick(self.backend.cast(biases, like), columns, 1).swapaxes(0, 1)

    def _followed_by(self, matrix: Values, value: float, axis: int) -> Values:
        """With one more row or column."""
        shape = (len(matrix), 1) if axis else (1, matrix.shape[1])
        return self.backend.concatenate([matrix, self.backend.constant(np.full(shape, value), matrix)], axis)

    def _at(self, values: Values, cells: Ints | None) -> Values:
        """One cell of each window, as `B × 1 × …`. None stands for all."""
        if cells is None:
            return values
        places = np.arange(len(cells)) * values.shape[1] + cells
        return self.backend.pick(values.reshape(-1, *values.shape[2:]), places)[:, None]


def _depth_bands(depths: Ints) -> Ints:
    """Each band is twice as wide as the one before."""
    return np.minimum(np.log2(depths + 1).astype(np.int64), DEPTH_BANDS - 1)


def _gap_bands(seconds: Floats) -> Ints:
    """Each band is three times as wide as the one before. An unknown gap gets `GAP_BANDS`."""
    gaps = np.maximum(np.diff(seconds, prepend=np.nan), 0)
    bands = np.minimum(np.log1p(gaps) / math.log(3), GAP_BANDS - 1)
    return np.nan_to_num(bands, nan=GAP_BANDS).astype(np.int64)
