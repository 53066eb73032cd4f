"""RecTools' models on a real log, at fixed settings. The arguments are the split, k, and what lists leave out.

Their scores are ranked here, since `recommend` cannot leave out purchases alone.
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import torch
from implicit.als import AlternatingLeastSquares
from implicit.nearest_neighbours import BM25Recommender, CosineRecommender
from rectools.dataset import Dataset
from rectools.models import EASEModel, ImplicitALSWrapperModel, ImplicitItemKNNWrapperModel, PopularModel
from scipy import sparse

from benchmarks.figures import show

MOST_EASE_ITEMS = 5_000
"""As for Hoplight's own."""
NEIGHBOURS = 100
EVENT_WEIGHTS = {"view": 1.0, "fav": 2.0, "cart": 4.0, "buy": 4.0}
USERS_AT_ONCE = 256
LEFT_OUT = {"nothing": pl.lit(False), "bought": pl.col("event") == "buy", "seen": pl.lit(True)}


def dataset_of(log):
    """Guests and returns are left out. The weights of a user's rows for one item add up."""
    log = log.drop_nulls("user")
    log = log.filter(pl.col("weight") > 0) if "weight" in log.columns else log
    ids = {"user_id": log["user"].to_numpy(), "item_id": log["item"].to_numpy()}
    weights = log["event"].replace_strict(EVENT_WEIGHTS).to_numpy() if "event" in log.columns else 1.0
    return Dataset.construct(pd.DataFrame(ids | {"weight": weights, "datetime": pd.Timestamp(0)}))


def popular(data):
    items, counts = PopularModel().fit(data).popularity_list
    scores = np.zeros(data.item_id_map.size, np.float32)
    scores[items] = counts
    return lambda users: np.tile(scores, (len(users), 1))


def als(factors, alpha, data):
    model = AlternatingLeastSquares(factors=factors, regularization=10, alpha=alpha, random_state=0, num_threads=1)
    of_users, of_items = ImplicitALSWrapperModel(model).fit(data).get_vectors()
    return lambda users: of_users[users] @ of_items.T


def nearest(kind, data):
    likes = data.get_user_item_matrix()
    similarity = ImplicitItemKNNWrapperModel(kind(K=NEIGHBOURS, num_threads=1)).fit(data).model.similarity
    return lambda users: (likes[users] @ similarity).astype(np.float32).toarray()


def ease(data):
    likes = data.get_user_item_matrix()
    # `recommend` takes the rows of the weights as the items' vectors.
    weights = np.ascontiguousarray(EASEModel(regularization=250).fit(data).weight.T)
    return lambda users: likes[users] @ weights


def numbered(rows, data):
    """The rows with the data's `row` and `column`, which are null for a user or an item that it lacks."""
    users = pl.DataFrame({"user": list(data.user_id_map.external_ids)}).with_row_index("row")
    items = pl.DataFrame({"item": list(data.item_id_map.external_ids)}).with_row_index("column")
    return rows.select("user", "item").unique().join(users, "user", "left").join(items, "item", "left")


def matrix_of(rows, data):
    known = rows.drop_nulls()
    places = (known["row"].to_numpy(), known["column"].to_numpy())
    return sparse.csr_matrix((np.ones(len(known), bool), places), (data.user_id_map.size, data.item_id_map.size))


def measure(scores_of, data, test, left_out, k):
    """Over the users whom the data knows. An item that it lacks counts as missed."""
    test = numbered(test, data).drop_nulls("row")
    users, relevant_counts = np.unique(test["row"].to_numpy(), return_counts=True)
    relevant = matrix_of(test, data)
    barred = matrix_of(numbered(left_out, data), data)
    hits = []
    for batch in np.array_split(users, 1 + len(users) // USERS_AT_ONCE):
        scores = scores_of(batch)
        scores[barred[batch].nonzero()] = -np.inf
        lists = torch.from_numpy(scores).topk(k).indices.numpy()
        hits.append(relevant[batch[:, None], lists].toarray())
    hits = np.concatenate(hits)
    discounts = 1 / np.log2(np.arange(2, k + 2))
    ideals = discounts.cumsum()[np.minimum(relevant_counts, k) - 1]
    return {f"ndcg@{k}": np.mean(hits @ discounts / ideals), f"recall@{k}": np.mean(hits.sum(1) / relevant_counts)}


def main(split, k, leaves_out):
    log = pl.read_parquet(split / "train/interactions.parquet")
    test = pl.read_parquet(split / "test.parquet")
    data = dataset_of(log)
    questions = {"returning": (test, log.filter(LEFT_OUT[leaves_out]))}
    if leaves_out == "nothing":
        questions["first-purchases"] = (test.join(log, ["user", "item"], "anti"), log)
    models = [
        ("popular", popular),
        ("ALS", partial(als, 32, 2)),
        ("ALS", partial(als, 64, 10)),
        ("kNN", partial(nearest, CosineRecommender)),
        ("kNN", partial(nearest, BM25Recommender)),
    ]
    if data.item_id_map.size <= MOST_EASE_ITEMS:
        models.append(("EASE", ease))
    for model, fit in models:
        scores_of = fit(data)
        for name, (rows, left_out) in questions.items():
            show(model=model, questions=name, **measure(scores_of, data, rows, left_out, k))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3])
