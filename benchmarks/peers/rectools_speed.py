"""CPU seconds of RecTools' and implicit's models. The arguments are `sasrec` or `baselines`, and a folder of data."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from implicit.nearest_neighbours import CosineRecommender
from rectools.dataset import Dataset
from rectools.models import PopularModel, SASRecModel

from benchmarks.figures import cpu_seconds, median_cpu_seconds, show

TIMED_QUERIES = 200
FIT_TURNS = 5


def dataset_of(log):
    times = pd.to_datetime(log["time"].to_numpy(), unit="s")
    ids = {"user_id": log["user"].to_numpy(), "item_id": log["item"].to_numpy()}
    return Dataset.construct(pd.DataFrame(ids | {"weight": 1.0, "datetime": times}))


def sasrec(split):
    """One whole epoch of two blocks of width 64, over the latest 50 items, with a sampled softmax."""
    size = {"n_factors": 64, "n_blocks": 2, "n_heads": 2, "session_max_len": 50, "batch_size": 128}
    model = SASRecModel(**size, epochs=1, lr=3e-3, dropout_rate=0.2, loss="sampled_softmax", n_negatives=128)
    show(epoch=cpu_seconds(model.fit, dataset_of(pl.read_parquet(split / "train/interactions.parquet"))))


def baselines(folder):
    """They are given each user's distinct likes."""
    data = dataset_of(pl.read_csv(folder / "interactions.csv").filter(pl.col("rating") >= 3).unique(["user", "item"]))
    likes = data.get_user_item_matrix().astype(np.float64)
    nearest = CosineRecommender(K=200)
    nearest.fit(likes, show_progress=False)
    users = np.random.default_rng(0).choice(likes.shape[0], TIMED_QUERIES)
    show(
        popular_fit=min(cpu_seconds(PopularModel().fit, data) for _ in range(FIT_TURNS)),
        itemknn_list=median_cpu_seconds(lambda user: nearest.recommend(user, likes[user], N=10), users),
    )


if __name__ == "__main__":
    {"sasrec": sasrec, "baselines": baselines}[sys.argv[1]](Path(sys.argv[2]))
