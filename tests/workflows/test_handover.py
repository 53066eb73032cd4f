"""A fit by two hosts, of which only the first has any files."""

from collections import Counter

import numpy as np
import polars as pl
import pytest

import hoplight
from hoplight.ensemble.storage import stored
from hoplight.store import open_store
from tests import planted
from tests.workflows.two_hosts import make_hosts, run_on_hosts

SETTINGS = """
only = "feed"
members = ["itemknn", "content", "ease"]
ranker = "always"
"""
FITS = """
from hoplight import scratch
from hoplight.data.events import Events
from hoplight.ensemble import trainer
from hoplight.features import popularity
from hoplight.workflows import handover, host_files, learn, race

trainer._STEPS_PER_EPOCH = 5  # Each step waits for the other process.
fitted = []

def noted(data, settings, *rest, real=race.fit_alone):
    fitted.append(settings.name)
    return real(data, settings, *rest)

passes = []

def note_calls(holder, name):
    real = getattr(holder, name)
    setattr(holder, name, lambda *given: passes.append(real.__name__) or real(*given))

race.fit_alone = noted
note_calls(Events.barred, "func")
note_calls(popularity, "_decayed_counts")
note_calls(learn, "_learn_held_out")
host_files._BYTES_AT_ONCE = 5000
usual_length, scratch._LEAST_LENGTH = scratch._LEAST_LENGTH, 200
fit = "fit data --settings settings.toml --store events.sqlite --quiet --out"
assert main(f"{fit} model".split()) == 0
Path(f"../fitted{rank}").write_text(" ".join(fitted))
Path(f"../passes{rank}").write_text(" ".join(passes))
scratch._LEAST_LENGTH = usual_length

assert main("fit broken.csv --out other".split()) == 2
assert main("fit data --settings absent.toml --out other".split()) == 2
assert main("export absent --out other".split()) == 2
assert main(f"fit data --model srgnn --seed {rank} --out other".split()) == 2

# For comparison, each process reads the files, indexes them in memory and fits every baseline.
os.chdir("../host0")
handover.dataset_from_first = lambda read: read()
race.baselines_in_turns = lambda *_: {}
fitted.clear()
passes.clear()
assert main(f"{fit} unshared".split()) == 0
Path(f"../unshared{rank}").write_text(" ".join(fitted))
Path(f"../unshared-passes{rank}").write_text(" ".join(passes))
"""


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hosts")
    first, _ = make_hosts(folder)
    tables = planted.tables(users=90)
    tables["interactions"] = tables["interactions"].with_columns(event_id=pl.format("e{}", pl.row_index()))
    tables["users"] = pl.DataFrame({"user": [f"u{user}" for user in range(90)], "country": ["fr", "de", "it"] * 30})
    (first / "data").mkdir()
    for name, table in tables.items():
        table.write_parquet(first / "data" / f"{name}.parquet")
    (first / "settings.toml").write_text(SETTINGS)
    (first / "broken.csv").write_text("")
    with open_store(first / "events.sqlite", create=True) as store:
        store.delete("u5")
    return folder, run_on_hosts(folder, FITS)


def test_the_model_is_that_of_processes_which_each_read_and_fit_everything(job):
    folder, _ = job
    models = [hoplight.load(folder / "host0" / name) for name in ("model", "unshared")]
    shared, unshared = (model.pipeline.ensembles[0] for model in models)
    assert shared.ranker is not None
    np.testing.assert_equal(stored({"feed": shared}), stored({"feed": unshared}))
    assert models[0].metadata.calibrations == models[1].metadata.calibrations
    assert "u5" not in models[0].known_users()


def test_each_baseline_is_fitted_by_one_process(job):
    folder, _ = job
    first, second, alone = ((folder / name).read_text().split() for name in ("fitted0", "fitted1", "unshared0"))
    assert sorted(first + second) == sorted(alone)
    assert (first[:2], second[:2]) == (["itemknn", "ease"], ["content", "popular"])


def test_the_second_process_neither_indexes_the_log_nor_makes_every_pass_over_it(job):
    folder, _ = job
    first, second, alone = (
        Counter((folder / name).read_text().split()) for name in ("passes0", "passes1", "unshared-passes0")
    )
    assert (second["barred"], second["_learn_held_out"], first["_learn_held_out"]) == (0, 0, 1)
    assert alone["barred"] > 0
    assert max(first["_decayed_counts"], second["_decayed_counts"]) < 0.7 * alone["_decayed_counts"]


def test_no_copy_of_the_data_is_left(job):
    folder, _ = job
    assert not [*(folder / "host1").iterdir(), *folder.glob("temporary*/hoplight*")]


@pytest.mark.parametrize("cause", ["broken.csv", "absent.toml", "There is no model at absent"])
def test_what_the_first_cannot_read_ends_both_with_its_cause(job, cause):
    _, said = job
    messages = [message.partition("\n")[0] for message in said.split("hoplight: ") if cause in message]
    own, passed_on = sorted(messages, key=len)
    assert passed_on == f"The first process of this job has stopped: {own}"


def test_processes_with_different_settings_are_refused(job):
    folder, said = job
    assert said.count("differ in their data or settings") == 2
    assert not (folder / "host0" / "other").exists()
