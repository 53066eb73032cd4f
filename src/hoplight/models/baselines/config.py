"""The baselines' settings. An option left at None is chosen on validation."""

from typing import TYPE_CHECKING, Self

from pydantic import Field

from hoplight.models.base.settings import Range, Settings, lacks_order, lacks_ratings
from hoplight.query import TaskName

if TYPE_CHECKING:
    from hoplight.data.dataset import Dataset

_RANKING_TASKS: tuple[TaskName, ...] = ("click", "feed", "next", "basket", "related")


class BaselineSettings(Settings):
    is_baseline = True


class Popular(BaselineSettings):
    """The items that most people liked, lately."""

    name = "popular"
    is_personal = False
    tasks = _RANKING_TASKS
    search_space = {"half_life": Range(0.003, 10.0, log=True)}

    half_life: float | None = Field(default=None, gt=0)
    """The share of the log's time span after which a like counts half."""
    attributes: float | None = Field(default=None, ge=0)
    """The weight of what people with the asker's attributes like."""


class Repeat(BaselineSettings):
    """A user's own items, by how often and how lately they had them, and then the popular ones."""

    name = "repeat"
    tasks = ("feed",)
    search_space = {"half_life": Range(0.1, 64.0, log=True), "popularity": Range(0.001, 4.0, log=True)}

    half_life: float | None = Field(default=None, gt=0)
    """The validation horizons after which an event counts half."""
    popularity: float | None = Field(default=None, ge=0)
    """What the most popular item gets, where a user's latest purchase gets 1 at most."""

    def is_worth_trying(self, data: "Dataset") -> bool:
        return data.events.policy.allows_repeats or data.events.has_weaker_kinds


class HistorySettings(BaselineSettings):
    """For models that add up a similarity over the history."""

    tasks = _RANKING_TASKS

    decay: float | None = Field(default=None, gt=0, le=1)
    """How much an item of the history counts, relative to the one after it."""
    popularity: float | None = Field(default=None, ge=0)
    """The weight of an item's log popularity in its score."""


class ItemKNN(HistorySettings):
    """The items that the same people liked."""

    name = "itemknn"
    search_space = {"neighbours": Range(10, 1000, log=True), "shrink": Range(0.1, 300.0, log=True)}

    neighbours: int = Field(default=200, ge=1, le=10_000)
    """The similar items kept for each item."""
    shrink: float = Field(default=10.0, ge=0)
    """Added to the cosine's denominator, so that a chance meeting of two rare items counts for less."""


class CoPurchase(HistorySettings):
    """The items that are bought in the same baskets."""

    name = "copurchase"
    tasks = ("basket", "next", "related", "feed")
    search_space = ItemKNN.search_space

    neighbours: int = Field(default=200, ge=1, le=10_000)
    """The items kept for each item."""
    shrink: float = Field(default=10.0, ge=0)
    """Added to the cosine's denominator, so that a chance meeting of two rare items counts for less."""

    def obstacle(self, data: "Dataset") -> str | None:
        has_baskets = data.events.has("session") or data.events.policy.has_baskets
        return None if has_baskets else "it needs a `session` column that names each order"


class SessionPopular(HistorySettings):
    """The session's own items, by how often and how lately they were clicked, and then the popular ones."""

    name = "spop"
    tasks = ("next",)
    search_space = {"decay": Range(0.1, 1.0)}

    popularity: float | None = Field(default=1e-6, ge=0)
    """The weight of an item's log popularity in its score."""


class Rules(HistorySettings):
    """The items that tend to follow the latest clicks."""

    name = "rules"
    tasks = ("next", "feed", "related")
    search_space = {"reach": Range(1, 50, log=True), "neighbours": Range(20, 1000, log=True)}

    reach: int = Field(default=10, ge=1, le=100)
    """How many clicks later an item still counts as following."""
    neighbours: int = Field(default=200, ge=1, le=10_000)
    """The rules kept for each item."""

    def obstacle(self, data: "Dataset") -> str | None:
        return lacks_order(data)


class EASE(HistorySettings):
    """A linear auto-encoder with a closed-form solution."""

    name = "ease"
    citation = "Steck, Embarrassingly Shallow Autoencoders for Sparse Data, WWW 2019"
    search_space = {"l2": Range(3.0, 30_000.0, log=True)}

    l2: float | None = Field(default=None, gt=0)
    """The ridge penalty."""
    max_items: int = Field(default=20_000, ge=1)
    """The most items with likes that it accepts. Memory grows with their square, and time with their cube."""

    def memory(self, data: "Dataset") -> tuple[float, str]:
        return 12.0 * data.events.liked_item_count**2, "`max_items`, and use itemknn"

    def obstacle(self, data: "Dataset") -> str | None:
        count = data.events.liked_item_count
        if count <= self.max_items:
            return None
        return (
            f"{count:,} items have likes, which is above max_items={self.max_items:,} and would take about "
            f"{12 * count**2 / 1e9:.1f} GB; use itemknn, or raise max_items"
        )


class GFCF(HistorySettings):
    """A closed-form filter on the graph of who liked what, for catalogues of any size."""

    name = "gfcf"
    citation = "Shen et al., How Powerful is Graph Convolution for Recommendation?, CIKM 2021"
    presets = {"paper": {"rank": 256, "low_pass": 0.3, "degree_power": 0.0, "decay": 1.0}}
    search_space = {"rank": Range(8, 512, log=True), "low_pass": Range(0.03, 3.0, log=True)}

    popularity: float | None = Field(default=0.0, ge=0)
    """The weight of an item's log popularity in its score."""
    rank: int | None = Field(default=None, ge=1, le=2048)
    """The leading axes of the graph that the low-pass term keeps."""
    low_pass: float | None = Field(default=None, ge=0)
    """The weight of that term, beside the walk through people who liked the history. At 0 no axes are computed."""
    degree_power: float | None = Field(default=None, ge=-1, le=1)
    """Above 0, rare items of the history and popular candidates count for more."""

    def for_large_data(self) -> Self:
        return self.model_copy(update={"rank": self.rank or 64})

    def memory(self, data: "Dataset") -> tuple[float, str]:
        return 8.0 * (data.events.owner_count + len(data.catalogue)) * (self.rank or 512), "`rank`"


class Content(HistorySettings):
    """The items whose graph neighbours, attributes and words resemble the history's."""

    name = "content"
    takes_context = True
    search_space = {"popularity": Range(1e-5, 0.3, log=True)}

    popularity: float | None = Field(default=0.0, ge=0)
    """The weight of an item's log popularity in its score. At 0, new items compete on equal terms."""
    words: float | None = Field(default=None, ge=0)
    """The weight of shared words, beside that of shared nodes and of the items' vectors."""

    def for_large_data(self) -> None:
        return None

    def obstacle(self, data: "Dataset") -> str | None:
        if data.catalogue.has_features:
            return None
        return "it needs titles, text or attributes in `items`, or a `graph`"


class Factorisation(BaselineSettings):
    """Bayesian matrix factorisation that also uses who rated what, and the items' attributes."""

    name = "factorisation"
    tasks = ("rating", "feed")
    search_space = {"dim": Range(4, 48, log=True)}

    dim: int = Field(default=16, ge=1, le=256)
    """The width of the vectors in one draw."""
    sweeps: int = Field(default=200, ge=1)
    """The rounds of Gibbs sampling."""
    draws: int = Field(default=48, ge=1, le=1000)
    """The draws that are kept and averaged."""

    def for_large_data(self) -> Self:
        return self.model_copy(update={"sweeps": 40, "draws": 8})

    def memory(self, data: "Dataset") -> tuple[float, str]:
        width = self.dim * min(self.draws, self.sweeps)
        return 12.0 * (len(data.users) + len(data.catalogue)) * width, "`draws` or `dim`"

    def obstacle(self, data: "Dataset") -> str | None:
        return lacks_ratings(data)


class Bias(BaselineSettings):
    """The mean rating, plus an offset for the user and one for the item."""

    name = "bias"
    tasks = ("rating", "feed")
    search_space = {"l2": Range(0.3, 100.0, log=True)}

    l2: float | None = Field(default=None, gt=0)
    """How many ratings it takes to believe half of an offset."""

    def obstacle(self, data: "Dataset") -> str | None:
        return lacks_ratings(data)
