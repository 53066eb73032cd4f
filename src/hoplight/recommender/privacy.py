"""Which columns and relations a reason may show to a customer."""

import re
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import polars as pl

from hoplight.data.arrays import Bools
from hoplight.data.catalogue import Catalogue
from hoplight.tables.meanings import snake_case

_BUSINESS_WORD = re.compile(
    "(abc|admin|availability|barcode|bin|buyer|clearance|cogs|commission|confidential|contract|cost|discount|ean|email|"
    "gtin|internal|kpi|markdown|markup|merchandiser|note|overstock|phone|priority|private|procurement|promo|promotion|"
    "purchasing|rebate|reorder|revenue|royalty|sale|secret|sku|sourcing|sponsor|sponsored|status|stock|supply|tax|"
    "turnover|upc|vat|velocity)s?"
)
# These count also where a name runs its words together, as `suppliername` does.
_BUSINESS_STEM = re.compile(
    "supplier|vendor|margin|profit|inventory|warehouse|wholesale|price|leadtime|(unit|net|landed)cost|"
    "instock|stock(level|count|qty|status)"
)
_SAMPLED_ITEMS = 10_000
_FLAG = r"(?i)^(true|false|yes|no|y|n|t|f)$"
_FIGURE = r"^[\p{Sc}\s<>~+-]*\d[\d\s.,:/%+\p{Sc}TZ-]*$"


def private_relations(catalogue: Catalogue, schema: Mapping[str, Any]) -> Bools:
    """For each relation of the graph, whether reasons must leave it out. An item column is a relation too."""
    return np.array([is_private(catalogue, schema, name) for name in catalogue.graph.relations.ids], np.bool_)


def is_private(catalogue: Catalogue, schema: Mapping[str, Any], name: str) -> bool:
    public, private = (_names(schema.get(list_name, ())) for list_name in ("public", "private"))
    if snake_case(name) in private | public:
        return snake_case(name) in private
    return is_business_name(name) or (
        name in catalogue.table.columns and _holds_figures_or_flags(catalogue.table[name])
    )


def is_business_name(name: str) -> bool:
    """Whether a column's name suggests the business's own affairs, such as `supplier` or `unit_cost`."""
    words = snake_case(name).split("_")
    return any(map(_BUSINESS_WORD.fullmatch, words)) or bool(_BUSINESS_STEM.search("".join(words)))


def _names(names: Collection[str]) -> set[str]:
    return {snake_case(name) for name in names}


def _holds_figures_or_flags(column: pl.Series) -> bool:
    """Whether its values are mostly numbers, dates or Booleans."""
    if column.dtype != pl.List(pl.String):
        return column.dtype != pl.String
    values = column.gather_every(max(1, column.count() // _SAMPLED_ITEMS)).explode().drop_nulls()
    return bool(2 * (values.str.contains(_FLAG) | values.str.contains(_FIGURE)).sum() > len(values))
