"""What requests may hold."""

import time
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictBool,
    StrictFloat,
    StrictInt,
    create_model,
    field_validator,
    model_validator,
    with_config,
)
from pydantic_core import PydanticCustomError
from typing_extensions import TypedDict

from hoplight.query import OPTION_FIELDS, QUERY_FIELDS, SUBJECTS, FieldKind, PredictionKind
from hoplight.recommender.rules import MOST_BOOSTS
from hoplight.server.problems import FieldError
from hoplight.store import Change, Event
from hoplight.tables import as_id
from hoplight.tables.limits import MAX_ID_BYTES
from hoplight.tables.meanings import MEANING_WORDS, meaning_of, snake_case
from hoplight.tables.times import moments_of

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_CLOCK_SKEW = timedelta(days=1)


def _fault(field: str, message: str) -> PydanticCustomError:
    """For a check of several fields, whose error would otherwise name none."""
    return PydanticCustomError("field", "{message}", {"field": field, "message": message})


def _id(value: Any) -> str:
    if type(value) not in (str, int):
        raise ValueError("an id is text or a whole number")
    text = as_id(value)
    if not 0 < len(text.encode()) <= MAX_ID_BYTES:
        raise ValueError(f"an id has 1 to {MAX_ID_BYTES:,} bytes")
    return text


def _parsed_time(value: Any) -> Any:
    """`Events` has parsed all the times that it could."""
    if value is not None and not isinstance(value, datetime):
        raise ValueError("give a time such as 2024-05-24T13:45:00Z, or seconds since 1970")
    return value


def _attribute(name: str) -> str:
    # Polars reads a column name that starts with ^ or * as a pattern.
    if name.strip().lower() in ("", "item", "title", "text") or name.strip().startswith(("^", "*")):
        raise ValueError("an attribute cannot have this name")
    return name


Attribute = Annotated[str, Field(min_length=1, max_length=200), AfterValidator(_attribute)]
Id = Annotated[str, BeforeValidator(_id, json_schema_input_type=Annotated[str, Field(min_length=1)] | int)]
Ids = Annotated[list[Id], Field(max_length=10_000)]
Text = Annotated[str, Field(max_length=100_000)]
Name = Annotated[str, Field(max_length=64)]
Condition = Annotated[str, Field(max_length=500)]
Conditions = Annotated[
    list[Condition],
    Field(max_length=20),
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value, Condition | list[Condition]),
]
Number = Annotated[StrictFloat, Field(ge=-1e12, le=1e12)]
Value = Text | StrictBool | StrictInt | Number
UserAttributes = Annotated[dict[Attribute, Condition | StrictBool | StrictInt | Number | None], Field(max_length=20)]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)


@with_config(extra="forbid", allow_inf_nan=False)
class Boost(TypedDict):
    where: Condition
    factor: Annotated[StrictFloat, Field(gt=0, le=1e12)]


@with_config(extra="forbid")
class Pin(TypedDict):
    item: Id
    rank: Annotated[StrictInt, Field(ge=1)]


_TYPES: dict[FieldKind, Any] = {
    FieldKind.BOOSTS: Annotated[list[Boost], Field(max_length=MOST_BOOSTS)] | None,
    FieldKind.PINS: Annotated[list[Pin], Field(max_length=1000)] | None,
    FieldKind.SHARE: Annotated[StrictFloat, Field(ge=0, le=1)] | None,
    FieldKind.OFFSET: Annotated[StrictInt, Field(ge=0, le=10_000)] | None,
    FieldKind.ID: Id | None,
    FieldKind.IDS: Ids | None,
    FieldKind.NUMBERS: list[Number | None] | None,
    FieldKind.COUNT: Annotated[StrictInt, Field(ge=1, le=1000)],
    FieldKind.TEXT: Condition | None,
    FieldKind.TEXTS: Conditions | None,
    FieldKind.FLAG: StrictBool | None,
    FieldKind.ATTRIBUTES: UserAttributes | None,
    FieldKind.TIME: Condition | Number | None,
    FieldKind.ITEM_TABLE: Annotated[list[Id], Field(max_length=100_000)] | None,
}


def body_with(*names: str) -> Any:
    """A base class with these fields of a request."""
    declared = QUERY_FIELDS | OPTION_FIELDS
    fields: dict[str, Any] = {
        name: (_TYPES[declared[name].kind], Field(declared[name].default, description=declared[name].description))
        for name in names
    }
    return create_model("Fields", __base__=Body, **fields)


_ASKER_FIELDS = ("user", "history", "ratings")


class Asker(body_with(*_ASKER_FIELDS)):  # type: ignore[misc]
    @model_validator(mode="after")
    def _one_rating_each(self) -> Self:
        if self.ratings and len(self.ratings) != len(self.history or ()):
            raise _fault("ratings", "give one for each item of `history`")
        return self


class Query(Asker, body_with(*QUERY_FIELDS, *OPTION_FIELDS)):  # type: ignore[misc]
    """`item` asks for alternatives, else `basket` for complements, else a session for the next click.

    Otherwise it asks for a feed. `user`, `history` and `user_attributes` make any of them personal.
    """

    model_config = ConfigDict(json_schema_extra={"examples": [{"user": "42", "k": 5, "explain": True}]})

    session_id: Id | None = None
    """A session whose clicks came as events. Those in `session` follow them."""
    placement: Name | None = None
    """One of `site.toml`, whose fields this request's then add to. The list is logged."""
    variant: Name | None = None
    """Shows what this variant of the placement would list, without logging it."""

    @model_validator(mode="after")
    def _asks_one_thing(self) -> Self:
        if self.variant is not None and self.placement is None:
            raise _fault("variant", "give the `placement` that it belongs to")
        if all(getattr(self, name) is None for name in (*SUBJECTS, "session_id", "placement")):
            raise ValueError("give a `user`, `history`, `session`, `session_id`, `basket`, `item` or `user_attributes`")
        if self.only_seen and self.include_seen is False:
            raise _fault("only_seen", "cannot go with `include_seen: false`")
        return self


class Pair(Asker):
    item: Id

    @model_validator(mode="after")
    def _has_someone(self) -> Self:
        if self.user is None and self.history is None:
            raise ValueError("give a `user` or a `history`")
        return self


class Pairs(Body):
    pairs: Annotated[list[Pair], Field(min_length=1, max_length=1000)]
    kind: PredictionKind | None = None
    """By default a rating from a model of ratings, and else the best of click, probability and score that it has."""


class NewEvent(Body):
    """A row of `interactions`."""

    id: Id | None = None
    """An event with an id that the store has seen is passed over, so that retries are safe."""
    user: Id | None = None
    session: Id | None = None
    item: Id
    time: Annotated[datetime | None, BeforeValidator(_parsed_time, datetime | float | None)] = None
    """As a file may spell it, such as ISO 8601 (UTC if it has no zone) or seconds since 1970. By default, now."""
    event: Annotated[str, Field(min_length=1, max_length=100)] | None = None
    """A value of the log's `event` column, a usual word such as `refund`, or a meaning. By default a conversion."""
    user_attributes: UserAttributes | None = None
    rating: Number | None = None
    label: bool | None = None
    """False for a refusal."""
    weight: Number | None = None
    price: Annotated[Number, Field(ge=0)] | None = None
    """Of one unit, for a placement's revenue. By default the catalogue's `price`."""
    request_id: Name | None = None
    """Of the list that led to it."""

    @model_validator(mode="after")
    def _is_usable(self) -> Self:
        if self.user is None and self.session is None:
            raise ValueError("give a `user` or a `session`")
        if self.time is not None:
            self.time = self.time if self.time.tzinfo else self.time.replace(tzinfo=UTC)
            # An event from the future would stay the latest of every history.
            if not _EPOCH <= self.time <= datetime.now(UTC) + _CLOCK_SKEW:
                raise _fault("time", "must lie between 1970 and now")
        return self

    def stored(self, now: int, meanings: Mapping[str, int], place: int) -> Event:
        """`now` is in microseconds, and `meanings` are the model's."""
        name = None if self.event is None else snake_case(self.event)
        meaning = None if name is None else meanings.get(name, meaning_of(name, {}))
        if name is not None and meaning is None:
            known = ", ".join(dict.fromkeys([*meanings, *MEANING_WORDS]))
            raise FieldError(f"events[{place}].event", f"cannot tell what it means. Send one of: {known}")
        attributes = {
            key.strip().lower(): str(one) for key, one in (self.user_attributes or {}).items() if one is not None
        }
        when = now if self.time is None else (self.time - _EPOCH) // timedelta(microseconds=1)
        return Event(
            self.item,
            when,
            self.user,
            self.session,
            self.rating,
            self.label,
            self.weight,
            self.id,
            self.time is not None,
            name,
            None if meaning is None else int(meaning),
            attributes or None,
            self.request_id,
            self.price,
        )


class Events(Body):
    events: Annotated[list[NewEvent], Field(min_length=1, max_length=10_000)]

    @field_validator("events", mode="before")
    @classmethod
    def _with_parsed_times(cls, events: Any) -> Any:
        """By the parser that reads files, which works on a whole column at once."""
        if not isinstance(events, list):
            return events
        given = {n: one["time"] for n, one in enumerate(events) if isinstance(one, dict) and "time" in one}
        given = {place: value for place, value in given.items() if type(value) in (str, int, float)}
        parsed = dict(zip(given, moments_of(list(given.values())), strict=True)) if given else {}
        return [one | {"time": parsed[place]} if parsed.get(place) else one for place, one in enumerate(events)]

    def stored(self, meanings: Mapping[str, int]) -> list[Event]:
        now = time.time_ns() // 1000
        # A microsecond apart, so that they keep their order.
        first = now + 1 - len(self.events)
        return [event.stored(first + place, meanings, place) for place, event in enumerate(self.events)]


class Draft(Body):
    """What an item is. Any other field is an attribute, with a value or a list of them."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[Attribute, Value | list[Value] | None]

    title: Text | None = None
    text: Text | None = None


class NewItem(Draft):
    item: Id


class Triple(Body):
    head: Id
    relation: Id
    tail: Id


class Link(Body):
    item: Id
    entity: Id


class Entity(Body):
    entity: Id
    name: Text


class Mention(Link):
    start: Annotated[StrictInt, Field(ge=0, le=100_000)]
    end: Annotated[StrictInt, Field(ge=0, le=100_000)]


class ItemChanges(Body):
    items: list[NewItem] = []
    """New items, or new values for known ones."""
    graph: list[Triple] = []
    links: list[Link] = []
    entities: list[Entity] = []
    mentions: list[Mention] = []
    hide: list[Id] = []
    """Items to keep out of every list."""
    show: list[Id] = []
    """Hidden items to let back in."""

    def stored(self) -> Change:
        tables = self.model_dump(exclude={"hide", "show"}, exclude_none=True)
        if not (self.hide or self.show or any(tables.values())):
            raise FieldError("body", "give `items` to add, or ids to `hide` or `show`")
        return {"tables": {name: rows for name, rows in tables.items() if rows}, "hide": self.hide, "show": self.show}


class Preview(Asker):
    draft: Draft
    """An item that is scored and then thrown away."""
