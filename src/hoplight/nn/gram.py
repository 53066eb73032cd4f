"""The Gram matrix of a sparse matrix, which is too large to form. No PyTorch."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from hoplight.data.appending import padded
from hoplight.data.arrays import Arrays, Floats, Ints
from hoplight.data.kernels import as_ints, float_kernel
from hoplight.nn.matrices import parts_of, profile_dots, sums_at, widened

_CSR_PARTS = ("data", "indices", "indptr")
_TILE_QUERIES = 32
# Taking a tile of queries over an entry costs about as much as this many steps of one query's walk.
_STEPS_PER_TILE_ENTRY = 4


@dataclass(frozen=True)
class GramMatrix:
    """`XᵀX` for a sparse `X` (owners by items), applied by two sparse products and never formed.

    `walk_steps` has, for each item, the entries of all its owners.
    """

    by_owner: csr_array
    by_item: csr_array
    walk_steps: Floats

    @classmethod
    def of(cls, matrix: csr_array) -> Self:
        by_item = matrix.T.tocsr()
        return cls(matrix, by_item, by_item.sign() @ np.diff(matrix.indptr).astype(np.float32))

    def with_items(self, count: int) -> Self:
        owners = self.by_owner.shape[0]
        walk_steps = padded(self.walk_steps, count)
        return type(self)(widened(self.by_owner, (owners, count)), widened(self.by_item, (count, owners)), walk_steps)

    def state(self) -> Arrays:
        matrices = {"by_owner": self.by_owner, "by_item": self.by_item}
        parts = {f"{name}/{part}": getattr(one, part) for name, one in matrices.items() for part in _CSR_PARTS}
        return parts | {"walk_steps": self.walk_steps}

    @classmethod
    def restored(cls, state: Arrays) -> Self:
        by_owner, by_item = (tuple(state[f"{name}/{part}"] for part in _CSR_PARTS) for name in ("by_owner", "by_item"))
        shape = len(by_owner[2]) - 1, len(by_item[2]) - 1
        return cls(csr_array(by_owner, shape=shape), csr_array(by_item, shape=shape[::-1]), state["walk_steps"])

    @cached_property
    def _item_sizes(self) -> Ints:
        return np.diff(self.by_item.indptr)

    def sums_at(self, weights: csr_array, candidates: Ints) -> Floats:
        """`weights @ XᵀX` at the candidates' columns, shaped as a model's scores are, by the cheapest route."""
        query_count = weights.shape[0]
        entries = self._item_sizes[candidates].sum()
        steps_from_sources = self.walk_steps[weights.indices].sum()
        steps_from_candidates = entries * (query_count // len(candidates))
        steps_in_tiles = entries * _STEPS_PER_TILE_ENTRY * -(-query_count // _TILE_QUERIES)
        if len(candidates) == 1 and steps_in_tiles < min(steps_from_sources, steps_from_candidates):
            return self._in_tiles(weights, candidates[0])
        if steps_from_candidates < steps_from_sources:
            return profile_dots(weights, self.by_item, candidates)
        return sums_at(csr_array(weights @ self.by_item), self.by_owner, candidates)

    def _in_tiles(self, weights: csr_array, candidates: Ints) -> Floats:
        sums = np.empty((weights.shape[0], len(candidates)), np.float32)
        queries = parts_of(weights)
        by_item = self.by_item.indptr, self.by_item.indices, self.by_item.data
        profiles = np.empty((self.by_owner.shape[0], _TILE_QUERIES), np.float32)
        _tile_dots(*queries, *by_item, as_ints(candidates), profiles, sums)
        return sums


@float_kernel
def _tile_dots(
    starts: Ints, sources: Ints, weights: Floats, offsets: Ints, owners: Ints, values: Floats,
    candidates: Ints, profiles: Floats, sums: Floats,
) -> None:  # fmt: skip
    """A tile of queries shares each read of the matrix, and its lanes run on vector instructions."""
    totals = np.empty((_TILE_QUERIES, profiles.shape[1]), np.float32)
    for first in range(0, len(sums), _TILE_QUERIES):
        lanes = min(_TILE_QUERIES, len(sums) - first)
        profiles[:] = 0
        for lane in range(lanes):
            for at in range(starts[first + lane], starts[first + lane + 1]):
                for entry in range(offsets[sources[at]], offsets[sources[at] + 1]):
                    profiles[owners[entry], lane] += weights[at] * values[entry]
        # Candidates go in blocks too, so that each query's scores are written side by side.
        for start in range(0, len(candidates), len(totals)):
            block = candidates[start : start + len(totals)]
            totals[:] = 0
            for column in range(len(block)):
                for entry in range(offsets[block[column]], offsets[block[column] + 1]):
                    owner = np.uint64(owners[entry])
                    value = values[entry]
                    for lane in range(profiles.shape[1]):
                        totals[column, lane] += value * profiles[owner, lane]
            for lane in range(lanes):
                for column in range(len(block)):
                    sums[first + lane, start + column] = totals[column, lane]
