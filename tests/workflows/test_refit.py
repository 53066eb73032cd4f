"""When an update fits afresh, and what it keeps when it does."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import hoplight
from hoplight.cli import main
from hoplight.data import dataset
from hoplight.store import Event, default_place, open_store
from hoplight.workflows import refit
from tests.workflows.test_update_checks import visits

FORMAT_1 = Path(__file__).parents[1] / "recommender" / "format-1"


def data(count, first=0):
    return hoplight.Dataset(visits(np.random.default_rng(first), count, first))


def growth_of(model):
    return model.metadata.last_fit.events, model.metadata.last_fit.later_events


def test_growth_adds_up_over_updates_and_folders_until_a_refit_is_due(tmp_path, capsys):
    hoplight.fit(data(100), "itemknn", out=tmp_path, quiet=True)
    for first, expected in [(100, (400, 120)), (130, (640, 0)), (160, (640, 120))]:
        hoplight.update(hoplight.load(tmp_path), data(30, first)).save(tmp_path)
        assert growth_of(hoplight.load(tmp_path)) == expected
    assert capsys.readouterr().err.count("has grown by 60% since the last fit.\nFitting itemknn afresh") == 1


def test_a_refit_repeats_the_settings_as_given_and_the_seed():
    settings = hoplight.RippleNet(dim=4, epochs=2)
    model = hoplight.update(hoplight.fit(data(30), settings, seed=3, quiet=True), data(20, 30), refit=False, quiet=True)
    assert growth_of(model) == (120, 80)
    again = hoplight.update(model, refit=True, quiet=True)
    fitted = hoplight.fit(again.data, settings, seed=3, quiet=True)
    assert again.settings == fitted.settings
    assert again.item_vectors().equals(fitted.item_vectors())


def test_a_refit_gives_auto_its_ranker_and_no_further_task():
    settings = hoplight.Auto(members=["popular"], only="feed")

    def log(days, users):
        """Each user stays with one of ten genres, which popularity cannot know."""
        user = np.tile(np.arange(users), len(days))
        item = user % 10 * 20 + np.random.default_rng(days[0]).integers(20, size=len(user))
        times = 1_700_000_000 + np.repeat(days, users) * 86_400
        return hoplight.Dataset(pl.DataFrame({"user": user, "item": item, "time": times}))

    model = hoplight.fit(log(range(4), 30), settings, quiet=True)
    updated = hoplight.update(model, log(range(4, 8), 600), quiet=True)
    assert [len(each.importances) > 0 for each in (model, updated)] == [False, True]
    assert (updated.recommend(user=3, k=3)["item"].cast(int) // 20 == 3).all()
    assert len(updated.data.events) == 120 + 2400


def test_later_columns_add_no_task():
    rows = visits(np.random.default_rng(0), 40)
    model = hoplight.fit(hoplight.Dataset(rows[:80]), hoplight.Auto(members=["popular"], ranker="never"), quiet=True)
    updated = hoplight.update(model, hoplight.Dataset(rows[80:].with_columns(rating=5)), quiet=True)
    assert growth_of(updated) == (160, 0)
    assert [one.task for one in updated.pipeline.ensembles] == [one.task for one in model.pipeline.ensembles]


def test_a_refit_keeps_all_that_a_fit_does_not_learn(tmp_path):
    folder = tmp_path / "model"
    hoplight.fit(data(50), "itemknn", out=folder, quiet=True)
    with open_store(default_place(folder), create=True) as store:
        store.append([Event("7", 1_700_200_000_000_000, "newcomer")])
        store.delete("3")
        store.change({"hide": ["5"], "tables": {"items": [{"item": "new", "title": "New"}]}})
    models = []
    for option in ("--no-refit", "--refit"):
        assert main(["update", str(folder), option, "--quiet"]) == 0
        models.append(hoplight.load(folder, store="none"))
    before, after = models
    assert [growth_of(model) for model in models] == [(200, 1), (197, 0)]
    for name in ("hidden", "deleted_users", "event_offsets", "change_offsets", "schema"):
        assert getattr(after.metadata, name) == getattr(before.metadata, name)
        assert getattr(after.metadata, name)
    assert after.data.events.rows.equals(before.data.events.rows)
    assert after.data.catalogue.table.equals(before.data.catalogue.table)


def test_a_refit_waits_for_an_update_that_has_the_time(capsys):
    model = hoplight.fit(data(50), "itemknn", quiet=True)
    model.amend(last_fit=replace(model.metadata.last_fit, seconds=600.0))
    hurried = hoplight.update(model, data(50, 50), time_budget="15m")
    assert "A refit is due, but it needs a time budget of 2,400 s" in capsys.readouterr().err
    assert growth_of(hurried) == (200, 200)
    assert growth_of(hoplight.update(hurried, data(1, 100), time_budget="1h", quiet=True)) == (404, 0)


def test_a_large_log_is_fitted_afresh_only_on_request(monkeypatch, capsys):
    monkeypatch.setattr(dataset, "_MANY_EVENTS", 300)
    updated = hoplight.update(hoplight.fit(data(50), "itemknn", quiet=True), data(50, 50))
    assert "A refit is due, but on so much data" in capsys.readouterr().err
    assert growth_of(updated) == (200, 200)
    assert growth_of(hoplight.update(updated, refit=True, quiet=True)) == (400, 0)


def test_a_refit_that_is_clearly_worse_is_dropped_and_not_tried_again_at_once(capsys):
    model = hoplight.fit(data(200), hoplight.SRGNN(dim=16, epochs=2, learning_rate=0.03, steps=0), quiet=True)
    last_fit = model.metadata.last_fit
    model.amend(last_fit=replace(last_fit, settings=last_fit.settings | {"learning_rate": 1e-7, "dim": 1}))
    with pytest.raises(hoplight.HoplightError, match="The refit is clearly worse"):
        hoplight.update(model, data(20, 200), refit=True, quiet=True)
    updated = hoplight.update(model, data(120, 200))
    assert "The refit is clearly worse than the model: on new events its ndcg@20 goes from" in capsys.readouterr().err
    assert updated.settings == model.settings
    assert not refit.is_refit_due(updated.metadata.last_fit)


@pytest.mark.parametrize("name", ["itemknn", "ripplenet"])
def test_a_folder_of_format_1_is_fitted_afresh_with_the_settings_that_it_has(name, tmp_path):
    shutil.unpack_archive(FORMAT_1 / "models.tar.xz", tmp_path, filter="data")
    model = hoplight.load(tmp_path / name)
    hoplight.update(model, refit=True, quiet=True).save(tmp_path / name)
    again = hoplight.load(tmp_path / name)
    assert (again.settings.name, again.task, growth_of(again)) == (name, model.task, (len(model.data.events), 0))
