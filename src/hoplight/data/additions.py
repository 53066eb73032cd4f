"""The graph of items that were added since a catalogue was indexed, and how it joins the indexed graph."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from hoplight.data.arrays import Ints
from hoplight.data.graph import Edges, KnowledgeGraph
from hoplight.data.vocabulary import Vocabulary


@dataclass(frozen=True)
class Addition:
    """`graph` is that of `count` added items alone, and `nodes` numbers its nodes as the `indexed` graph does.

    Those that the indexed graph lacks, the added items first, have numbers past its end. So do the `relations`.
    """

    graph: KnowledgeGraph
    count: int
    indexed: KnowledgeGraph
    nodes: Ints
    relations: Vocabulary

    @classmethod
    def of(cls, graph: KnowledgeGraph, indexed: KnowledgeGraph, origins: Ints) -> Self:
        """`origins` has the indexed node of each node that follows the items, or -1."""
        count = len(graph.nodes) - len(origins)
        nodes = np.append(np.full(count, -1), origins)
        nodes[nodes < 0] = len(indexed.nodes) + np.arange(np.count_nonzero(nodes < 0))
        return cls(graph, count, indexed, nodes, indexed.relations.extended(graph.relations.ids))

    @cached_property
    def edges(self) -> Edges:
        """Row `i` has those of the `i`th added item, numbered as in the indexed graph."""
        edges = self.graph.edges
        relations = 2 * self._relation_codes[edges.relations // 2] + edges.relations % 2
        return Edges(edges.offsets, self.nodes[edges.heads], relations, self.nodes[edges.tails])

    @cached_property
    def _relation_codes(self) -> Ints:
        return self.relations.encode(self.graph.relations.ids)

    def joined(self, item_names: pl.Series) -> KnowledgeGraph:
        """The whole graph, if these are all the added items. The indexed edges are copied, and not sorted again."""
        indexed, item_count = self.indexed, len(item_names) - self.count
        is_new = self.nodes >= len(indexed.nodes)
        new_nodes = self.graph.nodes.filter(is_new)
        parts = indexed.nodes[:item_count], new_nodes[: self.count], indexed.nodes[item_count:], new_nodes[self.count :]
        nodes = pl.concat(parts).rechunk()
        moves = np.r_[:item_count, len(item_names) : len(indexed.nodes) + self.count, item_count : len(item_names)]
        moves = np.append(moves, np.arange(len(moves), len(nodes)))
        heads, relations, tails = (column.to_numpy() for column in self.graph.triples)
        added = pl.DataFrame(
            {
                "head": moves[self.nodes[heads]],
                "relation": self._relation_codes[relations],
                "tail": moves[self.nodes[tails]],
            }
        )
        added = added.filter(is_new[heads] | is_new[tails]).cast(pl.Int32)
        moved = indexed.triples.with_columns(
            pl.when(pl.col(end) < item_count).then(end).otherwise(pl.col(end) + self.count) for end in ("head", "tail")
        )
        graph = KnowledgeGraph(nodes, self.relations, pl.concat([moved, added]))
        vars(graph)["edges"] = _merged(indexed.edges, moves, Edges.of(added, len(nodes)))
        return graph.renamed(item_names)


def _merged(edges: Edges, moves: Ints, added: Edges) -> Edges:
    """`moves` renumbers the nodes of `edges`, and keeps their order. No two nodes are joined in both."""
    heads, tails = moves[edges.heads], moves[edges.tails]
    places = np.searchsorted(heads << 32 | tails, added.heads << 32 | added.tails)
    lengths = np.diff(added.offsets)
    lengths[moves[: len(edges.offsets) - 1]] += np.diff(edges.offsets)
    pairs = (heads, added.heads), (edges.relations, added.relations), (tails, added.tails)
    return Edges(np.append(0, lengths.cumsum()), *(np.insert(known, places, new) for known, new in pairs))


def entities_of(items: pl.Series, sources: Mapping[str, pl.DataFrame]) -> pl.Series:
    """What the `graph` table calls these items."""
    return rows_with(sources["links"], "item", items)["entity"] if "links" in sources else items


def is_about(entities: pl.Series) -> pl.Expr:
    """Of triples."""
    return pl.col("head").is_in(entities.implode()) | pl.col("tail").is_in(entities.implode())


def rows_with(table: pl.DataFrame, column: str, values: pl.Series) -> pl.DataFrame:
    return table.filter(pl.col(column).is_in(values.implode()))


def sources_of(
    items: pl.Series, triples: pl.DataFrame | None, sources: Mapping[str, pl.DataFrame]
) -> dict[str, pl.DataFrame]:
    """The rows that a graph of these items and `triples` needs."""
    own = {name: rows_with(sources[name], "item", items) for name in ("links", "mentions") if name in sources}
    named = [items, *(rows["entity"] for rows in own.values())]
    if triples is not None:
        own["graph"] = triples
        named += [triples["head"], triples["tail"]]
    if "entities" in sources:
        own["entities"] = rows_with(sources["entities"], "entity", pl.concat(named))
    return own
