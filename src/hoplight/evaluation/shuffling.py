"""A catalogue whose graph has the same shape and no meaning."""

from dataclasses import replace

import numpy as np
import polars as pl

from hoplight.data.arrays import Ints
from hoplight.data.attributes import attribute_names
from hoplight.data.catalogue import Catalogue
from hoplight.data.graph import KnowledgeGraph

_ROUNDS = 12


def shuffled(catalogue: Catalogue, seed: int) -> Catalogue:
    """Every node keeps its degree under each relation, so a model cannot lose merely by a change of shape.

    The attribute columns and the graph's tables are shuffled too, for the models that read those. Text is not.
    """
    rng = np.random.default_rng(seed)
    table = catalogue.table
    sources = dict(catalogue.sources)

    def mixed(column: str) -> pl.Expr:
        return pl.col(column).gather(pl.int_range(pl.len()).shuffle(int(rng.integers(2**32))))

    for name in attribute_names(table):
        sizes = pl.col(name).list.len() if table[name].dtype == pl.List else pl.col(name).is_null()
        table = table.with_columns(mixed(name).over(sizes))
    if "graph" in sources:
        sources["graph"] = sources["graph"].with_columns(mixed("tail").over("relation"))
    if "mentions" in sources:
        sources["mentions"] = sources["mentions"].with_columns(mixed("entity"))
    return Catalogue(table, sources, catalogue.founders, catalogue.times, _rewired(catalogue.graph, rng))


def moved_share(graph: KnowledgeGraph, other: KnowledgeGraph) -> float:
    """The share of the triples that `other` lacks."""
    return len(graph.triples.join(other.triples, on=graph.triples.columns, how="anti")) / len(graph.triples)


def _rewired(graph: KnowledgeGraph, rng: np.random.Generator) -> KnowledgeGraph:
    """All the relations between two nodes move together, so that `starring` and `acted in` still mirror each other."""
    edges = graph.edges
    starts = np.flatnonzero(edges.firsts)
    codes = rng.integers(2**40, size=2 * len(graph.relations))
    kinds, mirrored = (np.add.reduceat(codes[one], starts) for one in (edges.relations, edges.relations ^ 1))
    heads, tails = edges.heads[starts], edges.tails[starts]
    # `edges` has each pair of nodes in both directions, and one of them is enough.
    kept = (kinds < mirrored) | ((kinds == mirrored) & (heads < tails))
    tails[kept] = _swapped(heads[kept], tails[kept], kinds[kept], rng)
    pairs = np.cumsum(edges.firsts) - 1
    chosen = kept[pairs]
    head, tail, relation = heads[pairs[chosen]], tails[pairs[chosen]], edges.relations[chosen]
    is_inverse = relation % 2 == 1
    triples = pl.DataFrame(
        {"head": np.where(is_inverse, tail, head), "relation": relation // 2, "tail": np.where(is_inverse, head, tail)}
    )
    return replace(graph, triples=triples.cast(pl.Int32).sort(pl.all()))


def _swapped(heads: Ints, tails: Ints, kinds: Ints, rng: np.random.Generator) -> Ints:
    """Edges of one kind trade tails, except where that would make a loop or join two nodes twice."""
    width = max(heads.max(), tails.max()) + 1

    def keys(one: Ints, other: Ints) -> Ints:
        return np.asarray(np.minimum(one, other) * width + np.maximum(one, other))

    for _ in range(_ROUNDS):
        order = np.lexsort((rng.random(len(kinds)), kinds))
        couples = order[: len(order) // 2 * 2].reshape(-1, 2)
        couples = couples[kinds[couples[:, 0]] == kinds[couples[:, 1]]]
        offered = tails[couples[:, ::-1]]
        joined = pl.Series(np.append(keys(heads[couples], offered), keys(heads, tails)))
        is_free = joined.is_unique().to_numpy()[: couples.size].reshape(-1, 2)
        agreed = (is_free & (heads[couples] != offered)).all(axis=1)
        tails[couples[agreed]] = offered[agreed]
    return tails
