import numpy as np
import polars as pl
import pytest

import hoplight
from hoplight.evaluation.shuffling import moved_share, shuffled
from tests.evaluation import shop


@pytest.fixture(scope="module")
def catalogue():
    rng = np.random.default_rng(0)
    films, others = ([f"i{number}" for number in rng.integers(120, size=400)] for _ in range(2))
    cast = pl.DataFrame({"head": films, "relation": "starring", "tail": [f"p{n % 90}" for n in rng.zipf(1.2, 400)]})
    mirrored = cast.select(head="tail", relation=pl.lit("acted in"), tail="head")
    sequels = pl.DataFrame({"head": films, "relation": "sequel", "tail": others})
    items = shop.items().with_columns(year=pl.when(pl.int_range(120) > 9).then(1900 + pl.int_range(120)))
    return hoplight.Dataset(shop.log(5).drop("own"), items=items, graph=pl.concat([cast, mirrored, sequels])).catalogue


def relation(graph, name):
    return graph.triples.filter(relation=int(graph.relations.look_up([name])[0])).drop("relation")


def test_every_node_keeps_its_degrees(catalogue):
    before, after = catalogue.graph, shuffled(catalogue, 0).graph
    assert after.edges.degrees.tolist() == before.edges.degrees.tolist()
    for end in ("head", "tail"):
        assert sorted(after.triples[end, "relation"].rows()) == sorted(before.triples[end, "relation"].rows())
    assert after.triples.is_unique().all()
    assert (after.triples["head"] != after.triples["tail"]).all()


def test_mirrored_relations_move_together(catalogue):
    graph = shuffled(catalogue, 0).graph
    assert set(relation(graph, "starring").rows()) == set(relation(graph, "acted in")["tail", "head"].rows())


def test_edges_and_attributes_lose_their_meaning(catalogue):
    fake = shuffled(catalogue, 0)
    assert moved_share(catalogue.graph, fake.graph) > 0.8
    kept = relation(catalogue.graph, "genre").join(relation(fake.graph, "genre"), on=["head", "tail"])
    assert len(kept) / 120 == pytest.approx(1 / shop.GENRES, abs=0.1)
    assert (fake.table["year"] == catalogue.table["year"]).mean() < 0.1
    assert fake.table["year"].is_null().equals(catalogue.table["year"].is_null())
    assert not fake.sources["graph"].equals(catalogue.sources["graph"])
    assert fake.texts.equals(catalogue.texts)


def test_the_seed_decides(catalogue):
    first, again, other = (shuffled(catalogue, seed) for seed in (0, 0, 1))
    assert first.graph.triples.equals(again.graph.triples)
    assert first.table.equals(again.table)
    assert not first.graph.triples.equals(other.graph.triples)
