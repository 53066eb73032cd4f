"""Contextualised random walks. A step costs the same however large its context is, so hubs do no harm."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hoplight.data.appending import followed_by
from hoplight.data.arrays import Floats, Ints
from hoplight.data.kernels import kernel
from hoplight.models.multisage.contexts import ContextType

_Places = NDArray[np.uint32]


@dataclass(frozen=True)
class Neighbours:
    """`items × S`, most visited first: each neighbour (or -1), its dominant context, and its share of the steps."""

    items: Ints
    contexts: Ints
    shares: Floats

    def followed_by(self, later: "Neighbours") -> "Neighbours":
        return Neighbours(**{name: followed_by(part, getattr(later, name)) for name, part in vars(self).items()})


def walk(graph: ContextType, most: int, walks: int, length: int, start: int = 0) -> Neighbours:
    """From each item from `start` on. Its walks are seeded by its number, so one graph always gives one result."""
    items = np.full((len(graph.held_by) - start, most), -1, np.int32)
    contexts = np.zeros_like(items)
    visits = np.zeros_like(items)
    if graph.held_by.offsets[start] < graph.held_by.offsets[-1]:
        # Half the width is half the cache, and unsigned places need no check for wrapping round.
        held_by, members = (
            (side.offsets.astype(np.uint32), side.values.astype(np.uint32)) for side in (graph.held_by, graph.members)
        )
        _walk(*held_by, *members, start, walks, length, items, contexts, visits)
    return Neighbours(items, contexts, (visits / (walks * length)).astype(np.float32))


@kernel
def _walk(
    item_starts: _Places, item_contexts: _Places, context_starts: _Places, context_items: _Places,
    start: int, walks: int, length: int, best: Ints, dominant: Ints, visits: Ints,
) -> None:  # fmt: skip
    most = best.shape[1]
    high = np.uint64(32)
    low = np.uint64(0xFFFFFFFF)
    counts = np.zeros(len(item_starts), np.int32)
    latest = np.zeros(len(item_starts), np.int32)
    context_counts = np.zeros(len(context_starts), np.int32)
    reached, through, earlier = np.zeros((3, walks * length), np.int32)
    for row in range(len(best)):
        ego = start + row
        if item_starts[ego] == item_starts[ego + 1]:
            continue
        # The walks advance side by side, so that their memory reads overlap.
        for step in range(walks * length):
            at = ego if step < walks else reached[step - walks]
            bits = (np.uint64(ego) * np.uint64(walks * length) + np.uint64(step + 1)) * np.uint64(0x9E3779B97F4A7C15)
            bits = (bits ^ (bits >> high)) * np.uint64(0xD6E8FEB86659FD93)
            bits = (bits ^ (bits >> high)) * np.uint64(0xD6E8FEB86659FD93)
            bits ^= bits >> high
            first = np.uint64(item_starts[at])
            context = item_contexts[first + ((bits >> high) * (np.uint64(item_starts[at + 1]) - first) >> high)]
            first = np.uint64(context_starts[context])
            reached[step] = context_items[
                first + ((bits & low) * (np.uint64(context_starts[context + 1]) - first) >> high)
            ]
            through[step] = context
        # The steps that reached one item form a chain, from `latest` back through `earlier`.
        for step in range(walks * length):
            earlier[step] = latest[reached[step]]
            latest[reached[step]] = step
            counts[reached[step]] += 1
        counts[ego] = 0
        for step in range(walks * length):
            item = reached[step]
            count = counts[item]
            place = most
            counts[item] = 0
            # Of equals, the one reached first stays ahead, which favours those one step away.
            while place > 0 and count > visits[row, place - 1]:
                if place < most:
                    best[row, place] = best[row, place - 1]
                    visits[row, place] = visits[row, place - 1]
                place -= 1
            if place < most:
                best[row, place] = item
                visits[row, place] = count
        for place in range(most):
            top = 0
            # The first pass along the chain counts its contexts, and the second clears the counts.
            for change in (1, -1):
                step = latest[best[row, place]]
                for _ in range(visits[row, place]):
                    context_counts[through[step]] += change
                    if change > 0 and context_counts[through[step]] >= top:
                        top = context_counts[through[step]]
                        dominant[row, place] = through[step]
                    step = earlier[step]
