"""MultiSage's equations."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from hoplight.data.arrays import Floats, Ints
from hoplight.data.ragged import Ragged
from hoplight.models.multisage.config import MultiSage
from hoplight.nn.layers import Dense, dropout, pick, pick_each, tensor, unit
from hoplight.nn.products import linear
from hoplight.nn.sparse import pooled

_ATTENTION_DIM = 16
_SLOPE = 0.2
_FAINT_FLOW = 0.01


@dataclass(frozen=True)
class Triples:
    """One context type's `E` triples (v, o, u), packed. `egos` are places in the batch, and `neighbours`
    in the targets' vectors. `features` are the distinct contexts', and `contexts` places in them."""

    egos: Ints
    neighbours: Ints
    contexts: Ints
    features: Tensor
    shares: Floats


class Tower(nn.Module):
    """`f(x) = ReLU(… ReLU(x W₁ + b₁) … W_L + b_L)`, `B × d`. A residual one has no last ReLU, and starts at zero."""

    def __init__(self, settings: MultiSage, dim: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(Dense(dim, dim) for _ in range(settings.layers))
        self.is_residual = settings.residual
        if settings.residual:
            for weights in self.layers[-1].parameters():
                nn.init.zeros_(weights)

    def forward(self, features: Tensor) -> Tensor:
        # A plain tower's first weights suit features of variance 1, and these have length 1.
        features = features if self.is_residual else features * math.sqrt(features.shape[1])
        for number, layer in enumerate(self.layers, 1):
            features = layer(features)
            features = features if self.is_residual and number == len(self.layers) else features.relu()
        return features


class View(nn.Module):
    """What belongs to one context type: its tower, how a context and a target combine, and the attention."""

    def __init__(self, settings: MultiSage, dim: int) -> None:
        super().__init__()
        self.settings = settings
        heads = settings.heads
        self.tower = Tower(settings, dim)
        self.join = Dense(2 * dim, dim) if settings.variant == "concat" else nn.Identity()
        self.for_targets, self.for_contexts = (
            nn.Parameter(torch.randn(heads, _ATTENTION_DIM, dim) / math.sqrt(dim)) for _ in range(2)
        )
        self.attend = nn.Parameter(torch.randn(3, heads, _ATTENTION_DIM) * 0.01)
        self.log_weight = nn.Parameter(torch.zeros(()))
        self.log_rival = nn.Parameter(torch.tensor(-3.0))
        self.walk_power = nn.Parameter(torch.ones(()))

    def contexts(self, features: Tensor) -> Tensor:
        codes: Tensor = self.tower(features)
        return (1 + codes).relu() if self.settings.residual and self.settings.variant.startswith("mask") else codes

    def combine(self, targets: Tensor, contexts: Tensor) -> Tensor:
        """`φ(x, o)`."""
        variant = self.settings.variant
        if variant == "concat":
            joined: Tensor = self.join(torch.cat([targets, contexts], 1)).relu()
            return joined + targets if self.settings.residual else joined
        if variant == "plain":
            return targets
        return targets + contexts if variant == "trans" else targets * contexts

    def forward(self, egos: Tensor, neighbours: Tensor, triples: Triples) -> Tensor:
        """`Σ_u ᾱ_u (φ(v, o) + φ(u, o))` for each of the `B × d` egos. `neighbours` holds each triple's `z_t(u)`."""
        contexts = pick(self.contexts(triples.features), triples.contexts)
        weights = self._attention(egos, contexts, neighbours, triples)
        if self.settings.residual:
            messages = self.combine(neighbours, contexts)
            weights = weights * self.log_weight.exp()
        else:
            messages = self.combine(pick(egos, triples.egos), contexts) + self.combine(neighbours, contexts)
        by_ego = Ragged.from_lengths(np.bincount(triples.egos, minlength=len(egos)), np.arange(len(messages)))
        return pooled(messages.to(self.attend.dtype), by_ego, weights[:, 0])

    def _attention(self, egos: Tensor, contexts: Tensor, neighbours: Tensor, triples: Triples) -> Tensor:
        """`ᾱ`, as `E × 1` in the weights' precision."""
        settings = self.settings
        precision = self.attend.dtype
        if settings.variant == "mask-atn":
            # `aᵀ [W z_v ; W' z_o ; W z_u]` is a sum of three numbers, each of which depends on one node.
            projections = torch.stack([self.for_targets, self.for_contexts, self.for_targets])
            probes = torch.einsum("phk,phkd->pdh", self.attend, projections)
            of_ego, of_context, of_neighbour = (
                linear(nodes, probe.T).to(precision)
                for nodes, probe in zip((egos, contexts, neighbours), probes, strict=True)
            )
            logits = nn.functional.leaky_relu(pick(of_ego, triples.egos) + of_context + of_neighbour, _SLOPE)
        elif settings.variant == "mask-diff":
            gaps = (pick(egos, triples.egos) - neighbours) * contexts
            logits = -(gaps.square().sum(1, keepdim=True).to(precision) + 1e-12).sqrt()
        else:
            logits = self.attend.new_zeros(len(neighbours), 1)
        if settings.residual:
            logits = logits + self.walk_power * tensor(triples.shares, logits).log()[:, None]
        rows = tensor(triples.egos, logits)
        weights = logits.clamp(-60, 60).exp()
        totals = weights.new_zeros(len(egos), weights.shape[1]).index_add(0, rows, weights)
        if settings.residual:
            # A learned constant in the denominator lets a few weak neighbours count for little.
            totals = totals + self.log_rival.exp()
        return (weights / totals[rows]).mean(1, keepdim=True)


class PathAttention(nn.Module):
    """What the paths within a query's context `o` add to an item's logit. The symbols are those of `Paths`:

    α(c, o) = exp(a_type · [log |c ∩ o| ; log |c|])                    T × S
    logit(i) = Σ_types γ_type · log(1 + 100 · Σ_c α(c, o) flow(c, i))  E
    """

    def __init__(self, types: int) -> None:
        super().__init__()
        self.attend = nn.Parameter(torch.tensor([[-0.7], [0.0]]).repeat(types, 1, 1))
        self.gains = nn.Parameter(torch.full((types,), 0.5))

    def forward(self, sizes: Tensor, flows: Tensor) -> Tensor:
        """For one query, or with a leading dimension for several."""
        attention = (sizes @ self.attend).clamp(max=20).exp()
        return self.gains @ (attention.mT @ flows / _FAINT_FLOW).squeeze(-2).log1p()


class ContextNetwork(nn.Module):
    """For a target `v` with neighbours `u`, each reached through its dominant context `o`:

        z_t = f_t(x_t),  z_c = f_c(x_c)                        the towers; width d
        φ(x, o) = z_t(x) ⊙ z_c(o)                              or their sum, or a layer on both
        ᾱ = the mean over heads of softmax_u LeakyReLU(aᵀ [W z_t(v) ; W' z_c(o) ; W z_t(u)])
        h(v) = unit(Σ_types Σ_u ᾱ_u (φ(v, o) + φ(u, o)))       B × d; z_t(v) where it has no neighbours

    The default adds `z_t(v)` once, unmasked, in place of each `φ(v, o)`.
    """

    def __init__(self, settings: MultiSage, columns: int, items: int) -> None:
        super().__init__()
        assert settings.dim is not None
        self.settings = settings
        dim = settings.dim
        self.projection = nn.Buffer(torch.zeros(columns, dim))
        self.from_admirers = nn.Buffer(torch.zeros(items, dim))
        self.tower = Tower(settings, dim)
        self.views = nn.ModuleList(View(settings, dim) for _ in settings.contexts or ())
        self.query_view = View(settings, dim)
        self.steering = nn.Parameter(torch.tensor(0.5))
        self.path_attention = PathAttention(len(self.views)) if settings.context_query == "paths" else None

    def targets(self, features: Tensor) -> Tensor:
        features = dropout(features, self.settings.dropout, self.training)
        codes: Tensor = self.tower(features)
        return features + codes if self.settings.residual else codes

    def forward(self, features: Tensor, egos: Ints, triples: list[Triples]) -> Tensor:
        """`h(v)`, `B × d`. `egos` are places in `features`, and `triples` has an entry for each context type."""
        ego_vectors, *neighbours = pick_each(self.targets(features), egos, *(each.neighbours for each in triples))
        ego_weights = ego_vectors.new_ones(len(egos), 1)
        if not self.settings.residual:
            for each in triples:
                ego_weights[each.egos] = 0
        total = ego_vectors * ego_weights
        for view, neighbour_vectors, each in zip(self.views, neighbours, triples, strict=True):
            if len(each.egos):
                total = total + view(ego_vectors, neighbour_vectors, each)
        return unit(total.to(self.steering.dtype))

    def in_context(self, vectors: Tensor, context_features: Tensor) -> Tensor:
        """`h(v | o) = unit(unit(φ(h(v), o)) + γ · unit(f_t(x_o)))`: masked by the context, and drawn towards it."""
        masked = unit(self.query_view.combine(vectors, self.query_view.contexts(context_features)))
        return unit(masked + self.steering * unit(self.targets(context_features)))
