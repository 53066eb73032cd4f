"""DKN's equations."""

from collections.abc import Sequence
from typing import cast

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor, nn
from torch.nn.functional import max_pool2d

from hoplight.data.arrays import Ints
from hoplight.models.dkn.config import DKN
from hoplight.nn.layers import Dense, dropout, unit
from hoplight.nn.products import linear
from hoplight.nn.sparse import Sparse, mix

MATCHES = 4
_ABSENT = -1e4


class KnowledgeNetwork(nn.Module):
    """A title has `n` words `w_i`, each with its entity's vector `e_i` and that entity's context `ē_i`:

        X    = [w_i ; g(e_i) ; g(ē_i)]                         n × 3d
        e(t) = [max_j ReLU(F · X[j .. j+l-1] + b)]             for each window l and filter F;  D
        a    = softmax_j H([e(c_j) ; e(x)])                    over the earlier clicks c_j;  B × C × N
        u    = Σ_j a_j e(c_j)                                  B × C × D
        logit = G([u ; e(x)])

    `H` and `G` have one hidden layer each. Padding is zero, and so is the channel of a word with no entity.
    """

    def __init__(self, settings: DKN, words: int, nodes: int, items: int, vector_width: int) -> None:
        super().__init__()
        self.settings = settings
        dim = settings.dim
        hidden = settings.hidden
        channels = {"none": 1, "entity": 2, "context": 2, "both": 3}[settings.knowledge]
        features = settings.filters * len(settings.windows)
        width = dim if settings.residual else features
        # These start at zero, so that a word or node that is added later says nothing until it is trained.
        self.words = nn.Parameter(torch.zeros(words, dim))
        self.nodes = nn.Parameter(torch.zeros(nodes if settings.residual else 0, dim))
        self.entities = nn.Buffer(torch.zeros(nodes if channels > 1 else 0, settings.entity_dim))
        self.biases = nn.Parameter(torch.zeros(items, 1))
        self.mapping = Dense(settings.entity_dim, dim, bias=settings.mapping == "tanh")
        self.convolutions = nn.ModuleList(
            Dense(window * channels * dim, settings.filters) for window in settings.windows
        )
        self.from_features = Dense(features, dim, bias=False)
        self.from_entities = Dense((channels - 1) * dim or 1, dim, bias=False)
        self.from_vectors = nn.Parameter(torch.zeros(dim, vector_width))
        self.attend_click = Dense(width, hidden)
        self.attend_candidate = Dense(width, hidden, bias=False)
        self.attend = Dense(hidden, 1, bias=False)
        # `attend_*` are the layers of H, and `judge_*` those of G.
        self.judge_user = Dense(width, 3 * hidden)
        self.judge_candidate = Dense(width, 3 * hidden, bias=False)
        self.judge = Dense(3 * hidden, 1)
        self.sharpness = nn.Parameter(torch.tensor(2.0))
        self.scale = nn.Parameter(torch.tensor(3.0))
        self.popularity = nn.Parameter(torch.zeros(()))
        self.match_weights = nn.Parameter(torch.ones(MATCHES))
        if settings.residual:
            for layer in (self.judge, self.attend, self.from_features):
                layer.weight.data.mul_(0.1)

    def knowledge(self, entities: Tensor, contexts: Tensor) -> Tensor:
        """`[g(e) ; g(ē)]` for each of some entities, or the one of them that the settings ask for."""
        settings = self.settings
        choices = {"none": [], "entity": [entities], "context": [contexts], "both": [entities, contexts]}
        channels = [entities[:, :0]]
        for vectors in choices[settings.knowledge]:
            mapped = vectors if settings.mapping == "none" else self.mapping(vectors)
            if settings.mapping == "tanh":
                mapped = mapped.tanh()
            channels.append(mapped * vectors.any(1, keepdim=True))
        return torch.cat(channels, 1)

    def kcnn(self, channels: Sequence[tuple[Tensor, Ints]]) -> Tensor:
        """`T × D`, from some distinct words and their `T × n` places in the titles, and the same for entities.

        A filter's response is a sum over its window and its channels, so each distinct token meets each tap only once.
        """
        windows = self.settings.windows
        filters = self.settings.filters
        layers = list(zip(windows, cast(Sequence[Dense], self.convolutions), strict=True))
        taps = torch.cat([layer.weight.view(filters, size, -1).transpose(0, 1) for size, layer in layers])
        parts = taps.flatten(0, 1).split([tokens.shape[1] for tokens, _ in channels], 1)
        terms = torch.cat([linear(tokens, part) for (tokens, _), part in zip(channels, parts, strict=True)])
        firsts = np.cumsum([0, *(len(tokens) for tokens, _ in channels[:-1])])
        rows = (np.stack([places for _, places in channels], 2) + firsts) * len(taps)
        features = []
        first_tap = 0
        for size, layer in layers:
            spans = sliding_window_view(rows, size, axis=1) + first_tap + np.arange(size)
            offsets = np.arange(0, spans.size + 1, size * len(channels))
            sums = Sparse(np.ones(spans.size, np.float32), spans.ravel(), offsets)
            # As one row of an image with its channels last, which is the layout that PyTorch pools fastest by far.
            responses = mix(sums, terms.view(-1, filters)).view(len(spans), 1, -1, filters).permute(0, 3, 1, 2)
            features.append(max_pool2d(responses, (1, spans.shape[1])).flatten(1) + layer.bias)
            first_tap += size
        return torch.cat(features, 1).relu()

    def enrich(self, features: Tensor, bags: Tensor, knowledge: Tensor, vectors: Tensor | None) -> Tensor:
        """The default's item vector, `T × d`: the convolution, plus what the item has in any order."""
        total = bags + self.from_features(features)
        if knowledge.shape[1]:
            total = total + self.from_entities(knowledge)
        if vectors is not None:
            total = total + linear(vectors, self.from_vectors)
        return unit(dropout(total, self.settings.dropout, self.training))

    def attention(self, clicks: Tensor, is_real: Tensor, candidates: Tensor, products: Tensor) -> Tensor:
        """`B × C × N`, from `B × N × D` clicks, `B × C × D` candidates and their dot products."""
        settings = self.settings
        if settings.attention == "network":
            units = (self.attend_click(clicks)[:, None] + self.attend_candidate(candidates)[:, :, None]).relu_()
            logits = units @ self.attend.weight[0].to(units.dtype)
            if settings.residual:
                logits = logits + self.sharpness * products
        elif settings.attention == "mean":
            logits = torch.zeros_like(products)
        else:
            logits = products * self.sharpness if settings.residual else products
        return torch.softmax(logits + _ABSENT * ~is_real[:, None], 2) * is_real[:, None]

    def forward(self, clicks: Tensor, is_real: Tensor, candidates: Tensor) -> tuple[Tensor, Tensor]:
        """The logits (`B × C`) and the attention."""
        settings = self.settings
        products = candidates @ clicks.mT
        attention = self.attention(clicks, is_real, candidates, products)
        agreement = (attention * products).sum(2) * (self.scale if settings.residual else 1)
        if settings.scoring == "dot":
            return agreement + self.judge.bias, attention
        # The first layer is linear in `u`, so it reads each click once rather than each candidate's `u`.
        from_user = attention @ linear(clicks, self.judge_user.weight)
        logits = self.judge((from_user + self.judge_user.bias + self.judge_candidate(candidates)).relu_())[..., 0]
        return (logits + agreement if settings.residual else logits), attention
