"""Everything that is known about the items, apart from what people did with them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self, TypeAlias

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

Revisable: TypeAlias = Callable[["Catalogue", str], bool]
"""Whether a column's values may change while the graph stays as it is."""


def nothing_revisable(catalogue: "Catalogue", column: str) -> bool:
    return False


@dataclass(frozen=True)
class Catalogue:
    """Row `i` of `table` is item `i`. It has `item`, `title`, and the user's text and attribute columns.

    `sources` holds those of `GRAPH_TABLES` that were given. The first `founders` items were there from the start.
    `times` has the rows of `table`, and says for each value when it was written, in microseconds since 1970.
    `revisions` counts, for some columns, the changes to `table` that the edges of `graph` do not reflect.
    """

    table: pl.DataFrame
    sources: Mapping[str, pl.DataFrame]
    founders: int
    graph: KnowledgeGraph
    times: pl.DataFrame
    revisions: Mapping[str, int] = field(default_factory=dict)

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

    def extended(
        self,
        items: pl.DataFrame,
        times: pl.DataFrame,
        sources: Mapping[str, pl.DataFrame],
        is_revisable: Revisable = nothing_revisable,
    ) -> Self:
        """With new items after the old, which keep their numbers. A value given for an old item replaces its own.

        `items` must have the catalogue's types, as `in_own_types` gives them. If they differ from the catalogue's only
        in columns that are revisable, the graph is not built again.
        """
        items = items.select(column for column in items if column.count() or column.name == "item")
        codes = self.items.encode(items["item"])
        is_new = codes < 0
        differing = None if is_new.any() or sources else self._differing(items, codes)
        if differing is not None and all(is_revisable(self, name) for name in differing):
            return self._with_values(items.select(differing), times.drop("item"), codes)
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
        graph = KnowledgeGraph.build(table, merged, self.founders)
        return type(self)(table, merged, self.founders, graph, times).knowing(items=self.items.extended(items["item"]))

    def _differing(self, items: pl.DataFrame, codes: Ints) -> list[str] | None:
        """The columns in which these known items get other values. None if one gets a new column or its first title."""
        if not set(items.columns) <= set(self.table.columns):
            return None
        known = self.table.select(items.columns)[codes]
        if "title" in items.columns and (known["title"].is_null() & items["title"].is_not_null()).any():
            return None
        return [new.name for new in items if (new.is_not_null() & new.ne_missing(known[new.name])).any()]

    def _with_values(self, values: pl.DataFrame, times: pl.DataFrame, codes: Ints) -> Self:
        times = times.select(column for column in times if column.count())
        if not values.width and not times.width:
            return self
        latest = max([self.latest_time, *(int(column.fill_null(0).to_numpy().max(initial=0)) for column in times)])
        all_times = self.times.with_columns(_replaced(self.times, times, codes))
        return self.revised(_replaced(self.table, values, codes), all_times).knowing(latest_time=latest)

    def revised(self, columns: pl.DataFrame, times: pl.DataFrame) -> Self:
        """With these whole columns in place of its own, and the same edges."""
        graph = self.graph
        if "title" in columns.columns:
            names = pl.concat([columns["title"].fill_null(self.names), graph.nodes["name"][len(self) :]])
            graph = replace(graph, nodes=graph.nodes.with_columns(name=names.rechunk()))
            vars(graph)["edges"] = self.graph.edges
        revisions = {**self.revisions, **{name: self.revisions.get(name, 0) + 1 for name in columns.columns}}
        revised = replace(self, table=self.table.with_columns(columns), graph=graph, times=times, revisions=revisions)
        return revised.knowing(items=self.items, everything=self.everything, has_features=self.has_features)

    def is_revision_of(self, earlier: "Catalogue") -> bool:
        return self.graph.triples is earlier.graph.triples

    def settled(self) -> Self:
        """With a graph that reflects every revision."""
        if not self.revisions:
            return self
        graph = KnowledgeGraph.build(self.table, self.sources, self.founders)
        return replace(self, graph=graph, revisions={}).knowing(items=self.items)

    def knowing(self, **properties: object) -> Self:
        """Itself, with the values of some cached properties."""
        vars(self).update(properties)
        return self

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
        known = self._rows_of(self.times, items)
        shared = [name for name in times.columns[1:] if name in known.columns and name in items.columns]
        return items.with_columns(pl.when((times[name] >= known[name]).fill_null(True)).then(name) for name in shared)

    def without_known(self, items: pl.DataFrame) -> pl.DataFrame:
        """`items`, with a null wherever the catalogue has a value already."""
        known = self._rows_of(self.table, items)
        shared = [name for name in items.columns if name in known.columns and name != "item"]
        return items.with_columns(pl.when(known[name].is_null()).then(name) for name in shared)

    def _rows_of(self, table: pl.DataFrame, items: pl.DataFrame) -> pl.DataFrame:
        """Nulls for an unknown item."""
        return table.select(pl.all().gather(pl.Series(self.items.encode(items["item"])).replace(-1, None)))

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
    def known(self) -> dict[Any, Any]:
        """What models and features have worked out about this very catalogue, for each other to use."""
        return {}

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

    @cached_property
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
    table = table.with_columns(added)
    if not is_new.all():
        table = table.update(rows, on="item")
    return pl.concat([table, rows.filter(is_new)], how="diagonal").rechunk()


def _replaced(table: pl.DataFrame, values: pl.DataFrame, codes: Ints) -> pl.DataFrame:
    """The whole columns that `values` names, with each value that it gives at its row's code."""
    columns = []
    for given in values:
        known = table.get_column(given.name, default=given.clear(len(table)))
        places = np.arange(len(table), dtype=np.uint32)
        places[codes[given.is_not_null().to_numpy()]] = len(table) + np.arange(given.count())
        columns.append(pl.concat([known, given.drop_nulls()]).rechunk()[pl.Series(places)])
    return pl.DataFrame(columns)


def _check_vector_lengths(table: pl.DataFrame, items: pl.DataFrame) -> None:
    for name in set(vector_names(table)).intersection(items.columns):
        lengths = pl.concat([table[name].list.len(), items[name].list.len()]).drop_nulls().unique(maintain_order=True)
        if len(lengths) > 1:
            raise HoplightError(
                f"The vectors in column {name!r} have {lengths[0]} and {lengths[1]} numbers. Give one length."
            )
