"""Conditions on items' attributes, such as `genre=Comedy|Drama`, `year>=1990` or `published>=2024-02-28`."""

import operator
import re
from datetime import datetime

import numpy as np
import polars as pl

from hoplight.data.arrays import Bools
from hoplight.data.attributes import attribute_names
from hoplight.data.catalogue import Catalogue
from hoplight.data.ragged import Ragged
from hoplight.errors import HoplightError, unknown_name
from hoplight.tables.times import moments_of

_SIGN = re.compile(r"(!=|<=|>=|==?|<|>)")
_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_TRUE = {"true", "yes", "1"}
_FALSE = {"false", "no", "0"}
_MOST_SPELLINGS = 20


def meets(catalogue: Catalogue, condition: str) -> Bools:
    """Which items meet the condition. One that lacks the attribute meets only `!=`."""
    parts = [part.strip() for part in _SIGN.split(condition, maxsplit=1)]
    if len(parts) < 3 or not all(parts):
        raise HoplightError(f"Cannot read the condition {condition!r}. Write it like genre=Comedy or year>=1990.")
    name, sign, value = parts
    column = catalogue.table[name.lower()] if name.lower() in attribute_names(catalogue.table) else None
    wanted = [value] if sign in _ORDERINGS else [part.strip() for part in value.split("|")]
    if column is not None and column.dtype == pl.Float64:
        found = _among_numbers(condition, column, sign, wanted)
    elif column is not None and column.dtype == pl.Datetime:
        found = _among_dates(condition, column, sign, wanted)
    else:
        values, nodes = values_of(catalogue, name)
        if sign in _ORDERINGS:
            raise HoplightError(f"In {condition!r}, {name} does not hold numbers. Use = or != with it.")
        spellings = _spellings(
            condition, name, nodes["name"].gather(np.flatnonzero(np.bincount(values.values))), wanted
        )
        is_wanted = nodes.select(pl.col("name").str.to_lowercase().is_in(spellings) | pl.col("id").is_in(wanted))
        found = values.filter(is_wanted.to_series().to_numpy()[values.values]).lengths > 0
    return ~found if sign == "!=" else found


def _among_numbers(condition: str, column: pl.Series, sign: str, wanted: list[str]) -> Bools:
    if column.drop_nulls().is_in([0.0, 1.0]).all():
        wanted = ["1" if part.lower() in _TRUE else "0" if part.lower() in _FALSE else part for part in wanted]
    numbers = pl.Series(wanted).cast(pl.Float64, strict=False).fill_nan(None)
    if numbers.null_count():
        raise HoplightError(f"In {condition!r}, {column.name} holds numbers. Compare it with a number.")
    if sign in _ORDERINGS:
        return np.asarray(_ORDERINGS[sign](column.to_numpy(), numbers[0]))
    return np.isin(column.to_numpy(), numbers.to_numpy())


def _among_dates(condition: str, column: pl.Series, sign: str, wanted: list[str]) -> Bools:
    found = np.zeros(len(column), np.bool_)
    for part in wanted:
        start, unit = _period(part)
        if start is None:
            raise HoplightError(f"In {condition!r}, {column.name} holds dates. Compare it with one like 2024-02-28.")
        compare = _ORDERINGS.get(sign, operator.eq)
        found |= compare(column.dt.truncate(unit), start).fill_null(False).to_numpy()
    return found


def _period(text: str) -> tuple[datetime | None, str]:
    """The start and the length of what a text names: `<=2024` takes in all of that year, and `=2024-02-28` that day."""
    if re.fullmatch(r"\d{4}", text):
        return moments_of([f"{text}-01-01"])[0], "1y"
    if re.fullmatch(r"\d{4}-\d\d", text):
        return moments_of([f"{text}-01"])[0], "1mo"
    moment = None if re.fullmatch(r"-?\d{1,7}(\.\d*)?", text) else moments_of([text])[0]
    return moment, "1us" if re.search(r":|\d{9}|T\d", text) else "1d"


def _spellings(condition: str, name: str, values: pl.Series, wanted: list[str]) -> list[str]:
    """In lower case. For a column of Booleans, any word but one of theirs would empty every list in silence."""
    lowered = [part.lower() for part in wanted]
    held = set(values.head(_MOST_SPELLINGS).str.to_lowercase())
    words = next((words for words in (("true", "false"), ("yes", "no")) if held and held.issubset(words)), None)
    if words is None:
        return lowered
    if not set(lowered) <= _TRUE | _FALSE:
        raise HoplightError(f"In {condition!r}, {name} is {' or '.join(words)}. Compare it with one of those.")
    return [words[0] if part in _TRUE else words[1] for part in lowered]


def values_of(catalogue: Catalogue, name: str) -> tuple[Ragged, pl.DataFrame]:
    """The values that an attribute or a relation gives each item, as rows of a frame with their `id` and `name`."""
    column = name.lower()
    is_of_words = catalogue.table.schema.get(column) == pl.List(pl.String)
    if is_of_words and catalogue.given_relations.isdisjoint({name, column}):
        values = catalogue.values(column)
        return values.of_items, pl.DataFrame({"id": f"{column}=" + values.names.ids, "name": values.names.ids})
    graph = catalogue.graph
    relation = int(graph.relations.look_up([name, column]).max())
    if relation < 0 and column not in attribute_names(catalogue.table):
        raise unknown_name("attribute or relation", name, graph.relations.ids)
    edges = graph.edges
    offsets = edges.offsets[: len(catalogue) + 1]
    return Ragged(offsets, edges.tails).filter(edges.relations[: offsets[-1]] == 2 * relation), graph.nodes
