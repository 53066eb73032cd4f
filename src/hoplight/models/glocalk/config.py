"""GLocal-K's settings."""

from typing import TYPE_CHECKING, Literal, Self

from pydantic import Field

from hoplight.models.base.settings import NetworkSettings, Range, lacks_ratings

if TYPE_CHECKING:
    from hoplight.data.dataset import Dataset

_MOST_FULL_BATCH_CELLS = 50_000_000


class GLocalK(NetworkSettings):
    """Ratings, from the rating matrix alone."""

    name = "glocalk"
    tasks = ("rating", "feed")
    is_distributable = False
    citation = "Han et al., GLocal-K: Global and Local Kernels for Recommender Systems, CIKM 2021"
    presets = {
        "paper": {
            "dim": 500,
            "epochs": 30,
            "fine_tuning_epochs": 60,
            "patience": 60,
            "l2": 20.0,
            "sparsity": 0.006,
            "dropout": 0.0,
            "optimiser": "lbfgs",
            "centred": False,
            "order": "id",
            "twin": False,
            "residual_weight": 0.0,
        }
    }
    search_space = {
        "dim": (128, 256, 512),
        "layers": (1, 2),
        "dropout": Range(0.3, 0.8),
        "l2": Range(2.0, 200.0, log=True),
        "learning_rate": Range(0.001, 0.02, log=True),
    }

    dim: int = Field(default=256, ge=1, le=4096)
    epochs: int = Field(default=40, ge=1)
    """The most epochs of pre-training. Under Adam, an epoch passes over the ratings four times."""
    batch_size: int | None = Field(default=None, ge=1)  # type: ignore[assignment]
    """The rows of the matrix in one of Adam's steps. By default an eighth of them, within a bound on memory."""
    learning_rate: float = Field(default=0.01, gt=0)
    l2: float | None = Field(default=None, ge=0)  # type: ignore[assignment]
    """λ₂, against the sum of squared errors. By default it grows with the fourth root of the number of ratings."""
    dropout: float = Field(default=0.6, ge=0, lt=1)
    """The share of each row's ratings that is hidden, and predicted from the rest. At 0 all are reconstructed."""
    patience: int = Field(default=6, ge=1)

    layers: int = Field(default=2, ge=1, le=8)
    """The hidden layers."""
    local_kernel: bool = True
    """Multiplies each weight by a learned kernel of finite support."""
    sparsity: float | None = Field(default=None, ge=0)
    """λ_s, the penalty on the local kernels. By default in the authors' ratio to `l2`."""
    residual_weight: float | None = Field(default=None, ge=0, le=10)
    """The weight of the global kernel over a user's residuals on related items. Chosen on validation by default."""
    locality: float | None = Field(default=None, ge=0, le=50)
    """How fast that kernel falls with the distance between two items' codes. Chosen on validation by default."""
    fine_tuning_epochs: int = Field(default=0, ge=0)
    """The most epochs with the authors' global kernel, which is kept only if validation prefers it."""
    kernel_size: int = Field(default=3, ge=1, le=7)
    """The width of the authors' global kernel. It is odd."""
    kernel_layers: int = Field(default=1, ge=1, le=3)
    """How many convolutions follow one another."""
    aggregation: Literal["weighted", "plain"] = "weighted"
    """Whether each item's kernel counts by its pooled reconstruction, or all count alike."""
    kernel_scale: float = Field(default=1.0, gt=0)
    """The factor `s` on the global kernel."""

    optimiser: Literal["adam", "lbfgs"] = "adam"
    """`lbfgs` is the authors' full-batch optimiser, started afresh in each epoch.

    It holds the whole matrix in memory.
    """
    iterations: int = Field(default=5, ge=1)
    """The iterations of L-BFGS in an epoch of pre-training."""
    fine_tuning_iterations: int = Field(default=5, ge=1)
    """The same in fine-tuning."""
    centred: bool = True
    """Feeds standardised deviations from the row's and column's means, and a second channel for "was rated"."""
    order: Literal["activity", "id"] = "activity"
    """Which rows and columns the convolution takes for neighbours."""
    twin: bool = True
    """Also trains the same network on the transposed matrix, and blends the two as validation prefers."""

    def obstacle(self, data: "Dataset") -> str | None:
        cells = len(data.users) * len(data.catalogue)
        if self.kernel_size % 2 == 0:
            return "`kernel_size` must be odd"
        if self.optimiser == "lbfgs" and cells > _MOST_FULL_BATCH_CELLS:
            return (
                f"L-BFGS takes a matrix of at most {_MOST_FULL_BATCH_CELLS:,} cells, not {cells:,}; set optimiser=adam"
            )
        return lacks_ratings(data)

    def for_large_data(self) -> Self:
        return self

    def memory(self, data: "Dataset") -> tuple[float, str]:
        return 72.0 * (len(data.users) + len(data.catalogue) * self.twin + self.layers * self.dim) * self.dim, "`dim`"
