"""RecTools' and implicit's versions of our baselines: one fit, 1,000 lists, and one list at a time."""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from implicit.nearest_neighbours import CosineRecommender
from rectools.dataset import Dataset
from rectools.models import EASEModel, PopularModel

from benchmarks.figures import latencies, show, timed

MOST_EASE_ITEMS = 20_000


def read(folder):
    log = pd.read_csv(folder / "interactions.csv").query("rating >= 3").drop_duplicates(["user", "item"], keep="last")
    columns = {"user_id": log.user, "item_id": log.item, "weight": 1.0, "datetime": pd.to_datetime(log.time, unit="s")}
    return Dataset.construct(pd.DataFrame(columns))


def main(folder):
    data = read(folder)
    likes = data.get_user_item_matrix()
    rows = np.random.default_rng(0).choice(likes.shape[0], 1000, replace=False)
    users = data.user_id_map.convert_to_external(rows)

    def report(peer, name, fit, ask, askers):
        seconds = timed(fit)[1]
        ask(askers[:2])
        lists = {"1000_lists_s": timed(ask, askers)[1]}
        show(peer=peer, model=name, learn_s=seconds, **lists, **latencies(ask, askers[:100, None]))

    for name, model in {"popular": PopularModel(), "ease": EASEModel(300)}.items():
        if name != "ease" or likes.shape[1] <= MOST_EASE_ITEMS:
            ask = partial(model.recommend, dataset=data, k=10, filter_viewed=True)
            report("rectools", name, partial(model.fit, data), ask, users)
    nearest, likes = CosineRecommender(K=200), likes.astype(np.float64)
    fit = partial(nearest.fit, likes, show_progress=False)
    report("implicit", "itemknn", fit, lambda own: nearest.recommend(own, likes[own], N=10), rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
