"""Item attributes as triples."""

import re
from datetime import datetime

import numpy as np
import polars as pl

from hoplight.data.arrays import Floats

BANDS = 12
_NOT_ATTRIBUTES = ("item", "title", "text")
_CODE_COLUMN = re.compile(r"(^|[\W_])(id|code|zip|isbn|sku)$|(category|brand|author|seller|group|post|zip)(id|code)$")


def attribute_names(items: pl.DataFrame) -> list[str]:
    """The columns that hold numbers, dates or lists of values. Vectors are not attributes."""
    kinds = (pl.Float64, pl.Datetime, pl.List(pl.String))
    return [name for name, kind in items.schema.items() if name not in _NOT_ATTRIBUTES and kind in kinds]


class Bands:
    """Numbers and dates in bands, such as `1990 to 1994`, that hold about equally many of the `founders`.

    Those are the first items, so that adding others leaves the bands that a model has learned.
    """

    def __init__(self, founders: pl.DataFrame) -> None:
        self._founders = founders
        self._ends: dict[str, tuple[Floats, Floats]] = {}

    def of(self, numbers: pl.Series) -> pl.Series:
        """Each one's band. One that lies in none has its own."""
        if numbers.name not in self._ends:
            self._ends[numbers.name] = _band_ends(self._founders[numbers.name])
        lows, highs = self._ends[numbers.name]

        def text(value: float) -> str:
            return str(np.datetime64(int(value), "D")) if numbers.dtype == pl.Datetime else value_text(value)

        values = _as_numbers(numbers)
        is_given = np.isfinite(values)
        bands = np.searchsorted(lows, values, side="right") - 1
        is_inside = values <= np.append(highs, -np.inf)[bands]
        ends = [np.where(is_inside, np.append(side, 0)[bands], values) for side in (lows, highs)]
        _, firsts, places = np.unique(ends[0][is_given], return_index=True, return_inverse=True)
        used = zip(*(side[is_given][firsts] for side in ends), strict=True)
        names = [text(low) if low == high else f"{text(low)} to {text(high)}" for low, high in used]
        codes = np.full(len(values), len(names))
        codes[is_given] = places
        return pl.Series([*names, None], dtype=pl.String).gather(codes)


def _as_numbers(numbers: pl.Series) -> Floats:
    return (numbers.dt.epoch("d").cast(pl.Float64) if numbers.dtype == pl.Datetime else numbers).to_numpy()


def _band_ends(numbers: pl.Series) -> tuple[Floats, Floats]:
    """The lowest and the highest value in each band."""
    values = _as_numbers(numbers)
    known = values[np.isfinite(values)]
    distinct = np.unique(known)
    # Neighbouring codes have nothing in common, so each keeps a band to itself.
    if len(distinct) <= BANDS or _CODE_COLUMN.search(numbers.name):
        return distinct, distinct
    lows = np.unique(np.quantile(known, np.arange(BANDS) / BANDS, method="higher"))
    return lows, distinct[np.append(np.searchsorted(distinct, lows[1:]), len(distinct)) - 1]


def attribute_triples(items: pl.DataFrame, bands: Bands) -> pl.DataFrame:
    """`item`, `relation` (the column's name) and `value`, one row for each value that an item has."""
    parts = [pl.DataFrame(schema={"item": pl.String, "relation": pl.String, "value": pl.String})]
    for name in attribute_names(items):
        column = items[name]
        values = column if column.dtype == pl.List else bands.of(column)
        part = pl.DataFrame({"item": items["item"], "value": values})
        if values.dtype == pl.List:
            part = part.explode("value")
        parts.append(part.drop_nulls().select("item", relation=pl.lit(name), value="value"))
    return pl.concat(parts)


def value_text(value: float | datetime) -> str:
    """A number or a date, as people are shown it."""
    return value.isoformat(" ").removesuffix(" 00:00:00") if isinstance(value, datetime) else f"{value:.15g}"


def vector_names(items: pl.DataFrame) -> list[str]:
    """The columns that hold a vector for each item."""
    return [name for name, kind in items.schema.items() if kind == pl.List(pl.Float32)]
