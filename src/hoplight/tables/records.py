"""What goes into a read, and what comes out."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, Union

import polars as pl

if TYPE_CHECKING:
    import pandas as pd

Source: TypeAlias = Union[str, os.PathLike[str], pl.DataFrame, pl.LazyFrame, "pd.DataFrame"]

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
    """`role` or `table.role` -> the user's column. An empty name leaves the role unused."""
    missing: Sequence[str] = ()
    """Cell values that mean "no value", besides the empty cell."""
    encoding: str = "utf-8"
    separator: str | None = None
    date_order: Literal["day-first", "month-first"] | None = None
    events: Mapping[str, str] = field(default_factory=dict)
    """A value of the `event` column -> its meaning."""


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
    """`item`, and the attributes that were read as numbers, as the text that they were."""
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
