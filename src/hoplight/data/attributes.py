"""Item attributes as triples."""

import re
from datetime import datetime

import numpy as np
import polars as pl

BANDS = 12
_NOT_ATTRIBUTES = ("item", "title", "text")
_CODE_COLUMN = re.compile(r"(^|[\W_])(id|code|zip|isbn|sku)$|(category|brand|author|seller|group|post|zip)(id|code)$")


def attribute_names(items: pl.DataFrame) -> list[str]:
    """The columns that hold numbers, dates or lists of values. Vectors are not attributes."""
    kinds = (pl.Float64, pl.Datetime, pl.List(pl.String))
    return [name for name, kind in items.schema.items() if name not in _NOT_ATTRIBUTES and kind in kinds]


def attribute_triples(items: pl.DataFrame, founders: int) -> pl.DataFrame:
    """`item`, `relation` (the column's name) and `value`, one row for each value that an item has.

    The first `founders` items set the bands, so that adding items leaves the bands that a model has learned.
    """
    parts = [pl.DataFrame(schema={"item": pl.String, "relation": pl.String, "value": pl.String})]
    for name in attribute_names(items):
        column = items[name]
        values = column if column.dtype == pl.List else _banded(column, founders)
        part = pl.DataFrame({"item": items["item"], "value": values})
        if values.dtype == pl.List:
            part = part.explode("value")
        parts.append(part.drop_nulls().select("item", relation=pl.lit(name), value="value"))
    return pl.concat(parts)


def value_text(value: float | datetime) -> str:
    """A number or a date, as people are shown it."""
    return value.isoformat(" ").removesuffix(" 00:00:00") if isinstance(value, datetime) else f"{value:.15g}"


def _banded(numbers: pl.Series, founders: int) -> pl.Series:
    """Each number's or date's band, such as `1990 to 1994`. Bands hold about equally many items."""
    is_dated = numbers.dtype == pl.Datetime
    values = (numbers.dt.epoch("d").cast(pl.Float64) if is_dated else numbers).to_numpy()

    def text(value: float) -> str:
        return str(np.datetime64(int(value), "D")) if is_dated else value_text(value)

    known = values[:founders][np.isfinite(values[:founders])]
    distinct = np.unique(known)
    # Neighbouring codes have nothing in common, so each keeps a band to itself.
    if len(distinct) <= BANDS or _CODE_COLUMN.search(numbers.name):
        lows = highs = distinct
    else:
        lows = np.unique(np.quantile(known, np.arange(BANDS) / BANDS, method="higher"))
        highs = distinct[np.append(np.searchsorted(distinct, lows[1:]), len(distinct)) - 1]
    bands = np.searchsorted(lows, values, side="right") - 1
    is_stray = np.isfinite(values) & (values > np.append(highs, -np.inf)[bands])
    strays, places = np.unique(values[is_stray], return_inverse=True)
    bands[is_stray] = len(lows) + places
    ends = zip([*lows, *strays], [*highs, *strays], strict=True)
    names = [text(low) if low == high else f"{text(low)} to {text(high)}" for low, high in ends]
    return pl.Series([*names, None], dtype=pl.String).gather(np.where(np.isfinite(values), bands, len(names)))


def vector_names(items: pl.DataFrame) -> list[str]:
    """The columns that hold a vector for each item."""
    return [name for name, kind in items.schema.items() if kind == pl.List(pl.Float32)]
