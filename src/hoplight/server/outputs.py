"""What answers hold, for the OpenAPI description."""

from typing import Any, Literal

from typing_extensions import TypedDict

from hoplight.experiments.tallies import Goal
from hoplight.query import PredictionKind
from hoplight.recommender.result import Answer, Recommended


class Problem(TypedDict):
    error: str
    field: str | None


class PlacedAnswer(Answer, total=False):
    """With a `placement`, it has the `variant`, and a `request_id` unless the request named that variant."""

    request_id: str | None
    variant: str


class VariantDescription(TypedDict):
    """`fields` are those of a request, and `model` is null for the server's own."""

    name: str
    share: float
    model: str | None
    explore: float
    sink: bool
    fields: dict[str, Any]


class PlacementDescription(TypedDict):
    name: str
    goal: Goal
    variants: list[VariantDescription]


class Placements(TypedDict):
    placements: list[PlacementDescription]


class Prediction(TypedDict):
    item: str
    prediction: float
    source: str


class Predictions(TypedDict):
    kind: PredictionKind
    predictions: list[Prediction]
    version: str | None


class Receipt(TypedDict):
    accepted: int
    duplicates: int


class Erasure(TypedDict):
    erased: int


class CatalogueSize(TypedDict):
    items: int
    hidden: int


class Health(TypedDict):
    """A degraded server still answers. Its `problems` name what is wrong, and its log says why."""

    status: Literal["ok", "degraded"]
    version: str | None
    problems: list[str]


class About(TypedDict):
    name: str
    task: str
    version: str | None
    items: int
    users: int
    attributes: list[str]
    takes_context: bool
    example_users: list[str]
    notice: str | None


class Card(TypedDict):
    item: str
    title: str
    facts: dict[str, list[str]]


class Cards(TypedDict):
    items: list[Card]


class History(TypedDict):
    """The latest likes, oldest first, of `count` in all."""

    items: list[Card]
    count: int


class Context(TypedDict):
    """`context` suits a model that takes one, and `where` is the filter that comes nearest for any other."""

    context: str
    relation: str
    name: str
    where: str | None


class Contexts(TypedDict):
    contexts: list[Context]


class Verdict(TypedDict):
    """How a draft would do. `rank` is its place in a feed `of` so many items, and null if the feed leaves it out."""

    kind: PredictionKind
    prediction: float
    rank: int | None
    of: int
    answer: Answer
    related: list[Recommended]
