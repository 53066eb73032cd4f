"""Appending to a catalogue gives what building it whole gives, and once it is settled the same numbers too."""

from itertools import pairwise

import numpy as np
import polars as pl
import pytest

from hoplight.data.appending import padded
from hoplight.data.attributes import Bands
from hoplight.data.catalogue import Catalogue, times_of
from hoplight.data.extending import extended
from hoplight.data.graph import Edges, KnowledgeGraph

FOUNDERS = 30
KINDS = [
    (),
    ("graph",),
    ("graph", "entities", "mentions"),
    ("graph", "links"),
    ("graph", "links", "entities", "mentions"),
]


def random_items(rng, ids, variety):
    def maybe(value):
        return None if rng.random() < 0.2 else value

    rows = [
        (
            one,
            maybe(f"Title {one}"),
            maybe([f"g{n}" for n in rng.integers(variety, size=2)]),
            maybe(rng.normal() * variety),
        )
        for one in ids
    ]
    schema = {"item": pl.String, "title": pl.String, "genre": pl.List(pl.String), "price": pl.Float64}
    return pl.DataFrame(rows, schema, orient="row")


def random_sources(rng, kinds, ids, others, strays=()):
    """Rows about these items, which lead to `others`. `strays` may stand anywhere, and may rename old items."""
    entities = [f"Q{one}" for one in ids] if "links" in kinds else ids

    def some(choices):
        return rng.choice([*choices, *strays], 2 * len(ids)).tolist()

    fresh = [f"{rng.choice(list('adz'))} of {one}" for one in ids]
    forwards = pl.DataFrame(
        {"head": some(entities + fresh), "relation": some(others[-4:]), "tail": some(others + fresh)}
    )
    backwards = pl.DataFrame({"head": some(others), "relation": "genre", "tail": some(entities)})
    tables = {
        "graph": pl.concat([forwards, backwards]),
        "links": pl.DataFrame({"item": some(ids), "entity": some(entities)}).head(len(ids) + 1),
        "entities": pl.DataFrame({"entity": some(entities + fresh)}).with_columns(name="Name of " + pl.col("entity")),
        "mentions": pl.DataFrame({"item": some(ids), "entity": some(others[-6:])}),
    }
    return {name: tables[name].unique(maintain_order=True) for name in kinds}


def built(table, sources):
    graph = KnowledgeGraph.build(table, sources, Bands(table.head(FOUNDERS)))
    return Catalogue(table, sources, FOUNDERS, times_of(table, 0), graph)


def genres_of(catalogue):
    values = catalogue.values("genre")
    names = [None, *values.names.ids]
    lists = [[names[code + 1] for code in values.of_items[item]] for item in range(len(catalogue))]
    return lists, [names[group] for group in values.groups]


def assert_same(catalogue, expected):
    assert catalogue.table.equals(expected.table)
    assert catalogue.items.ids.equals(expected.items.ids)
    assert catalogue.names.equals(expected.names, check_names=True)
    assert catalogue.titles.equals(expected.titles, check_names=True)
    assert catalogue.given_relations == expected.given_relations
    lists = [list(dict.fromkeys(genres or [])) for genres in expected.table["genre"].to_list()]
    assert genres_of(catalogue) == (lists, expected.table["genre"].list.first().to_list())
    graph = catalogue.settled().graph
    assert graph.nodes.equals(expected.graph.nodes)
    assert graph.relations.ids.equals(expected.graph.relations.ids)
    assert graph.triples.equals(expected.graph.triples)


def spelt_out(graph):
    ids, relations = graph.nodes.rows(), graph.relations.ids
    return sorted((ids[head], relations[relation], ids[tail]) for head, relation, tail in graph.triples.rows())


def assert_sorted_as_afresh(graph):
    for name, expected in vars(Edges.of(graph.triples, len(graph.nodes))).items():
        assert getattr(graph.edges, name).tolist() == expected.tolist()


@pytest.mark.parametrize("kinds", KINDS, ids="-".join)
@pytest.mark.parametrize("has_strays", [False, True])
def test_one_by_one_gives_the_catalogue_of_all_at_once(kinds, has_strays):
    for seed in range(2):
        rng = np.random.default_rng(seed)
        ids = [f"i{n}" for n in range(FOUNDERS)]
        table = random_items(rng, ids, 4)
        sources = random_sources(rng, kinds, ids, [f"e{n}" for n in range(0, 12, 2)])
        catalogue = built(table, sources)
        for step in range(5):
            added = ["e2" if has_strays and step == 3 else f"new{step}"]
            others = [*([] if "links" in kinds else ids[:2]), *(f"e{n}" for n in range(2 * step + 4))]
            strays = [rng.choice(["i1", "Qi1", "e4", "new4", "genre=g1"])] if has_strays else []
            items = random_items(rng, added, 12)
            rows = random_sources(
                rng, [kind for kind in kinds if rng.random() < 0.7 or kind == "links"], added, others, strays
            )
            catalogue = extended(catalogue, items, times_of(items, step), rows)
            table = pl.concat([table, items])
            for name in rows:
                key = "entity" if name == "entities" else None
                sources = sources | {name: pl.concat([sources[name], rows[name]]).unique(key, keep="last")}
            if step % 2 == 0:
                expected = built(table, sources)
                assert_same(catalogue, expected)
                assert_sorted_as_afresh(catalogue.graph)
                assert has_strays or spelt_out(catalogue.graph) == spelt_out(expected.graph)


def test_only_rows_that_leave_the_known_nodes_alone_keep_the_index():
    table = pl.DataFrame(
        {"item": [f"i{n}" for n in range(FOUNDERS)], "title": pl.Series([None] * FOUNDERS, dtype=pl.String)}
    )
    triples = {"head": ["Q1", "Qnew", "maker"], "relation": "by", "tail": ["maker", "maker", "town"]}
    sources = {
        "graph": pl.DataFrame(triples),
        "links": pl.DataFrame({"item": ["i1", "new"], "entity": ["Q1", "Qnew"]}),
        "entities": pl.DataFrame({"entity": ["Qnew", "maker"], "name": ["Newcomer", "Maker"]}),
    }
    first = built(table, sources)

    def added(ids=("new",), **rows):
        items = pl.DataFrame({"item": ids})
        return extended(first, items, items, {name: pl.DataFrame([row]) for name, row in rows.items()})

    assert added().names[-1] == "Newcomer"
    assert (("new", "Newcomer"), "by", ("maker", "Maker")) in spelt_out(added().graph)
    for head, tail, keeps_index in (("Qnew", "town", True), ("maker", "town", True), ("Q1", "town", False)):
        assert (added(graph={"head": head, "relation": "by", "tail": tail}).indexed is first) == keeps_index
    assert len(added(graph={"head": "maker", "relation": "by", "tail": "town"}).sources["graph"]) == 3
    assert added(entities={"entity": "maker", "name": "Maker"}).indexed is first
    assert added(entities={"entity": "maker", "name": "Another"}).indexed is None
    assert added(links={"item": "i2", "entity": "Q2"}).indexed is None
    assert added(list("abcd")).indexed is None


def test_a_bare_catalogue_takes_its_first_edge():
    schema = {"item": pl.String, "title": pl.String, "price": pl.Float64}
    first = built(pl.DataFrame({"item": ["a", "b"], "title": None, "price": None}, schema), {})
    items = pl.DataFrame({"item": ["c"], "price": 2.0})
    assert extended(first, items, times_of(items, 1), {}).has_features
    assert not first.has_features


def test_arrays_that_grow_apart_keep_their_own_ends():
    rng = np.random.default_rng(0)
    pairs = [(np.arange(3), [0, 1, 2])]
    for turn in range(200):
        array, values = pairs[-1 if rng.random() < 0.8 else rng.integers(len(pairs))]
        count = int(rng.integers(30))
        pairs.append((padded(array, len(array) + count, turn), values + [turn] * count))
    assert all(array.tolist() == values for array, values in pairs)
    assert sum(np.shares_memory(one[0], other[0]) for one, other in pairwise(pairs)) > 100
