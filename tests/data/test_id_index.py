import numpy as np
import polars as pl

from hoplight.data.id_index import IndexedVocabulary
from hoplight.data.vocabulary import Vocabulary

# These two have one CRC.
COLLIDING = ["plumless", "buckeroo"]


def test_the_index_finds_what_a_dictionary_does():
    rng = np.random.default_rng(0)
    plain = Vocabulary.of(pl.Series([*map(str, rng.integers(6000, size=3000)), "", "映画", COLLIDING[0]]))
    indexed = IndexedVocabulary.over(plain)
    for added in ([], [COLLIDING[1], "映画", "late"]):
        plain, indexed = (one.extended(pl.Series(added, dtype=pl.String)) for one in (plain, indexed))
        for count in (10, 2000):
            ids = [*map(str, rng.integers(6000, size=count)), *COLLIDING, "", "映画", "late", None]
            assert indexed.encode(pl.Series(ids)).tolist() == plain.look_up(ids).tolist()
            assert indexed.look_up([*ids, "\ud800"]).tolist() == [*plain.look_up(ids), -1]
