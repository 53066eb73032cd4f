"""Raw ids to integers, and back."""

import hashlib
from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from hoplight.data.arrays import Ints


class Vocabulary:
    """Numbers distinct ids from 0. An unknown or missing id is -1."""

    def __init__(self, ids: pl.Series) -> None:
        self.ids = ids.cast(pl.String).rechunk()

    @classmethod
    def of(cls, *columns: pl.Series) -> Self:
        """Sorted, so that the order of rows in a file cannot change the numbering."""
        return cls(pl.concat([pl.Series(dtype=pl.String), *columns]).drop_nulls().unique().sort())

    def __len__(self) -> int:
        return len(self.ids)

    def extended(self, ids: pl.Series) -> Self:
        """With the unknown ones among these distinct ids after the known."""
        return type(self)(pl.concat([self.ids, ids.filter(self.encode(ids) < 0)]))

    def encode(self, ids: pl.Series) -> Ints:
        known = self.ids.to_frame("id").with_row_index("code")
        codes = ids.cast(pl.String).to_frame("id").join(known, on="id", how="left", maintain_order="left")["code"]
        return codes.cast(pl.Int64).fill_null(-1).to_numpy(writable=True)

    def look_up(self, ids: Sequence[str | None]) -> Ints:
        """`encode` for Python values. After the first call, its cost does not grow with the vocabulary."""
        return np.array([self._codes.get(one, -1) for one in ids], np.int64)

    def decode(self, codes: Ints) -> pl.Series:
        return self.ids.gather(codes)

    @cached_property
    def _codes(self) -> dict[str | None, int]:
        return dict(zip(self.ids.to_list(), range(len(self)), strict=True))


def digest(raw_id: str) -> str:
    """Stands in for an id that must be recognised after its user is deleted, and that may spell out what happened."""
    return hashlib.blake2b(raw_id.encode(), digest_size=16).hexdigest()
