"""Everything that is known about the items, apart from what people did with them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from hoplight.data.arrays import Bools, Ints
from hoplight.data.attributes import vector_names
from hoplight.data.graph import KnowledgeGraph
from hoplight.data.vocabulary import Vocabulary
from hoplight.errors import HoplightError
from hoplight.tables import Tables

GRAPH_TABLES = ("graph", "links", "entities", "mentions")
_MANY_ITEMS = 250_000


@dataclass(frozen=True)
class Catalogue:
    """Row `i` of `table` is item `i`. It has `item`, `title`, and the user's text and attribute columns.

    `sources` holds those of `GRAPH_TABLES` that were given. The first `founders` items were there from the start.
    `times` has the rows of `table`, and says for each value when it was written, in microseconds since 1970.
    """

    table: pl.DataFrame
    sources: Mapping[str, pl.DataFrame]
    founders: int
    graph: KnowledgeGraph
    times: pl.DataFrame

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
        sources = {name: getattr(tables, name) for name in GRAPH_TABLES if getattr(tables, name) is not None}
        written_at = 0 if tables.item_source is None else tables.item_source.time
        return cls(
            table, sources, len(table), KnowledgeGraph.build(table, sources, len(table)), times_of(table, written_at)
        )

    def extended(self, items: pl.DataFrame, times: pl.DataFrame, sources: Mapping[str, pl.DataFrame]) -> Self:
        """With new items after the old, which keep their numbers. A value given for an old item replaces its own.

        `items` must have the catalogue's types, as `in_own_types` gives them.
        """
        items = items.select(column for column in items if column.count() or column.name == "item")
        is_new = self.items.encode(items["item"]) < 0
        table = _updated(self.table, items, is_new)
        times = _updated(self.times, times, is_new)
        merged = dict(self.sources)
        if "links" in sources and "links" not in merged:
            unlinked = self.table.select("item").join(sources["links"], on="item", how="anti")
            merged["links"] = unlinked.with_columns(entity="item")
        for name, rows in sources.items():
            both = pl.concat([merged[name], rows], how="diagonal") if name in merged else rows
            merged[name] = both.unique("entity" if name == "entities" else None, keep="last", maintain_order=True)
        has_same_graph = all(name in self.sources and merged[name].equals(self.sources[name]) for name in sources)
        if has_same_graph and table.equals(self.table):
            return self if times.equals(self.times) else replace(self, times=times)
        return type(self)(table, merged, self.founders, KnowledgeGraph.build(table, merged, self.founders), times)

    def in_own_types(self, items: pl.DataFrame, spellings: pl.DataFrame) -> pl.DataFrame:
        """A few new rows can look like numbers where the whole column holds words. The column's first type stands."""
        for column in items:
            known_type = self.table.schema.get(column.name, column.dtype)
            if column.dtype == known_type or not column.count():
                continue
            if known_type == pl.Float64 and column.dtype == pl.Datetime:  # The first items gave only the year.
                items = items.with_columns(column.dt.year().cast(pl.Float64))
                continue
            if known_type != pl.List(pl.String) or column.name not in spellings.columns:
                raise HoplightError(
                    f"The column {column.name!r} of the new items holds another kind of value than the model's items "
                    f"do, such as {column.drop_nulls().to_list()[0]!r}. Give numbers, words and vectors where the "
                    "first items had them."
                )
            items = items.with_columns(_aligned(spellings, items)[column.name])
        _check_vector_lengths(self.table, items)
        return items

    def without_older(self, items: pl.DataFrame, times: pl.DataFrame) -> pl.DataFrame:
        """`items`, with a null for each value that was written before the catalogue's own."""
        known = _aligned(self.times, items)
        shared = [name for name in times.columns[1:] if name in known.columns and name in items.columns]
        return items.with_columns(pl.when((times[name] >= known[name]).fill_null(True)).then(name) for name in shared)

    def without_known(self, items: pl.DataFrame) -> pl.DataFrame:
        """`items`, with a null wherever the catalogue has a value already."""
        known = _aligned(self.table, items)
        shared = [name for name in items.columns if name in known.columns and name != "item"]
        return items.with_columns(pl.when(known[name].is_null()).then(name) for name in shared)

    @cached_property
    def latest_time(self) -> int:
        """When the newest value was written."""
        return max((int(column.fill_null(0).to_numpy().max()) for column in self.times.drop("item")), default=0)

    @property
    def is_large(self) -> bool:
        """Whether a table of item vectors takes so much memory that models have to be sparing with them."""
        return len(self) > _MANY_ITEMS

    def places_among(self, candidates: Ints) -> Ints:
        """Each item's column in `1 × C` distinct candidates, or -1."""
        if candidates is self.everything:
            return np.asarray(candidates[0])
        places = np.full(len(self), -1)
        places[candidates[0]] = np.arange(candidates.size)
        return places

    def node_origins(self, earlier: "Catalogue") -> Ints:
        """For each node, its number in a catalogue that this one extends, or -1."""
        others = Vocabulary(earlier.graph.nodes["id"][len(earlier) :].unique(maintain_order=True))
        firsts = earlier.graph.nodes["id"][len(earlier) :].arg_unique().to_numpy().astype(np.int64)
        origins = np.append(firsts + len(earlier), -1)[others.encode(self.graph.nodes["id"])]
        origins[: len(self)] = -1
        origins[: len(earlier)] = np.arange(len(earlier))
        return origins

    def __len__(self) -> int:
        return len(self.table)

    @cached_property
    def items(self) -> Vocabulary:
        return Vocabulary(self.table["item"])

    @cached_property
    def everything(self) -> Ints:
        """Every item, as `1 × C` candidates. Models know this very array, and skip looking up its rows."""
        return np.arange(len(self))[None]

    @cached_property
    def titles(self) -> pl.Series:
        """`names`, but null where that is only the id."""
        return self.names.set(self.names == self.items.ids, None).alias("title")

    @cached_property
    def names(self) -> pl.Series:
        """What to call each item: its title, its entity's name or its id."""
        return self.graph.nodes["name"].head(len(self))

    @property
    def in_graph(self) -> Bools:
        """Which items have an edge."""
        return self.graph.edges.degrees[: len(self)] > 0

    @property
    def has_features(self) -> bool:
        """Whether anything is known about what the items are."""
        return bool(self.in_graph.any() or (self.texts != "").any() or vector_names(self.table))

    def entity_nodes(self, entities: pl.Series) -> Ints:
        """The node of each entity, or -1. An entity that is one item's alone shares that item's node."""
        ids = self.graph.nodes["id"][len(self) :]
        first_nodes = np.append(ids.arg_unique().to_numpy().astype(np.int64) + len(self), -1)
        nodes = first_nodes[Vocabulary(ids.unique(maintain_order=True)).encode(entities)]
        if "links" in self.sources:
            links = self.sources["links"].filter(self.items.encode(self.sources["links"]["item"]) >= 0).unique("entity")
            entities = entities.to_frame("entity").join(links, on="entity", how="left", maintain_order="left")["item"]
        return np.where(nodes < 0, self.items.encode(entities), nodes)

    @property
    def texts(self) -> pl.Series:
        """Each item's title and text together; empty where it has neither."""
        columns = [name for name in ("title", "text") if name in self.table.columns]
        return self.table.select(pl.concat_str(columns, separator=" ", ignore_nulls=True)).to_series()


def times_of(items: pl.DataFrame, written_at: int) -> pl.DataFrame:
    """`item`, and this one time in place of each value."""
    names = [name for name in items.columns if name != "item"]
    moment = pl.lit(written_at, pl.Int64)
    return items.select("item", *(pl.when(pl.col(name).is_not_null()).then(moment).alias(name) for name in names))


def _aligned(table: pl.DataFrame, items: pl.DataFrame) -> pl.DataFrame:
    return items.select("item").join(table, on="item", how="left", maintain_order="left")


def _updated(table: pl.DataFrame, rows: pl.DataFrame, is_new: Bools) -> pl.DataFrame:
    if rows.width == 1:
        return pl.concat([table, rows.filter(is_new)], how="diagonal")
    added = (pl.lit(None, kind).alias(name) for name, kind in rows.schema.items() if name not in table.columns)
    return pl.concat([table.with_columns(added).update(rows, on="item"), rows.filter(is_new)], how="diagonal")


def _check_vector_lengths(table: pl.DataFrame, items: pl.DataFrame) -> None:
    for name in set(vector_names(table)).intersection(items.columns):
        lengths = pl.concat([table[name].list.len(), items[name].list.len()]).drop_nulls().unique(maintain_order=True)
        if len(lengths) > 1:
            raise HoplightError(
                f"The vectors in column {name!r} have {lengths[0]} and {lengths[1]} numbers. Give one length."
            )
