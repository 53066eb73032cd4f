"""Attributes, as conditions see them."""

import polars as pl
import pytest

from hoplight import Dataset
from hoplight.errors import HoplightError
from hoplight.recommender.filters import meets

ITEMS = {
    "item": ["a", "b", "c"],
    "published": ["2024-02-27", "2024-02-28 18:00", None],
    "in_stock": [True, False, True],
    "on_sale": [0, 1, 1],
    "genres": ["Drama, Comedy", "Comedy", "Crime"],
}
CATALOGUE = Dataset(pl.DataFrame({"user": "u", "item": ["a"]}), items=pl.DataFrame(ITEMS)).catalogue


@pytest.mark.parametrize(
    ("condition", "items"),
    [
        ("published>=2024-02-28", "b"),
        ("published<=2024-02-28", "ab"),
        ("published>2024-02-28T12:00:00Z", "b"),
        ("published=2024-02-28", "b"),
        ("published!=2024-02-27|2024-02-28", "c"),
        ("published=2024", "ab"),
        ("published<2024-02", ""),
        ("in_stock=1", "ac"),
        ("in_stock = No", "b"),
        ("on_sale=true", "bc"),
        ("genres=comedy", "ab"),
        ("genres!=Drama", "bc"),
    ],
)
def test_conditions(condition, items):
    assert "".join(CATALOGUE.items.ids.filter(meets(CATALOGUE, condition))) == items


@pytest.mark.parametrize("condition", ["published>7", "published>01/02/2024", "on_sale>nan", "=1", "genres=", "^.*$=1"])
def test_a_bad_condition_is_named(condition):
    with pytest.raises(HoplightError):
        meets(CATALOGUE, condition)


def test_dates_are_nodes_by_their_day():
    assert "2024-02-28" in CATALOGUE.graph.nodes["name"]
