"""Raw ids to integers, and back."""

import hashlib
from collections.abc import Sequence
from functools import cached_property
from itertools import repeat
from typing import Self, cast

import numpy as np
import polars as pl

from hoplight.data.arrays import Ints
from hoplight.tables.long_columns import by_blocks

# Polars stores an Enum in the narrowest of these that fits.
_CODE_BITS = {pl.UInt8: 8, pl.UInt16: 16, pl.UInt32: 32}


class Vocabulary:
    """Numbers distinct ids from 0. An unknown or missing id is -1."""

    def __init__(self, ids: pl.Series) -> None:
        self.ids = ids.cast(pl.String).rechunk()

    @classmethod
    def of(cls, *columns: pl.Series) -> Self:
        """Sorted, so that the order of rows in a file cannot change the numbering. An Enum gives all its categories."""
        distinct = (dtype.categories if isinstance(dtype := column.dtype, pl.Enum) else column for column in columns)
        return cls(pl.concat([pl.Series(dtype=pl.String), *distinct]).drop_nulls().unique().sort())

    def __len__(self) -> int:
        return len(self.ids)

    def extended(self, ids: pl.Series) -> Self:
        """With the unknown ones among these distinct ids after the known."""
        return type(self)(pl.concat([self.ids, ids.filter(self.encode(ids) < 0)]))

    def encode(self, ids: pl.Series) -> Ints:
        if isinstance(ids.dtype, pl.Enum):
            return self.codes_of(ids).cast(pl.Int64).to_numpy(writable=True)
        if ids.is_empty():  # A join would still hash the whole vocabulary.
            return np.zeros(0, np.int64)
        known = self.ids.to_frame("id").with_row_index("code")
        codes = ids.cast(pl.String).to_frame("id").join(known, on="id", how="left", maintain_order="left")["code"]
        return codes.cast(pl.Int64).fill_null(-1).to_numpy(writable=True)

    def codes_of(self, ids: pl.Series) -> pl.Series:
        """`encode` for a column of a log, in 32 bits."""
        if not isinstance(dtype := ids.dtype, pl.Enum):
            return pl.Series(ids.name, self.encode(ids), pl.Int32)
        codes = pl.Series(ids.name, self.encode(dtype.categories), pl.Int32)
        return by_blocks(lambda places: codes.gather(places).fill_null(-1), ids.to_physical())

    def look_up(self, ids: Sequence[str | None]) -> Ints:
        """`encode` for Python values. After the first call, its cost does not grow with the vocabulary."""
        return np.fromiter(map(self._codes.get, ids, repeat(-1)), np.int64, len(ids))

    def code_of(self, raw_id: str) -> int:
        return self._codes.get(raw_id, -1)

    def decode(self, codes: Ints) -> pl.Series:
        return self.ids.gather(codes)

    @cached_property
    def _codes(self) -> dict[str | None, int]:
        return dict(zip(self.ids.to_list(), range(len(self)), strict=True))


def as_enum(ids: pl.Series) -> pl.Series:
    """The same ids as text, in at most 4 bytes a row. A vocabulary then looks up each distinct id only once."""
    distinct, places = _factorised_integers(ids) if ids.dtype.is_integer() and ids.count() else _factorised_text(ids)
    code_type = next(dtype for dtype, bits in _CODE_BITS.items() if len(distinct) < 2**bits)
    return places.cast(code_type).cat.to(pl.Enum(distinct)).alias(ids.name)


def _factorised_integers(ids: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The distinct ids as text, and each row's place among them."""
    lowest = cast(int, ids.min())
    if cast(int, ids.max()) - lowest >= min(len(ids), 2**31):
        distinct = ids.unique().drop_nulls()
        return distinct.cast(pl.String), ids.replace_strict(distinct, np.arange(len(distinct), dtype=np.uint32))
    # A table of the whole range is several times as quick as hashing.
    offsets = (ids.cast(pl.Int64) if ids.dtype in (pl.Int8, pl.Int16) else ids) - lowest
    is_used = np.zeros(cast(int, offsets.max()) + 1, np.bool_)
    for chunk in offsets.drop_nulls().get_chunks():
        is_used[chunk.to_numpy()] = True
    distinct = pl.Series(np.flatnonzero(is_used)).cast(offsets.dtype) + lowest
    return distinct.cast(pl.String), pl.Series(is_used.cumsum(dtype=np.uint32) - 1).gather(offsets)


def _factorised_text(ids: pl.Series) -> tuple[pl.Series, pl.Series]:
    categories = pl.Categories.random()
    coded = ids.cast(pl.String).cast(pl.Categorical(categories))
    return categories.to_series(), coded.to_physical()


def digest(raw_id: str) -> str:
    """Stands in for an id that must be recognised after its user is deleted, and that may spell out what happened."""
    return hashlib.blake2b(raw_id.encode(), digest_size=16).hexdigest()
