"""What the ranker is told of a customer's choices within a category."""

from dataclasses import replace

import numpy as np
import polars as pl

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


def features_of_choices(*names):
    """For each feature, its value for each user and item."""
    rows = [
        {"user": user, "item": item, "time": day(week * 7)}
        for user, baskets in BASKETS.items()
        for week, basket in enumerate(baskets)
        for item in basket
    ]
    items = pl.DataFrame([{"item": item, "category": aisle} for aisle, held in AISLES.items() for item in held])
    data = dataset(rows, items=items)
    # So long a horizon lets no purchase fade.
    data = data.replaced(events=replace(data.events, policy=replace(data.events.policy, horizon=2**60)))
    users = np.arange(len(data.users))
    queries = QueryBatch.of(FEED, data.events.histories.take(users), users)
    batch = FeatureBatch(Statistics(data, FEED), queries, np.tile(data.catalogue.everything, (len(queries), 1)))
    values = [feature_named(f"{name} its group 1").compute(batch) for name in names]
    places = [(user, item) for user in data.users.ids for item in data.catalogue.items.ids]
    return [dict(zip(places, one.ravel(), strict=True)) for one in values]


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
