import numpy as np
import polars as pl

import hoplight
from hoplight.data.queries import QueryBatch
from hoplight.data.ragged import Ragged
from hoplight.data.tasks import FEED
from hoplight.features.base import FeatureBatch, Statistics
from hoplight.features.registry import feature_named


def test_a_new_item_scores_by_its_twins_in_the_history():
    pink = [f"pink make{number} kind{number}" for number in range(12)]
    black = [f"black make{number} kind{number}" for number in range(12)]
    known = ["black ear muffs", "gold ear muffs", *pink, *black]
    new = ["pink ear muffs", "pink zzqx", "zzqx qqq"]
    log = pl.DataFrame({"user": "u", "item": known})
    data = hoplight.Dataset(log, items=pl.DataFrame({"item": known + new, "title": known + new}))
    history, candidates = (data.catalogue.items.look_up(ids) for ids in ([known[0], *pink], [*new, known[1]]))
    queries = QueryBatch.of(FEED, Ragged.from_lengths(np.array([len(history)]), history))
    batch = FeatureBatch(Statistics(data, FEED), queries, candidates[None])

    twin, same_colour, nonsense, not_new = feature_named("new item's twins in the history").compute(batch)[0]
    assert twin > same_colour > nonsense == not_new == 0
