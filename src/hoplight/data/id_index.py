"""Finding ids in a large vocabulary without first building a dictionary of it."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import Self
from zlib import crc32

import numpy as np
import polars as pl

from hoplight.data.appending import appended
from hoplight.data.arrays import Ints
from hoplight.data.vocabulary import Vocabulary

# A dictionary of fewer ids is built in milliseconds, and is quicker to use.
_LEAST_INDEXED = 50_000
# One search of the index costs about as much as this many ids of the vocabulary cost a join.
_IDS_PER_SEARCH = 100
_CODE_BITS = 32
_CODE_MASK = 2**_CODE_BITS - 1


class IndexedVocabulary(Vocabulary):
    """`index` is sorted, and has each id's hash in its high bits and its code in the low. It can be memory-mapped."""

    def __init__(self, ids: pl.Series, index: Ints) -> None:
        self.ids = ids
        self.index = index

    @classmethod
    def over(cls, vocabulary: Vocabulary) -> Self:
        return vocabulary if isinstance(vocabulary, cls) else cls(vocabulary.ids, _index_of(vocabulary.ids, 0))

    def extended(self, ids: pl.Series) -> Self:
        added = ids.filter(self.encode(ids) < 0)
        if added.is_empty():
            return self
        entries = _index_of(added, len(self))
        return type(self)(appended(self.ids, added), np.insert(self.index, self.index.searchsorted(entries), entries))

    def encode(self, ids: pl.Series) -> Ints:
        return self.look_up(ids.cast(pl.String).to_list()) if self._are_few(len(ids)) else super().encode(ids)

    def look_up(self, ids: Sequence[str | None]) -> Ints:
        if self._are_few(len(ids)):
            return np.array([-1 if one is None else self.code_of(one) for one in ids], np.int64)
        # Polars takes no lone surrogate, and so no known id has one.
        valid = [None if one is None or one.encode(errors="ignore").decode() != one else one for one in ids]
        return super().encode(pl.Series(valid, dtype=pl.String))

    def _are_few(self, count: int) -> bool:
        return count * _IDS_PER_SEARCH <= len(self)

    def code_of(self, raw_id: str) -> int:
        entries, hashed = self.index.data, _hash(raw_id)
        place = bisect_left(entries, hashed << _CODE_BITS)
        while place < len(entries) and entries[place] >> _CODE_BITS == hashed:
            if self.ids[code := entries[place] & _CODE_MASK] == raw_id:
                return int(code)
            place += 1
        return -1


def indexed_if_large(vocabulary: Vocabulary) -> Vocabulary:
    """One that is cheap to extend."""
    return stored_vocabulary(vocabulary.ids, index_to_store(vocabulary))


def index_to_store(vocabulary: Vocabulary) -> Ints | None:
    return IndexedVocabulary.over(vocabulary).index if len(vocabulary) >= _LEAST_INDEXED else None


def stored_vocabulary(ids: pl.Series, index: Ints | None) -> Vocabulary:
    return Vocabulary(ids) if index is None else IndexedVocabulary(ids, index)


def _hash(raw_id: str) -> int:
    """31 bits, which are the same in every process and version."""
    return crc32(raw_id.encode(errors="surrogatepass")) >> 1


def _index_of(ids: pl.Series, first_code: int) -> Ints:
    hashes = np.fromiter(map(_hash, ids), np.int64, len(ids))
    return np.sort(hashes << _CODE_BITS | np.arange(first_code, first_code + len(ids)))
