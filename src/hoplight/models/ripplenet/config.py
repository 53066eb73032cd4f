"""RippleNet's settings."""

import math
from typing import TYPE_CHECKING, Literal, Self

from pydantic import Field

from hoplight.models.base.settings import Names, NetworkSettings, Range

if TYPE_CHECKING:
    from hoplight.data.dataset import Dataset

Update = Literal["paper", "replace", "plus", "replace_transform", "plus_transform"]


class RippleNet(NetworkSettings):
    """Preferences that spread from a history along the edges of a knowledge graph."""

    name = "ripplenet"
    tasks = ("click", "feed", "next", "related")
    citation = "Wang et al., RippleNet: Propagating User Preferences on the Knowledge Graph, CIKM 2018"
    presets = {
        "paper": {
            "dim": 16,
            "epochs": 10,
            "batch_size": 1024,
            "learning_rate": 0.02,
            "l2": 1e-7,
            "dropout": 0.0,
            "patience": 10,
            "memories": 32,
            "sampling": "pool",
            "inverse_relations": False,
            "update": "plus_transform",
            "graph_weight": 0.01,
            "loss": "bce",
            "ripple_share": 1.0,
            "hop_zero": False,
            "window": 150,
            "co_likes": 0.0,
            "cosine": False,
            "item_bias": False,
            "compose_items": False,
            "regress_new_items": False,
            "averaging": 0.0,
            "sparse_updates": False,
        }
    }
    search_space = {
        "dim": (32, 64, 128),
        "learning_rate": Range(0.002, 0.03, log=True),
        "dropout": Range(0.0, 0.5),
        "id_dropout": Range(0.0, 0.8),
        "hops": (1, 2, 3),
        "memories": (8, 16, 32),
    }

    dim: int = Field(default=64, ge=1, le=1024)
    epochs: int | None = Field(default=None, ge=1)  # type: ignore[assignment]
    """The most passes over the data. By default from 20 on small, sparse data down to 3 from 450,000 likes on."""
    batch_size: int | None = Field(default=None, ge=1)  # type: ignore[assignment]
    """Histories in a step; labelled rows under the `bce` loss.

    By default 128 to 1,024, more for large or sparse data.
    """
    learning_rate: float = Field(default=0.012, gt=0)
    l2: float = Field(default=0.0, ge=0)
    """The weight of the squares of the ripple sets' heads, tails and relations, summed over a batch."""
    dropout: float = Field(default=0.1, ge=0, lt=1)

    hops: int = Field(default=2, ge=1, le=8)
    """How many edges a ripple travels from the history."""
    memories: int = Field(default=8, ge=1, le=1024)
    """The triples in each hop's ripple set."""
    relations: Names = None
    """The relations and attributes to use. All of them by default."""
    inverse_relations: bool = True
    """Whether ripples also travel from tail to head."""
    sampling: Literal["walk", "pool"] = "walk"
    """`walk` follows one random walk for each memory.

    `pool` draws from all the frontier's triples, as the authors do.
    """
    update: Update = "paper"
    """How the candidate's vector changes between hops: as in the paper, or by one of the four modes of its code."""
    all_hops: bool = True
    """Whether the user's vector sums every hop's response, or is the last one."""
    graph_loss: Literal["code", "paper"] = "code"
    """`code` rewards σ(hᵀRt) on the ripple sets. `paper` is the squared error on true and false triples."""
    graph_weight: float = Field(default=0.0, ge=0)
    """The weight of the graph loss."""

    loss: Literal["softmax", "bce"] = "softmax"
    """`softmax` predicts likes from the others.

    `bce` is the authors' recipe: fixed sets that hold the target itself.
    """
    negatives: int = Field(default=128, ge=1, le=100_000)
    """The negatives that a batch shares under the `softmax` loss."""
    ripple_share: float = Field(default=0.15, ge=0, le=1)
    """Under `softmax`, the share of steps that run the graph's costly hops. At 0 the network does without them."""
    rows_per_set: int | None = Field(default=None, ge=1, le=1024)
    """Under `bce`, how many of a user's rows share one pass. By default a fifth of the average user's rows."""
    hop_zero: bool = True
    """Adds the history's own items to the user's vector, under a learned recency curve."""
    window: int | None = Field(default=None, ge=1, le=10_000)
    """The latest items of a history that count: 150, or 10,000 where events have no order. `pool` sampling uses all."""
    co_likes: float | None = Field(default=None, ge=0)
    """The weight of the ripple along likes, from the history through people who liked it to what else they liked.

    Chosen on validation by default, or 0 for very large data.
    """
    cosine: bool | None = None
    """Scores unit vectors, or else dot products that shrink rare items' vectors.

    By default the former where items average 10 likes.
    """
    item_bias: bool = True
    """Adds a learned offset for each item."""
    compose_items: bool | None = None
    """Adds its neighbours' vectors to an item's own. By default unless items average 30 likes."""
    regress_new_items: bool = True
    """Under `hop_zero`, predicts the vector of an item with no likes from its edges."""
    id_dropout: float = Field(default=0.5, ge=0, le=1)
    """Under `compose_items`, how often training hides an item's own vector, so that its neighbours' learn more."""
    averaging: float = Field(default=1.0, ge=0)
    """The span, in epochs, of the running average of the weights."""
    sparse_updates: bool = True
    """Updates only the entities that a step touched."""

    def suited_to(self, data: "Dataset") -> Self:
        """With the open settings filled in."""
        counts = data.events.like_counts
        likes = max(1, int(counts.sum()))
        likes_per_item = likes / max(1, int((counts > 0).sum()))
        is_dense = likes_per_item >= 10
        size = min(1024, math.isqrt(likes)) if is_dense else min(512, likes // 20)
        # On dense data the singular vectors are a good start, and fewer passes do.
        epochs = 90 / likes**0.25 if is_dense and self.hop_zero else 2300 / math.sqrt(likes)
        suited = {
            "cosine": is_dense,
            "compose_items": likes_per_item < 30,
            "window": 150 if data.events.ordered else 10_000,
            "co_likes": 0.0 if data.is_large else None,
            "batch_size": max(128, size),
            "epochs": min(20, max(3, round(epochs))),
        }
        return self.model_copy(update={name: value for name, value in suited.items() if getattr(self, name) is None})

    def memory(self, data: "Dataset") -> tuple[float, str]:
        graph = data.catalogue.graph
        weights = (len(graph.nodes) + 2 * len(graph.relations) * self.dim) * self.dim
        width = self.dim + self.negatives * (self.loss == "softmax")
        step = (self.batch_size or 1024) * self.hops * self.memories * width
        return 24.0 * (weights + step), "`dim`, `batch_size`, `memories` or `negatives`"
