"""Validation cuts once in time, and nothing that is computed before the cut knows what follows it."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from hoplight.data.tasks import BASKET, FEED
from hoplight.evaluation.evaluators import ListEvaluator
from hoplight.features.base import FeatureBatch, Statistics
from hoplight.features.registry import feature_named, features_for
from tests.logs.shop import dataset, day, orders


@pytest.mark.parametrize("method", ["time", "latest", "random", "validation"])
def test_no_split_cuts_through_an_order(method):
    """The lines of an order are a few seconds apart."""
    rows = pl.DataFrame(orders()).with_columns(pl.col("time") + pl.duration(seconds=pl.int_range(pl.len()) % 30 // 29))
    data = dataset(rows)
    split = (
        FEED.split.for_validation(data, 0, 2000)
        if method == "validation"
        else FEED.split.for_test(data, method, 0.2, 0)
    )
    assert split.held_out.any()
    assert not set(split.train.events.ints("session")) & set(data.events.ints("session")[split.held_out])
    if method in ("time", "validation"):
        assert split.train.events.end < data.events.times[split.held_out].min()


def test_where_times_are_an_order_each_users_latest_basket_is_held_out():
    rows = pl.DataFrame(orders()).with_columns(time=pl.col("time").rank("dense").over("user") - 1)
    data = dataset(rows)
    held = FEED.split.for_test(data, FEED.split.default_method(data), None, 0).test.rows
    assert len(held) == len(rows.filter(pl.col("time") == pl.col("time").max().over("user")))


FUTURES = {
    "popularity": ("purchase", "people who liked it"),
    "trend": ("purchase", "trend"),
    "repeats": ("purchase", "own purchases of it"),
    "funnel": ("cart", "own intents of it"),
    "conversion": ("cart", "conversion rate"),
    "returns": ("refund", "return rate"),
    "co-occurrence": ("purchase", "liked together with history"),
    "baskets": ("purchase", "bought together with history"),
    "traits": ("purchase", "liked by similar people"),
    "content": ("purchase", "mean likes by words"),
    "prices": ("purchase", "price beside the user's usual"),
}


@pytest.mark.parametrize("family", FUTURES)
def test_no_feature_sees_a_signal_that_is_planted_after_the_cut(family):
    event, witness = FUTURES[family]
    task = BASKET if family == "baskets" else FEED
    log = pl.DataFrame(orders()).with_columns(event=pl.lit("purchase"))
    extras = pl.concat([log.head(60).with_columns(event=pl.lit(name)) for name in ("cart", "refund")])
    log = pl.concat([log, extras.with_columns(pl.col("time").clip(upper_bound=day(50)))])
    late = log.filter(pl.col("time") > day(66)).unique("session", maintain_order=True)
    planted = late.with_columns(item=pl.lit("red-teapot"), title=pl.lit("red teapot"), event=pl.lit(event))
    items = log.select("item", "title").unique(maintain_order=True).with_columns(price=1.5 + pl.int_range(pl.len()))
    users = log.select("user").unique(maintain_order=True).with_columns(region=pl.col("user").str.tail(1) + "shire")
    plain = dataset(log.drop("title"), items=items, users=users)
    signalled = dataset(pl.concat([log, planted]).drop("title"), items=items, users=users)
    signalled = signalled.replaced(events=replace(signalled.events, policy=plain.events.policy))
    split = task.split.for_validation(plain, 0, 2000)
    evaluator = ListEvaluator(task, split.train, split.test)

    def features(data):
        queries = evaluator.queries
        if task is FEED:
            queries = replace(queries, items=data.events.histories.take(queries.users))
        candidates = np.tile(data.catalogue.everything, (len(queries), 1))
        batch = FeatureBatch(Statistics(data, task), queries, candidates)
        return {name: feature_named(name).compute(batch) for name in features_for(plain, task)}

    before, after = (features(task.split.for_validation(data, 0, 2000).train) for data in (plain, signalled))
    for name in before:
        np.testing.assert_array_equal(before[name], after[name], name)
    # With no cut, the family does see it.
    assert not np.allclose(features(plain)[witness], features(signalled)[witness], equal_nan=True)
