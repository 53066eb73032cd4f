"""Items as sparse TF-IDF vectors over their graph neighbours and their words."""

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from hoplight.data.ragged import Ragged
from hoplight.data.vocabulary import Vocabulary

_WORD = r"[\p{Han}\p{Hiragana}\p{Katakana}]{1,2}|\w+"


def words_of(texts: pl.Series) -> tuple[Ragged, Vocabulary]:
    """The distinct words of each text."""
    lists = texts.str.to_lowercase().str.extract_all(_WORD).list.unique().list.sort()
    flat = lists.explode().drop_nulls()
    words = Vocabulary.of(flat)
    return Ragged.from_lengths(lists.list.len().to_numpy(), words.encode(flat)), words


def tf_idf(features: Ragged, width: int) -> csr_array:
    """Unit-length rows. A feature that only one item has is left out, since it ties that item to no other."""
    holders = np.bincount(features.values, minlength=width)
    shared = features.filter(holders[features.values] > 1)
    weights = np.log1p(len(features) / holders[shared.values])
    rows = shared.rows
    weights /= np.sqrt(np.bincount(rows, weights**2, minlength=len(features)))[rows]
    return csr_array((weights.astype(np.float32), shared.values, shared.offsets), shape=(len(features), width))
