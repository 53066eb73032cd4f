"""What every registered model must do. A new model is tested here as soon as it is registered."""

import functools
import json
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

import hoplight
from hoplight.models.registry import MODELS
from hoplight.models.settings import NetworkSettings
from tests import planted
from tests.planted import assert_same_lists, item_id, topic_of

IMPERSONAL = {"popular", "bias", "spop"}
RATING_MODELS = [name for name, model in MODELS.items() if model.tasks[0] == "rating"]
NETWORKS = [name for name, model in MODELS.items() if issubclass(model, NetworkSettings)]
FROM_FEATURES = ["ripplenet", "dkn", "multisage", "content"]
ODD_ITEMS = {"i0": "0", "i1": "007", "i2": "7", "i3": str(2**53), "i4": str(2**53 + 1), "i5": "null"}

every_model = pytest.mark.parametrize("name", MODELS)
fitted = functools.cache(planted.fit)


@functools.cache
def fitted_oddly(name):
    """Awkward ids, a graph with holes, a user who has seen everything, and one who rated an item twice."""
    given = planted.tables(users=60)
    log = given["interactions"].with_columns(pl.col("user").str.slice(1).cast(pl.Int64))
    everything = given["items"].select(user=900, session=pl.lit("all"), item="item", rating=5, time=1_600_000_000)
    extra = [
        (901, "a", "i20", 2, 1_600_000_001),
        (901, "b", "i20", 5, 1_600_000_002),
        (902, "c", "loner", 5, 1_600_000_003),
        (900, "all", "loner", 5, 1_600_000_000),
        (0, "d", None, 5, 1),
    ]
    log = pl.concat([log, everything.cast(log.schema), pl.DataFrame(extra, schema=log.schema, orient="row")])
    links = pl.DataFrame({"item": ["0", "007", "i20", "i21"], "entity": ["NA", "NA", "i20", "i21"]})
    graph = pl.concat(
        [
            given["graph"].filter(pl.col("head").is_in(["i20", "i21"])),
            pl.DataFrame({"head": ["NA"], "relation": "maker", "tail": "m"}),
        ]
    )
    log, items = (table.with_columns(pl.col("item").replace(ODD_ITEMS)) for table in (log, given["items"]))
    data = hoplight.Dataset(log, items=items, graph=graph, links=links)
    return hoplight.fit(data, planted.quick(name), quiet=True), data


def items_of(lists):
    return lists["item"].to_list()


@every_model
def test_learns_a_planted_signal_that_popularity_cannot(name):
    lists = fitted(name).recommend([{"user": f"u{user}"} for user in range(60)], k=3)
    share = np.mean([topic_of(item) == query % planted.TOPICS for query, item in lists.select("query", "item").rows()])
    assert share < 0.3 if name in IMPERSONAL else share > 0.75


@pytest.mark.parametrize("name", [name for name in MODELS if name not in IMPERSONAL])
def test_answers_a_history_that_it_never_saw(name):
    lists = fitted(name).recommend(
        [{"history": [item_id(topic, place) for place in (1, 3, 5, 7, 9)]} for topic in range(6)], k=3
    )
    assert set(lists["source"]) == {name}
    assert np.mean([topic_of(item) == query for query, item in lists.select("query", "item").rows()]) > 0.6


@pytest.mark.parametrize("name", FROM_FEATURES)
def test_ranks_new_and_added_items_from_what_they_are(name, tmp_path):
    fitted(name).save(tmp_path)
    model = hoplight.load(tmp_path)
    added = pl.DataFrame(
        {
            "item": [f"a{topic}" for topic in range(6)],
            "title": planted.WORDS,
            "genre": [f"g{topic}" for topic in range(6)],
        }
    )
    model.add_items(added)
    users = [{"user": f"u{user}"} for user in range(36)]
    for candidates in ([item_id(topic, planted.PER_TOPIC - 1) for topic in range(6)], items_of(added)):
        best = model.recommend(users, k=1, candidates=candidates)
        assert np.mean([item == candidates[query % 6] for query, item in best.select("query", "item").rows()]) > 0.8


@every_model
def test_grows_without_forgetting(name, tmp_path):
    before = fitted(name)
    news = pl.DataFrame(
        {"user": "newcomer", "session": "n", "item": ["i1", "i3", "i5", "fresh"], "rating": 5, "time": 1_800_000_000}
    )
    items = pl.DataFrame({"item": ["fresh"], "title": "rocket comet", "genre": "g0", "colour": "red"})
    hoplight.update(before, hoplight.Dataset(news, items=items), quiet=True).save(tmp_path)
    after = hoplight.load(tmp_path)
    after.add_items(pl.DataFrame({"item": ["later"]}))
    everything = after.recommend(user="newcomer", k=1000)
    assert set(everything["source"]) == {name}
    assert len(everything) == len(before.data.catalogue) + 2 - 4
    assert everything["score"].is_finite().all()
    assert before.recommend(user="newcomer")["skipped"][0].to_list() == ["newcomer"]
    lists = after.recommend([{"user": f"u{user}"} for user in range(30)], k=3, exclude=["fresh", "later"])
    assert (
        name in IMPERSONAL
        or np.mean([topic_of(item) == query % 6 for query, item in lists.select("query", "item").rows()]) > 0.7
    )


@every_model
def test_ids_are_opaque_text(name, tmp_path):
    model, data = fitted_oddly(name)
    model.save(tmp_path)
    lists = hoplight.load(tmp_path).recommend(user=0, k=1000, include_seen=True)
    assert set(ODD_ITEMS.values()) <= {json.loads(line)["item"] for line in lists.write_ndjson().splitlines()}
    assert set(lists["source"]) == {name}
    assert model.recommend(user=1).equals(model.recommend(user="1"))
    assert model.recommend(history=[0])["skipped"][0] is None
    assert any("no item" in note for note in data.report[0].notes)


@every_model
def test_the_latest_rating_counts(name):
    model, data = fitted_oddly(name)
    assert any("same user later gave" in note for note in data.report[0].notes)
    assert model.recommend(user=901)["source"][0] == name


@every_model
def test_items_outside_the_graph_and_items_that_share_an_entity_work(name):
    model = fitted_oddly(name)[0]
    assert len(model.recommend(user=902)) == 10
    lists = model.recommend(user=901, candidates=["loner", "0", "007"])
    assert sorted(lists["item"]) == ["0", "007", "loner"]
    assert lists["score"].is_finite().all()


@every_model
def test_someone_who_has_seen_everything_gets_an_empty_list(name):
    lists = fitted_oddly(name)[0].recommend([{"user": 1}, {"user": 900}, {"user": 2}], explain=True)
    assert lists["query"].to_list() == [0] * 10 + [2] * 10


@every_model
def test_a_large_k_gives_every_unseen_item_once(name):
    """That holds for the latest items too, which `fit` held out."""
    log, lists = (
        planted.tables()["interactions"],
        fitted(name).recommend([{"user": f"u{user}"} for user in range(150)], k=10**6),
    )
    for user in (0, 77, 149):
        seen, own = set(log.filter(user=f"u{user}")["item"]), lists.filter(query=user)
        assert sorted(own["item"]) == sorted(set(fitted(name).data.catalogue.items.ids) - seen)
        assert own["rank"].to_list() == list(range(1, len(own) + 1))
        assert own["score"].is_sorted(descending=True)


@every_model
@pytest.mark.parametrize("user", ["u3", "stranger"])
def test_filters_apply_before_the_cut(name, user):
    model = fitted(name)
    best = model.recommend(user=user, k=5)
    assert_same_lists(model.recommend(user=user, k=3, exclude=items_of(best)[:2]), best[2:])
    assert best["source"][0].startswith("fallback:") == (user == "stranger" and name != "popular")
    filtered = model.recommend(user=user, k=3, where=["genre=g1", "year>=1995"])
    assert [(topic_of(item), int(item[1:]) % planted.PER_TOPIC >= 5) for item in filtered["item"]] == [(1, True)] * 3


@every_model
def test_unknown_ids_are_named_and_skipped(name):
    model = fitted(name)
    partly = model.recommend(history=["i3", "nothing"])
    assert_same_lists(partly, model.recommend(history=["i3"]))
    assert partly["skipped"][0].to_list() == ["nothing"]
    for history in (["nothing"], []):
        lists = model.recommend(history=history)
        assert len(lists) == 10
        assert name == "popular" or lists["source"][0].startswith("fallback:")


@every_model
def test_a_query_gets_one_answer_alone_or_in_a_batch(name):
    model, long = fitted(name), [f"i{at % 90}" for at in range(400)]
    queries = [
        {"session": ["i1", "i2"]},
        {"session": long},
        {"user": "u7"},
        {"session": ["i40"]},
        {"item": "i50"},
        {"history": long[:30]},
        {"user": "u8", "history": ["i70"]},
    ]
    together = model.recommend(queries)
    for number, query in enumerate(queries):
        alone = model.recommend(**query)
        assert len(alone) == 10
        assert_same_lists(alone, together.filter(query=number))
    assert together.equals(model.recommend(queries))


@every_model
def test_what_was_seen_is_left_out_by_kind_of_query(name):
    def has_own(**query):
        return "i3" in items_of(fitted(name).recommend(**query, k=1000))

    assert [has_own(history=["i3"]), has_own(session=["i3"]), has_own(item="i3")] == [False, True, False]
    assert has_own(history=["i3"], include_seen=True)
    assert has_own(item="i3", include_seen=True)
    assert not has_own(session=["i3"], include_seen=False)


@every_model
def test_the_same_seed_gives_the_same_model(name):
    first, second = fitted(name).ranker.model.state(), planted.fit(name).ranker.model.state()
    assert first.keys() == second.keys()
    assert all(np.array_equal(first[key], second[key]) for key in first)


def test_saved_models_answer_alike_in_a_new_process(tmp_path):
    queries = [
        {"user": "u1"},
        {"session": ["i1", "i2"]},
        {"item": "i40"},
        {"user": "nobody"},
        {"history": ["i5", "i60"]},
    ]
    for name in MODELS:
        fitted(name).save(tmp_path / name)
    script = (
        f"import hoplight\nfor name in {list(MODELS)}:\n"
        f"    hoplight.load(name).recommend({queries}, explain=True).write_parquet(name + '.parquet')"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    for name in MODELS:
        assert pl.read_parquet(tmp_path / f"{name}.parquet").equals(fitted(name).recommend(queries, explain=True)), name


@every_model
def test_recommend_and_predict_rank_alike(name):
    lists = fitted(name).recommend(user="u5", k=1000)
    predictions = fitted(name).predict(lists.select(user=pl.lit("u5"), item="item"))["prediction"].to_numpy()
    assert np.diff(predictions).max() < 1e-4
    assert predictions.min() >= (1 if name in RATING_MODELS else 0)
    assert predictions.max() <= (5 if name in RATING_MODELS else 1)


@every_model
def test_predict_keeps_rows_and_marks_unknown_ids(name):
    pairs = pl.DataFrame({"note": ["a", "b", "c"], "user": ["u1", "nobody", "u1"], "item": ["i1", "i1", "nothing"]})
    rows = fitted(name).predict(pairs)
    assert rows.drop("prediction", "source").equals(pairs)
    assert rows["prediction"].is_finite().all()
    assert rows["source"].str.starts_with("fallback:").to_list() == [False, name != "popular", True]


@every_model
def test_reasons_are_true(name):
    given = planted.tables()
    attributes = given["items"].select("item", relation=pl.lit("genre"), tail="genre=" + pl.col("genre"))
    triples = {*given["graph"].rows(), *attributes.rows()}
    years = dict(given["items"].select("item", "year").rows())

    def exists(head, relation, tail):
        ends = [int(end) for end in tail.removeprefix("year=").split(" to ")] if relation == "year" else None
        return (head, relation, tail) in triples if ends is None else ends[0] <= years[head] <= ends[-1]

    lists = fitted(name).recommend([{"user": f"u{user}"} for user in range(6)], k=5, explain=True)
    assert (lists["reason"] != "").all()
    assert name in IMPERSONAL or (lists["paths"].list.len() > 0).mean() > 0.9
    for query, item, paths in lists.select("query", "item", "paths").rows():
        liked = set(given["interactions"].filter(pl.col("rating") >= 3, user=f"u{query}")["item"])
        for path in paths:
            assert path["item"] in liked
            assert path["weight"] > 0
            nodes = [path["item"], *(step["node"] for step in path["steps"])]
            assert not path["steps"] or nodes[-1] == item
            for start, step in zip(nodes, path["steps"], strict=False):
                assert exists(*(start, step["relation"], step["node"])[:: 1 if step["forward"] else -1])


@pytest.mark.parametrize("name", NETWORKS)
def test_an_absurd_learning_rate_names_the_step(name):
    with pytest.raises(hoplight.HoplightError, match=r"diverged at step \d+.*learning_rate"):
        planted.fit(name, planted.tables(users=30), learning_rate=1000)


@pytest.mark.parametrize("name", RATING_MODELS)
@pytest.mark.parametrize(("factor", "shift"), [(1, -1), (5, -15), (24.75, -23.75), (0.5, 0)])
def test_any_rating_scale_works(name, factor, shift):
    given = planted.tables()
    given["interactions"] = given["interactions"].with_columns(pl.col("rating") * factor + shift)
    pairs = given["interactions"].select("user", "item").sample(200, seed=0)
    scaled = planted.fit(name, given).predict(pairs)["prediction"].to_numpy()
    assert np.abs((scaled - shift) / factor - fitted(name).predict(pairs)["prediction"].to_numpy()).mean() < 0.15


@every_model
def test_the_smallest_data_can_be_fitted(name):
    log = pl.DataFrame(
        {
            "user": ["a", "a", "b"],
            "session": ["1", "1", "2"],
            "item": ["x", "y", "x"],
            "rating": [5, 4, 5],
            "time": [1, 2, 3],
        }
    )
    model = planted.fit(
        name,
        {"interactions": log, "items": pl.DataFrame({"item": ["x", "y", "z"], "title": ["red hat", "red cap", None]})},
    )
    assert sorted(model.recommend(user="b", explain=True)["item"]) == ["y", "z"]
