"""RippleNet's equations."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from hoplight.data.arrays import Bools, Ints
from hoplight.models.ripplenet.config import RippleNet
from hoplight.nn.layers import Candidates, dropout, pick, relate, tensor, unit

PRIOR_LIKES = 0.5
_COSINE_SPREAD = 0.06
_DOT_SPREAD = 0.035
_NOISE_KEPT = 0.4
# Above about this flow, the ripple along likes counts by its logarithm.
_FAINT_FLOW = 0.001


@dataclass(frozen=True)
class Memories:
    """A batch's ripple sets as vectors: `heads`, `tails` and `keys = R h` are `B × H × M × d`, and `reached` is `B`."""

    heads: Tensor
    tails: Tensor
    keys: Tensor
    reached: Tensor


class RippleNetwork(nn.Module):
    """For a candidate with vector `q₀`, and the triples `(h_i, R_i, t_i)` of hop `k`:

        p_i   = softmax_i(q_{k-1}ᵀ R_i h_i)        B × M × C
        o_k   = Σ_i p_i t_i
        q_k   = o_k | q_{k-1} + o_k, then × W in the transform modes
        logit = (o_1 + … + o_H) · q_H, or · q₀ in the paper's mode

    The default multiplies that by a learned gain. It adds `o_0 · q₀ + bias`, where `o_0` is a weighted sum of the
    history's items, and `co_like_logits`.
    """

    def __init__(self, settings: RippleNet, nodes: int, relations: int, ordered: bool) -> None:
        super().__init__()
        self.settings = settings
        dim = settings.dim
        if settings.cosine:
            spread = _COSINE_SPREAD
        else:
            spread = _DOT_SPREAD if settings.hop_zero else math.sqrt(6 / (nodes + dim))
        self.entities = nn.Parameter(torch.empty(nodes, dim).uniform_(-spread, spread))
        spread = math.sqrt(3 / (relations * dim))
        self.relations = nn.Parameter(torch.empty(relations, dim, dim).uniform_(-spread, spread))
        self.transform = nn.Parameter(torch.empty(dim, dim).uniform_(-math.sqrt(3 / dim), math.sqrt(3 / dim)))
        # W and -W are equally likely draws, and the one whose leading eigenvalue is negative validates better.
        eigenvalues = torch.linalg.eigvals(self.transform.data).real
        self.transform.data *= -eigenvalues[eigenvalues.abs().argmax()].sign()
        self.biases = nn.Parameter(torch.zeros(nodes, 1))
        self.unliked_prior = nn.Buffer(torch.tensor(PRIOR_LIKES))
        # Hop 0 has two vectors: a recent one to score items with likes, and a lasting one to score new items.
        assert settings.window is not None
        slope = 0.5 if ordered else 0.0
        self.recency = nn.Parameter(-slope * torch.arange(settings.window).log1p(), requires_grad=ordered)
        self.mixers = nn.Parameter(torch.zeros(2, dim, dim))
        self.log_scales = nn.Parameter(torch.full((2,), math.log(5.0 if settings.cosine else 1.0)))
        # Beside hop 0, a few random triples are mostly noise, so the network learns how far to trust them.
        self.hop_gain = nn.Parameter(torch.tensor(0.3 if settings.hop_zero else 1.0), requires_grad=settings.hop_zero)

    @torch.no_grad()
    def start_from(self, directions: Tensor) -> None:
        """Turns the items' first vectors to these unit `directions`, and leaves a little of every node's noise."""
        length = self.entities.norm(dim=1).mean()
        self.entities.mul_(_NOISE_KEPT)
        self.entities[: len(directions)] += length * directions.to(self.entities)

    def item_vectors(self, id_vectors: Tensor, from_neighbours: Tensor, is_known: Tensor) -> Tensor:
        """`U × d`. `is_known` is 0 for an item whose own vector is untrained or hidden."""
        vectors = id_vectors * is_known[:, None] + from_neighbours
        return dropout(unit(vectors) if self.settings.cosine else vectors, self.settings.dropout, self.training)

    def history_weights(self, ages: Ints) -> Tensor:
        """Each history item's weight in the recent and in the lasting vector, before they are normalised: `2 × L`."""
        recent = pick(self.recency, ages).exp()
        return torch.stack([recent, torch.ones_like(recent)])

    def hop_zero(self, sums: Tensor, totals: Tensor, parts: Tensor | None = None) -> Tensor:
        """`o_0`, `B × 2 × d`, from weighted sums of the history and their total weights, `B × 2 × 1`.

        With `parts`, the terms of one history's sums, it gives each term's share of `o_0`.
        """
        whole = self._mixed(sums)
        sizes = (whole.square().sum(-1, keepdim=True) + 1e-12).sqrt() if self.settings.cosine else totals.sqrt() + 1e-12
        return (whole if parts is None else self._mixed(parts)) * (self.log_scales[: sums.shape[1], None].exp() / sizes)

    def _mixed(self, vectors: Tensor) -> Tensor:
        return vectors + (vectors.transpose(0, 1) @ self.mixers[: vectors.shape[1]]).transpose(0, 1)

    def memories(self, heads: Tensor, relations: Ints, tails: Tensor, reached: Bools) -> Memories:
        keys = relate(self.relations, relations.ravel(), heads.flatten(0, -2)).view_as(heads)
        return Memories(heads, tails, keys, tensor(reached, heads))

    def forward(self, memories: Memories, candidates: Candidates) -> Tensor:
        """What the hops add to the logits: `B × C`."""
        first, *others = (shares.sum(1) for shares in self.responses(memories, candidates).values())
        return sum(others, first) * (self.hop_gain * memories.reached[:, None])

    def responses(self, memories: Memories, candidates: Candidates) -> dict[int, Tensor]:
        """For each hop that counts, each memory's term `p_i (t_i · q)`, before the gain: `B × M × C`."""
        keys = memories.keys.unbind(1)
        tails = memories.tails.unbind(1)
        mode = self.settings.update
        counted = range(len(keys)) if self.settings.all_hops else [len(keys) - 1]
        if mode == "paper":
            # `q_k = Σ p_i t_i`, so its dot products go through the tails, and no `B × C × d` tensor is needed.
            attention = [candidates.dot(keys[0]).softmax(1)]
            for hop in range(1, len(keys)):
                attention.append(((keys[hop] @ tails[hop - 1].mT) @ attention[-1]).softmax(1))
            return {hop: attention[hop] * candidates.dot(tails[hop]) for hop in counted}
        queries = candidates.for_each(len(keys[0]))
        attention = []
        for hop_keys, hop_tails in zip(keys, tails, strict=True):
            attention.append((hop_keys @ queries.mT).softmax(1))
            response = attention[-1].mT @ hop_tails
            queries = queries + response if mode.startswith("plus") else response
            queries = queries @ self.transform if mode.endswith("transform") else queries
        return {hop: attention[hop] * (tails[hop] @ queries.mT) for hop in counted}

    def graph_loss(self, memories: Memories, relations: Ints, rows: Tensor) -> Tensor:
        """The graph loss and the L2 penalty. `rows` counts the training rows that each ripple set stands for."""
        settings = self.settings
        rows = rows * memories.reached
        loss = rows.new_zeros(())
        if settings.graph_weight:
            rotated_tails = relate(self.relations, relations.ravel(), memories.tails.flatten(0, -2)).view_as(
                memories.tails
            )
            true = (memories.heads * rotated_tails).sum(-1)
            if settings.graph_loss == "code":
                errors = -true.sigmoid()
            else:
                # Another history's head makes a false triple.
                errors = (1 - true).square() + (memories.heads.roll(1, 0) * rotated_tails).sum(-1).square()
            loss = loss + settings.graph_weight * (errors.mean(2).sum(1) @ rows) / rows.sum().clamp(min=1)
        if settings.l2:
            squares = (memories.heads.square() + memories.tails.square()).sum((1, 2, 3))
            squares = squares + pick(self.relations.square().sum((1, 2)), relations).sum((1, 2))
            loss = loss + settings.l2 * (squares @ rows)
        return loss


def co_like_logits(flows: Tensor, weight: float) -> Tensor:
    """What the ripple along likes adds. Training leaves it out, since there each like would vouch for itself."""
    return weight * (flows / _FAINT_FLOW).log1p()
