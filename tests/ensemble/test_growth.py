"""Added items are encoded alone, and score about as if the models had been computed again."""

import math

import numpy as np
import polars as pl
import pytest

import hoplight
from hoplight.data.catalogue import times_of
from hoplight.data.derived import over_catalogue
from hoplight.data.extending import extended
from hoplight.data.queries import QueryBatch
from hoplight.data.tasks import FEED
from hoplight.features import popularity, trends
from hoplight.features.base import FeatureBatch, Statistics
from hoplight.features.growth import GrownStatistics, over_later_catalogue
from hoplight.features.item_content import ItemContent
from hoplight.features.new_items import predicted_taste_vectors
from tests import planted

NEW = pl.DataFrame({"item": ["late", "later"], "title": planted.WORDS[:2], "genre": ["g0", "g1"]})
USERS = [{"user": f"u{user}"} for user in range(planted.TOPICS)]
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
    afresh.reindex(grown.data)
    for ensemble in (*afresh.pipeline.ensembles, *afresh.pipeline.fallbacks):
        ensemble.best_member.compute()
    found, expected = (model.recommend(QUERIES, k=200).sort("query", "item") for model in (grown, afresh))
    assert found["item"].equals(expected["item"])
    assert found["score"].to_list() == pytest.approx(expected["score"].to_list(), abs=1e-3)
    assert fitted.recommend(user="u1", k=200).equals(before)


@pytest.mark.parametrize(("name", "twin_share"), [("factorisation", 0), ("glocalk", 0), ("glocalk", 1)])
def test_a_ratings_model_takes_items_without_building_its_matrix_again(name, twin_share, monkeypatch):
    fitted = planted.fit(name, **{"epochs": 1, "residual_weight": 0.5} if name == "glocalk" else {})
    if name == "glocalk":
        fitted.pipeline.best_member.network.twin_share.fill_(twin_share)
    known, queries = fitted.data.catalogue.items.ids, [{"user": "u1"}, {"history": ["i3"]}]

    def scores(model, queries, candidates):
        return model.recommend(queries, k=200, candidates=candidates).sort("query", "item")["score"].to_numpy()

    before = scores(fitted, queries, known)
    grown = fitted.copy(shares_weights=True)
    with monkeypatch.context() as patch:
        patch.setattr(f"{type(fitted.pipeline.best_member).__module__}.rating_matrix", None)
        for row in range(len(NEW)):
            grown.add_items(NEW[row])
        assert scores(grown, queries, known) == pytest.approx(before, abs=1e-5)
        assert grown.recommend(QUERIES, explain=True)["score"].is_finite().sum() == 10 * len(QUERIES)
    afresh = grown.copy()
    afresh.reindex(grown.data)
    if twin_share:
        # Indexing draws the twin's weights for a new item at random, around the 0 that an added one has.
        member = afresh.pipeline.best_member
        member.sides[1].network.decoder.weights.data[member._item_places[-len(NEW) :]] = 0
    expected = pytest.approx(scores(afresh, queries, NEW["item"]), abs=1e-3)
    assert scores(grown, queries, NEW["item"]) == expected
    assert scores(fitted, queries, known).tolist() == before.tolist()


@pytest.mark.parametrize("feature", [*popularity.FEATURES, *trends.FEATURES], ids=lambda feature: feature.name)
def test_an_added_item_gets_its_counts_without_a_pass_over_the_log(feature, shop):
    data, grown = shop
    statistics = Statistics(data, FEED)

    def values(of):
        users = np.array([-1, 0])
        queries = QueryBatch.of(FEED, data.events.histories.take(users), users)
        return feature.compute(FeatureBatch(of, queries, of.data.catalogue.everything))

    values(statistics)
    kept = over_later_catalogue(statistics, grown)
    assert len(kept.items()) == (feature.name not in ("people who liked it", "is new"))
    assert np.isfinite(values(kept)).any()
    is_only_for_own_items = feature.name == "its sales at own purchases"
    assert values(kept) == pytest.approx(values(Statistics(grown, FEED)), nan_ok=is_only_for_own_items)


@pytest.fixture(scope="module", params=["content", "auto", "ripplenet", "dkn", "multisage", "sasrec"])
def fitted(request):
    return planted.fit(request.param)


def copies(ids, prefix):
    """The rows of `items` and `graph` for items that are just like these."""
    given = planted.tables()
    items, graph = given["items"].filter(pl.col("item").is_in(ids)), given["graph"].filter(pl.col("head").is_in(ids))
    return items.with_columns(item=prefix + pl.col("item")), graph.with_columns(head=prefix + pl.col("head"))


def scores_of(model, items):
    return model.recommend(USERS, k=200, candidates=items).sort("query", "item")["score"].to_numpy()


def test_an_added_item_scores_as_its_indexed_twin_does_and_no_other_score_moves(fitted, monkeypatch):
    """Nothing may be indexed again or solved again for it."""
    new = [planted.item_id(topic, planted.PER_TOPIC - 1) for topic in range(planted.TOPICS)]
    items, graph = copies(new, "indexed ")
    fitted = fitted.copy(shares_weights=True)
    fitted.add_items(items, graph=graph)
    fitted.reindex(fitted.data)
    fitted.recommend(USERS)
    indexed = items["item"]
    items, graph = copies(new, "added ")
    for dear in ("features.item_content.tf_idf", "nn.decomposition.weighted_rows"):
        monkeypatch.setattr(f"hoplight.{dear}", None)
    model = fitted.copy(shares_weights=True)
    model.add_items(items, graph=graph)
    known = fitted.data.catalogue.items.ids
    assert scores_of(model, known) == pytest.approx(scores_of(fitted, known), abs=1e-4)
    found, expected = scores_of(model, items["item"]), scores_of(model, indexed)
    assert not model.data.catalogue.is_graph_in_use
    # MultiSage's walks are random.
    tolerance = 0.3 * float(expected.std()) if model.settings.name == "multisage" else 1e-3
    assert found == pytest.approx(expected, abs=tolerance)


def test_adding_one_by_one_equals_adding_at_once_and_saving_keeps_the_items(fitted, tmp_path):
    items, graph = copies(["i3", "i20"], "late ")
    items = items.with_columns(title=pl.col("title") + " unheard", genre=pl.Series(["g0", "a first"]))
    singly, at_once = fitted.copy(shares_weights=True), fitted.copy(shares_weights=True)
    for row in range(len(items)):
        singly.add_items(items[row], graph=graph.filter(head=items["item"][row]))
    at_once.add_items(items, graph=graph)
    assert scores_of(singly, None) == pytest.approx(scores_of(at_once, None), abs=1e-4)
    assert singly.recommend(user="u1", where="genre=a first", at_most="maker=2")["item"].to_list() == ["late i20"]
    singly.save(tmp_path)
    lists = hoplight.load(tmp_path).recommend(USERS, k=200)
    assert lists.equals(singly.recommend(USERS, k=200))
    assert set(items["item"]) < set(lists["item"])


def test_an_update_learns_an_added_item_and_leaves_the_model_that_it_came_from(fitted):
    items, graph = copies(["i3"], "late ")
    model = fitted.copy(shares_weights=True)
    model.add_items(items, graph=graph)
    before = scores_of(model, None)
    news = hoplight.Dataset(pl.DataFrame({"user": ["u1", "u7"], "item": "late i3", "rating": 5, "time": 1_800_000_000}))
    updated = hoplight.update(model, news, quiet=True)
    assert updated.data.catalogue.is_settled
    assert updated.data.events.like_counts[-1] == 2
    assert "late i3" in updated.recommend(user="u0", k=200)["item"]
    assert scores_of(model, None).tolist() == before.tolist()


def test_the_paths_of_reasons_lead_through_the_same_nodes_after_items_are_added(fitted):
    if fitted.pipeline.auto is not None:
        pytest.skip("its reasons follow an item's rivals, which an added item changes")

    def paths(model, item):
        lists = model.recommend(history=["i2", "i4", "i5"], candidates=[item], explain=True)
        return [[step["node"] for step in path["steps"]] for path in lists["paths"][0]]

    items, graph = copies(["i3"], "late ")
    model = fitted.copy(shares_weights=True)
    model.add_items(items, graph=graph)
    assert paths(model, "i3") == paths(fitted, "i3")
    shared = {*graph["tail"], "genre=g0", "year=1993"}
    assert [path for path in paths(model, "late i3") if path[0] in shared and path[-1] == "late i3"]


def test_a_word_that_one_indexed_item_has_weighs_on_an_added_title_as_if_they_shared_it():
    log = pl.DataFrame({"user": "u", "item": ["i0", "i1"]})
    items = pl.DataFrame({"item": [f"i{n}" for n in range(20)], "title": ["the rocket", *["the end"] * 19]})
    model = planted.fit("content", {"interactions": log, "items": items})
    model.add_items(pl.DataFrame({"item": ["late"], "title": "the rocket returns"}))
    of_the, of_rocket = math.log1p(20 / 20), math.log1p(20 / 2)
    weights = ItemContent.of(model.data.catalogue).words[[20]].data
    assert weights == pytest.approx([of_the / math.hypot(of_the, of_rocket)])


def test_a_sequel_has_a_part_of_the_taste_of_the_one_item_that_shares_its_word():
    tables = planted.tables()
    items = tables["items"].with_columns(title=pl.when(item="i3").then(pl.col("title") + " zorro").otherwise("title"))
    data = hoplight.Dataset(tables["interactions"], items=items)
    later = pl.DataFrame({"item": ["sequel", "other"], "title": ["zorro", "unheard"]})
    grown = over_catalogue(data, extended(data.catalogue, later, times_of(later, 0), {}))
    grown.catalogue.known[ItemContent] = ItemContent.of(data.catalogue).with_items(grown.catalogue)

    def gain(statistics):
        return np.subtract(*statistics.get(predicted_taste_vectors)[-2:])

    found = gain(GrownStatistics(Statistics(data, FEED), grown))
    expected = gain(Statistics(over_catalogue(grown, grown.catalogue.settled()), FEED))
    assert np.corrcoef(found, expected)[0, 1] > 0.9
    assert 0.5 < np.linalg.norm(found) / np.linalg.norm(expected) < 2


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
