"""Features of an item's price."""

import numpy as np
import polars as pl

from hoplight.data.arrays import Floats
from hoplight.data.dataset import Dataset
from hoplight.data.tasks import TaskSpec
from hoplight.features.base import FeatureBatch, Statistics, feature, item_feature
from hoplight.features.user import history_weights


def _price_column(data: Dataset) -> pl.Series | None:
    return next((one for one in data.catalogue.table if "price" in one.name and one.dtype == pl.Float64), None)


def _has_prices(data: Dataset, task: TaskSpec) -> bool:
    return _price_column(data) is not None


def log_prices(statistics: Statistics) -> Floats:
    """An item with no price gets the usual one."""
    column = _price_column(statistics.data)
    if column is None or not (column > 0).any():
        return np.zeros(len(statistics.data.catalogue), np.float32)
    logs = np.log(column.set(column <= 0, None).to_numpy())
    return np.asarray(np.nan_to_num(logs, nan=float(np.nanmedian(logs))), np.float32)


@feature("price beside the user's usual", _has_prices)
def relative_price(batch: FeatureBatch) -> Floats:
    usual = batch.shared(history_weights, "history") @ batch.statistics.get(log_prices)
    return np.asarray(batch.of_items(log_prices) - np.where(batch.histories.lengths > 0, usual, np.nan)[:, None])


FEATURES = [item_feature("price", log_prices, applies=_has_prices), relative_price]
