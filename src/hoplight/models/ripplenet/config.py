"""RippleNet's settings."""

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
            "hop_zero": False,
            "cosine": False,
            "item_bias": False,
            "compose_items": False,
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
    """The most passes over the data. By default as many as see two million likes, from 3 to 30."""
    batch_size: int | None = Field(default=None, ge=1)  # type: ignore[assignment]
    """Histories in a step; labelled rows under the `bce` loss.

    By default 128 to 1,024, more for large or sparse data.
    """
    learning_rate: float = Field(default=0.012, gt=0)
    l2: float = Field(default=0.0, ge=0)
    """The weight of the squares of the ripple sets' heads, tails and relations, summed over a batch."""
    dropout: float = Field(default=0.2, ge=0, lt=1)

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
    rows_per_set: int | None = Field(default=None, ge=1, le=1024)
    """Under `bce`, how many of a user's rows share one pass. By default a fifth of the average user's rows."""
    hop_zero: bool = True
    """Adds the history's own items to the user's vector, under a learned recency curve."""
    window: int = Field(default=150, ge=1, le=10_000)
    """The latest items of a history that count. `pool` sampling uses them all."""
    cosine: bool | None = None
    """Scores unit vectors, or else dot products that shrink rare items' vectors.

    By default the former where items average 10 likes.
    """
    item_bias: bool = True
    """Adds a learned offset for each item."""
    compose_items: bool = True
    """Adds its neighbours' vectors to an item's own. A new item has these alone."""
    id_dropout: float = Field(default=0.3, ge=0, le=1)
    """How often training hides an item's own vector, which teaches the network to rank new items."""
    averaging: float = Field(default=1.5, ge=0)
    """The span, in epochs, of the running average of the weights."""
    sparse_updates: bool = True
    """Updates only the entities that a step touched."""

    def suited_to(self, data: "Dataset") -> Self:
        """With the open settings filled in."""
        likes = data.events.like_counts
        is_dense = bool(likes.sum() >= 10 * (likes > 0).sum())
        size = min(1024, max(128, int(likes.sum()) // 700) if is_dense else max(128, min(512, int(likes.sum()) // 20)))
        suited = {
            "cosine": is_dense,
            "batch_size": size,
            "epochs": min(30, max(3, 2_000_000 // max(1, int(likes.sum())))),
        }
        return self.model_copy(update={name: value for name, value in suited.items() if getattr(self, name) is None})

    def memory(self, data: "Dataset") -> tuple[float, str]:
        graph = data.catalogue.graph
        weights = (len(graph.nodes) + 2 * len(graph.relations) * self.dim) * self.dim
        width = self.dim + self.negatives * (self.loss == "softmax")
        step = (self.batch_size or 1024) * self.hops * self.memories * width
        return 24.0 * (weights + step), "`dim`, `batch_size`, `memories` or `negatives`"
