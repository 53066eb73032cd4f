"""What answers hold, for the OpenAPI description."""

from typing import Any, Literal

from typing_extensions import TypedDict

from hoplight.experiments.tallies import Goal
from hoplight.query import PredictionKind
from hoplight.recommender.result import Answer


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
