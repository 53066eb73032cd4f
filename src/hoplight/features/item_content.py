"""What items are, as vectors: TF-IDF over their graph neighbours and their words, and any that they came with."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import polars as pl
from scipy.sparse import csr_array, hstack

from hoplight.data.arrays import Bools, Floats, Ints
from hoplight.data.attributes import vector_names
from hoplight.data.catalogue import Catalogue
from hoplight.data.ragged import Ragged
from hoplight.features.evidence import Evidence
from hoplight.features.paths import connect
from hoplight.features.tokens import Tokens, tokenize


class ItemContent:
    """Each kind has rows of unit length, or of zeros. It is worked out when first asked for."""

    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue = catalogue

    @classmethod
    def of(cls, catalogue: Catalogue) -> "ItemContent":
        """The one that all who ask about this catalogue share, and that is saved with a model."""
        known: ItemContent = catalogue.known.setdefault(cls, cls(catalogue))
        return known

    @cached_property
    def tokens(self) -> Tokens:
        return tokenize(self.catalogue.texts)

    @cached_property
    def words(self) -> csr_array:
        return tf_idf(self.tokens.words.distinct(), len(self.tokens.vocabulary))

    @cached_property
    def nodes(self) -> csr_array:
        graph = self.catalogue.graph
        return tf_idf(graph.edges.neighbours.take(np.arange(len(self.catalogue))), len(graph.nodes))

    @cached_property
    def vectors(self) -> Floats | None:
        """The vector columns side by side. Each is centred on the first items, so that later ones do not move it."""
        parts = [
            _centred(self.catalogue.table[name], self.catalogue.founders) for name in vector_names(self.catalogue.table)
        ]
        return unit_rows(np.hstack(parts)) if parts else None

    @property
    def has_any(self) -> Bools:
        has_vector = False if self.vectors is None else self.vectors.any(axis=1)
        return np.asarray((np.diff(self.nodes.indptr) > 0) | (np.diff(self.words.indptr) > 0) | has_vector)

    def evidence(self, source: int, item: int, weight: float, otherwise: str = "similar") -> Evidence:
        """Ties two items by the most telling node that they share, or by no node if a word tells more."""
        edges = self.catalogue.graph.edges
        nodes, telling = connect(edges, source, item)
        first, second = (self.words.indices[slice(*self.words.indptr[one : one + 2])] for one in (source, item))
        shared = np.intersect1d(first, second)
        holders = self._holders[shared].min(initial=len(self.catalogue))
        is_rare = len(shared) > 0 and holders < max(4, len(self.catalogue) / 20)
        if is_rare and (2 / holders) ** 0.5 > 2 * telling:
            return Evidence(source, weight, key=otherwise)
        return Evidence(source, weight, edges.steps(nodes), otherwise)

    @cached_property
    def _holders(self) -> Ints:
        return np.bincount(self.words.indices)


def _centred(column: pl.Series, founders: int) -> Floats:
    widths = column.list.len().drop_nulls().unique()
    is_given = column.is_not_null().to_numpy()
    vectors = np.zeros((len(column), widths[0] if len(widths) else 0), np.float32)
    if is_given.any():
        given = column.drop_nulls().list.to_array(widths[0]).to_numpy()
        given = np.nan_to_num(given, posinf=0, neginf=0)
        vectors[is_given] = given - given[: max(1, is_given[:founders].sum())].mean(axis=0)
    return unit_rows(vectors)


def unit_rows(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12))


def tf_idf(features: Ragged, width: int) -> csr_array:
    """Unit-length rows. A feature that only one item has is left out, since it ties that item to no other."""
    holders = np.bincount(features.values, minlength=width)
    shared = features.filter(holders[features.values] > 1)
    weights = np.log1p(len(features) / holders[shared.values])
    rows = shared.rows
    weights /= np.sqrt(np.bincount(rows, weights**2, minlength=len(features)))[rows]
    return csr_array((weights.astype(np.float32), shared.values, shared.offsets), shape=(len(features), max(1, width)))


def side_by_side(blocks: Sequence[csr_array | Floats | None]) -> csr_array:
    joined = hstack([csr_array(block) for block in blocks if block is not None], format="csr")
    return csr_array(joined).astype(np.float32)
