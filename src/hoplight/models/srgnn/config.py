"""SR-GNN's settings."""

from typing import TYPE_CHECKING, Literal, Self

from pydantic import Field

from hoplight.models.base.settings import Range, SequenceSettings

if TYPE_CHECKING:
    from hoplight.data.dataset import Dataset
    from hoplight.data.ragged import Ragged

_LONG_SESSION = 10
_MANY_TARGETS = 500_000


class SRGNN(SequenceSettings):
    """The next click, from the graph of the session so far."""

    name = "srgnn"
    tasks = ("next", "feed", "related")
    citation = "Wu et al., Session-based Recommendation with Graph Neural Networks, AAAI 2019"
    presets = {
        "paper": {
            "dim": 100,
            "epochs": 30,
            "patience": 1,
            "batch_size": 100,
            "learning_rate": 0.001,
            "l2": 1e-5,
            "dropout": 0.0,
            "window": 200,
            "negatives": 0,
            "run_length": 1,
            "optimiser": "adam",
            "scale": None,
            "positions": False,
            "residual": False,
            "repeats": False,
            "item_bias": False,
            "recency": 0.0,
        }
    }
    search_space = {
        "dim": (64, 128, 256),
        "learning_rate": Range(0.001, 0.02, log=True),
        "dropout": Range(0.0, 0.5),
        "scale": Range(8.0, 20.0),
        "recency": Range(0.0, 6.0),
    }

    dim: int = Field(default=128, ge=1, le=1024)
    epochs: int | None = Field(default=None, ge=1)  # type: ignore[assignment]
    """The passes over the data. By default 3, or up to 12 where the data is small."""
    batch_size: int = Field(default=1024, ge=1)
    """The most examples in a step. Small data takes smaller batches."""
    learning_rate: float = Field(default=0.004, gt=0)
    l2: float = Field(default=0.0, ge=0)
    dropout: float = Field(default=0.2, ge=0, lt=1)

    edges: Literal["binary", "counted", "global", "full"] = "binary"
    """Edges weigh 0 or 1 as in the code, counts as in the paper, or counts over all sessions; `full` adds long ones."""
    steps: int = Field(default=1, ge=0, le=16)
    """The rounds of gated propagation."""
    readout: Literal["local", "average", "attention", "hybrid"] = "hybrid"
    """How the clicks' states become the session's vector."""
    window: int = Field(default=19, ge=1, le=1000)
    # Rows of 2,048 numbers compete for the same lines of the cache, which slows a product.
    negatives: int = Field(default=2016, ge=0, le=1_000_000)
    run_length: int | None = Field(default=None, ge=1)
    """The successive clicks learned from one graph. By default 1, or 2 in a large log, or 4 in long sessions."""

    optimiser: Literal["adamw", "adam"] = "adamw"
    """`adamw` warms up and then decays in a line.

    `adam` is the authors': coupled L2, and a tenth of the rate every 3 epochs, first after 2.
    """
    scale: float | None = Field(default=14.0, gt=0)
    """Scores are cosines times this. None takes plain dot products."""
    positions: bool = True
    """Adds a vector for each click's place, counted from the end."""
    residual: bool = True
    """Starts the gates so that they keep the input, and adds the attention sum to the hybrid vector."""
    repeats: bool = True
    """Learns a bonus for returning to each of the session's own items."""
    item_bias: bool = True
    """Adds a learned offset for each item."""

    def run_length_for(self, sequences: "Ragged", spares_time: bool = True) -> int:
        """Longer runs are quicker and teach a little less. A second step would tell every prefix's states apart."""
        if self.steps > 1:
            return 1
        if self.run_length:
            return self.run_length
        if len(sequences.values) >= _LONG_SESSION * len(sequences):
            return 4
        return 2 if spares_time and len(sequences.values) - len(sequences) >= _MANY_TARGETS else 1

    def thorough(self, data: "Dataset") -> Self:
        """With the same runs for many sessions as for few. That takes a third longer, for about 0.001 of MRR."""
        length = self.run_length_for(data.events.session_rows(self.session_gap), spares_time=False)
        return self.model_copy(update={"run_length": length})

    def memory(self, data: "Dataset") -> tuple[float, str]:
        step = self.batch_size * (
            min(self.negatives or len(data.catalogue), len(data.catalogue)) / 4 + 20 * self.steps * self.dim
        )
        return 20.0 * (len(data.catalogue) * self.dim + step), "`dim`, `batch_size` or `negatives`"
