"""What an update measures, what it refuses, and what many updates in a row learn."""

import re
from itertools import product

import numpy as np
import polars as pl
import pytest

import hoplight
from benchmarks.updates import Shop
from hoplight.cli import main
from hoplight.console import Reporter
from hoplight.data.merging import merged
from hoplight.training.run import Run
from hoplight.workflows.update_checks import UpdateCheck, rules_out_clear_loss


def visits(rng, count, first=0, shift=0, items=60):
    """Each click is followed by the item `1 + shift` further on. Each visit is another user's."""
    numbers = np.arange(first, first + count).repeat(4)
    steps = np.tile(np.arange(4), count)
    clicked = (rng.integers(items, size=count).repeat(4) + steps * (1 + shift)) % items
    times = 1_700_000_000 + numbers * 3600 + steps
    return pl.DataFrame({"user": numbers, "session": numbers, "item": clicked, "time": times})


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def folder(rng, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = hoplight.SRGNN(dim=16, epochs=2, learning_rate=0.03, steps=0)
    hoplight.fit(hoplight.Dataset(visits(rng, 300)), settings, out="model", quiet=True)
    return tmp_path / "model"


def test_the_old_model_is_scored_on_the_new_events(folder, rng, capsys):
    visits(rng, 20, first=300).write_csv("new.csv")
    assert main(["update", "model", "new.csv"]) == 0
    said = re.search(r"has ndcg@20 ([\d.]+) on the new events \(60 questions\)", capsys.readouterr().err)
    assert float(said[1]) > 0.8


def test_a_flood_of_senseless_clicks_is_refused_unless_forced(rng, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    folder = tmp_path / "model"
    hoplight.fit(hoplight.Dataset(visits(rng, 300)), "rules", out=folder, quiet=True)
    visits(rng, 12_000, first=300).with_columns(item=2 * rng.integers(30, size=48_000)).write_csv("new.csv")
    before = (folder / "manifest.json").read_text()
    assert main(["update", "model", "new.csv", "--quiet"]) == 2
    assert re.search("clearly worse: .* no better than `popular`.* --force", capsys.readouterr().err)
    assert (folder / "manifest.json").read_text() == before
    assert main(["update", "model", "new.csv", "--quiet", "--force", "--no-refit"]) == 0
    assert len(hoplight.load(folder).data.events) == 4 * 12_300


def test_new_habits_may_replace_the_old(folder, rng, capsys):
    visits(rng, 900, first=300, shift=6).write_csv("new.csv")
    assert main(["update", "model", "new.csv", "--no-refit"]) == 0
    assert "Trying whether the new events make up for that" in capsys.readouterr().err
    assert hoplight.load(folder).recommend(session=[3, 10], k=1)["item"].to_list() == ["17"]


@pytest.mark.parametrize(
    ("task", "is_scrambled"), [*product(["feed", "related", "basket", "click"], [False, True]), ("rating", False)]
)
def test_a_loss_on_old_events_is_judged_by_held_out_new_ones(task, is_scrambled, rng):
    def log(users):
        """Each user keeps to one of ten genres, and likes its even items better."""
        user = np.repeat(users, 6)
        item = user % 10 * 12 + rng.integers(12, size=len(user))
        rows = pl.DataFrame({"user": user, "session": user, "item": item})
        if task == "click":
            return pl.concat([rows.with_columns(label=True), rows.with_columns(pl.col("item").shuffle(0), label=False)])
        return rows.with_columns(rating=3 + 2 * (item % 2)) if task == "rating" else rows

    def fit(rows):
        return hoplight.fit(hoplight.Dataset(rows, items=items), name, task=task, quiet=True)

    items, name = pl.DataFrame({"item": range(120)}), "bias" if task == "rating" else "itemknn"
    old, new = log(np.arange(600)), log(np.arange(500, 800)).with_columns(session=pl.col("session") + 1000)
    new = new.with_columns(pl.col("item").shuffle(1)) if is_scrambled else new
    new = new.with_columns(pl.col("item").replace(1, 1000))
    if task == "rating":
        new = new.with_columns(rating=8 - pl.col("rating"))
    model, harmed = fit(old), fit(old.with_columns(pl.col("item").shuffle(2)))
    both, fresh = merged(model.data, hoplight.Dataset(new))
    check = UpdateCheck(model, model.data, both, fresh)
    assert f"the model has {model.validation.columns[1]}" in check.on_new_events()
    assert check.harm_to(model, Run(rng)) is None
    assert (check.harm_to(harmed, Run(rng)) is not None) == is_scrambled


@pytest.mark.parametrize("is_scrambled", [False, True])
def test_a_day_too_small_for_a_trial_passes_if_it_fits_known_habits(is_scrambled, rng):
    def log(users, count):
        user = np.repeat(users, count)
        return pl.DataFrame({"user": user, "item": user % 10 * 12 + rng.integers(12, size=len(user))})

    old, new = log(np.arange(600), 4), log(np.arange(12), 1)
    new = new.with_columns((pl.col("item") + 36) % 120) if is_scrambled else new
    model, harmed = (
        hoplight.fit(hoplight.Dataset(rows), "itemknn", task="feed", quiet=True)
        for rows in (old, old.with_columns(pl.col("item").shuffle(2)))
    )
    check = UpdateCheck(model, model.data, *merged(model.data, hoplight.Dataset(new)))
    assert (check.harm_to(harmed, Run(rng)) is not None) == is_scrambled


def check_of_a_day(visit_count, rng, spoiled=lambda day: day):
    """In a shop whose items come and go, where `itemknn` is no better than `popular`."""
    shop = Shop.generate(300, 1500, rng)
    *old, new = (shop.visits(day, visit_count, rng).drop("rating") for day in range(8))
    model = hoplight.fit(hoplight.Dataset(pl.concat(old)), "itemknn", task="feed", quiet=True)
    return UpdateCheck(model, model.data, *merged(model.data, hoplight.Dataset(spoiled(new))))


def with_items_hidden(model, share):
    """It loses about that share of what it found among the earlier events."""
    harmed = model.copy()
    harmed.hide_items(model.data.catalogue.items.ids.sample(fraction=share, seed=0))
    return harmed


@pytest.mark.parametrize("visit_count", [80, 150, 700])
def test_an_ordinary_day_need_not_prove_a_gain_to_excuse_a_mild_loss(visit_count, rng, capsys):
    check = check_of_a_day(visit_count, rng)
    assert check.harm_to(with_items_hidden(check.model, 0.5), Run(rng, Reporter(quiet=False))) is None
    assert "Trying whether the new events make up for that" in capsys.readouterr().err


@pytest.mark.parametrize(("visit_count", "has_known_items"), [(150, False), (300, True), (700, True)])
def test_a_senseless_day_does_not_excuse_a_mild_loss(visit_count, has_known_items, rng):
    """Robots click on anything. A broken export has the right items, for the wrong people."""

    def spoiled(day):
        return day.with_columns(
            item=rng.permutation(day["item"]) if has_known_items else rng.integers(300, size=len(day))
        )

    check = check_of_a_day(visit_count, rng, spoiled)
    assert "no better than `popular`" in check.harm_to(with_items_hidden(check.model, 0.5), Run(rng))


@pytest.mark.parametrize("has_memory", [True, False])
def test_small_updates_learn_new_items_and_leave_the_others_as_they_were(folder, rng, has_memory):
    """A folder of format 1 does not say how large the gradients of its fit were."""
    model = hoplight.load(folder)
    network = model.pipeline.best_member
    network.restore({name: array for name, array in network.state().items() if has_memory or "gradient" not in name})
    for day in range(6):
        news = visits(rng, 12, first=300 + 12 * day, items=12).with_columns(pl.col("item") + 60)
        model = hoplight.update(model, hoplight.Dataset(news), quiet=True)
    starts = [*range(58), *range(60, 70)]
    lists = model.recommend([{"session": [start, start + 1]} for start in starts], k=1)
    is_right = lists["item"].cast(int).to_numpy() == np.add(starts, 2)
    assert is_right[:58].mean() > 0.9
    assert is_right[58:].mean() > 0.7


@pytest.mark.parametrize("usual", [0.05, 0.2, 0.6])
@pytest.mark.parametrize("is_outright", [False, True])
def test_an_early_look_hardly_ever_passes_a_loss_of_over_a_tenth(usual, is_outright, rng):
    def passes(loss):
        before = (rng.random(1000) < usual).astype(float)
        kept = before * (rng.random(1000) > loss if is_outright else 1 - 2 * loss * rng.random(1000))
        figures = np.stack([before, kept])
        is_clear = kept.sum() < 0.9 * before.sum()
        return is_clear and rules_out_clear_loss((figures[:, :count], count == 1000) for count in (250, 500, 1000))

    assert sum(passes(loss) for loss in np.linspace(0.1, 0.2, 500)) <= 1


def test_lists_that_stay_as_they_were_pass_at_the_first_look(rng):
    assert rules_out_clear_loss([(np.tile(rng.random(250) / 2, (2, 1)), False)])
