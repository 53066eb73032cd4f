"""Conditions on items' attributes, such as `genre=Comedy|Drama` or `year>=1990`."""

import operator
import re

import numpy as np
import polars as pl

from hoplight.data.arrays import Bools
from hoplight.data.attributes import attribute_names
from hoplight.data.catalogue import Catalogue
from hoplight.data.ragged import Ragged
from hoplight.errors import HoplightError, unknown_name

_CONDITION = re.compile(r"\s*(.+?)\s*(!=|<=|>=|==?|<|>)\s*(.+?)\s*", re.DOTALL)
_BOOLEANS = (("true", "false"), ("yes", "no"))
_MOST_SPELLINGS = 20
_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def meets(catalogue: Catalogue, condition: str) -> Bools:
    """Which items meet the condition. One that lacks the attribute meets only `!=`."""
    parts = _CONDITION.fullmatch(condition)
    if parts is None:
        raise HoplightError(f"Cannot read the condition {condition!r}. Write it like genre=Comedy or year>=1990.")
    name, sign, value = parts.groups()
    column = catalogue.table.get_column(name.lower(), default=None)
    wanted = [part.strip() for part in value.split("|")]
    if column is not None and column.dtype == pl.Float64:
        try:
            numbers = [float(part) for part in ([value] if sign in _ORDERINGS else wanted)]
        except ValueError:
            raise HoplightError(f"In {condition!r}, {name} holds numbers. Compare it with a number.") from None
        if sign in _ORDERINGS:
            return np.asarray(_ORDERINGS[sign](column.to_numpy(), numbers[0]))
        found = np.isin(column.to_numpy(), numbers)
    else:
        values = values_of(catalogue, name)
        if sign in _ORDERINGS:
            raise HoplightError(f"In {condition!r}, {name} does not hold numbers. Use = or != with it.")
        nodes, lowered = catalogue.graph.nodes, [part.lower() for part in wanted]
        _check_boolean(condition, name, nodes["name"].gather(np.unique(values.values)), lowered)
        is_wanted = nodes.select(pl.col("name").str.to_lowercase().is_in(lowered) | pl.col("id").is_in(wanted))
        found = values.filter(is_wanted.to_series().to_numpy()[values.values]).lengths > 0
    return ~found if sign == "!=" else found


def _check_boolean(condition: str, name: str, values: pl.Series, wanted: list[str]) -> None:
    """Any other word would match nothing, and empty every list in silence."""
    held = set(values.head(_MOST_SPELLINGS).str.to_lowercase())
    for words in _BOOLEANS:
        if held and held.issubset(words) and not set(wanted).issubset(words):
            raise HoplightError(f"In {condition!r}, {name} is {' or '.join(words)}. Compare it with one of those.")


def values_of(catalogue: Catalogue, name: str) -> Ragged:
    """The nodes that an attribute or a relation gives each item."""
    graph = catalogue.graph
    relation = int(graph.relations.look_up([name, name.lower()]).max())
    if relation < 0 and name.lower() not in attribute_names(catalogue.table):
        raise unknown_name("attribute or relation", name, graph.relations.ids)
    edges = graph.edges.filter(graph.edges.relations == 2 * relation)
    return Ragged(edges.offsets[: len(catalogue) + 1], edges.tails[: edges.offsets[len(catalogue)]])
