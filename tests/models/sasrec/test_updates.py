"""How hard a feed's update trains."""

import numpy as np
import polars as pl

import hoplight


def chains(items, users):
    """Each user has four successive items."""
    rng = np.random.default_rng(0)
    rows = [
        (user, items[(start + at) % len(items)], at)
        for user, start in zip(users, rng.integers(len(items), size=len(users)), strict=True)
        for at in range(4)
    ]
    return hoplight.Dataset(pl.DataFrame(rows, schema=["user", "item", "time"], orient="row"))


def test_one_update_learns_the_order_of_new_items():
    model = hoplight.fit(chains(range(40), range(300)), hoplight.SASRec(dim=16, epochs=3), task="feed", quiet=True)
    model = hoplight.update(model, chains(range(100, 110), range(1000, 1060)), quiet=True)
    lists = model.recommend([{"history": [item, item + 1]} for item in range(100, 108)], k=3)
    assert (lists["item"].cast(int) == lists["query"] + 102).sum() >= 6
