"""The sentence templates that reasons are made from: the built-in English ones, and a site's own."""

import os
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from pathlib import Path
from string import Formatter
from typing import Any, Self, TypeAlias

from hoplight.errors import HoplightError, cause_of, unknown_name
from hoplight.tables.meanings import snake_case

Templates: TypeAlias = Mapping[str, Mapping[str, str]]
WordingSource: TypeAlias = str | os.PathLike[str] | Templates

# These tables take any column's name as a key. Each of their templates may use these fields.
_OPEN_TABLES = {"relations": {"item", "relation", "value"}, "nouns": set(), "attributes": {"attribute", "value"}}
_DAY = 24 * 3600
# Each unit, its length, and the gap from which the next unit takes over, in seconds.
_UNITS = (
    ("day", _DAY, 6.5 * _DAY),
    ("week", 7 * _DAY, 60 * _DAY),
    ("month", 30.44 * _DAY, float("inf")),
)


@dataclass(frozen=True)
class Wording:
    """A site's templates, in the tables of `wording.toml`. The built-in ones fill the gaps."""

    custom: Templates

    @classmethod
    def read(cls, source: WordingSource | None = None) -> Self:
        """From a TOML file, or the same tables as dictionaries."""
        if source is None:
            return cls({})
        if isinstance(source, Mapping):
            return cls(_checked(source))
        try:
            return cls(_checked(tomllib.loads(Path(source).read_text(encoding="utf-8-sig"))))
        except (OSError, ValueError) as error:
            raise HoplightError(f"Cannot read the wording {source}: {cause_of(error)}. Give a TOML file.") from None
        except HoplightError as error:
            raise HoplightError(f"{source}: {error}") from None

    def template(self, *places: tuple[str, str]) -> str | None:
        """The template at the first of these (table, key) places that has one.

        Any of the site's comes before any built-in one, so that a short translation leaves no English behind.
        """
        for tables in (self.custom, _built_in()):
            for table, key in places:
                if key in tables.get(table, {}):
                    return tables[table][key]
        return None

    def gap(self, seconds: float) -> str:
        """A time between two events, in round units: `week`, `3 weeks`."""
        unit, length = next((unit, length) for unit, length, limit in _UNITS if seconds < limit)
        count = max(1, round(seconds / length))
        template = self.template(("gaps", unit if count == 1 else f"{unit}s"))
        assert template is not None
        return template.format(count=count)


def without_direction_controls(text: str) -> str:
    """Drops Unicode's overrides, embeddings and isolates, with which one title could reverse the rest of its line."""
    return text if text.isascii() else re.sub("[\u202a-\u202e\u2066-\u2069]", "", text)


@cache
def _built_in() -> Templates:
    return tomllib.loads(files("hoplight.recommender").joinpath("wording.toml").read_text(encoding="utf-8"))


def _checked(tables: Mapping[str, Any]) -> Templates:
    checked: dict[str, dict[str, str]] = {}
    for table, templates in tables.items():
        if table not in _built_in() or not isinstance(templates, Mapping):
            raise unknown_name("table of wording", table, _built_in())
        checked[table] = {}
        for key, template in templates.items():
            _check_template(f"{table}.{key}", template, _allowed_fields(table, key))
            checked[table][snake_case(key)] = template
    return checked


def _allowed_fields(table: str, key: str) -> set[str]:
    if table in _OPEN_TABLES:
        return _OPEN_TABLES[table]
    known = _built_in()["reasons" if table == "shop" else table]
    if key not in known:
        raise unknown_name(f"key in [{table}]", key, known)
    if key == "popular_among":
        return _OPEN_TABLES["attributes"]
    return {field for _, field, _, _ in Formatter().parse(known[key]) if field}


def _check_template(name: str, template: Any, allowed: set[str]) -> None:
    if not isinstance(template, str):
        raise HoplightError(f"The wording for {name} is not text. Put it in quotes.")
    try:
        parts = list(Formatter().parse(template))
    except ValueError:
        raise HoplightError(f"The wording for {name} has a stray brace. Write {{{{ or }}}} to show one.") from None
    for _, field, format_spec, conversion in parts:
        if field is not None and (field not in allowed or format_spec or conversion):
            choices = ", ".join(f"{{{one}}}" for one in sorted(allowed)) or "none"
            raise HoplightError(f"The wording for {name} has a field that it cannot fill: {field!r}. It has {choices}.")
