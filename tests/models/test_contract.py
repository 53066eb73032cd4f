"""Every registered model under the contract. A new one is tested here as soon as it is registered."""

import functools
import os
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

import hoplight
from hoplight.models.base.settings import NetworkSettings
from hoplight.testing import ModelContract
from tests import planted
from tests.planted import MODELS

IMPERSONAL = {"popular", "bias", "spop", "repeat"}
RATING_MODELS = [name for name, model in MODELS.items() if model.tasks[0] == "rating"]
NETWORKS = [name for name, model in MODELS.items() if issubclass(model, NetworkSettings)]
FROM_FEATURES = {"ripplenet", "dkn", "multisage", "content"}

for name in [name for name in MODELS if name != "auto"]:
    abilities = dict.fromkeys(("learns_taste", "explains"), name not in IMPERSONAL)
    abilities |= {"settings": planted.quick(name), "ranks_new_items": name in FROM_FEATURES}
    globals()[f"Test_{name}"] = type(f"Test_{name}", (ModelContract,), abilities)


class TestAuto(ModelContract):
    settings = planted.quick("auto")
    explains = True

    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def briefly(cls):
        with planted.brief_ranker():
            yield

    def test_the_contract_is_met_by_a_trained_ranker(self, model, awkward):
        assert all(one.pipeline.ensembles[0].ranker is not None for one in (model, awkward))


def test_saved_models_answer_alike_in_a_new_process(tmp_path):
    queries = [{"user": "u1"}, {"session": ["i1", "i2"]}, {"item": "i40"}, {"user": "nobody"}, {"history": ["i5"]}]
    models = {name: planted.fit(name, planted.tables(users=30)) for name in MODELS}
    for name, model in models.items():
        model.save(tmp_path / name)
    script = (
        f"import hoplight\nfor name in {list(MODELS)}:\n"
        f"    hoplight.load(name).recommend({queries}, explain=True).write_parquet(name + '.parquet')"
    )
    subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, check=True, env=os.environ | {"POLARS_MAX_THREADS": "4"}
    )
    for name, model in models.items():
        assert pl.read_parquet(tmp_path / f"{name}.parquet").equals(model.recommend(queries, explain=True)), name


@pytest.mark.parametrize("name", NETWORKS)
def test_an_absurd_learning_rate_names_the_step(name):
    with pytest.raises(hoplight.HoplightError, match=r"diverged at step \d+.*learning_rate"):
        planted.fit(name, planted.tables(users=30), learning_rate=1000)


fitted_on_stars = functools.cache(planted.fit)


@pytest.mark.parametrize("name", RATING_MODELS)
@pytest.mark.parametrize(("factor", "shift"), [(1, -1), (5, -15), (24.75, -23.75), (0.5, 0)])
def test_any_rating_scale_works(name, factor, shift):
    given = planted.tables()
    given["interactions"] = given["interactions"].with_columns(pl.col("rating") * factor + shift)
    pairs = given["interactions"].select("user", "item").sample(200, seed=0)
    scaled = planted.fit(name, given).predict(pairs)["prediction"].to_numpy()
    assert (
        np.abs((scaled - shift) / factor - fitted_on_stars(name).predict(pairs)["prediction"].to_numpy()).mean() < 0.15
    )
