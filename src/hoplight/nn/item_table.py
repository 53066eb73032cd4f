"""Items as vectors and offsets, and the fastest ways to take a query's dot product with many of them."""

from functools import cached_property

from torch import Tensor

from hoplight.data.arrays import Ints
from hoplight.nn.item_index import ItemIndex
from hoplight.nn.layers import pick
from hoplight.nn.products import Int8Table, has_onednn, linear

_FEW_QUERIES = 3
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

    def scores(self, queries: Tensor, candidates: Ints, roughly: bool = False) -> Tensor:
        """`B × C`. Where `can_estimate` allows it, `roughly` gives quicker ones that are only close."""
        if len(candidates) > 1:
            return (pick(self.vectors, candidates) @ queries[..., None])[..., 0] + pick(self.offsets, candidates)
        if not self._is_scanned(candidates):
            return linear(queries, pick(self.vectors, candidates[0]), pick(self.offsets, candidates[0]))
        if self._int8 is not None and (roughly or len(queries) <= _FEW_QUERIES):
            scores = (self._int8.estimates if roughly else self._int8.scores)(queries, self.offsets)
        else:
            scores = linear(queries, self.vectors, self.offsets)
        return scores if candidates is self._everything else scores[:, candidates[0].copy()]

    def can_estimate(self, candidates: Ints) -> bool:
        return self._int8 is not None and has_onednn() and self._is_scanned(candidates)

    @cached_property
    def index(self) -> ItemIndex:
        return ItemIndex(self.vectors.cpu().numpy(), self.offsets.cpu().numpy())

    def _is_scanned(self, candidates: Ints) -> bool:
        return len(candidates) == 1 and candidates.size * _ROWS_PER_COPY >= len(self.vectors)
