"""MultiSage's settings."""

from typing import TYPE_CHECKING, Literal

from pydantic import Field

from hoplight.models.base.settings import Names, NetworkSettings, Range

if TYPE_CHECKING:
    from hoplight.data.dataset import Dataset


class MultiSage(NetworkSettings):
    """Related items, through the users, sessions, attributes and entities that they share."""

    name = "multisage"
    tasks = ("related", "feed")
    takes_context = True
    citation = (
        "Yang et al., MultiSage: Empowering GCN with Contextualized Multi-Embeddings on Web-Scale Multipartite "
        "Networks, KDD 2020"
    )
    presets = {
        "paper": {
            "layers": 2,
            "loss": "margin",
            "residual": False,
            "popularity": 0.0,
            "trend": 0.0,
            "walk_weight": 0.0,
            "context_query": "mask",
            "context_bonus": 0.0,
            "dropout": 0.0,
            "epochs": 10,
            "learning_rate": 0.001,
        }
    }
    search_space = {
        "dim": (128, 256, 384),
        "learning_rate": Range(0.0002, 0.005, log=True),
        "dropout": Range(0.0, 0.4),
        "neighbours": (5, 10, 20),
        "scale": Range(10.0, 30.0),
    }

    dim: int | None = Field(default=None, ge=1, le=2048)  # type: ignore[assignment]
    """The width of the vectors. By default 256, or 128 for a catalogue of more than 250,000 items."""
    epochs: int = Field(default=4, ge=1)
    batch_size: int = Field(default=512, ge=2)
    """The pairs in a step."""
    learning_rate: float = Field(default=0.002, gt=0)
    l2: float = Field(default=0.0, ge=0)
    dropout: float = Field(default=0.25, ge=0, lt=1)
    patience: int = Field(default=1, ge=1)

    contexts: Names = None
    """The context types: `user`, `session`, `pairs`, or any attribute or relation.

    By default up to four that suit the data.
    """
    neighbours: int = Field(default=10, ge=1, le=200)
    """The neighbours kept for each item and context type."""
    walks: int = Field(default=100, ge=1, le=100_000)
    """The walks from each item, for each context type."""
    walk_length: int = Field(default=2, ge=1, le=16)
    """The steps of a walk, each from an item through a context to an item."""
    variant: Literal["trans", "concat", "mask", "mask-diff", "mask-atn", "plain"] = "mask-atn"
    """How an item meets a context, and how neighbours are weighed.

    `plain` keeps the neighbours and ignores the contexts.
    """
    layers: int = Field(default=1, ge=1, le=8)
    """The layers of each feature tower."""
    heads: int = Field(default=4, ge=1, le=32)
    """The heads of the attention."""

    loss: Literal["softmax", "margin"] = "softmax"
    """A softmax over the batch, or the paper's max-margin loss with hard negatives."""
    scale: float = Field(default=20.0, gt=0)
    """The softmax's inverse temperature."""
    margin: float = Field(default=0.3, gt=0)
    """The margin δ."""
    residual: bool = True
    """Starts the tower at the identity, the masks at one and the attention at the walks' counts; weighs each type."""
    popularity: float | None = Field(default=None, ge=0)
    """The weight of an item's log count of pairs in its score. By default learned on held-out and on new data."""
    trend: float | None = Field(default=None, ge=0)
    """The weight of its log count of likes in the log's latest tenth. By default learned likewise; 0 with `pairs`."""
    walk_weight: float | None = Field(default=None, ge=0)
    """The weight in an item's score of how often walks from the query reach it. By default learned likewise."""
    context_query: Literal["paths", "mask"] = "paths"
    """How a context changes a query.

    `paths` attends to the paths that stay among the context's items. `mask` trains a mask, and a pull towards them.
    """
    context_bonus: float = Field(default=2.0, ge=0)
    """Under a context, what an item that has it gains in cosine. By default such items come first."""

    def dim_for(self, data: "Dataset") -> int:
        return self.dim or (128 if data.catalogue.is_large else 256)

    def memory(self, data: "Dataset") -> tuple[float, str]:
        step = 16 * self.batch_size * self.neighbours
        return 24.0 * (len(data.catalogue) + step) * self.dim_for(data), "`dim`, `batch_size` or `neighbours`"
