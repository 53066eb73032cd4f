"""Items as vectors and offsets, and the fastest ways to take a query's dot product with many of them."""

from functools import cached_property

import torch
from torch import Tensor

from hoplight.data.arrays import Ints
from hoplight.data.ragged import Ragged
from hoplight.nn.contenders import contenders
from hoplight.nn.item_index import ItemIndex
from hoplight.nn.layers import pick, tensor
from hoplight.nn.products import Int8Table, has_onednn, linear
from hoplight.nn.sparse import dots

_FEW_QUERIES = 3
_SPARE = 10
# Copying out a row costs about as much as scanning this many.
_ROWS_PER_COPY = 12


class ItemTable:
    """`score(q, i) = q · vectors[i] + offsets[i]`. `everything` is the catalogue's own array of that name.

    A large table is rounded to bytes. Every route multiplies those same rounded values, and so gives the same scores.
    """

    def __init__(self, vectors: Tensor, offsets: Tensor, everything: Ints) -> None:
        vectors = vectors.detach()
        self.offsets = offsets.detach()
        self._everything = everything
        self._int8 = Int8Table(vectors) if Int8Table.suits(vectors) else None
        self.vectors = vectors if self._int8 is None else self._int8.as_floats()

    def scores(self, queries: Tensor, candidates: Ints) -> Tensor:
        """`B × C`."""
        if len(candidates) > 1:
            products = dots(Ragged.from_rectangle(candidates), queries, self.vectors).view(candidates.shape)
            return products + pick(self.offsets, candidates)
        if not self._is_scanned(candidates):
            return linear(queries, pick(self.vectors, candidates[0]), pick(self.offsets, candidates[0]))
        if self._int8 is not None and len(queries) <= _FEW_QUERIES:
            scores = self._int8.scores(queries, self.offsets)
        else:
            scores = linear(queries, self.vectors, self.offsets)
        return scores if candidates is self._everything else scores[:, candidates[0].copy()]

    def can_find_contenders(self, candidates: Ints, k: int) -> bool:
        is_short = k * _ROWS_PER_COPY < candidates.size
        return self._int8 is not None and has_onednn() and self._is_scanned(candidates) and is_short

    def contenders(self, queries: Tensor, candidates: Ints, excluded: Ragged, k: int) -> Ints:
        """Each query's best `k` of the shared `candidates` by close estimates, and some to spare. -1 is padding."""
        assert self._int8 is not None
        offsets = torch.full_like(self.offsets, -torch.inf)
        offsets[tensor(candidates[0], offsets)] = pick(self.offsets, candidates[0])
        return contenders(self._int8.estimates(queries, offsets), excluded, k + max(_SPARE, k // 2))

    @cached_property
    def index(self) -> ItemIndex:
        return ItemIndex(self.vectors.cpu().numpy(), self.offsets.cpu().numpy())

    def _is_scanned(self, candidates: Ints) -> bool:
        return len(candidates) == 1 and candidates.size * _ROWS_PER_COPY >= len(self.vectors)
