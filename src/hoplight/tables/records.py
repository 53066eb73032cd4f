"""What goes into a read, and what comes out."""

import os
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, Union

import polars as pl

if TYPE_CHECKING:
    import pandas as pd
    from scipy.sparse import sparray, spmatrix

File: TypeAlias = Path | zipfile.Path


@dataclass(frozen=True)
class Files:
    """The files that make up one table. `label` is what the report calls them."""

    label: str
    paths: tuple[File, ...]
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Query:
    """SQL over `tables`, which are known to it by these names."""

    label: str
    sql: str
    tables: Mapping[str, "Source"]
    notes: tuple[str, ...] = ()


Source: TypeAlias = Union[
    str, os.PathLike[str], pl.DataFrame, pl.LazyFrame, "pd.DataFrame", "sparray", "spmatrix", Files, Query
]
SchemaSource: TypeAlias = str | os.PathLike[str] | Mapping[str, Any]

TABLES: tuple[str, ...] = (
    "interactions",
    "items",
    "users",
    "graph",
    "links",
    "entities",
    "mentions",
    "impressions",
    "pairs",
)


@dataclass(frozen=True)
class ReadOptions:
    """What a file cannot say about itself."""

    columns: Mapping[str, str] = field(default_factory=dict)
    """`role` or `table.role` -> a column's name, or its position from 1. An empty name leaves the role unused."""
    missing: Sequence[str] = ()
    """Cell values that mean "no value", besides the empty cell. `user=0` holds for one role."""
    encoding: str | None = None
    """By default, the one that the file's publisher states, or else UTF-8."""
    separator: str | None = None
    date_order: Literal["day-first", "month-first"] | None = None
    events: Mapping[str, str] = field(default_factory=dict)
    """A value of the `event` column -> its meaning."""
    sql: str | Mapping[str, str] | None = None
    """The query that gives the interactions, or table -> query."""
    schema: SchemaSource | None = None
    """A schema file, or a model's schema. The other options come before it."""

    def query_for(self, table: str) -> str | None:
        return as_queries(self.sql).get(table)

    def section(self, table: str) -> Mapping[str, Any]:
        """What the schema, once it is loaded, says of a table."""
        return self.schema.get(table, {}) if isinstance(self.schema, Mapping) else {}


def as_queries(sql: str | Mapping[str, str] | None) -> dict[str, str]:
    """Table -> query."""
    return {"interactions": sql} if isinstance(sql, str) else dict(sql or {})


@dataclass(frozen=True)
class TableReport:
    """How one table was read. The notes give each guess, and count each dropped or changed row."""

    table: str
    source: str
    rows_read: int
    rows_kept: int
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class ItemSource:
    """What it takes to merge an items table into a catalogue that exists already."""

    spellings: pl.DataFrame
    """`item`, and the attributes that were read as numbers or dates, as the text that they were."""
    time: int
    """When the table was written, in microseconds since 1970."""
    is_derived: bool
    """Whether it was worked out from the rows of a flat export."""


@dataclass(frozen=True)
class Tables:
    """The clean tables of one data set."""

    interactions: pl.DataFrame
    items: pl.DataFrame | None = None
    users: pl.DataFrame | None = None
    graph: pl.DataFrame | None = None
    links: pl.DataFrame | None = None
    entities: pl.DataFrame | None = None
    mentions: pl.DataFrame | None = None
    impressions: pl.DataFrame | None = None
    pairs: pl.DataFrame | None = None
    report: tuple[TableReport, ...] = ()
    item_source: ItemSource | None = None
    schema: Mapping[str, Any] = field(default_factory=dict)
    """How the tables were read, as plain data. A model keeps it."""
    cancelled: pl.DataFrame | None = None
    """The rows of orders that were cancelled, refunded or failed, which are not among the interactions."""
