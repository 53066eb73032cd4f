"""Features of an item's price."""

import numpy as np
import polars as pl

from hoplight.data.arrays import Floats
from hoplight.data.dataset import Dataset
from hoplight.data.tasks import TaskSpec
from hoplight.features.base import FeatureBatch, Statistics, feature, item_feature
from hoplight.features.growth import by_item
from hoplight.features.item_content import ItemContent
from hoplight.features.user import history_weights


def _price_column(items: pl.DataFrame) -> pl.Series | None:
    return next((one for one in items if "price" in one.name and one.dtype == pl.Float64), None)


def _has_prices(data: Dataset, task: TaskSpec) -> bool:
    return _price_column(data.catalogue.table) is not None


def _given_log_prices(items: pl.DataFrame) -> Floats:
    """NaN for an item with none."""
    column = _price_column(items)
    return np.full(len(items), np.nan) if column is None else np.log(column.set(column <= 0, None).to_numpy())


def usual_log_price(statistics: Statistics) -> Floats:
    logs = _given_log_prices(statistics.data.catalogue.table)
    return np.array([0.0 if np.isnan(logs).all() else np.nanmedian(logs)])


@by_item
def log_prices(statistics: Statistics, items: ItemContent) -> Floats:
    """An item with no price gets the usual one."""
    usual = statistics.indexed.get(usual_log_price).item()
    return np.asarray(np.nan_to_num(_given_log_prices(items.table), nan=usual), np.float32)


@feature("price beside the user's usual", _has_prices)
def relative_price(batch: FeatureBatch) -> Floats:
    usual = batch.shared(history_weights, "history") @ batch.statistics.get(log_prices)
    return np.asarray(batch.of_items(log_prices) - np.where(batch.histories.lengths > 0, usual, np.nan)[:, None])


FEATURES = [item_feature("price", log_prices, applies=_has_prices), relative_price]
