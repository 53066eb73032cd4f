"""Generated shop logs, each with one plain right answer."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl

import hoplight

START = datetime(2024, 1, 1, 12)


def day(number):
    return START + timedelta(days=float(number))


def background(users=80, items=60, each=6, days=70, seed=0):
    """People buy different items at random moments."""
    rng = np.random.default_rng(seed)
    return [
        {"user": f"u{user}", "item": f"i{item}", "time": day(rng.integers(days * 24) / 24), "event": "purchase"}
        for user in range(users)
        for item in rng.choice(items, each, replace=False)
    ]


def row(user, item, when, event="purchase", **more):
    return {"user": user, "item": item, "time": day(when), "event": event, **more}


def dataset(rows, **tables):
    return hoplight.Dataset(pl.DataFrame(rows, infer_schema_length=None), **tables)


def fit(rows, model=None, tables=None, **options):
    return hoplight.fit(dataset(rows, **tables or {}), model, quiet=True, **{"task": "feed"} | options)


def listed(model, **query):
    return model.recommend(**query)["item"].to_list()


def staples(users=80, weeks=10):
    """Each user also buys one of eight staples every week."""
    weekly = [
        row(f"u{user}", f"staple{user % 8}", 7 * week + user % 7) for user in range(users) for week in range(weeks)
    ]
    return background(users) + weekly


def orders(users=240, each=4):
    """Teapots go with cups and torches with batteries. Each comes in three colours, of which an order has one."""
    rng = np.random.default_rng(0)
    pairs = [("teapot", "cup"), ("torch", "battery"), ("pen", "notebook"), ("brush", "paint")]
    rows = []
    for order in range(users * each):
        user = order % users
        goods = [f"{rng.choice(['red', 'blue', 'green'])} {name}" for name in pairs[(user + (order % 7 == 0)) % 4]]
        when = day(rng.integers(70 * 24) / 24)
        rows += [
            {"user": f"u{user}", "session": f"o{order}", "item": name.replace(" ", "-"), "title": name, "time": when}
            for name in [*goods, f"trinket no{rng.integers(30)}"]
        ]
    return rows
