import functools

import numpy as np
import polars as pl
import pytest

import hoplight
from hoplight.ensemble import members
from hoplight.models.baselines.itemknn import ItemKNNModel
from hoplight.workflows import race


def walks(users=500, items=120):
    """A user's topic is every sixth item. Each of their three visits runs along it."""
    rng = np.random.default_rng(0)
    rows = []
    for user in range(users):
        for visit, day in enumerate(np.sort(rng.choice(100, 3, replace=False))):
            start = 6 * rng.integers(items) + user
            clicks = (start + 6 * np.arange(4)) % items
            moment = 1_700_000_000 + day * 86_400 + user * 60
            rows += [(user, f"{user}-{visit}", item, moment + step) for step, item in enumerate(clicks)]
    return hoplight.Dataset(pl.DataFrame(rows, schema=["user", "session", "item", "time"], orient="row"))


@functools.cache
def of_three_tasks():
    return hoplight.fit(walks(), hoplight.Auto(members="itemknn", ranker="never"), quiet=True)


def itemknns_of(model):
    return [ensemble.members["itemknn"] for ensemble in model.pipeline.ensembles]


def test_a_member_of_several_tasks_is_fitted_once_and_learns_the_held_out_part_once(monkeypatch):
    sizes = []
    compute = ItemKNNModel.compute
    monkeypatch.setattr(ItemKNNModel, "compute", lambda model: sizes.append(len(model.data.events)) or compute(model))
    of_three_tasks.cache_clear()
    model = of_three_tasks()
    assert [ensemble.task.name for ensemble in model.pipeline.ensembles] == ["feed", "next", "related"]
    assert len(set(itemknns_of(model))) == 1
    assert len(sizes) == 2
    assert sizes[0] < sizes[1] == len(model.data.events)


def test_a_shared_member_stays_one_when_saved_and_updated(tmp_path):
    of_three_tasks().save(tmp_path)
    loaded = hoplight.load(tmp_path)
    queries = [{"user": 3}, {"session": [7]}, {"item": 7}]
    assert loaded.recommend(queries).equals(of_three_tasks().recommend(queries))
    news = pl.DataFrame(
        {"user": np.arange(40).repeat(2) + 900, "item": [7, 999] * 40, "time": 1_700_000_000 + 101 * 86_400}
    )
    updated = hoplight.update(loaded, hoplight.Dataset(news), quiet=True)
    assert len(set(itemknns_of(updated))) == 1
    assert "999" in updated.recommend(item=7)["item"]
    assert "999" not in loaded.recommend(item=7)["item"]


def test_a_network_that_relates_items_best_is_the_only_one_fitted_for_them(monkeypatch, capfd):
    network = hoplight.SASRec(dim=16, epochs=6, learning_rate=0.01)
    choices = {"feed": [], "next": [hoplight.Rules()], "related": [hoplight.MultiSage()]}
    monkeypatch.setattr(members, "_default_members", lambda data, task: choices[task.name])
    monkeypatch.setattr(race, "networks_for_feed", lambda data, figures: [network])
    model = hoplight.fit(walks(), hoplight.Auto(ranker="never"))
    assert "MultiSage, epoch" not in capfd.readouterr().err
    feed, _, related = model.pipeline.ensembles
    assert related.best_member is feed.best_member
    assert related.task.name == "related"
    assert model.recommend(item=12, k=1)["item"].to_list() == ["18"]


@pytest.mark.parametrize("keeps_up", [True, False])
def test_on_a_long_log_a_network_must_keep_up_on_a_sample(keeps_up, monkeypatch, capfd):
    monkeypatch.setattr(race, "_SAMPLED_EVENTS", 4000)
    monkeypatch.setattr(race, "_LEAST_EVENTS_TO_SAMPLE", 5000)
    monkeypatch.setattr(race, "_EVENTS_FOR_TWO_NETWORKS", 0)
    network = hoplight.SASRec(dim=16, epochs=8, learning_rate=0.01 if keeps_up else 1e-9)
    monkeypatch.setattr(race, "networks_for_feed", lambda data, figures: [network])
    hoplight.fit(walks(users=900), hoplight.Auto(ranker="never"), task="feed", repeats=False)
    said = capfd.readouterr().err
    assert "on a sample of the users" in said
    standings = next(line for line in said.splitlines() if "held-out ndcg" in line)
    assert ("sasrec" in standings) == keeps_up
