from dataclasses import replace

import polars as pl
import pytest

import hoplight
from hoplight.data.tasks import task_named
from tests.evaluation import shop


def hold_out(data, task, method, share, seed):
    """With the test rows in raw ids."""
    split = task_named(task).split.for_test(data, method, share, seed)
    vocabularies = {"user": data.users, "item": data.catalogue.items, "related": data.catalogue.items}
    rows = split.test.rows
    named = [vocabularies[one.name].decode(one.to_numpy()).alias(one.name) for one in rows if one.name in vocabularies]
    return replace(split, test=rows.with_columns(named))


def default_method(data, task):
    return task_named(task).split.default_method(data)


def with_impressions():
    shown = shop.log().select("user", "item", "time", shop.CLICKS, impression=pl.int_range(pl.len()) // 2)
    return hoplight.Dataset(shop.log().select("user", "item"), impressions=shown)


def test_nothing_in_training_is_as_late_as_the_cut_off():
    held = hold_out(shop.dataset(), "feed", "time", 0.2, 0)
    assert held.train.events.rows["time"].max() < held.test["time"].min()
    assert len(held.test) == pytest.approx(300, abs=10)
    assert len(held.train.events) + len(held.test) == 1500


def test_each_users_latest_rows_are_held_out():
    held = hold_out(shop.dataset(), "feed", "latest", 0.2, 0)
    expected = shop.log().group_by("user").tail(2)
    assert set(held.test["user", "item"].rows()) == set(expected["user", "item"].rows())


def test_a_user_with_one_row_keeps_it():
    rows = pl.DataFrame({"user": [*"abb"], "item": [*"xyz"], "time": [1, 2, 3]})
    assert hold_out(hoplight.Dataset(rows), "feed", "latest", 0.9, 0).test["user", "item"].rows() == [("b", "z")]


def test_a_random_split_follows_its_seed_and_keeps_repeats_together():
    data = hoplight.Dataset(pl.concat([shop.log().select("user", "item")] * 2))
    first, again, other = (hold_out(data, "feed", "random", 0.2, seed).test for seed in (0, 0, 1))
    assert first.equals(again)
    assert not first.equals(other)
    assert (len(first), first.n_unique(["user", "item"])) == (600, 300)


@pytest.mark.parametrize("method", ["time", "latest", "random"])
def test_impressions_go_whole(method):
    held = hold_out(with_impressions(), "click", method, 0.2, 0)
    assert set(held.test["impression"].value_counts()["count"]) == {2}
    assert len(held.test) == pytest.approx(300, rel=0.25)


def test_pauses_make_sessions_where_the_data_has_none():
    data = shop.dataset(pl.col("time") + 9000 * (pl.int_range(pl.len()) % 10 >= 7))
    test = hold_out(data, "next", "latest", 0.2, 0).test
    assert (len(test), test["session"].n_unique()) == (450, 150)


def test_a_pair_and_its_mirror_image_go_together():
    pairs = pl.DataFrame({"item": [f"i{n}" for n in range(50)], "related": [f"i{n + 50}" for n in range(50)]})
    both = pl.concat([pairs, pairs.select(item="related", related="item")])
    data = hoplight.Dataset(shop.log().drop("own"), pairs=both)
    held = hold_out(data, "related", default_method(data, "related"), 0.2, 0)
    assert set(held.test.rows()) == set(held.test["related", "item"].rows())
    assert (len(held.test), len(held.train.pairs)) == (20, 80)


def test_the_default_suits_the_data_and_an_impossible_split_says_why():
    unordered = hoplight.Dataset(shop.log().select("user", "item"))
    in_steps = hoplight.Dataset(shop.log().select("user", "item", time=pl.int_range(pl.len()).over("user")))
    assert default_method(shop.dataset(), "feed") == "time"
    assert default_method(in_steps, "feed") == "latest"
    assert default_method(with_impressions(), "click") == "time"
    assert default_method(unordered, "feed") == "random"
    with pytest.raises(hoplight.HoplightError, match=r"needs a `time` column\. Use --split random"):
        hold_out(unordered, "feed", "time", 0.2, 0)
