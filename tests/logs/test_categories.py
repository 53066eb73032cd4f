"""What the ranker is told of a category's sales, and of a customer's choices within it."""

from dataclasses import replace

import numpy as np
import polars as pl

from hoplight.data.policy import WEEK
from hoplight.data.queries import QueryBatch
from hoplight.data.tasks import FEED
from hoplight.features.base import FeatureBatch, Statistics
from hoplight.features.registry import feature_named
from tests.logs.shop import dataset, day

AISLES = {
    "milk": ["whole", "oat", "soy", "skimmed", "rice"],
    "bread": ["rye", "white", "spelt", "brown"],
    None: ["stamp"],
}
BASKETS = {
    "switched": [["whole", "rye"], ["whole"], ["whole", "oat", "stamp"], ["rye"], ["oat"], ["oat"]],
    "faithful": [["whole"], ["whole"], ["whole"], ["whole"], ["whole"], ["whole"]],
}


def features_of(baskets, horizon, *names):
    """For each feature, its value for each user and item. Each user has a basket a week."""
    rows = [
        {"user": user, "item": item, "time": day(week * 7)}
        for user, weekly in baskets.items()
        for week, basket in enumerate(weekly)
        for item in basket
    ]
    items = pl.DataFrame([{"item": item, "category": aisle} for aisle, held in AISLES.items() for item in held])
    data = dataset(rows, items=items)
    data = data.replaced(events=replace(data.events, policy=replace(data.events.policy, horizon=horizon)))
    users = np.arange(len(data.users))
    queries = QueryBatch.of(FEED, data.events.histories.take(users), users)
    batch = FeatureBatch(Statistics(data, FEED), queries, np.tile(data.catalogue.everything, (len(queries), 1)))
    values = [feature_named(name).compute(batch) for name in names]
    places = [(user, item) for user in data.users.ids for item in data.catalogue.items.ids]
    return [dict(zip(places, one.ravel(), strict=True)) for one in values]


def features_of_choices(*names):
    # So long a horizon lets no purchase fade.
    return features_of(BASKETS, 2**60, *(f"{name} its group 1" for name in names))


def test_an_item_is_passed_over_only_when_another_of_its_category_is_bought_without_it():
    (passed_over,) = features_of_choices("times passed over in")
    counts = {item: np.expm1(passed_over["switched", item]) for item in ("whole", "oat", "rye", "soy", "stamp")}
    np.testing.assert_allclose(list(counts.values()), [2, 0, 0, np.nan, np.nan])
    assert passed_over["faithful", "whole"] == 0


def test_a_basket_with_two_of_a_category_counts_once():
    baskets, share, loyalty = features_of_choices("own baskets with", "share of own baskets with", "loyalty in")
    np.testing.assert_allclose(
        np.expm1([baskets["switched", item] for item in ("soy", "rye", "stamp")]), [5, 2, 0], 1e-4
    )
    np.testing.assert_allclose([share["switched", "whole"], share["faithful", "whole"]], [3 / 5.5, 6 / 6.5], 1e-4)
    np.testing.assert_allclose(np.exp([loyalty["switched", "soy"], loyalty["faithful", "soy"]]), [3, 6])


def test_an_item_that_nobody_bought_has_the_trend_and_the_repeats_of_its_category():
    baskets = {f"u{user}": [["whole"]] * 5 + [["whole", "rye"]] for user in range(20)}
    trend, repeats = features_of(baskets, 3 * WEEK, "trend of its group 1", "purchases per buyer in its group 1")
    assert trend["u0", "spelt"] == trend["u0", "rye"] > 0 > trend["u0", "soy"]
    assert repeats["u0", "soy"] == repeats["u0", "whole"] > repeats["u0", "spelt"]


def test_a_purchase_in_a_promotion_is_told_from_one_in_a_quiet_week():
    baskets = {f"u{user}": [["whole"], ["whole", "rye"], ["whole"], ["whole"]] for user in range(20)}
    baskets["regular"] = [["whole"], ["whole"], ["whole", "rye"], ["whole"]]
    (lift,) = features_of(baskets, 3 * WEEK, "its sales at own purchases")
    # Of 105 sales, rye has 21. The two weeks have 41 and 22.
    expected = [(19 + 2) / (21 * 41 / 105 + 2), (0 + 2) / (21 * 22 / 105 + 2), np.nan]
    np.testing.assert_allclose(np.exp([lift["u0", "rye"], lift["regular", "rye"], lift["u0", "soy"]]), expected, 1e-5)
