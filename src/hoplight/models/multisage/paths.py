"""The walks of one step that stay among the items of a query's context. They are summed exactly, not drawn."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from hoplight.data.arrays import Bools, Floats, Ints
from hoplight.models.multisage.contexts import ContextType

_MOST_CROSSED = 32
# A hub ties its items only faintly, and would cost more than all other contexts together.
_LARGEST_CROSSED = 1000


@dataclass(frozen=True)
class Paths:
    """From a query's items `v`, through the `S` smallest of their contexts `c` of each of `T` types, to `E` items.

    Attributes:
        ends: Those items `i`, sorted. All have the context `o` that the query names.
        sizes: `log |c ∩ o|` and `log |c|`: `T × S × 2`.
        flows: Where `c` holds `i`, the share of `v` in the query over `√(deg v · deg i)`: `T × S × E`.
    """

    ends: Ints
    sizes: Floats
    flows: Floats

    @classmethod
    def within(cls, is_holder: Bools, types: Sequence[ContextType], sources: Ints, shares: Floats) -> Self:
        sizes = np.zeros((len(types), _MOST_CROSSED, 2), np.float32)
        steps = []
        for at, kind in enumerate(types):
            contexts, starts = _crossed(kind, sources, shares)
            members = kind.members.take(contexts)
            inside = members.filter(is_holder[members.values])
            sizes[at, : len(contexts)] = np.log([np.maximum(inside.lengths, 1), members.lengths]).T
            rows = inside.rows
            steps.append((rows, inside.values, starts[rows] / np.sqrt(kind.held_by.lengths[inside.values])))
        ends = np.unique(np.concatenate([np.zeros(0, np.int64), *(items for _, items, _ in steps)]))
        flows = np.zeros((len(types), _MOST_CROSSED, len(ends)), np.float32)
        for of_type, (rows, items, values) in zip(flows, steps, strict=True):
            of_type[rows, ends.searchsorted(items)] = values
        return cls(ends, sizes, flows)

    def flows_to(self, items: Ints) -> Floats:
        """`T × S × C`, for any items."""
        flows = np.zeros((*self.flows.shape[:2], len(items)), np.float32)
        is_end = np.isin(items, self.ends)
        flows[..., is_end] = self.flows[..., self.ends.searchsorted(items[is_end])]
        return flows


def _crossed(kind: ContextType, sources: Ints, shares: Floats) -> tuple[Ints, Floats]:
    """The contexts that the paths cross, and what each one's source sends into it."""
    contexts = kind.held_by.take(sources)
    contexts = contexts.filter(
        (kind.members.lengths[contexts.values] <= _LARGEST_CROSSED) & (shares[contexts.rows] > 0)
    )
    rows = contexts.rows
    kept = np.argsort(kind.members.lengths[contexts.values] / shares[rows], kind="stable")[:_MOST_CROSSED]
    return contexts.values[kept], shares[rows[kept]] / np.sqrt(kind.held_by.lengths[sources[rows[kept]]])
