"""The knowledge graph: items, entities and attribute values as numbered nodes."""

from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
import polars as pl

from hoplight.data.arrays import Bools, Ints
from hoplight.data.attributes import Bands, attribute_triples
from hoplight.data.ragged import Ragged
from hoplight.data.vocabulary import Vocabulary


@dataclass(frozen=True)
class Edges:
    """Directed edges, sorted by head, tail and relation. Those of node `n` are `offsets[n]:offsets[n + 1]`."""

    offsets: Ints
    heads: Ints
    relations: Ints
    tails: Ints

    @classmethod
    def of(cls, triples: pl.DataFrame, node_count: int) -> Self:
        """Every triple in both directions. Relation `r` becomes `2r`, and its inverse `2r + 1`."""
        forwards = triples.with_columns(pl.col("relation") * 2)
        inverses = forwards.select(head="tail", relation=pl.col("relation") + 1, tail="head")
        both = pl.concat([forwards, inverses]).sort("head", "tail", "relation")
        heads, relations, tails = (column.to_numpy().astype(np.int64) for column in both)
        return cls(np.searchsorted(heads, np.arange(node_count + 1)), heads, relations, tails)

    def __len__(self) -> int:
        return len(self.heads)

    def filter(self, keep: Bools) -> "Edges":
        kept_before = np.append(0, np.cumsum(keep))
        return Edges(kept_before[self.offsets], self.heads[keep], self.relations[keep], self.tails[keep])

    @cached_property
    def firsts(self) -> Bools:
        """True for one edge of each pair of nodes, however many relations join them."""
        return np.logical_or(np.diff(self.heads, prepend=-1), np.diff(self.tails, prepend=-1))

    @cached_property
    def neighbours(self) -> Ragged:
        """The distinct tails of each node, sorted."""
        return Ragged(self.offsets, self.tails).filter(self.firsts)

    @cached_property
    def degrees(self) -> Ints:
        return self.neighbours.lengths

    @cached_property
    def _relation_sizes(self) -> Ints:
        return np.bincount(self.relations)

    def steps(self, nodes: Sequence[int]) -> tuple[tuple[int, int], ...]:
        """The walk through these nodes as (relation, node) steps, each by the rarest relation that makes it."""
        steps = []
        for head, tail in pairwise(nodes):
            end = self.offsets.item(head + 1)
            first = bisect_left(self.tails.data, tail, self.offsets.item(head), end)
            relations = self.relations[first : bisect_right(self.tails.data, tail, first, end)].tolist()
            steps.append((min(relations, key=self._relation_sizes.item), int(tail)))
        return tuple(steps)


@dataclass(frozen=True)
class KnowledgeGraph:
    """Node `i` is item `i`; entities and attribute values follow the items.

    `nodes` has `id` and `name`. `triples` has `head`, `relation` and `tail` as integers, in the direction given.
    """

    nodes: pl.DataFrame
    relations: Vocabulary
    triples: pl.DataFrame

    @classmethod
    def build(cls, items: pl.DataFrame, sources: Mapping[str, pl.DataFrame], bands: Bands) -> Self:
        """`items` has one row for each item, in the order of their numbers. `sources` are the graph's tables."""
        item_ids = Vocabulary(items["item"])
        given = _or_empty(sources.get("graph"), "head", "relation", "tail")
        links = sources.get("links", item_ids.ids.to_frame("item").with_columns(entity="item"))
        links, mentions = (
            table.select("entity", node=item_ids.encode(table["item"])).filter(pl.col("node") >= 0).unique()
            for table in (links, _or_empty(sources.get("mentions"), "item", "entity"))
        )
        # An item and its entity are one node, unless either is linked to another as well.
        has_one_entity = pl.col("node").is_unique()
        is_exclusive = has_one_entity & pl.col("entity").is_unique()
        merged, shared = links.filter(is_exclusive), links.filter(~is_exclusive)
        named = Vocabulary.of(given["head"], given["tail"], shared["entity"], mentions["entity"]).ids
        others = named.filter(~named.is_in(merged["entity"].implode()))
        entities = Vocabulary(pl.concat([merged["entity"], others]))
        entity_nodes = np.append(merged["node"].to_numpy(), len(items) + np.arange(len(others)))

        def nodes_of(ids: pl.Series) -> Ints:
            return entity_nodes[entities.encode(ids)]

        attributes = attribute_triples(items, bands).with_columns(id=pl.concat_str("relation", "value", separator="="))
        values = attributes.select("id", name="value").unique("id").sort("id")
        value_nodes = len(items) + len(others) + Vocabulary(values["id"]).encode(attributes["id"])
        inherited = links.filter(has_one_entity & ~is_exclusive).join(given, left_on="entity", right_on="head")
        parts = [
            (nodes_of(given["head"]), given["relation"], nodes_of(given["tail"])),
            (inherited["node"], inherited["relation"], nodes_of(inherited["tail"])),
            (shared["node"], pl.repeat("is", len(shared), eager=True), nodes_of(shared["entity"])),
            (mentions["node"], pl.repeat("mentions", len(mentions), eager=True), nodes_of(mentions["entity"])),
            (item_ids.encode(attributes["item"]), attributes["relation"], value_nodes),
        ]
        triples = pl.concat(pl.DataFrame(dict(zip(("head", "relation", "tail"), part, strict=True))) for part in parts)
        triples = triples.filter(pl.col("head") != pl.col("tail"))
        relations = Vocabulary.of(triples["relation"])
        triples = triples.with_columns(relation=relations.encode(triples["relation"])).cast(pl.Int32)

        names = _or_empty(sources.get("entities"), "entity", "name")
        entity_names = others.to_frame("id").join(
            names, left_on="id", right_on="entity", how="left", maintain_order="left"
        )
        nodes = pl.concat([_item_nodes(items, merged.join(names, on="entity")), entity_names, values])
        return cls(nodes.with_columns(name=pl.coalesce("name", "id")), relations, triples.unique().sort(pl.all()))

    @cached_property
    def edges(self) -> Edges:
        return Edges.of(self.triples, len(self.nodes))

    def renamed(self, item_names: pl.Series) -> Self:
        """The same edges, with other names for the items."""
        names = pl.concat([item_names, self.nodes["name"].slice(len(item_names))]).rechunk()
        graph = type(self)(self.nodes.with_columns(name=names), self.relations, self.triples)
        vars(graph)["edges"] = self.edges
        return graph

    def find(self, text: str) -> int:
        """The node with this id (`genre=Comedy`, `Q42`) or else this name, or -1."""
        for column in self.nodes.select("id", "name"):
            found = (column == text).arg_true()
            if len(found):
                return int(found[-1])
        return -1


def _or_empty(table: pl.DataFrame | None, *columns: str) -> pl.DataFrame:
    return pl.DataFrame(schema=dict.fromkeys(columns, pl.String)) if table is None else table.select(columns)


def _item_nodes(items: pl.DataFrame, entity_names: pl.DataFrame) -> pl.DataFrame:
    """An item goes by its title, or else by the name of its entity."""
    nodes = items.select(id="item", node=pl.int_range(pl.len()), title=pl.col("title"))
    nodes = nodes.join(entity_names, on="node", how="left", maintain_order="left")
    return nodes.select("id", name=pl.coalesce("title", "name"))
