"""A ridge regression on what items are. Its weights outlast changes to the catalogue, so an added item needs no fit."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from hoplight.data.arrays import Arrays, Floats, Ints
from hoplight.data.catalogue import Catalogue
from hoplight.data.graph import Edges
from hoplight.data.ragged import Ragged
from hoplight.features.item_content import side_by_side
from hoplight.nn.decomposition import ridge

Inputs = Mapping[str, csr_array]
"""Matrices with a row for each item: those of `graph_inputs`, and perhaps `words`."""

PENALTY = 1.5
WORD_SCALE = 0.5
_SCALES = {"constant": 1.0, "relations": 0.22, "words": WORD_SCALE}
_PREFIX = "regression/"


def graph_inputs(edges: Edges, neighbours: csr_array, relation_count: int) -> dict[str, csr_array]:
    """Which `neighbours` each item has, and the log of its number of `edges` of each relation, in either direction.

    The neighbours are not weighted as in TF-IDF. That would hide how much is known about an item, which foretells its
    popularity, and would mute common nodes such as a genre or a year, which foretell its audience.
    """
    item_count = neighbours.shape[0]
    of_items = Ragged(edges.offsets, edges.relations).take(np.arange(item_count))
    of_items = of_items.filter(of_items.values < 2 * relation_count)
    ones = np.ones(len(of_items.values), np.float32)
    degrees = csr_array((ones, (of_items.rows, of_items.values)), shape=(item_count, 2 * relation_count))
    constant = csr_array(np.ones((item_count, 1), np.float32))
    return {"constant": constant, "nodes": neighbours.sign(), "relations": degrees.log1p()}


def scales_for(neighbours: csr_array) -> dict[str, float]:
    """What to multiply each kind of input by, for one penalty to suit them all on items with these `neighbours`."""
    mean_neighbours = max(1.0, neighbours.nnz / neighbours.shape[0])
    return _SCALES | {"nodes": mean_neighbours**-0.5}


@dataclass(frozen=True)
class ContentRegression:
    """`prediction = Σ inputs[kind] @ weights[kind]`."""

    weights: Arrays

    @classmethod
    def fitted(cls, inputs: Inputs, items: Ints, targets: Floats) -> Self:
        """From a row of `targets` for each of the `items`."""
        scales = scales_for(inputs["nodes"][items])
        scaled = side_by_side([block[items] * scales[kind] for kind, block in inputs.items()])
        mean = targets.mean(axis=0)
        solution = ridge(scaled, targets - mean, PENALTY)
        parts = np.split(solution, np.cumsum([block.shape[1] for block in inputs.values()])[:-1])
        weights = {kind: part * np.float32(scales[kind]) for kind, part in zip(inputs, parts, strict=True)}
        weights["constant"] += mean
        return cls(weights)

    def predict(self, inputs: Inputs, items: Ints) -> Floats:
        return np.asarray(sum(inputs[kind][items] @ weights for kind, weights in self.weights.items()), np.float32)

    def moved(self, origins: Mapping[str, Ints]) -> Self:
        """For a changed catalogue. `origins` has the old place of each node, relation or word, or -1 for a new one."""
        moved = {
            kind: np.pad(weights, ((0, 1), (0, 0)))[origins[kind]]
            for kind, weights in self.weights.items()
            if kind in origins
        }
        return type(self)({**self.weights, **moved})

    def state(self) -> Arrays:
        return {_PREFIX + kind: weights for kind, weights in self.weights.items()}

    @classmethod
    def restored(cls, state: Arrays) -> Self | None:
        """None if a model's `state` holds no regression."""
        weights = {name.removeprefix(_PREFIX): state[name] for name in sorted(state) if name.startswith(_PREFIX)}
        return cls(weights) if weights else None


def content_origins(catalogue: Catalogue, earlier: Catalogue) -> dict[str, Ints]:
    """The `earlier` place, or -1, of each of the `nodes`, and of the `relations` and their inverses."""
    relations = earlier.graph.relations.encode(catalogue.graph.relations.ids)
    both_ways = np.where(relations[:, None] < 0, -1, 2 * relations[:, None] + [0, 1]).ravel()
    return {"nodes": catalogue.node_origins(earlier), "relations": both_ways}
