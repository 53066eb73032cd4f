import functools
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import hoplight
from benchmarks import updates
from hoplight.data import dataset
from hoplight.data.tasks import FEED
from hoplight.ensemble import selection, trainer
from hoplight.ensemble.ensemble import Ensemble
from hoplight.ensemble.examples import RankerBatch
from hoplight.ensemble.inputs import score_name
from hoplight.ensemble.training_set import RankerDataset
from hoplight.features import registry
from hoplight.features.base import Feature
from hoplight.training import checkpoints
from hoplight.training.run import Run
from hoplight.workflows import auto
from tests import planted


@functools.cache
def two_signals():
    """A like needs both the user's topic, which only attributes reveal, and a star item, which only popularity does."""
    rng, items = np.random.default_rng(0), np.arange(900)
    chances = np.where(items % 5 == 0, 8.0, 1.0) * (items < 840)
    rows = []
    for user in range(900):
        of_topic = chances * (items % 21 == user % 21)
        rows += [
            (user, item, at * 1000 + user)
            for at, item in enumerate(rng.choice(900, 6, replace=False, p=of_topic / of_topic.sum()))
        ]
    log = pl.DataFrame(rows, schema=["user", "item", "time"], orient="row")
    data = hoplight.Dataset(log, items=pl.DataFrame({"item": items, "topic": [f"t{item % 21}" for item in items]}))
    return hoplight.fit(data, hoplight.Auto(members="content,rules", pool=40), task="feed")


def test_the_ranker_beats_its_members_and_says_so(capfd):
    two_signals.cache_clear()
    model = two_signals()
    said = capfd.readouterr().err
    assert "the ranker answers" in said
    assert f"goes mostly by {model.importances['feature'][0]}" in said
    assert model.importances["share"].sum() == pytest.approx(1)
    scores = dict(model.validation.select("model", "ndcg@10").rows())
    assert scores["auto"] > 1.2 * max(scores["content"], scores["popular"])


def test_an_ensemble_with_a_ranker_keeps_the_contract(tmp_path):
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


def days_of_a_new_taste(first_time):
    """Each user turns to an item of their topic that is no star."""
    rng = np.random.default_rng(0)
    for day in range(3):
        users = rng.permutation(900)[:300]
        items = users % 21 + 21 * rng.integers(40, size=300)
        rows = pl.DataFrame({"user": users, "item": items, "time": first_time + day})
        yield hoplight.Dataset(rows.filter(pl.col("item") % 5 > 0))


def test_updates_teach_the_ranker_a_new_taste_also_through_a_folder(tmp_path):
    def share_of_stars(model):
        return (model.recommend([{"user": user} for user in range(100)], k=5)["item"].cast(int) % 5 == 0).mean()

    model = saved = two_signals()
    for day in days_of_a_new_taste(6000):
        model = hoplight.update(model, day, force=True, quiet=True)
        hoplight.update(saved, day, force=True, quiet=True).save(tmp_path)
        saved = hoplight.load(tmp_path)
    assert saved.recommend(user=3).equals(model.recommend(user=3))
    taught = share_of_stars(model)
    saved.pipeline.ensembles[0].ranker = two_signals().pipeline.ensembles[0].ranker
    assert taught < share_of_stars(saved.copy()) - 0.1


def test_a_days_count_of_likes_leaves_the_level_of_the_rankers_scores():
    """Probabilities rest on that level, and look further ahead than a day."""

    def level_of(model):
        return expit(model.recommend([{"user": user} for user in range(100)], k=50)["score"].to_numpy()).sum()

    users = np.arange(600).repeat(16)
    items = users % 21 + 21 * np.random.default_rng(0).integers(40, size=len(users))
    day = hoplight.Dataset(pl.DataFrame({"user": users, "item": items, "time": 6000}))
    model = two_signals().copy()
    updated = hoplight.update(model, day, refit=False, force=True, quiet=True)
    ensemble = replace(model.pipeline.ensembles[0], ranker=updated.pipeline.ensembles[0].ranker)
    model.pipeline = replace(model.pipeline, ensembles=(ensemble,))
    assert 2 / 3 < level_of(model) / level_of(two_signals()) < 3 / 2


def test_events_that_come_late_teach_the_ranker_nothing():
    updated = hoplight.update(two_signals(), next(days_of_a_new_taste(3000)), force=True, quiet=True)
    before, after = (model.pipeline.ensembles[0].ranker.state() for model in (two_signals(), updated))
    assert np.array_equal(before["direct.weight"], after["direct.weight"])


def test_new_and_added_items_are_ranked_by_what_they_are(tmp_path):
    two_signals().save(tmp_path)
    model = hoplight.load(tmp_path)
    model.add_items(pl.DataFrame({"item": range(903, 924), "topic": [f"t{item % 21}" for item in range(903, 924)]}))
    for candidates in (range(840, 900), range(903, 924)):
        best = model.recommend([{"user": user} for user in range(21)], k=1, candidates=candidates, explain=True)
        assert (best["item"].cast(int) % 21 == best["query"]).all()
        assert best["reason"].str.starts_with("About t").all()
    # The explorer asks like this why one item suits a user.
    assert model.recommend(user=0, candidates=[903], explain=True)["reason"].item().startswith("About t")


def test_every_supported_task_is_fitted_by_default(capfd):
    model = hoplight.fit(hoplight.Dataset(**planted.tables()), hoplight.Auto(members="itemknn,rules,factorisation"))
    err = capfd.readouterr().err
    assert all(f"`{task}`: held-out" in err for task in ("feed", "next", "rating", "related"))
    assert "blending" in err
    liked, foreign = model.predict(pl.DataFrame({"user": "u0", "item": ["i3", "i40"]}))["prediction"]
    assert liked > 3.5 > 2.5 > foreign


@planted.brief_ranker()
def test_large_data_gets_one_task_one_epoch_and_a_ranker_over_counts(capfd, monkeypatch, tmp_path):
    monkeypatch.setattr(dataset, "_MANY_EVENTS", 1000)
    hoplight.fit(hoplight.Dataset(**planted.tables()), hoplight.Auto(ranker="always"), out=tmp_path)
    err, model = capfd.readouterr().err, hoplight.load(tmp_path)
    assert "SASRec, epoch 1" in err
    assert "SASRec, epoch 2" not in err
    (ensemble,) = model.pipeline.ensembles
    assert ensemble.task is FEED
    assert "likes lately" in ensemble.ranker.input_names
    assert not any("history" in name for name in ensemble.ranker.input_names if "together" in name)
    liked, foreign = model.predict(pl.DataFrame({"user": "u0", "item": ["i3", "i40"]}))["prediction"]
    assert 1 > liked > foreign > 0


@pytest.mark.parametrize("is_best_member_right", [True, False])
def test_a_ranker_that_loses_on_one_small_fold_is_judged_on_all(is_best_member_right, monkeypatch):
    """In fold 0 the best member knows the answers. Elsewhere either it does too, or another input does."""
    monkeypatch.setattr(trainer, "_MOST_EPOCHS", 3)
    rng = np.random.default_rng(0)
    folds = np.arange(400) % 5
    labels = np.tile(np.arange(10) == 0, 400)
    is_right = np.repeat((folds == 0) | is_best_member_right, 10)
    noise, hint = rng.random((2, 4000))
    inputs = np.column_stack([noise + labels * is_right, hint + labels * ~is_right]).astype(np.float32)
    batch = RankerBatch(inputs, labels, np.full(400, 10), np.ones(400, int), folds)
    ensemble = two_signals().pipeline.fallback
    names = [score_name("popular"), "is new"]
    chosen = selection.with_ranker(ensemble, [batch], names, False, False, Run(rng)).ensemble
    assert (chosen.ranker is None) == is_best_member_right


@planted.brief_ranker()
def test_members_may_be_settings_and_several_of_one_model(tmp_path, capfd):
    settings = hoplight.Auto(members=[hoplight.EASE(l2=5), hoplight.EASE(l2=50), "content"], ranker="always")
    model = hoplight.fit(hoplight.Dataset(**planted.tables(users=60)), settings, task="feed", out=tmp_path)
    assert "ease 2" in capfd.readouterr().err
    loaded = hoplight.load(tmp_path)
    assert loaded.settings.members == settings.members
    assert loaded.recommend(user="u1").equals(model.recommend(user="u1"))


def test_a_saved_ranker_outlives_a_new_feature_and_names_one_that_is_missing(tmp_path, monkeypatch):
    two_signals().save(tmp_path)
    monkeypatch.setattr(registry, "BUILT_IN", {"later": Feature("later", np.ones_like), **registry.BUILT_IN})
    assert hoplight.load(tmp_path).recommend(user=3).equals(two_signals().recommend(user=3))
    del registry.BUILT_IN["likes ever"]
    with pytest.raises(hoplight.HoplightError, match="needs the feature 'likes ever'"):
        hoplight.load(tmp_path)


def test_a_click_ranker_learns_from_several_splits_and_stays_calibrated_through_updates(monkeypatch):
    rng, splits = np.random.default_rng(0), []
    users, items = np.repeat(np.arange(600), 24), np.concatenate([rng.permutation(96)[:24] for _ in range(600)])
    chances = np.where(items // 16 % 3 == users % 3, 0.7, 0.1) * np.where(items % 2, 1.0, 0.5)
    log = pl.DataFrame(
        {"user": users, "item": [f"i{item}" for item in items], "label": rng.random(len(users)) < chances}
    )
    train, test = log.filter(pl.int_range(pl.len()) % 12 > 0), log.gather_every(12)
    split = auto.validation_for
    monkeypatch.setattr(auto, "validation_for", lambda *arguments: splits.append(1) or split(*arguments))
    settings = hoplight.Auto(members=["itemknn", "content"], only="click")
    model = hoplight.fit(hoplight.Dataset(train, items=planted.tables()["items"]), settings, quiet=True)
    assert (model.pipeline.ensembles[0].ranker is not None, 1 + len(splits)) == (True, 4)
    news = train.with_columns(pl.col("user") + 600)
    for fitted in (model, hoplight.update(model, hoplight.Dataset(news), refit=False, quiet=True)):
        predictions = fitted.predict(test.select("user", "item"))["prediction"]
        assert roc_auc_score(test["label"], predictions) > 0.7
        assert predictions.mean() == pytest.approx(test["label"].mean(), abs=0.05)
    taught = hoplight.update(model, hoplight.Dataset(test), refit=False, quiet=True)
    before, after = (one.pipeline.ensembles[0].ranker.state()["direct.weight"] for one in (model, taught))
    assert not np.array_equal(before, after)


def test_a_member_that_runs_out_of_time_is_checkpointed_and_saved(monkeypatch, tmp_path):
    monkeypatch.setattr(checkpoints, "LEAST_INTERVAL", 0.0)
    data = hoplight.Dataset(**planted.tables(users=36))
    hoplight.fit(data, hoplight.Auto(members="ripplenet"), task="feed", time_budget=0.001, out=tmp_path, quiet=True)
    assert len(hoplight.load(tmp_path).recommend(user="u1")) == 10


def test_a_member_that_finds_what_the_best_one_misses_is_not_dropped():
    """The pool is the first member's best 30, and then what only the second and the third put forward."""
    best, second, third = np.arange(50.0)[::-1], np.isin(np.arange(50), range(30, 40)), np.arange(50) >= 40
    features = np.tile(np.column_stack([best, second, third]).astype(np.float32), (20, 1))
    labels, sizes = np.tile(np.isin(np.arange(50), (3, 35)), 20), np.full(20, 50)
    ensemble = Ensemble(FEED, dict.fromkeys(("best", "second", "third")), pool=30)
    batch = RankerBatch(features, labels, sizes, sizes, sizes * 0)
    dataset = RankerDataset.drawn_from([batch], [*map(score_name, ensemble.members)], is_pointwise=False)
    assert selection.needed_for_candidates(ensemble, dataset, 0) == ["second"]


def test_earlier_moments_make_up_for_a_cut_with_few_questions(capfd):
    rng = np.random.default_rng(0)
    shop = updates.Shop.generate(450, 1500, rng)
    days = updates.history(shop, 80, rng)[: updates.MONTH]
    data = hoplight.Dataset(pl.concat(days).drop("rating"), items=shop.items(len(days) - 1))
    test = shop.visits(len(days), 1500, rng, pl.concat(days)).drop("rating")
    model = hoplight.fit(data, hoplight.Auto(members="ease,rules"), task="feed")
    assert "the ranker answers" in capfd.readouterr().err
    popular = hoplight.fit(data, "popular", task="feed", quiet=True)
    assert updates.figure_of(model, test)[1] > 1.2 * updates.figure_of(popular, test)[1]
