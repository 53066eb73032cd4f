"""Item attributes as triples."""

import re

import numpy as np
import polars as pl

BANDS = 12
_NOT_ATTRIBUTES = ("item", "title", "text")
_CODE_COLUMN = re.compile(r"(^|[\W_])(id|code|zip|isbn|sku)$|(category|brand|author|seller|group|post|zip)(id|code)$")


def attribute_names(items: pl.DataFrame) -> list[str]:
    """The columns that hold numbers or lists of values. Vectors are not attributes."""
    kinds = (pl.Float64, pl.List(pl.String))
    return [name for name, kind in items.schema.items() if name not in _NOT_ATTRIBUTES and kind in kinds]


def attribute_triples(items: pl.DataFrame, founders: int) -> pl.DataFrame:
    """`item`, `relation` (the column's name) and `value`, one row for each value that an item has.

    The first `founders` items set the bands, so that adding items leaves the bands that a model has learned.
    """
    parts = [pl.DataFrame(schema={"item": pl.String, "relation": pl.String, "value": pl.String})]
    for name in attribute_names(items):
        column = items[name]
        values = _banded(column, founders) if column.dtype == pl.Float64 else column
        part = pl.DataFrame({"item": items["item"], "value": values})
        if values.dtype == pl.List:
            part = part.explode("value")
        parts.append(part.drop_nulls().select("item", relation=pl.lit(name), value="value"))
    return pl.concat(parts)


def _banded(numbers: pl.Series, founders: int) -> pl.Series:
    """Each number's band, such as `1990 to 1994`. Bands hold about equally many items."""
    values = numbers.to_numpy()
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
    names = [f"{low:.15g}" if low == high else f"{low:.15g} to {high:.15g}" for low, high in ends]
    return pl.Series([*names, None], dtype=pl.String).gather(np.where(np.isfinite(values), bands, len(names)))


def vector_names(items: pl.DataFrame) -> list[str]:
    """The columns that hold a vector for each item."""
    return [name for name, kind in items.schema.items() if kind == pl.List(pl.Float32)]
