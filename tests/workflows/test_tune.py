import sys

import polars as pl
import pytest

import hoplight
from hoplight.cli.options import settings_of
from hoplight.models.base.settings import Range
from tests.evaluation import shop
from tests.planted import MODELS

QUICK = hoplight.ItemKNN(decay=1, popularity=0)


@pytest.fixture(scope="module")
def data():
    return shop.dataset()


def tune(data, model=QUICK, **options):
    return hoplight.tune(data, model, quiet=True, **options)


def test_it_finds_better_settings():
    data = shop.dataset((1 + pl.col("item").str.slice(1).cast(int) % 5).alias("rating"))
    result = tune(data, "bias", trials=12)
    # These ratings hold no noise, so the less shrinkage the better.
    assert result.settings.l2 < 0.5
    assert result.score == result.trials["rmse"].min() < result.untuned


def test_the_settings_file_gives_the_same_settings_back(data, tmp_path):
    result = tune(data, hoplight.ItemKNN(shrink=3, decay=None, popularity=0), trials=4)
    assert result.trials.columns == ["trial", "ndcg@10", "seconds", "neighbours"]
    assert result.score == result.trials["ndcg@10"].max() >= result.untuned
    result.save(tmp_path / "best.toml")
    assert settings_of(None, None, None, tmp_path / "best.toml") == result.settings
    assert (result.settings.shrink, result.settings.decay) == (3, None)


def test_a_study_file_resumes_on_the_same_data_only(data, tmp_path):
    first, second = (tune(data, trials=3, study=tmp_path / "study").trials.sort("trial") for _ in range(2))
    assert second.head(3).equals(first.select(second.columns))
    assert second["shrink"].n_unique() == 6
    assert first.drop("seconds").equals(tune(data, trials=3).trials.sort("trial").drop("seconds"))
    assert len(tune(shop.dataset(users=100), trials=1, study=tmp_path / "study").trials) == 1


def test_the_budget_ends_the_search_and_a_cut_trial_does_not_count(data, monkeypatch):
    from hoplight.workflows import tune as workflow

    clock, fitted = [0.0], workflow.validated
    durations = iter([10, 20, 20, 20])

    def slow(*arguments):
        clock[0] += next(durations)
        return fitted(*arguments)

    monkeypatch.setattr("time.monotonic", lambda: clock[0])
    monkeypatch.setattr(workflow, "validated", slow)
    assert tune(data, time_budget=65).trials.sort("trial")["seconds"].to_list() == [10, 20, 20]


def test_failed_trials_are_passed_over(data, monkeypatch):
    monkeypatch.setattr(hoplight.ItemKNN, "search_space", {"neighbours": (0, 5)})
    assert set(tune(data, trials=6).trials["neighbours"]) == {None, 5}


@pytest.mark.parametrize("model", MODELS.values())
def test_every_search_space_holds_valid_settings(model):
    for name, values in model.search_space.items():
        for value in (values.low, values.high) if isinstance(values, Range) else values:
            assert getattr(model(**{name: value}), name) == value


def test_bad_requests_name_their_cure(data, tmp_path, monkeypatch):
    with pytest.raises(hoplight.HoplightError, match="Say when to stop"):
        tune(data)
    with pytest.raises(hoplight.HoplightError, match="Leave one of l2 unset"):
        tune(data, hoplight.EASE(l2=1), trials=1)
    with pytest.raises(hoplight.HoplightError, match="too little data"):
        tune(shop.dataset(users=1, length=1), trials=1)
    (notes := tmp_path / "notes.txt").write_text("mine")
    for study in (notes, tmp_path, tmp_path / "no" / "folder"):
        with pytest.raises(hoplight.HoplightError, match="Name another with --study"):
            tune(data, trials=1, study=study)
    assert notes.read_text() == "mine"
    monkeypatch.delitem(sys.modules, "hoplight.workflows.search")
    monkeypatch.setitem(sys.modules, "optuna", None)
    with pytest.raises(hoplight.HoplightError, match="the `tune` extra"):
        tune(data, trials=1)
