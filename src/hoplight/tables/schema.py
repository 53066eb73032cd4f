"""The schema: every choice that a read made, as plain data that a file or a model holds."""

import os
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

import tomli_w
from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, create_model

from hoplight.errors import HoplightError, cause_of, unknown_name
from hoplight.tables.meanings import chosen_meanings
from hoplight.tables.raw import RawTable
from hoplight.tables.records import TABLES, File, ReadOptions, SchemaSource, as_queries
from hoplight.tables.roles import ROLES

SCHEMA_FILE = "hoplight.toml"
_MOST_BYTES = 10_000_000
_PREFACE = """\
# How Hoplight reads this data. What is left out here is guessed, and options come before this file.
# columns: role = "column". An empty name leaves the role unused.
# missing: the cells that stand for no value in a role's column.
# attributes of the interactions: about the "item", the "user" or "both", or "ignored".
# attributes of items and users: "number", "date", "values", "comma-separated", "semicolon-separated", "vector" or
# "ignored".

"""
Text = Annotated[str, BeforeValidator(lambda value: str(value) if type(value) is int else value)]
AttributeType = Literal["number", "date", "values", "comma-separated", "semicolon-separated", "vector", "ignored"]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, defer_build=True)


class _Table(_Section):
    has_header: bool | None = None
    decimal_mark: Literal[".", ","] | None = None
    columns: dict[str, Text] = {}
    missing: dict[str, list[Text]] = {}
    attributes: dict[str, AttributeType] = {}


class _Log(_Table):
    attributes: dict[str, Literal["item", "user", "both", "ignored"]] = {}  # type: ignore[assignment]


class _Options(_Section):
    encoding: str | None = None
    separator: str | None = None
    date_order: Literal["day-first", "month-first"] | None = None
    missing: list[Text] = []
    public: list[str] = []
    private: list[str] = []
    sql: str | dict[str, str] | None = None
    events: dict[str, str] = {}


_SECTIONS: dict[str, Any] = {table: ((_Log if table == "interactions" else _Table) | None, None) for table in TABLES}
_Schema = create_model("Schema", __base__=_Options, **_SECTIONS)


class _Checked(dict[str, Any]):
    """A schema that has been validated, and whose options are in force."""


def with_schema(options: ReadOptions, source: SchemaSource | File | None = None) -> ReadOptions:
    """The options, with the schema loaded and its own options under them."""
    source = options.schema if source is None else source
    if isinstance(options.sql, Mapping):
        _check_names("table", options.sql, TABLES)
    if source is None or isinstance(source, _Checked):
        return options
    schema = _load(source)
    queries = as_queries(schema.get("sql")) | as_queries(options.sql)
    return replace(
        options,
        encoding=options.encoding or schema.get("encoding"),
        separator=options.separator or schema.get("separator"),
        date_order=options.date_order or schema.get("date_order"),
        missing=(*options.missing, *schema.get("missing", ())),
        events={**schema.get("events", {}), **options.events},
        sql=queries,
        schema=schema,
    )


def schema_of(options: ReadOptions, raws: Iterable[RawTable]) -> dict[str, Any]:
    """The given schema and options, with all that reading these tables has settled."""
    schema = dict(options.schema) if isinstance(options.schema, Mapping) else {}
    schema |= {
        "encoding": options.encoding,
        "separator": options.separator,
        "date_order": options.date_order,
        "missing": [value for value in dict.fromkeys(options.missing) if role_marker(value) is None],
        "sql": {table: sql for table, sql in as_queries(options.sql).items() if sql},
        "events": {name: meaning.word for name, meaning in chosen_meanings(options.events).items()},
    }
    for raw in raws:
        learned = dict(raw.learned)
        schema["date_order"] = learned.pop("date_order", schema["date_order"])
        schema["events"] |= learned.pop("events", {})
        schema[raw.table] = dict(raw.declared) | learned
    return {key: value for key, value in schema.items() if value}


def for_new_items(schema: Mapping[str, Any]) -> ReadOptions:
    """How a model reads items that come by Python or HTTP: under the roles' own names, and split as the first were.

    Numbers and dates are not declared, so that a word in their place is refused and not dropped.
    """
    declared = schema.get("items", {}).get("attributes", {})
    attributes = {name: kind for name, kind in declared.items() if kind not in ("number", "date")}
    return with_schema(ReadOptions(date_order=schema.get("date_order")), {"items": {"attributes": attributes}})


def guest_ids(schema: Mapping[str, Any]) -> list[str]:
    """The user ids that stand for nobody in the log."""
    return list(schema.get("interactions", {}).get("missing", {}).get("user", ()))


def role_marker(marker: str) -> tuple[str, str] | None:
    """The role and the value of a missing marker such as `user=0`."""
    role, equals, value = marker.partition("=")
    return (role, value) if equals and role in ROLES["interactions"] else None


def write_schema(schema: Mapping[str, Any], path: str | os.PathLike[str]) -> None:
    try:
        Path(path).write_text(_PREFACE + tomli_w.dumps(schema, multiline_strings=True), "utf-8")
    except OSError as error:
        raise HoplightError(f"Cannot write {path}: {cause_of(error)}. Choose another place.") from None


def _load(source: SchemaSource | File) -> _Checked:
    label = "The schema" if isinstance(source, Mapping) else f"The schema {source}"
    try:
        given = dict(source) if isinstance(source, Mapping) else _parse(source)
        schema = _Checked(_Schema.model_validate(given).model_dump(exclude_defaults=True))
        _check_names("table", as_queries(schema.get("sql")), TABLES)
        chosen_meanings(schema.get("events", {}))
        for table in schema.keys() & {*TABLES}:
            _check_names("role", [*schema[table].get("columns", ()), *schema[table].get("missing", ())], ROLES[table])
    except ValidationError as error:
        fault = error.errors()[0]
        problem = "is not a key of a schema" if fault["type"] == "extra_forbidden" else f"is wrong ({fault['msg']})"
        key = ".".join(map(str, fault["loc"]))
        raise HoplightError(
            f"{label}: {key} {problem}. `hoplight inspect --write-schema` writes a valid one."
        ) from None
    except (OSError, ValueError, RecursionError) as error:
        raise HoplightError(f"{label} cannot be read: {cause_of(error)}. Give a TOML file in UTF-8.") from None
    except HoplightError as error:
        raise HoplightError(f"{label}: {error}") from None
    return schema


def _parse(source: str | os.PathLike[str] | File) -> dict[str, Any]:
    with (Path(source) if isinstance(source, str | os.PathLike) else source).open("rb") as file:
        data = file.read(_MOST_BYTES + 1)
    if len(data) > _MOST_BYTES:
        raise ValueError(f"it is over {_MOST_BYTES:,} bytes")
    return tomllib.loads(data.decode("utf-8-sig"))


def _check_names(kind: str, names: Iterable[str], known: Iterable[str]) -> None:
    for name in names:
        if name not in known:
            raise unknown_name(kind, name, known)
