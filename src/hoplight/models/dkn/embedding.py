"""Entities' vectors, from the part of the graph around the linked ones."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from hoplight.data.arrays import Ints
from hoplight.data.graph import Edges
from hoplight.models.dkn.config import Embedding
from hoplight.nn.layers import distinct, look_up, pick, relate, tensor, unit
from hoplight.training.loop import Stage, in_batches, train
from hoplight.training.optimisers import Adam
from hoplight.training.run import Run

_BATCH = 8192
_LEAST_STEPS = 150
_MARGIN = 1.0
_LEARNING_RATE = 0.01


class Translation(nn.Module):
    """`distance(h, r, t) = ‖P_r(h) + r - P_r(t)‖₁`, with every `e` held within the unit ball and

    TransE  P(e) = e
    TransH  P(e) = e - (w_r · e) w_r, with ‖w_r‖ = 1
    TransR  P(e) = M_r e
    TransD  P(e) = e + (e_p · e) r_p
    """

    def __init__(self, method: Embedding, nodes: int, relations: int, dim: int) -> None:
        super().__init__()
        self.method = method
        self.entities = nn.Parameter(torch.randn(nodes, dim) / dim)
        self.relations, self.directions = (nn.Parameter(torch.randn(relations, dim) / dim) for _ in range(2))
        self.matrices = nn.Parameter(torch.eye(dim).repeat(relations if method == "transr" else 0, 1, 1))
        self.entity_directions = nn.Parameter(torch.randn(nodes if method == "transd" else 0, dim) / dim)

    def vectors(self, nodes: Ints) -> Tensor:
        rows = look_up(self.entities, nodes)
        return rows * rows.square().sum(1, keepdim=True).clamp(min=1).rsqrt()

    def projected(self, relations: Ints, *groups: Ints) -> list[Tensor]:
        nodes, places = distinct(*groups)
        vectors = self.vectors(nodes)
        if self.method == "transd":
            lengths = (look_up(self.entity_directions, nodes) * vectors).sum(1, keepdim=True)
            directions = pick(self.directions, relations)
            return [torch.addcmul(pick(vectors, group), pick(lengths, group), directions) for group in places]
        parts = list(pick(vectors, np.stack(places)))
        if self.method == "transh":
            normals = pick(unit(self.directions), relations)
            return [part - (part * normals).sum(1, keepdim=True) * normals for part in parts]
        return [relate(self.matrices, relations, part) for part in parts] if self.method == "transr" else parts

    def distances(self, heads: Ints, relations: Ints, tails: Ints) -> Tensor:
        head, tail = self.projected(relations, heads, tails)
        return (head + pick(self.relations, relations) - tail).abs().sum(1)

    def loss(self, heads: Ints, relations: Ints, tails: Ints, replacements: Ints, is_head: np.ndarray) -> Tensor:
        """`max(0, γ + true - corrupted)` for each triple, with its head or its tail replaced to corrupt it."""
        head, tail, replacement = self.projected(relations, heads, tails, replacements)
        true = head + pick(self.relations, relations) - tail
        side = tensor(is_head, true)[:, None]
        corrupted = true + torch.where(side, replacement - head, tail - replacement)
        return (_MARGIN + true.abs().sum(1) - corrupted.abs().sum(1)).relu()


def triples_around(edges: Edges, linked: Ints) -> tuple[Ints, Ints, Ints]:
    """The triples among the linked entities and their neighbours."""
    is_near = np.zeros(len(edges.degrees), np.bool_)
    is_near[linked] = is_near[edges.neighbours.take(linked).values] = True
    kept = is_near[edges.heads] & is_near[edges.tails] & (edges.relations % 2 == 0)
    return edges.heads[kept], edges.relations[kept] // 2, edges.tails[kept]


def embed(network: Translation, triples: tuple[Ints, Ints, Ints], epochs: int, run: Run) -> None:
    """Trains `network` on the triples. A corrupted triple that happens to be true counts for nothing."""
    heads, relations, tails = triples
    size = len(network.entities)

    def key(head: Ints, relation: Ints, tail: Ints) -> Ints:
        return (head * len(network.relations) + relation) * size + tail

    known = np.sort(key(*triples))

    def loss(batch: Ints) -> Tensor:
        head = heads[batch]
        relation = relations[batch]
        tail = tails[batch]
        replacements = run.rng.integers(size, size=len(batch))
        is_head = run.rng.random(len(batch)) < 0.5
        false = key(np.where(is_head, replacements, head), relation, np.where(is_head, tail, replacements))
        is_false = known[np.minimum(np.searchsorted(known, false), len(known) - 1)] != false
        losses = network.loss(head, relation, tail, replacements, is_head)
        return (losses * tensor(is_false, losses)).mean()

    steps_per_pass = math.ceil(len(heads) / _BATCH)
    passes = math.ceil(_LEAST_STEPS / (epochs * steps_per_pass))

    def batches(rng: np.random.Generator) -> list[Ints]:
        return [batch for _ in range(passes) for batch in in_batches(rng.permutation(len(heads)), _BATCH)]

    name = f"Trans{network.method[-1].upper()}"
    optimiser = Adam(network.parameters(), _LEARNING_RATE, lr_scales={network.matrices: 0.1})
    train(network, Stage(name, batches, loss, optimiser, epochs, schedule=lambda progress: 1.5 - 1.4 * progress), run)
