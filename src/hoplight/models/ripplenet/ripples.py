"""Ripple sets: the triples that a history reaches, hop by hop.

Every draw is a hash of the history and a seed. So a history always gets the same sets, alone or in a batch.
"""

from dataclasses import dataclass

import numpy as np

from hoplight.data.arrays import Bools, Ints
from hoplight.data.graph import Edges
from hoplight.data.kernels import kernel
from hoplight.data.ragged import Ragged

_HIGHEST_HASH = 2**63 - 1


@dataclass(frozen=True)
class RippleSets:
    """`B × H × M` triples. `parents` is the memory of the hop before that each one continues.

    A history with no edge has no triples: it is not `reached`, and its rows hold zeros.
    """

    heads: Ints
    relations: Ints
    tails: Ints
    parents: Ints
    reached: Bools

    def take(self, rows: Ints) -> "RippleSets":
        return RippleSets(**{name: part[rows] for name, part in vars(self).items()})

    def trail(self, row: int, hop: int, memory: int) -> list[int]:
        """The nodes from the history's item to the tail of this triple."""
        nodes = [int(self.tails[row, hop, memory])]
        while hop >= 0:
            # A triple that repeats the hop before it, at a dead end, adds no node.
            if self.tails[row, hop, memory] == nodes[-1]:
                nodes.append(int(self.heads[row, hop, memory]))
            memory = int(self.parents[row, hop, memory])
            hop -= 1
        return nodes[::-1]


def draw_ripples(edges: Edges, histories: Ragged, hops: int, memories: int, sampling: str, seeds: Ints) -> RippleSets:
    chosen, parents = np.zeros((2, len(histories), hops, memories), np.int64)
    reached = np.zeros(len(histories), np.bool_)
    if not len(edges):
        return RippleSets(chosen, chosen, chosen, parents, reached)
    fill = _walk if sampling == "walk" else _pool
    fill(edges.offsets, edges.tails, histories.offsets, histories.values, seeds, chosen, parents, reached)
    return RippleSets(edges.heads[chosen], edges.relations[chosen], edges.tails[chosen], parents, reached)


@kernel
def _hash(first: int, second: int) -> int:
    mixed = np.uint64(first) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(second)
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((mixed ^ (mixed >> np.uint64(31))) >> np.uint64(1))  # type: ignore[return-value]


@kernel
def _walk(
    offsets: Ints, tails: Ints, starts: Ints, items: Ints, seeds: Ints, chosen: Ints, parents: Ints, reached: Bools
) -> None:
    """Each memory starts at the item with the lowest hash, so that one more click moves few of them."""
    for row in range(len(chosen)):
        for memory in range(chosen.shape[2]):
            key = _hash(seeds[row], memory)
            node = -1
            lowest = _HIGHEST_HASH
            for at in range(starts[row], starts[row + 1]):
                item = items[at]
                if _hash(key, item) < lowest and offsets[item + 1] > offsets[item]:
                    node = item
                    lowest = _hash(key, item)
            if node < 0:
                break
            reached[row] = True
            edge = 0
            for hop in range(chosen.shape[1]):
                degree = offsets[node + 1] - offsets[node]
                if degree > 0:
                    edge = offsets[node] + _hash(lowest, hop) % degree
                chosen[row, hop, memory] = edge
                parents[row, hop, memory] = memory
                node = tails[edge]


@kernel
def _pool(
    offsets: Ints, tails: Ints, starts: Ints, items: Ints, seeds: Ints, chosen: Ints, parents: Ints, reached: Bools
) -> None:
    """Uniform over all triples of the frontier, without replacement if there are enough.

    An empty pool repeats a hop.
    """
    memories = chosen.shape[2]
    places = np.zeros(memories, np.int64)
    for row in range(len(chosen)):
        frontier = np.sort(items[starts[row] : starts[row + 1]])
        state = seeds[row]
        for item in frontier:
            state = _hash(state, item)
        for hop in range(chosen.shape[1]):
            ends = np.cumsum(offsets[frontier + 1] - offsets[frontier])
            size = ends[-1] if len(ends) else 0
            if size == 0 and hop == 0:
                break
            reached[row] = True
            for memory in range(memories):
                if size == 0:
                    chosen[row, hop, memory] = chosen[row, hop - 1, memory]
                    parents[row, hop, memory] = memory
                    continue
                state = _hash(state, 0)
                if size < memories:
                    place = state % size
                else:
                    # Floyd's algorithm.
                    limit = size - memories + memory
                    place = state % (limit + 1)
                    for earlier in places[:memory]:
                        place = limit if earlier == place else place
                places[memory] = place
                parent = np.searchsorted(ends, place, side="right")
                chosen[row, hop, memory] = offsets[frontier[parent] + 1] - (ends[parent] - place)
                parents[row, hop, memory] = parent
            frontier = tails[chosen[row, hop]]
