"""Everything that is known about the items, apart from what people did with them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import polars as pl

from hoplight.data.arrays import Bools
from hoplight.data.graph import KnowledgeGraph
from hoplight.data.vocabulary import Vocabulary
from hoplight.tables import Tables


@dataclass(frozen=True)
class Catalogue:
    """Row `i` of `table` is item `i`. It has `item`, `title`, and the user's text and attribute columns."""

    table: pl.DataFrame
    graph: KnowledgeGraph

    @classmethod
    def build(cls, tables: Tables) -> Self:
        # Links often come from a map far larger than the shop, so they add items only where nothing else lists them.
        listing = tables.links if tables.items is None else tables.items
        columns = [t["item"] for t in (tables.interactions, tables.impressions, tables.pairs, listing) if t is not None]
        if tables.pairs is not None:
            columns.append(tables.pairs["related"])
        table = Vocabulary.of(*columns).ids.to_frame("item")
        if tables.items is not None:
            table = table.join(tables.items, on="item", how="left", maintain_order="left")
        if "title" not in table.columns:
            table = table.with_columns(title=pl.lit(None, pl.String))
        return cls(table, KnowledgeGraph.build(table, tables))

    def __len__(self) -> int:
        return len(self.table)

    @cached_property
    def items(self) -> Vocabulary:
        return Vocabulary(self.table["item"])

    @cached_property
    def names(self) -> pl.Series:
        """What to call each item: its title, its entity's name or its id."""
        return self.graph.nodes["name"].head(len(self))

    @property
    def in_graph(self) -> Bools:
        """Which items have an edge."""
        return self.graph.edges.neighbours.lengths[: len(self)] > 0

    @property
    def texts(self) -> pl.Series:
        """Each item's title and text together; empty where it has neither."""
        columns = [name for name in ("title", "text") if name in self.table.columns]
        return self.table.select(pl.concat_str(columns, separator=" ", ignore_nulls=True)).to_series()
