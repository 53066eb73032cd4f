"""Everything that is known about the items, apart from what people did with them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl

from hoplight.data.additions import Addition, entities_of, is_about, sources_of
from hoplight.data.arrays import Bools, Ints
from hoplight.data.attribute_values import AttributeValues
from hoplight.data.attributes import Bands, vector_names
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
    `revisions` counts, for some columns, the changes to `table` that the edges of `graph` do not reflect. Those are the
    edges of `unrevised`. Without that or a `ready_graph`, the graph is built when it is first asked for.
    If items have only been appended since a catalogue was `indexed`, its graph is joined by theirs.
    """

    table: pl.DataFrame
    sources: Mapping[str, pl.DataFrame]
    founders: int
    times: pl.DataFrame
    ready_graph: KnowledgeGraph | None = None
    revisions: Mapping[str, int] = field(default_factory=dict)
    unrevised: "Catalogue | None" = None
    indexed: "Catalogue | None" = None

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
        graph = KnowledgeGraph.build(table, sources, Bands(table))
        return cls(table, sources, len(table), times_of(table, written_at), graph)

    @cached_property
    def graph(self) -> KnowledgeGraph:
        if self.unrevised is not None:
            return self.unrevised.graph.renamed(self.names) if "title" in self.revisions else self.unrevised.graph
        if self.indexed is not None:
            return self.addition(len(self.indexed)).joined(self.names)
        return self.ready_graph or KnowledgeGraph.build(self.table, self.sources, self._bands)

    @cached_property
    def _bands(self) -> Bands:
        return Bands(self.table.head(self.founders))

    def addition(self, first: int) -> Addition:
        """The graph of the items from this one on, none of which is `indexed`."""
        indexed = self.indexed
        assert indexed is not None
        if (key := (Addition, first)) not in self.known:
            items = self.table.slice(first)
            triples = self.sources.get("graph")
            if triples is not None:
                entities = entities_of(items["item"], self.sources)
                known_count = len(indexed.sources.get("graph", ()))
                later = triples.slice(known_count)
                # An item takes the edges that its entity had before it came.
                earlier = triples.head(known_count if (indexed.entity_nodes(entities) >= 0).any() else 0)
                later = later if first == len(indexed) else later.filter(is_about(entities))
                triples = pl.concat([earlier.filter(is_about(entities)), later])
            graph = KnowledgeGraph.build(items, sources_of(items["item"], triples, self.sources), indexed._bands)
            self.known[key] = Addition.of(graph, indexed.graph, indexed.entity_nodes(graph.nodes["id"][len(items) :]))
        addition: Addition = self.known[key]
        return addition

    @property
    def is_graph_in_use(self) -> bool:
        """Whether anything has asked for it."""
        return "graph" in vars(self.origin)

    @property
    def origin(self) -> "Catalogue":
        """The catalogue that this is a revision of, or else itself."""
        return self if self.unrevised is None else self.unrevised

    def revised(self, columns: pl.DataFrame, times: pl.DataFrame) -> Self:
        """With these whole columns in place of its own, and the same edges."""
        revisions = {**self.revisions, **{name: self.revisions.get(name, 0) + 1 for name in columns.columns}}
        table = self.table.with_columns(columns)
        revised = type(self)(table, self.sources, self.founders, times, None, revisions, self.origin, self.indexed)
        revised.knowing(
            items=self.items,
            everything=self.everything,
            has_features=self.has_features,
            given_relations=self.given_relations,
            coded_columns={name: values for name, values in self.coded_columns.copy().items() if name not in columns},
        )
        return revised if "title" in columns else revised.knowing(names=self.names, titles=self.titles)

    @property
    def is_settled(self) -> bool:
        """Whether its graph is that of all its tables, as one built afresh would be."""
        return not self.revisions and self.indexed is None

    def settled(self) -> "Catalogue":
        return self if self.is_settled else self._afresh

    @cached_property
    def _afresh(self) -> "Catalogue":
        return Catalogue(self.table, self.sources, self.founders, self.times).knowing(items=self.items)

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
        return latest_of(self.times)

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
        return titles_among(self.names, self.items.ids)

    @cached_property
    def names(self) -> pl.Series:
        """What to call each item: its title, its entity's name or its id."""
        titles = self.table["title"].alias("name")
        if self.unrevised is not None:
            return titles.fill_null(self.unrevised.names)
        if self.ready_graph is None and not ("entities" in self.sources and titles.has_nulls()):
            return titles.fill_null(self.table["item"])
        return (self.ready_graph or self.graph).nodes["name"].head(len(self))

    @cached_property
    def coded_columns(self) -> dict[str, AttributeValues]:
        """The `values` that have been asked for."""
        return {}

    def values(self, name: str) -> AttributeValues:
        """Of a column of lists of words."""
        if name not in self.coded_columns:
            self.coded_columns[name] = AttributeValues.of(self.table[name])
        return self.coded_columns[name]

    @cached_property
    def given_relations(self) -> frozenset[str]:
        """Those that the `graph` table has. The graph has one for each attribute too."""
        return relations_in(self.sources)

    @property
    def in_graph(self) -> Bools:
        """Which items have an edge."""
        return self.graph.edges.degrees[: len(self)] > 0

    @cached_property
    def has_features(self) -> bool:
        """Whether anything is known about what the items are."""
        return bool(vector_names(self.table) or (self.texts != "").any() or self.in_graph.any())

    def entity_nodes(self, entities: pl.Series) -> Ints:
        """The node of each entity, or -1. An entity that is one item's alone shares that item's node."""
        ids, nodes = self._entities
        given = entities.to_list()
        nodes = nodes[ids.look_up(given)]
        return nodes if "links" in self.sources else np.where(nodes < 0, self.items.look_up(given), nodes)

    @cached_property
    def _entities(self) -> tuple[Vocabulary, Ints]:
        """The ids of entities and attribute values, and their nodes followed by -1."""
        named = self.graph.nodes.select("id", node=pl.int_range(pl.len())).slice(len(self))
        if "links" in self.sources:
            links = self.sources["links"].select(id="entity", node=self.items.encode(self.sources["links"]["item"]))
            named = pl.concat([named, links.filter(pl.col("node") >= 0)])
        named = named.unique("id", keep="first", maintain_order=True)
        return Vocabulary(named["id"]), np.append(named["node"].to_numpy(), -1)

    @property
    def texts(self) -> pl.Series:
        return texts_of(self.table)


def texts_of(items: pl.DataFrame) -> pl.Series:
    """Each item's title and text together; empty where it has neither."""
    columns = [name for name in ("title", "text") if name in items.columns]
    return items.select(pl.concat_str(columns, separator=" ", ignore_nulls=True)).to_series()


def times_of(items: pl.DataFrame, written_at: int) -> pl.DataFrame:
    """`item`, and this one time in place of each value."""
    names = [name for name in items.columns if name != "item"]
    moment = pl.lit(written_at, pl.Int64)
    return items.select("item", *(pl.when(pl.col(name).is_not_null()).then(moment).alias(name) for name in names))


def latest_of(times: pl.DataFrame) -> int:
    return max((int(column.fill_null(0).to_numpy().max(initial=0)) for column in times.drop("item")), default=0)


def relations_in(sources: Mapping[str, pl.DataFrame]) -> frozenset[str]:
    return frozenset(sources["graph"]["relation"].unique() if "graph" in sources else ())


def titles_among(names: pl.Series, ids: pl.Series) -> pl.Series:
    return names.set(names == ids, None).alias("title")


def _aligned(table: pl.DataFrame, items: pl.DataFrame) -> pl.DataFrame:
    return items.select("item").join(table, on="item", how="left", maintain_order="left")


def _check_vector_lengths(table: pl.DataFrame, items: pl.DataFrame) -> None:
    for name in set(vector_names(table)).intersection(items.columns):
        lengths = pl.concat([table[name].list.len(), items[name].list.len()]).drop_nulls().unique(maintain_order=True)
        if len(lengths) > 1:
            raise HoplightError(
                f"The vectors in column {name!r} have {lengths[0]} and {lengths[1]} numbers. Give one length."
            )
