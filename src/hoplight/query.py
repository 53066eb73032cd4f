"""What a request for recommendations may hold.

Python's keywords, the command line's options, the columns of a queries file and the HTTP body are all made from the
declarations here.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from enum import Enum, auto
from typing import Annotated, Any, Literal, TypeAlias, TypedDict

Id: TypeAlias = str | int
TaskName: TypeAlias = Literal["feed", "click", "next", "basket", "related", "rating"]
PredictionKind: TypeAlias = Literal["rating", "click", "probability", "score"]


class FieldKind(Enum):
    """Each interface gives a kind its own type and limits."""

    ID = auto()
    IDS = auto()
    NUMBERS = auto()
    COUNT = auto()
    TEXT = auto()
    TEXTS = auto()
    FLAG = auto()
    ITEM_TABLE = auto()
    BOOSTS = auto()
    PINS = auto()
    SHARE = auto()
    OFFSET = auto()
    ATTRIBUTES = auto()
    TIME = auto()


@dataclass(frozen=True)
class Field:
    """`opposite` is the command line's word for a flag that is False."""

    kind: FieldKind
    description: str
    default: Any = None
    opposite: str | None = None


class Query(TypedDict, total=False):
    """Who or what one list is for."""

    user: Annotated[Id | None, Field(FieldKind.ID, "A feed for this user. It makes any other query personal.")]
    history: Annotated[
        Iterable[Id] | None, Field(FieldKind.IDS, "Liked items, oldest first. With a user, they follow the user's own.")
    ]
    ratings: Annotated[Iterable[float | None] | None, Field(FieldKind.NUMBERS, "One for each item of the history.")]
    session: Annotated[Iterable[Id] | None, Field(FieldKind.IDS, "The next click after these items.")]
    basket: Annotated[Iterable[Id] | None, Field(FieldKind.IDS, "What is bought with these items.")]
    item: Annotated[Id | None, Field(FieldKind.ID, "Alternatives to this item.")]
    context: Annotated[str | None, Field(FieldKind.ID, "The point of view for the item, such as genre=Comedy.")]
    user_attributes: Annotated[
        Mapping[str, Any] | Iterable[str] | None,
        Field(FieldKind.ATTRIBUTES, "What is known of whoever asks, such as country=France."),
    ]
    exclude: Annotated[Iterable[Id] | None, Field(FieldKind.IDS, "Items to leave out.")]


class RuleOptions(TypedDict, total=False):
    """What shapes a list after it is ranked."""

    boost: Annotated[
        str | Sequence[str | Mapping[str, Any]] | None,
        Field(FieldKind.BOOSTS, "Multiplies the odds of the items that meet a condition, as in margin>0.4:1.5."),
    ]
    pin: Annotated[
        str | Sequence[str | Mapping[str, Any]] | None, Field(FieldKind.PINS, "Puts an item at a rank, as in i7=1.")
    ]
    at_most: Annotated[str | Sequence[str] | None, Field(FieldKind.TEXTS, "Caps such as director=2.")]
    diversity: Annotated[float | None, Field(FieldKind.SHARE, "From 0 to 1: how much score to trade for unlikeness.")]
    offset: Annotated[int | None, Field(FieldKind.OFFSET, "How many items to skip, for a later page.")]


class ListOptions(RuleOptions, total=False):
    """What all the lists of one request share."""

    k: Annotated[int, Field(FieldKind.COUNT, "The length of each list.", default=10)]
    candidates: Annotated[Any, Field(FieldKind.ITEM_TABLE, "The only items to choose from.")]
    where: Annotated[
        str | Sequence[str] | None, Field(FieldKind.TEXTS, "Conditions such as genre=Comedy or year>=1990.")
    ]
    include_seen: Annotated[
        bool | None,
        Field(
            FieldKind.FLAG,
            "Whether a list may hold what was seen. By default it may hold views, and repeats where people repeat.",
            opposite="exclude_seen",
        ),
    ]
    only_seen: Annotated[
        bool, Field(FieldKind.FLAG, "List only what was converted on before: buy again.", default=False)
    ]
    at: Annotated[
        date | str | float | None, Field(FieldKind.TIME, "The time that is now. By default the latest event's.")
    ]
    explain: Annotated[bool, Field(FieldKind.FLAG, "Say why.", default=False)]


class Request(Query, ListOptions, total=False):
    """The keywords of `Recommender.recommend`."""


def _fields_of(declaration: type) -> dict[str, Field]:
    return {name: hint.__metadata__[0] for name, hint in declaration.__annotations__.items()}


QUERY_FIELDS = _fields_of(Query)
RULE_FIELDS = _fields_of(RuleOptions)
OPTION_FIELDS = _fields_of(ListOptions)
SUBJECTS = ("user", "history", "session", "basket", "item", "user_attributes")
"""A query needs one of these."""
