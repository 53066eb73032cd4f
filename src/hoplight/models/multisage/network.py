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


@dataclass(frozen=True)
class Triples:
    """One context type's `E` triples (v, o, u), packed. `owners` are places in the batch, and `neighbours`
    in the targets' vectors. `features` are the distinct contexts', and `contexts` places in them."""

    owners: Ints
    neighbours: Ints
    contexts: Ints
    features: Tensor
    shares: Floats


class Tower(nn.Module):
    """Dense layers with ReLU. A residual one has no last ReLU, and starts at zero."""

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
    """What belongs to one context type: its tower, how a context meets a target, and the attention."""

    def __init__(self, settings: MultiSage, dim: int) -> None:
        super().__init__()
        self.settings, heads = settings, settings.heads
        self.tower = Tower(settings, dim)
        self.join = Dense(2 * dim, dim) if settings.variant == "concat" else nn.Identity()
        self.for_targets, self.for_contexts = (
            nn.Parameter(torch.randn(heads, _ATTENTION_DIM, dim) / math.sqrt(dim)) for _ in range(2)
        )
        self.attend = nn.Parameter(torch.randn(3, heads, _ATTENTION_DIM) * 0.01)
        self.log_weight, self.log_rival = nn.Parameter(torch.zeros(())), nn.Parameter(torch.tensor(-3.0))
        self.walk_power = nn.Parameter(torch.ones(()))

    def contexts(self, features: Tensor) -> Tensor:
        codes: Tensor = self.tower(features)
        return (1 + codes).relu() if self.settings.residual and self.settings.variant.startswith("mask") else codes

    def meet(self, targets: Tensor, contexts: Tensor) -> Tensor:
        """`φ(x, o)`."""
        variant = self.settings.variant
        if variant == "concat":
            joined: Tensor = self.join(torch.cat([targets, contexts], 1)).relu()
            return joined + targets if self.settings.residual else joined
        return targets if variant == "plain" else targets + contexts if variant == "trans" else targets * contexts

    def forward(self, egos: Tensor, other: Tensor, triples: Triples) -> Tensor:
        """`Σ_u ᾱ_u (φ(v, o) + φ(u, o))` for each of the `B × d` egos. `other` holds each triple's `z_t(u)`."""
        settings, context = self.settings, pick(self.contexts(triples.features), triples.contexts)
        size, precise = len(egos), self.attend.dtype
        if settings.variant == "mask-atn":
            # `aᵀ [W z_v ; W' z_o ; W z_u]` is a sum of three numbers, each of which depends on one node.
            probes = torch.einsum(
                "phk,phkd->pdh", self.attend, torch.stack([self.for_targets, self.for_contexts, self.for_targets])
            )
            own, through, near = (
                linear(nodes, probe.T).to(precise) for nodes, probe in zip((egos, context, other), probes, strict=True)
            )
            logits = nn.functional.leaky_relu(pick(own, triples.owners) + through + near, _SLOPE)
        elif settings.variant == "mask-diff":
            gaps = (pick(egos, triples.owners) - other) * context
            logits = -(gaps.square().sum(1, keepdim=True).to(precise) + 1e-12).sqrt()
        else:
            logits = self.attend.new_zeros(len(other), 1)
        if settings.residual:
            logits = logits + self.walk_power * tensor(triples.shares, logits).log()[:, None]
        owners, weights = tensor(triples.owners, logits), logits.clamp(-60, 60).exp()
        totals = weights.new_zeros(size, weights.shape[1]).index_add(0, owners, weights)
        # In the default, an empty seat competes with the neighbours, so that a few weak ones count for little.
        weights = (weights / (totals + self.log_rival.exp() * settings.residual)[owners]).mean(1, keepdim=True)
        if settings.residual:
            messages, weights = self.meet(other, context), weights * self.log_weight.exp()
        else:
            messages = self.meet(pick(egos, triples.owners), context) + self.meet(other, context)
        by_ego = Ragged.from_lengths(np.bincount(triples.owners, minlength=size), np.arange(len(messages)))
        return pooled(messages.to(precise), by_ego, weights[:, 0])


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
        self.settings, dim = settings, settings.dim
        self.projection = nn.Buffer(torch.zeros(columns, dim))
        self.from_admirers = nn.Buffer(torch.zeros(items, dim))
        self.tower = Tower(settings, dim)
        self.views = nn.ModuleList(View(settings, dim) for _ in settings.contexts or ())
        self.query_view, self.steering = View(settings, dim), nn.Parameter(torch.tensor(0.5))

    def targets(self, features: Tensor) -> Tensor:
        features = dropout(features, self.settings.dropout, self.training)
        codes: Tensor = self.tower(features)
        return features + codes if self.settings.residual else codes

    def forward(self, features: Tensor, egos: Ints, triples: list[Triples]) -> Tensor:
        own, *others = pick_each(self.targets(features), egos, *(each.neighbours for each in triples))
        alone = own.new_ones(len(egos), 1)
        for each in triples if not self.settings.residual else ():
            alone[each.owners] = 0
        total = own * alone
        for view, other, each in zip(self.views, others, triples, strict=True):
            total = total + view(own, other, each) if len(each.owners) else total
        return unit(total.to(self.steering.dtype))

    def under(self, vectors: Tensor, context_features: Tensor) -> Tensor:
        """`h(v | o) = unit(unit(φ(h(v), o)) + γ · unit(f_t(x_o)))`: masked by the context, and drawn towards it."""
        seen = unit(self.query_view.meet(vectors, self.query_view.contexts(context_features)))
        return unit(seen + self.steering * unit(self.targets(context_features)))
