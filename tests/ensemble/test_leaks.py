"""On pure noise, a model that peeked at held-out rows would report more than chance, and be seen not to deliver it."""

import functools

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import hoplight
from hoplight.ensemble import trainer
from hoplight.features.base import Statistics
from hoplight.workflows import auto
from tests import planted
from tests.planted import MODELS

CHANCE = {"auc": (0.35, 0.65), "rmse": (1.9, 3), "ndcg@10": (0, 0.12), "ndcg@20": (0, 0.14)}


@functools.cache
def noise(users=200, items=96, each=12):
    rng = np.random.default_rng(0)
    log = pl.DataFrame(
        {
            "user": np.repeat(np.arange(users), each),
            "item": [f"i{item}" for _ in range(users) for item in rng.choice(items, each, replace=False)],
            "label": rng.integers(2, size=users * each),
            "time": rng.permutation(users * each),
        }
    )
    return log.with_columns(rating=1 + 4 * pl.col("label"), session=pl.col("user"))


def reports_chance(model):
    reported = model.validation.row(0, named=True)
    return all(low <= reported[metric] < high for metric, (low, high) in CHANCE.items() if metric in reported)


@pytest.mark.parametrize("name", [name for name in MODELS if name != "auto"])
def test_pure_noise_scores_at_chance(name):
    train, test = noise().filter(pl.col("time") < 1800), noise().filter(pl.col("time") >= 1800)
    task = "click" if "click" in MODELS[name].tasks else None
    model = planted.fit(name, planted.tables() | {"interactions": train}, task=task)
    predictions = model.predict(test.select("user", "item"))["prediction"]
    assert roc_auc_score(test["label"], predictions) == pytest.approx(0.5, abs=0.08)
    assert reports_chance(model)


@pytest.mark.parametrize("task", ["click", "feed", "next", "related"])
@pytest.mark.parametrize("has_leak", [False, True])
def test_a_ranker_scores_noise_at_chance_unless_its_features_see_the_held_out_rows(task, has_leak, monkeypatch):
    monkeypatch.setattr(trainer, "_MOST_EPOCHS", 3)
    monkeypatch.setattr(trainer, "_PENALTIES", (2.0,))
    log = noise(users=800, items=1200, each=8)
    data = hoplight.Dataset(log.drop("rating") if task == "click" else log.drop("rating", "label"))
    if has_leak:
        monkeypatch.setattr(auto, "Statistics", lambda train, task: Statistics(data, task))
    model = hoplight.fit(data, hoplight.Auto(members="itemknn", pool=600, ranker="always"), task=task, quiet=True)
    assert model.pipeline.ensembles[0].ranker is not None
    assert reports_chance(model) != has_leak
