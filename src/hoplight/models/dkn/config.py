"""DKN's settings."""

from typing import TYPE_CHECKING, Literal

from pydantic import Field

from hoplight.models.base.settings import NetworkSettings, Numbers, Range

if TYPE_CHECKING:
    from hoplight.data.dataset import Dataset

Embedding = Literal["transe", "transh", "transr", "transd"]
LARGEST_BATCH = 1024


class DKN(NetworkSettings):
    """Clicks on items, even brand-new ones, from their titles and the entities in them."""

    name = "dkn"
    tasks = ("click", "feed", "related")
    citation = "Wang et al., DKN: Deep Knowledge-Aware Network for News Recommendation, WWW 2018"
    presets = {
        "paper": {
            "dim": 100,
            "epochs": 10,
            "entity_dim": 100,
            "embedding": "transd",
            "windows": (1, 2, 3, 4),
            "filters": 100,
            "title_length": 10,
            "history": 30,
            "hidden": 100,
            "batch_size": 32,
            "learning_rate": 0.001,
            "l2": 1e-6,
            "dropout": 0.0,
            "loss": "bce",
            "residual": False,
            "matches": False,
            "item_bias": False,
            "trust": 1.0,
            "pretraining_epochs": 0,
            "averaging": 0.0,
        }
    }
    search_space = {
        "dim": (32, 64, 128),
        "learning_rate": Range(0.001, 0.02, log=True),
        "dropout": Range(0.0, 0.5),
        "knowledge": ("none", "entity", "both"),
    }

    dim: int = Field(default=64, ge=1, le=1024)
    epochs: int | None = Field(default=None, ge=1)  # type: ignore[assignment]
    """The most passes over the data. By default 10, or down to 3 where there are many likes and no impressions."""
    batch_size: int | None = Field(default=None, ge=1)  # type: ignore[assignment]
    """The histories in a step, each with its candidates. By default 256, or up to 1,024 for large data."""
    learning_rate: float = Field(default=0.005, gt=0)
    l2: float = Field(default=0.0, ge=0)
    dropout: float = Field(default=0.2, ge=0, lt=1)

    knowledge: Literal["none", "entity", "context", "both"] = "both"
    """The channels beside the words."""
    embedding: Embedding = "transe"
    """How entities get their vectors."""
    entity_dim: int = Field(default=32, ge=1, le=1024)
    """The width of the entities' vectors."""
    embedding_epochs: int = Field(default=5, ge=0)
    """The passes over the graph around the linked entities. A small graph gets more. At 0 both channels are silent."""
    mapping: Literal["none", "linear", "tanh"] = "tanh"
    """From entities' vectors to the words' space."""
    windows: Numbers = (1, 2)
    """The lengths of the convolution's windows, in words."""
    filters: int = Field(default=32, ge=1, le=1024)
    """The filters for each window."""
    title_length: int = Field(default=12, ge=1, le=256)
    """The words of a title that the convolution reads."""
    history: int = Field(default=50, ge=1, le=1000)
    """The latest clicks that count."""
    attention: Literal["network", "dot", "mean"] = "network"
    """How a candidate weighs the history: by the paper's network, by the code's dot product, or evenly."""
    scoring: Literal["network", "dot"] = "network"
    """The paper's network on the user and the candidate, or the code's dot product."""
    hidden: int = Field(default=16, ge=1, le=1024)
    """The hidden units of the attention network. The scoring network has three times as many."""

    loss: Literal["softmax", "bce"] = "softmax"
    """`softmax` sets each click against others of its impression. `bce` judges every row alone."""
    negatives: int = Field(default=15, ge=1, le=1000)
    """The items that stand against a click."""
    residual: bool = True
    """Adds the mean of an item's words, nodes and vectors to the convolution, and cosines to both networks."""
    matches: bool = True
    """Adds the plain similarity of the candidate and the history, in words, in attributes and in vectors."""
    item_bias: bool = True
    """Adds a learned offset for each item that was shown."""
    trust: float | None = Field(default=None, gt=0, le=1)
    """The network's share of a score, whose rest is the item's click rate in impressions.

    Chosen on validation by default.
    """
    pretraining_epochs: int = Field(default=2, ge=0)
    """Where there are impressions, the passes that first learn from the histories alone."""
    averaging: float = Field(default=1.0, ge=0)
    """The span, in epochs, of the running average of the weights."""

    def obstacle(self, data: "Dataset") -> str | None:
        if max(self.windows) > self.title_length:
            return "no window may be longer than `title_length`"
        if self.mapping == "none" and self.knowledge != "none" and self.entity_dim != self.dim:
            return "with no mapping, `entity_dim` must equal `dim`"
        return None if data.catalogue.has_features else "it needs titles or attributes in `items`"

    def memory(self, data: "Dataset") -> tuple[float, str]:
        titles = (
            min(len(data.catalogue), (self.batch_size or LARGEST_BATCH) * self.history)
            * self.title_length
            * sum(self.windows)
        )
        return 24.0 * (len(data.catalogue.graph.nodes) + titles / 2) * self.dim, "`dim`, `batch_size` or `title_length`"
