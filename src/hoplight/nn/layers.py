"""Pieces of network that several models use."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.weak import WeakTensorKeyDictionary

from hoplight.data.appending import followed_by
from hoplight.data.arrays import Ints
from hoplight.data.ragged import Ragged
from hoplight.nn.products import linear

_LEAST_BLOCK = 32
_arrays_behind = WeakTensorKeyDictionary()


def tensor(values: np.ndarray, like: Tensor) -> Tensor:
    """`values` on the device of `like`, and in its precision if they are floats."""
    converted = torch.from_numpy(values if values.flags.writeable else values.copy())
    if values.dtype.kind == "f":
        return converted.to(like)
    return converted if like.is_cpu else converted.to(like.device)


def with_rows(table: Tensor, later: Tensor) -> Tensor:
    """`followed_by`, for a tensor with no gradient."""
    if not table.is_cpu:
        return torch.cat([table, later])
    array = followed_by(_arrays_behind.get(table, table.numpy()), later.numpy())
    longer = torch.from_numpy(array)
    _arrays_behind[longer] = array
    return longer


def pick(table: Tensor, rows: Ints) -> Tensor:
    """`table[rows]`, by the kernel with the fastest backward pass."""
    picked = table.index_select(0, tensor(rows.ravel(), table))
    return picked if rows.ndim == 1 else picked.view(*rows.shape, *table.shape[1:])


def pick_each(table: Tensor, *groups: Ints) -> list[Tensor]:
    """`pick` for several groups of rows. They share one gradient, where each would fill its own as large as `table`."""
    parts = pick(table, np.concatenate([rows.ravel() for rows in groups])).split([rows.size for rows in groups])
    return [part.view(*rows.shape, *table.shape[1:]) for part, rows in zip(parts, groups, strict=True)]


def look_up(table: Tensor, rows: Ints, sparse: bool = True) -> Tensor:
    """Rows of a matrix of weights, with a gradient for those rows alone. It is fastest for distinct, sorted rows."""
    return functional.embedding(tensor(rows, table), table, sparse=True) if sparse else pick(table, rows)


def distinct(*groups: Ints) -> tuple[Ints, list[Ints]]:
    """The sorted, distinct values of all groups, and each group as positions among them."""
    flat = np.concatenate([group.ravel() for group in groups])
    size = int(flat.max(initial=0)) + 1
    if size > 30 * len(flat):
        values, places = np.unique(flat, return_inverse=True)
    else:
        position = np.zeros(size, np.int64)
        position[flat] = 1
        values = np.flatnonzero(position)
        position[values] = np.arange(len(values))
        places = position[flat]
    ends = np.cumsum([group.size for group in groups])
    return values, [
        places[end - group.size : end].reshape(group.shape) for group, end in zip(groups, ends, strict=True)
    ]


def relate(matrices: Tensor, relations: Ints, vectors: Tensor) -> Tensor:
    """`matrices[r] @ v` for each row. Rows of one relation are multiplied in blocks, so none needs its own matrix."""
    groups = Ragged.from_rows(relations, np.arange(len(relations)), len(matrices))
    # Each block copies its matrix, and each relation's last block is padded. This size keeps both costs small.
    blocks, owners = groups.chunked(max(_LEAST_BLOCK, len(relations) // (8 * int((groups.lengths > 0).sum()) + 1)))
    layout = blocks.padded()
    places = np.empty(len(relations), np.int64)
    places[blocks.values] = np.flatnonzero(layout >= 0)
    return pick((pick(vectors, np.maximum(layout, 0)) @ pick(matrices, owners).mT).flatten(0, 1), places)


def dropout(values: Tensor, rate: float, training: bool) -> Tensor:
    """Dropout from one random byte for each value. PyTorch's own spends most of a small network's time on the draw."""
    if not training or not rate:
        return values
    draws = torch.empty(-(-values.numel() // 8), dtype=torch.int64, device=values.device).random_(-(2**63), None)
    cut = min(255, round(256 * rate))
    # Comparing floats in place runs on vector instructions, and converting Booleans does not.
    kept = draws.view(torch.uint8)[: values.numel()].view(values.shape).to(values.dtype).ge_(cut)
    return values * kept.mul_(256 / (256 - cut))


def unit(vectors: Tensor) -> Tensor:
    """Vectors of length 1. A zero vector stays zero."""
    if not vectors.requires_grad:
        return vectors / _lengths(vectors)
    units: Tensor = _Unit.apply(vectors)  # type: ignore[no-untyped-call]
    return units


def _lengths(vectors: Tensor) -> Tensor:
    lengths: Tensor = torch.linalg.vector_norm(vectors, dim=-1, keepdim=True)
    return lengths.clamp_(min=1e-6)


class _Unit(torch.autograd.Function):
    """The gradient in closed form takes half as many passes over the vectors."""

    @staticmethod
    def forward(ctx: Any, vectors: Tensor) -> Tensor:
        lengths = _lengths(vectors)
        units = vectors / lengths
        ctx.save_for_backward(units, lengths)
        return units

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        units, lengths = ctx.saved_tensors
        along = (gradient * units).sum(-1, keepdim=True)
        return torch.addcmul(gradient, units, along, value=-1).div_(lengths)


class Dense(nn.Linear):
    """A linear layer on the fastest matrix product."""

    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)


@dataclass(frozen=True)
class Candidates:
    """Candidates' vectors: some for each query (`B × T × d`), followed by some that all queries share (`N × d`)."""

    per_query: Tensor | None = None
    shared: Tensor | None = None

    @classmethod
    def among(cls, vectors: Tensor, candidates: Ints, everything: Ints) -> "Candidates":
        """The rows of `vectors` for the `candidates` of a call to `score`."""
        if len(candidates) > 1:
            return cls(per_query=pick(vectors, candidates))
        return cls(shared=vectors if candidates is everything else pick(vectors, candidates[0]))

    def for_each(self, queries: int) -> Tensor:
        """`B × (T + N) × d`."""
        parts = [part.expand(queries, -1, -1) for part in (self.per_query, self.shared) if part is not None]
        return parts[0] if len(parts) == 1 else torch.cat(parts, 1)

    def dot(self, probes: Tensor) -> Tensor:
        """`B × M × d` probes against every candidate: `B × M × (T + N)`."""
        parts = [] if self.per_query is None else [probes @ self.per_query.mT]
        parts += [] if self.shared is None else [linear(probes, self.shared)]
        return parts[0] if len(parts) == 1 else torch.cat(parts, -1)
