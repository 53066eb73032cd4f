"""Added items are padded in, and score as if the models had been computed again."""

import numpy as np
import polars as pl
import pytest

import hoplight
from hoplight.data.catalogue import Catalogue
from hoplight.data.derived import over_catalogue
from hoplight.data.extending import extended
from hoplight.data.queries import QueryBatch
from hoplight.data.ragged import Ragged
from hoplight.data.tasks import FEED
from hoplight.features import popularity, trends
from hoplight.features.base import FeatureBatch, Statistics
from hoplight.features.growth import over_later_catalogue
from tests import planted

NEW = pl.DataFrame({"item": ["late", "later"], "title": planted.WORDS[:2], "genre": ["g0", "g1"]})
QUERIES = [{"user": "u1"}, {"history": ["late", "i3"]}, {"user": "u2", "history": ["later"]}]


@pytest.fixture(scope="module")
def shop():
    """A log that names every item, and the same with two more items."""
    data = hoplight.Dataset(planted.tables()["interactions"])
    return data, over_catalogue(data, extended(data.catalogue, NEW.select("item"), NEW.select("item"), {}))


@pytest.mark.parametrize(
    ("name", "has_blank_items"),
    [
        ("popular", False),
        ("auto", False),
        *((name, True) for name in ("popular", "repeat", "itemknn", "ease", "rules", "bias")),
    ],
)
def test_added_items_score_as_after_computing_everything_again(name, has_blank_items):
    tables = planted.tables()
    tables["users"] = pl.DataFrame({"user": [f"u{n}" for n in range(150)], "city": [f"c{n % 6}" for n in range(150)]})
    if not has_blank_items:
        tables["items"] = tables["items"].join(tables["interactions"], "item", "semi")
    fitted = planted.fit(name, tables)
    before = fitted.recommend(user="u1", k=200)
    grown = fitted.copy()
    grown.add_items(NEW)
    afresh = grown.copy()
    for ensemble in (*afresh.pipeline.ensembles, *afresh.pipeline.fallbacks):
        for member in ensemble.members.values():
            member.compute()
        ensemble.statistics = ensemble.statistics and Statistics(afresh.data, ensemble.task)
    found, expected = (model.recommend(QUERIES, k=200).sort("query", "item") for model in (grown, afresh))
    assert found["item"].equals(expected["item"])
    assert found["score"].to_list() == pytest.approx(expected["score"].to_list(), abs=1e-3)
    assert fitted.recommend(user="u1", k=200).equals(before)


@pytest.mark.parametrize("feature", [*popularity.FEATURES, *trends.FEATURES], ids=lambda feature: feature.name)
def test_an_added_item_gets_its_counts_without_a_pass_over_the_log(feature, shop):
    data, grown = shop
    statistics = Statistics(data, FEED)

    def values(of):
        return feature.compute(FeatureBatch(of, QueryBatch.of(FEED, Ragged.empty(1)), of.data.catalogue.everything))

    values(statistics)
    kept = over_later_catalogue(statistics, grown)
    assert len(kept.items()) == (feature.name not in ("people who liked it", "is new"))
    assert values(kept) == pytest.approx(values(Statistics(grown, FEED)))


def test_adding_one_by_one_equals_adding_at_once_and_building_again():
    rng = np.random.default_rng(0)
    count = 4
    items = pl.DataFrame(
        {
            "item": [f"late{n}" for n in range(count)],
            "title": [" ".join(rng.choice([*planted.WORDS[1].split(), "unheard", "of"], 3)) for _ in range(count)],
            "genre": rng.choice(["g1", "g10", "a first"], count),
            "year": rng.integers(1980, 2010, count),
        }
    )
    graph = pl.DataFrame({"head": items["item"], "relation": "maker", "tail": rng.choice(["m1-0", "m1-00"], count)})
    fitted = planted.fit("content")
    singly, at_once, rebuilt = (fitted.copy() for _ in range(3))
    for row in range(count):
        singly.add_items(items[row], graph=graph[row])
    at_once.add_items(items, graph=graph)
    grown = at_once.data.catalogue
    rebuilt.take_catalogue(Catalogue(grown.table, grown.sources, grown.founders, grown.times))
    queries = [{"user": "u1"}, {"history": ["late0", "i3"]}]
    for options in ({"explain": True}, {"where": "genre=g1|a first", "at_most": "maker=2"}, {"at_most": "genre=1"}):
        expected = rebuilt.recommend(queries, k=20, **options)
        assert singly.recommend(queries, k=20, **options).equals(expected)
        assert at_once.recommend(queries, k=20, **options).equals(expected)


def test_a_large_model_takes_an_item_and_lists_it_without_a_graph(monkeypatch, tmp_path):
    monkeypatch.setattr("hoplight.data.catalogue._MANY_ITEMS", 10)
    planted.fit("auto", members=("itemknn",)).save(tmp_path)
    model = hoplight.load(tmp_path)
    assert model.pipeline.ensembles[0].ranker is not None
    graph = pl.DataFrame({"head": ["late"], "relation": "maker", "tail": "newcomer"})
    model.add_items(pl.DataFrame({"item": ["late"], "title": "Late", "genre": "a first"}), graph=graph)
    model.add_items(pl.DataFrame({"item": ["late"], "title": "Later"}))
    assert len(model.recommend(user="u1", explain=True, at_most="genre=5", where="year>1900")) == 10
    assert model.recommend(user="u1", where="genre=a first")["title"].to_list() == ["Later"]
    assert not model.data.catalogue.is_graph_in_use
    assert model.recommend(user="u1", where="maker=newcomer")["title"].to_list() == ["Later"]
    assert model.data.catalogue.is_graph_in_use
