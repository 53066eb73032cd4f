"""The places of a site and their variants, as `site.toml` describes them."""

import math
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Annotated, Any, TypeAlias

from pydantic import Field, StrictBool, StrictFloat, StrictInt, ValidationError

from hoplight.data.vocabulary import digest
from hoplight.errors import HoplightError, unknown_name
from hoplight.experiments.assignment import Assignment
from hoplight.experiments.tallies import Design, Goal
from hoplight.query import OPTION_FIELDS, QUERY_FIELDS
from hoplight.server.inputs import Body, body_with
from hoplight.server.problems import FieldError

Key: TypeAlias = tuple[str | int, ...]
"""The way to a value in the file."""

_REQUEST_FIELDS = [name for name in QUERY_FIELDS | OPTION_FIELDS if name != "user"]
_ADDED_UP = ("where", "exclude", "boost", "at_most")
_SHARES_TOLERANCE = 0.011
_MOST_LINES_SEARCHED = 2000
_Name = Annotated[str, Field(pattern=r"^[\w.-]{1,64}$")]


class _Choices(body_with(*_REQUEST_FIELDS)):  # type: ignore[misc]
    model: Annotated[str, Field(pattern=r"^[^\x00]+$")] | None = None
    explore: Annotated[StrictFloat, Field(ge=0, le=1)] = 0.0
    sink: StrictBool = True


class _VariantTable(_Choices):
    name: _Name
    share: Annotated[StrictFloat, Field(ge=0, le=1)]


class _PlacementTable(_Choices):
    goal: Goal = "clicks"
    window_hours: Annotated[StrictFloat, Field(ge=0, le=24 * 365)] = 24.0
    variants: Annotated[list[_VariantTable], Field(max_length=20)] = Field(default_factory=list)


class _File(Body):
    keep_days: Annotated[StrictInt, Field(ge=1, le=3650)] = 30
    placements: Annotated[dict[_Name, _PlacementTable], Field(min_length=1, max_length=200)]


class SettingError(HoplightError):
    def __init__(self, key: Key, message: str) -> None:
        super().__init__(message)
        self.key = key


@dataclass(frozen=True)
class Variant:
    """`fields` are a request's, with the placement's own. `model` is a folder as the file gives it."""

    name: str
    share: float
    model: str | None
    explore: float
    sink: bool
    fields: dict[str, Any]

    def completed(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """With the fields that a request has `given`. A shorter list than the placement's drops the pins beyond it."""
        fields = combined(self.fields, given)
        if "k" in given and "pin" in fields and "pin" not in given:
            fields["pin"] = [pin for pin in fields["pin"] if pin["rank"] <= fields["k"] + fields.get("offset", 0)]
        return fields


@dataclass(frozen=True)
class Placement:
    """`window` is in seconds. `tables` has what the file says for each variant, and last for the placement."""

    design: Design
    variants: dict[str, Variant]
    window: float
    tables: list[tuple[Key, dict[str, Any]]]

    def variant(self, name: str) -> Variant:
        if name not in self.variants:
            raise FieldError("variant", str(unknown_name("variant", name, self.variants)))
        return self.variants[name]

    @cached_property
    def assignment(self) -> Assignment:
        return Assignment(self.design.placement, self.design.shares)


@dataclass(frozen=True)
class Site:
    placements: dict[str, Placement]
    keep_days: int


def combined(general: Mapping[str, Any], special: Mapping[str, Any]) -> dict[str, Any]:
    """Filters, boosts and caps add up. Of any other field, the `special` value counts."""
    fields = {**general, **special}
    for name in _ADDED_UP:
        if name in general and name in special:
            fields[name] = [*general[name], *special[name]]
    if "candidates" in general and "candidates" in special:
        fields["candidates"] = sorted(set(general["candidates"]).intersection(special["candidates"]))
    return fields


def parse_site(text: str) -> Site:
    try:
        tables = tomllib.loads(text)
        file = _File.model_validate(tables)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise SettingError((), str(error)) from None
    except ValidationError as error:
        raise _first_of(error) from None
    return Site({name: _placement(name, table) for name, table in file.placements.items()}, file.keep_days)


def _first_of(errors: ValidationError) -> SettingError:
    # A misspelt setting is also a missing one, and the spelling is the better clue.
    error = min(errors.errors(), key=lambda one: one["type"] != "extra_forbidden")
    key = tuple(part for part in error["loc"] if part != "[key]")
    table = {1: _File, 3: _PlacementTable, 5: _VariantTable if "variants" in key else None}.get(len(key))
    if error["type"] == "extra_forbidden" and table is not None:
        return SettingError(key, str(unknown_name("setting", str(key[-1]), table.model_fields)))
    if error["type"] == "string_pattern_mismatch" and key[-1] != "model":
        return SettingError(key, "A name has up to 64 letters, digits, dots, dashes and underscores.")
    return SettingError(key, f"{error['msg'].removeprefix('Value error, ')}.")


def _placement(name: str, table: _PlacementTable) -> Placement:
    key: Key = ("placements", name)
    shared = _given(table)
    variants: dict[str, Variant] = {}
    for place, one in enumerate(table.variants or [_VariantTable(name="default", share=1.0)]):
        if one.name in variants:
            raise SettingError((*key, "variants", place, "name"), "Another variant has this name. Give each its own.")
        choices = combined(shared, _given(one))
        fields = {field: value for field, value in choices.items() if field in _REQUEST_FIELDS}
        explore, sink = choices.get("explore", table.explore), choices.get("sink", table.sink)
        variants[one.name] = Variant(one.name, one.share, choices.get("model"), explore, sink, fields)
    total = math.fsum(variant.share for variant in variants.values())
    if abs(total - 1) > _SHARES_TOLERANCE:
        last = (*key, "variants", len(variants) - 1, "share")
        raise SettingError(last, f"The shares of the variants sum to {total:g}. Make them sum to 1.")
    shares = {variant.name: variant.share / total for variant in variants.values()}
    definitions = sorted(repr((one.name, one.share, _given(one))) for one in table.variants)
    design = Design(digest(repr((name, definitions)))[:12], name, shares, table.goal)
    tables = [((*key, "variants", place), _given(one)) for place, one in enumerate(table.variants)]
    return Placement(design, variants, table.window_hours * 3600, [*tables, (key, shared)])


def _given(table: _Choices) -> dict[str, Any]:
    return {name: getattr(table, name) for name in sorted(table.model_fields_set) if name in _Choices.model_fields}


def located(error: SettingError, file: Path, text: str) -> HoplightError:
    """The error, with its line."""
    if not error.key:
        found = re.fullmatch(r"(.*) \(at line (\d+), column \d+\)", str(error))
        cause, line = found.groups() if found else (str(error), max(1, len(text.splitlines())))
        return HoplightError(f"{file}, line {line}: {cause}. Write it as TOML.")
    name = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in error.key).removeprefix(".")
    return HoplightError(f"{file}, line {_line_of(error.key, text)}: {name}: {error}")


def _line_of(key: Key, text: str) -> int:
    """Where the statement starts that gives the file the most of `key`. The TOML parser keeps no lines."""
    best_line = start = 1
    best_depth = 0
    for end, tables in _beginnings(text):
        if (depth := _depth_in(tables, key)) > best_depth:
            best_line = start
            best_depth = depth
        if depth == len(key):
            break
        start = end + 1
    return best_line


def _beginnings(text: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each number of lines that can be parsed alone, and what those hold."""
    lines = (f"{line}\n" for line in text.split("\n")[:_MOST_LINES_SEARCHED])
    for count, beginning in enumerate(accumulate(lines), 1):
        try:
            yield count, tomllib.loads(beginning)
        except tomllib.TOMLDecodeError:
            continue


def _depth_in(tables: Any, key: Sequence[str | int]) -> int:
    for depth, part in enumerate(key):
        try:
            tables = tables[part]
        except (LookupError, TypeError):
            return depth
    return len(key)
