import functools

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import hoplight
from hoplight.models.registry import MODELS
from hoplight.training import checkpoints
from hoplight.workflows import choices
from hoplight.workflows.auto import judging, ranker
from hoplight.workflows.auto.lessons import Sheet, joined
from hoplight.workflows.auto.panel import Panel
from tests import planted


@functools.cache
def two_signals():
    """A like needs both the user's topic, which only attributes reveal, and a star item, which only popularity does."""
    rng, items = np.random.default_rng(0), np.arange(900)
    chances = np.where(items % 5 == 0, 8.0, 1.0) * (items < 840)
    rows = []
    for user in range(900):
        own = chances * (items % 21 == user % 21)
        rows += [
            (user, item, at * 1000 + user)
            for at, item in enumerate(rng.choice(900, 6, replace=False, p=own / own.sum()))
        ]
    log = pl.DataFrame(rows, schema=["user", "item", "time"], orient="row")
    data = hoplight.Dataset(log, items=pl.DataFrame({"item": items, "topic": [f"t{item % 21}" for item in items]}))
    return hoplight.fit(data, hoplight.Auto(members="content,rules", pool=40), task="feed")


def test_the_ranker_beats_its_members_and_says_so(capfd):
    two_signals.cache_clear()
    model = two_signals()
    assert "the ranker answers" in capfd.readouterr().err
    scores = dict(model.validation.select("model", "ndcg@10").rows())
    assert scores["auto"] > 1.2 * max(scores["content"], scores["popular"])


def test_a_ranked_panel_keeps_the_contract(tmp_path):
    model, queries = (
        two_signals(),
        [{"user": 3}, {"history": [5, 26]}, {"item": 7, "context": "topic=t2"}, {"session": [1]}, {"user": "nobody"}],
    )
    model.save(tmp_path)
    lists = hoplight.load(tmp_path).recommend(queries, explain=True)
    assert lists.equals(model.recommend(queries, explain=True))
    for number, query in enumerate(queries):
        planted.assert_same_lists(model.recommend(**query), lists.filter(query=number))
    assert (lists.filter(query=2)["item"].cast(int) % 21 == 2).all()
    assert all(int(paths[0]["item"]) % 21 == 3 for paths in lists.filter(query=0)["paths"])
    assert model.predict(lists.filter(query=0).select(user=3, item="item"))["prediction"].diff().max() < 1e-5
    assert len(model.recommend(user=3, k=5000)) == 900 - 6


def test_new_and_added_items_are_ranked_by_what_they_are(tmp_path):
    two_signals().save(tmp_path)
    model = hoplight.load(tmp_path)
    model.add_items(pl.DataFrame({"item": range(903, 924), "topic": [f"t{item % 21}" for item in range(903, 924)]}))
    for candidates in (range(840, 900), range(903, 924)):
        best = model.recommend([{"user": user} for user in range(21)], k=1, candidates=candidates, explain=True)
        assert (best["item"].cast(int) % 21 == best["query"]).all()
        assert best["reason"].str.contains("-topic->").all()


def test_every_supported_task_is_fitted_by_default(capfd):
    model = hoplight.fit(hoplight.Dataset(**planted.tables()), hoplight.Auto(members="itemknn,rules,factorisation"))
    err = capfd.readouterr().err
    assert all(f"`{task}`: held-out" in err for task in ("feed", "next", "rating", "related"))
    assert "blending" in err
    own, foreign = model.predict(pl.DataFrame({"user": "u0", "item": ["i3", "i40"]}))["prediction"]
    assert own > 3.5 > 2.5 > foreign


def test_large_data_gets_one_task_one_epoch_and_no_ranker(capfd, monkeypatch, tmp_path):
    monkeypatch.setattr(choices, "_LARGE_EVENTS", 1000)
    hoplight.fit(hoplight.Dataset(**planted.tables()), out=tmp_path)
    err, model = capfd.readouterr().err, hoplight.load(tmp_path)
    assert "too large for a ranker" in err
    assert "RippleNet, epoch 1" in err
    assert "epoch 2" not in err
    assert list(model.ranker.model.panels) == ["feed"]
    own, foreign = model.predict(pl.DataFrame({"user": "u0", "item": ["i3", "i40"]}))["prediction"]
    assert 1 > own > foreign > 0


@pytest.mark.parametrize(("others", "is_kept"), [([0.3, 0.2], True), ([0.2, 0.2], False)])
def test_a_ranker_that_loses_on_one_small_fold_is_judged_on_all(others, is_kept, monkeypatch):
    monkeypatch.setattr(judging, "_verdict", lambda ranker, lessons, sheet, fold, task: others if fold else [0.19, 0.2])
    monkeypatch.setattr(ranker, "_MOST_EPOCHS", 1)
    model = hoplight.fit(two_signals().data, hoplight.Auto(members="content", pool=40), task="feed", quiet=True)
    assert (model.ranker.model.panels["feed"].ranker is not None) == is_kept


def test_a_member_that_runs_out_of_time_is_checkpointed_and_saved(monkeypatch, tmp_path):
    monkeypatch.setattr(checkpoints, "LEAST_INTERVAL", 0.0)
    data = hoplight.Dataset(**planted.tables(users=36))
    hoplight.fit(data, hoplight.Auto(members="ripplenet"), task="feed", time_budget=0.001, out=tmp_path, quiet=True)
    assert len(hoplight.load(tmp_path).recommend(user="u1")) == 10


@functools.cache
def noise():
    rng = np.random.default_rng(0)
    users = np.repeat(np.arange(200), 12)
    items = np.concatenate([rng.choice(96, 12, replace=False) for _ in range(200)])
    log = pl.DataFrame(
        {
            "user": users,
            "item": [f"i{item}" for item in items],
            "label": rng.integers(2, size=len(users)),
            "time": rng.permutation(len(users)),
        }
    )
    return log.with_columns(rating=1 + 4 * pl.col("label"), session=pl.col("user"))


@pytest.mark.parametrize("name", MODELS)
def test_pure_noise_scores_at_chance(name):
    """A model that peeked at held-out rows would report more than chance, and be seen not to deliver it."""
    train, test = noise().filter(pl.col("time") < 1800), noise().filter(pl.col("time") >= 1800)
    options = {"only": None, "members": "itemknn,content"} if name == "auto" else {}
    model = planted.fit(
        name,
        planted.tables() | {"interactions": train},
        task="click" if "click" in MODELS[name].tasks else None,
        **options,
    )
    assert roc_auc_score(test["label"], model.predict(test.select("user", "item"))["prediction"]) == pytest.approx(
        0.5, abs=0.08
    )
    reported = model.validation.row(0, named=True)
    bounds = {"auc": (0.35, 0.65), "rmse": (1.9, 3), "ndcg@10": (0, 0.12), "ndcg@20": (0, 0.14)}
    assert all(low < reported[metric] < high for metric, (low, high) in bounds.items() if metric in reported)


def test_a_member_that_finds_what_the_best_one_misses_is_not_dropped():
    """The pool is the first member's best 30, and then what only the second and the third put forward."""
    best, second, third = np.arange(50.0)[::-1], np.isin(np.arange(50), range(30, 40)), np.arange(50) >= 40
    features = np.tile(np.column_stack([best, second, third]).astype(np.float32), (20, 1))
    labels, sizes = np.tile(np.isin(np.arange(50), (3, 35)), 20), np.full(20, 50)
    lessons, sheet = joined([Sheet(features, labels, sizes, sizes, sizes < 0, sizes * 0)], pooled=False)
    assert judging._finders(Panel("feed", [None] * 3), lessons, sheet, 0, 30) == [False, True, False]
