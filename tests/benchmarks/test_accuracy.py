import numpy as np
import polars as pl
import pytest

import hoplight
from benchmarks import accuracy
from tests import planted

STRANGERS = ["u1", "u2", "u3"]


@pytest.fixture(scope="module")
def split():
    log = planted.tables(users=36)["interactions"].select("user", "item", "time")
    is_test = (pl.col("time") == pl.col("time").max().over("user")) | pl.col("user").is_in(STRANGERS)
    model = hoplight.fit(hoplight.Dataset(log.filter(~is_test)), "itemknn", task="feed", quiet=True)
    return model, log.filter(is_test).select("user", "item")


@pytest.mark.parametrize("questions", ["returning", "strangers"])
def test_a_figure_is_that_of_the_lists_which_those_users_get(split, questions):
    model, test = split
    is_stranger = pl.col("user").is_in(STRANGERS)
    asked = test.filter(is_stranger if questions == "strangers" else ~is_stranger).group_by("user").agg("item")
    recalls = [
        len(set(model.recommend(user=user)["item"]) & set(items)) / len(set(items)) for user, items in asked.rows()
    ]
    assert accuracy.QUESTIONS[questions](model, test, "feed", 10)["recall@10"] == pytest.approx(np.mean(recalls))
    assert np.mean(recalls) > 0
