"""One side of the rating matrix as the network sees it: a few rows at a time, so that it never exists whole."""

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from hoplight.data.arrays import Bools, Floats, Ints
from hoplight.data.ragged import Ragged
from hoplight.models.glocalk.config import GLocalK
from hoplight.models.glocalk.network import KernelAutoEncoder
from hoplight.nn.layers import tensor
from hoplight.training.loop import in_batches

_CELLS_AT_ONCE = 16_000_000
_RATINGS_AT_ONCE = 1_000_000
_SHRINKAGE = 5.0
_L2_FACTOR = 2.0
_SPARSITY_PER_L2 = 0.0003
# The input of a row with many ratings is scaled down, as a posterior mean is, from about this many on.
_TYPICAL_COUNT = 20
_RATED_SIGNAL = 1.5


class Side:
    """`matrix` holds raw ratings. Centring takes off the mean and each column's offset, and divides by the spread."""

    def __init__(self, settings: GLocalK, matrix: csr_array) -> None:
        self.settings = settings
        self.matrix = matrix
        self.network = KernelAutoEncoder(settings, *matrix.shape)
        self.spread = 1.0
        self._mean = 0.0
        self.baselines = np.zeros(matrix.shape[1], np.float32)
        if settings.centred and matrix.nnz:
            self.spread = float(matrix.data.std()) or 1.0
            self._mean = float(matrix.data.mean())
            rows = Ragged(matrix.indptr, matrix.indices).rows
            deviations = matrix.data - self._mean
            deviations -= _offsets(rows, deviations, matrix.shape[0])[rows]
            self.baselines += self._mean + _offsets(matrix.indices, deviations, matrix.shape[1])
        self.l2 = _L2_FACTOR * matrix.nnz**0.25 if settings.l2 is None else settings.l2
        self.sparsity = _SPARSITY_PER_L2 * self.l2 if settings.sparsity is None else settings.sparsity

    @property
    def most_rows(self) -> int:
        """How many rows to take at once. Only the convolution makes them dense."""
        rows, columns = self.matrix.shape
        if self.network.convolves:
            return max(1, _CELLS_AT_ONCE // (columns * self._window))
        return max(1, rows * _RATINGS_AT_ONCE // max(1, self.matrix.nnz))

    def blocks(self) -> list[Ints]:
        return in_batches(np.arange(self.matrix.shape[0]), self.most_rows)

    def loss(self, rng: np.random.Generator, rows: Ints) -> Tensor:
        """Half the squared error on these rows, scaled up to the whole matrix, plus the penalties; for each rating."""
        network = self.network
        rate = self.settings.dropout
        weights, penalty = network.weights(self.l2, self.sparsity)
        block = self.matrix[rows]
        visible = rng.random(block.nnz) >= rate
        kernels = None
        if network.convolves:
            # The authors let gradients flow through the pooled reconstruction, which takes the whole matrix.
            is_whole = len(rows) == self.matrix.shape[0] and not rate
            pooled = network.pool(self.encode(block, weights)[0], weights) if is_whole else network.pooled
            kernels = network.global_kernels(pooled)
        codes, row_offsets = self.encode(block, weights, rows, kernels, visible)
        rated = Ragged(block.indptr, block.indices)
        is_target = ~visible if rate else visible
        targets = (self._standard(block) - row_offsets[rated.rows])[is_target]
        errors = network.decode(codes, weights, rated.filter(is_target)) - tensor(targets, penalty)
        total = errors.square().sum() / 2 * (self.matrix.shape[0] / len(rows) / (rate or 1)) + penalty
        return total if self.settings.optimiser == "lbfgs" else total / max(1, self.matrix.nnz)

    def encode(
        self, block: csr_array, weights: list[Tensor], rows: Ints | None = None, kernels: Tensor | None = None,
        visible: Bools | None = None,
    ) -> tuple[Tensor, Floats]:  # fmt: skip
        """The codes of some rows, and the offsets that centring took off them. `rows` are their places, or -1."""
        inputs, row_offsets = self._inputs(block, visible)
        if kernels is None or rows is None:
            return self.network.encode(inputs, weights), row_offsets
        return self.network.encode(self._convolved(inputs, rows, kernels), weights), row_offsets

    def _convolved(self, inputs: csr_array, rows: Ints, kernels: Tensor) -> Tensor:
        """The ratings' channel is mixed with that of the rows around, and any other stays as it is."""
        reach = self._window // 2
        height, width = self.matrix.shape
        places = rows + np.arange(-reach, reach + 1)[:, None]
        inside = (places >= 0) & (places < height) & (rows >= 0)
        inside[reach] = True
        dense = inputs.toarray().reshape(len(rows), width, -1)
        windows = [
            dense[..., 0]
            if at == reach
            else self._inputs(self.matrix[np.where(real, near, 0)])[0].toarray()[:, :: dense.shape[2]]
            for at, (near, real) in enumerate(zip(places, inside, strict=True))
        ]
        stacked = tensor(np.stack(windows) * inside[..., None], kernels)
        mixed = self.network.convolve(stacked, tensor(inside, kernels), kernels)
        return torch.cat([mixed[..., None], tensor(dense[..., 1:], kernels)], 2).flatten(1)

    def read(self, block: csr_array, weights: list[Tensor], rows: Ints) -> Tensor:
        """For serving: each row's `[code, offset, 1]`, whose dot product with a row of `column_vectors` is a rating."""
        kernels = self.network.global_kernels(self.network.pooled) if self.network.convolves else None
        codes, offsets = self.encode(block, weights, rows, kernels)
        return torch.column_stack([codes, tensor(offsets, codes), torch.ones_like(codes[:, 0])])

    def column_vectors(self, weights: list[Tensor]) -> Tensor:
        bias = self.network.decoder.bias
        return self.spread * torch.column_stack(
            [weights[-1], torch.ones_like(bias), bias + tensor(self.baselines, bias) / self.spread]
        )

    @torch.no_grad()
    def unrated_row(self, weights: list[Tensor]) -> Floats:
        """What `read` gives for a row that the matrix lacks, and that has no ratings."""
        no_ratings = csr_array((1, self.matrix.shape[1])).astype(np.float32)
        return self.read(no_ratings, weights, np.array([-1]))[0].cpu().numpy()

    def unrated_column(self) -> Floats:
        """The vector of a column that the matrix lacks: it has no weights, and the mean as its baseline."""
        return np.append(np.zeros(self.settings.dim), [self.spread, self._mean]).astype(np.float32)

    @torch.no_grad()
    def pool(self) -> None:
        """Notes the row means of the reconstruction, from which the global kernel is made."""
        weights = self.network.weights()[0]
        for rows in self.blocks():
            codes, offsets = self.encode(self.matrix[rows], weights)
            means = self.network.pool(codes, weights) + tensor(offsets, codes)
            self.network.pooled[rows] = means * self.spread + float(self.baselines.mean())

    @property
    def _window(self) -> int:
        """The rows that one row's convolution reads."""
        if not self.network.convolves:
            return 1
        return 1 + self.settings.kernel_layers * (self.settings.kernel_size - 1)

    def _standard(self, block: csr_array) -> Floats:
        return np.asarray((block.data - self.baselines[block.indices]) / self.spread)

    def _inputs(self, block: csr_array, visible: Bools | None = None) -> tuple[csr_array, Floats]:
        """`B × (n · channels)`, and each row's offset."""
        kept = slice(None) if visible is None else visible
        rows = Ragged(block.indptr, block.indices).rows[kept]
        columns = block.indices[kept]
        values = self._standard(block)[kept]
        size = block.shape[0]
        counts = np.bincount(rows, minlength=block.shape[0])
        gain = 1 if visible is None else 1 / (1 - self.settings.dropout)
        offsets = np.zeros(size, np.float32)
        channels = values[:, None] * gain
        if self.settings.centred:
            offsets = _offsets(rows, values, size)
            gains = gain * (1 + gain * counts / _TYPICAL_COUNT)[rows] ** -0.5
            channels = np.column_stack([(values - offsets[rows]) * gains, gains * _RATED_SIGNAL])
        depth = channels.shape[1]
        cells = (columns[:, None] * depth + np.arange(depth)).ravel(), np.append(0, np.cumsum(counts * depth))
        return csr_array((channels.ravel().astype(np.float32), *cells), (size, block.shape[1] * depth)), offsets


def _offsets(groups: Ints, values: Floats, size: int) -> Floats:
    return (np.bincount(groups, values, size) / (np.bincount(groups, minlength=size) + _SHRINKAGE)).astype(np.float32)
