"""A small shop with a planted signal: each user keeps to one genre, and the items' attributes say which."""

import numpy as np
import polars as pl

import hoplight

GENRES = 6


def items(count: int = 120) -> pl.DataFrame:
    return pl.DataFrame(
        {"item": f"i{number}", "title": f"Film{number}", "genre": f"g{number % GENRES}"} for number in range(count)
    )


def log(users: int = 150, length: int = 10, item_count: int = 120, strays: float = 0.1) -> pl.DataFrame:
    """`user`, `item`, `time`, and `own` for the items of the user's genre. Users begin one after another."""
    rng, genres, rows = np.random.default_rng(0), np.arange(item_count) % GENRES, []
    for user in range(users):
        own = genres == user % GENRES
        chances = np.where(own, (1 - strays) / own.sum(), strays / (~own).sum())
        for step, item in enumerate(rng.choice(item_count, length, replace=False, p=chances)):
            rows.append((f"u{user}", f"i{item}", 1_700_000_000 + 10 * user + 200 * step, bool(own[item])))
    return pl.DataFrame(rows, ["user", "item", "time", "own"], orient="row")


def dataset(*columns: pl.Expr, **options: float) -> "hoplight.Dataset":
    return hoplight.Dataset(log(**options).with_columns(*columns).drop("own"), items=items())


CLICKS = pl.col("own").alias("label")
RATINGS = (2 + 2 * pl.col("own") + pl.int_range(pl.len()) % 2).alias("rating")
