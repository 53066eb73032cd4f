"""The backend for PyTorch's tensors. `on_arrays` has the same operations, and describes them."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from hoplight.data.arrays import Floats, Ints
from hoplight.data.ragged import Ragged
from hoplight.nn import layers, products, sparse

add_product = torch.addcmul
concatenate = torch.cat
constant = layers.tensor
contiguous = Tensor.contiguous
detached = Tensor.detach
dropout = layers.dropout
lerp = torch.lerp
linear = products.linear
mix = sparse.mix
relu = torch.relu
sigmoid_ = torch.sigmoid_
tanh_ = torch.tanh_
unit = layers.unit


def cast(values: Tensor, like: Tensor) -> Tensor:
    return values.to(like.dtype)


def is_on_cpu(values: Tensor) -> bool:
    return values.is_cpu


def pick(table: Tensor, rows: Ints, axis: int = 0) -> Tensor:
    if not axis:
        return layers.pick(table, rows)
    picked = table.index_select(axis, constant(rows.ravel(), table))
    return picked.view(*table.shape[:axis], *rows.shape, *table.shape[axis + 1 :])


def split(values: Tensor, sizes: Sequence[int]) -> Sequence[Tensor]:
    return values.split_with_sizes(sizes, -1)


def dots(queries: Tensor, table: Tensor, rows: Ints) -> Tensor:
    return sparse.dots(Ragged.from_rectangle(rows), queries, table).view(rows.shape)


def group_sums(values: Tensor, groups: Ragged) -> Tensor:
    sums = values.new_zeros(len(groups), values.shape[1])
    return sums.index_add_(0, constant(groups.rows, sums), values)


def add_at(values: Tensor, rows: Ints, columns: Ints, additions: Tensor) -> None:
    values.view(-1).index_add_(0, constant(rows * values.shape[1] + columns, values), additions)


def add_scaled(values: Tensor, others: Tensor, factor: float) -> Tensor:
    return torch.add(values, others, alpha=factor)


def differences(values: Floats, like: Tensor) -> Tensor:
    there = torch.from_numpy(values).to(like.device)
    return (there.unsqueeze(2) - there.unsqueeze(1)).float()


def log1p_(values: Tensor) -> Tensor:
    return values.nan_to_num_().clamp_(min=0).log1p_()


def softmax(logits: Tensor) -> Tensor:
    return logits.softmax(-1)


def layer_norm(vectors: Tensor, gain: Tensor | None = None, bias: Tensor | None = None) -> Tensor:
    return functional.layer_norm(vectors, vectors.shape[-1:], gain, bias)
