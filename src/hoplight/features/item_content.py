"""What items are, as vectors: TF-IDF over their graph neighbours and their words, and any that they came with."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl
from scipy.sparse import csr_array, hstack

from hoplight.data.appending import followed_by
from hoplight.data.arrays import Bools, Floats, Ints
from hoplight.data.attributes import vector_names
from hoplight.data.catalogue import Catalogue, texts_of
from hoplight.data.graph import Edges
from hoplight.data.ragged import Ragged
from hoplight.data.vocabulary import Vocabulary
from hoplight.features.evidence import Evidence
from hoplight.features.paths import connect
from hoplight.features.tokens import Tokens, tokenize

_BY_ITEM = ("words", "nodes", "vectors", "has_any")


@dataclass(frozen=True)
class TfIdf:
    """The weights of features that `holders` of `item_count` items have.

    A feature that only one item has is left out, since it ties that item to no other. So is one that came later.
    """

    holders: Ints
    item_count: int

    @classmethod
    def of(cls, features: Ragged, width: int) -> Self:
        return cls(np.bincount(features.values, minlength=max(1, width)), len(features))

    @classmethod
    def behind(cls, rows: csr_array) -> Self:
        """The weights that gave these rows."""
        return cls(np.bincount(rows.indices, minlength=rows.shape[1]), rows.shape[0])

    def rows(self, features: Ragged, are_added: bool = False) -> csr_array:
        """Of unit length. In an added item's, that counts the features that it shares with just one indexed item.

        Otherwise a title would stand for its common words alone, and seem more like others than it is.
        """
        known = features.filter((features.values >= 0) & (features.values < len(self.holders)))
        counted = known if are_added else known.filter(self.holders[known.values] > 1)
        holders, rows = self.holders[counted.values], counted.rows
        weights = np.log1p(self.item_count / np.maximum(holders, 2))
        weights /= np.sqrt(np.bincount(rows, weights**2, minlength=len(features)))[rows]
        shared, weights = counted.filter(holders > 1), weights[holders > 1]
        return csr_array(
            (weights.astype(np.float32), shared.values, shared.offsets), (len(features), len(self.holders))
        )


def tf_idf(features: Ragged, width: int) -> csr_array:
    return TfIdf.of(features, width).rows(features)


class ItemContent:
    """Each kind has rows of unit length, or of zeros. It is worked out when first asked for."""

    are_added = False

    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue = catalogue

    @classmethod
    def of(cls, catalogue: Catalogue) -> "ItemContent":
        """The one that all who ask about this catalogue share, and that is saved with a model."""
        known: ItemContent = catalogue.known.setdefault(cls, cls(catalogue))
        return known

    def with_items(self, catalogue: Catalogue) -> "GrownContent":
        """For a catalogue that has had items appended."""
        return GrownContent(self, catalogue)

    @property
    def indexed(self) -> "ItemContent":
        """The content of the items that set the vocabulary, the nodes' numbers and the weights."""
        return self

    @property
    def numbers(self) -> Ints:
        """The item of each row."""
        return np.asarray(self.catalogue.everything[0])

    @property
    def table(self) -> pl.DataFrame:
        return self.catalogue.table

    @property
    def edges(self) -> Edges:
        return self.catalogue.graph.edges

    def neighbours(self, edges: Edges) -> Ragged:
        """Each item's, by some of its `edges`."""
        return edges.neighbours.take(np.arange(len(self.table)))

    @cached_property
    def tokens(self) -> Tokens:
        return tokenize(texts_of(self.table))

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return self.tokens.vocabulary

    @property
    def word_codes(self) -> Ragged:
        """Each item's words as places in the indexed `vocabulary`, or -1."""
        return self.tokens.words

    @cached_property
    def words(self) -> csr_array:
        return tf_idf(self.word_codes.distinct(), len(self.vocabulary))

    @cached_property
    def nodes(self) -> csr_array:
        return tf_idf(self.neighbours(self.edges), len(self.catalogue.graph.nodes))

    @cached_property
    def word_weights(self) -> TfIdf:
        return TfIdf.behind(self.words)

    @cached_property
    def node_weights(self) -> TfIdf:
        return TfIdf.behind(self.nodes)

    @cached_property
    def centres(self) -> tuple[Floats, ...]:
        """Each vector column's mean over the first items, so that later ones do not move it."""
        return tuple(_centre(self.table[name], self.catalogue.founders) for name in vector_names(self.table))

    @cached_property
    def vectors(self) -> Floats | None:
        """The vector columns side by side, each centred."""
        columns = zip(vector_names(self.table), self.indexed.centres, strict=True)
        parts = [_centred(self.table[name], centre) for name, centre in columns]
        return unit_rows(np.hstack(parts)) if parts else None

    @cached_property
    def has_any(self) -> Bools:
        has_vector = False if self.vectors is None else self.vectors.any(axis=1)
        return np.asarray((np.diff(self.nodes.indptr) > 0) | (np.diff(self.words.indptr) > 0) | has_vector)

    def in_graph(self, nodes: Ints) -> Ints:
        """Indexed nodes, as the catalogue's graph numbers them. Added items come before all but the indexed items."""
        indexed_count = len(self.indexed.catalogue)
        return np.where(nodes < indexed_count, nodes, nodes + len(self.catalogue) - indexed_count)

    def in_index(self, nodes: Ints) -> Ints:
        """The inverse, with -1 for a node that came later."""
        indexed = self.indexed.catalogue
        others = nodes - len(self.catalogue) + len(indexed)
        is_known = (others >= len(indexed)) & (others < len(indexed.graph.nodes))
        return np.where(nodes < len(indexed), nodes, np.where(is_known, others, -1))

    def evidence(self, source: int, item: int, weight: float, otherwise: str = "similar") -> Evidence:
        """Ties two items by the most telling node that they share, or by no node if a word tells more."""
        edges = self.catalogue.graph.edges
        nodes, telling = connect(edges, source, item)
        first, second = (self.words.indices[slice(*self.words.indptr[one : one + 2])] for one in (source, item))
        shared = np.intersect1d(first, second)
        holders = self.indexed.word_weights.holders[shared].min(initial=len(self.catalogue))
        is_rare = len(shared) > 0 and holders < max(4, len(self.catalogue) / 20)
        if is_rare and (2 / holders) ** 0.5 > 2 * telling:
            return Evidence(source, weight, key=otherwise)
        return Evidence(source, weight, edges.steps(nodes), otherwise)


class AddedContent(ItemContent):
    """The rows of the items from `first` on, by the vocabulary and weights of the `indexed` items."""

    are_added = True

    def __init__(self, indexed: ItemContent, catalogue: Catalogue, first: int) -> None:
        super().__init__(catalogue)
        self._indexed = indexed
        self._first = first

    @property
    def indexed(self) -> ItemContent:
        return self._indexed

    @property
    def numbers(self) -> Ints:
        return np.arange(self._first, len(self.catalogue))

    @property
    def table(self) -> pl.DataFrame:
        return self.catalogue.table.slice(self._first)

    @property
    def edges(self) -> Edges:
        return self.catalogue.addition(self._first).edges

    @property
    def word_codes(self) -> Ragged:
        codes = self.indexed.vocabulary.look_up(self.vocabulary.ids.to_list())
        return replace(self.tokens.words, values=codes[self.tokens.words.values])

    @cached_property
    def words(self) -> csr_array:
        return self.indexed.word_weights.rows(self.word_codes.distinct(), self.are_added)

    @cached_property
    def nodes(self) -> csr_array:
        return self.indexed.node_weights.rows(self.neighbours(self.edges), self.are_added)


class GrownContent(ItemContent):
    """The rows of `earlier` content, followed by those of the items that the catalogue has had `added` since."""

    def __init__(self, earlier: ItemContent, catalogue: Catalogue) -> None:
        super().__init__(catalogue)
        self._indexed = earlier.indexed
        self._added: dict[int, AddedContent] = {}
        self.added = self.since(len(earlier.catalogue))
        # At once, since a later revision of an added item must not change its rows.
        vars(self).update({name: self._lengthened(earlier, name) for name in _BY_ITEM if name in vars(earlier)})

    @property
    def indexed(self) -> ItemContent:
        return self._indexed

    def since(self, first: int) -> AddedContent:
        return self._added.setdefault(first, AddedContent(self.indexed, self.catalogue, first))

    def _lengthened(self, earlier: ItemContent, name: str) -> Any:
        shorter = getattr(earlier, name)
        return None if shorter is None else followed_by(shorter, getattr(self.since(shorter.shape[0]), name))

    @cached_property
    def words(self) -> Any:
        return self._lengthened(self.indexed, "words")

    @cached_property
    def nodes(self) -> Any:
        return self._lengthened(self.indexed, "nodes")

    @cached_property
    def vectors(self) -> Any:
        return self._lengthened(self.indexed, "vectors")

    @cached_property
    def has_any(self) -> Any:
        return self._lengthened(self.indexed, "has_any")


def _given_vectors(column: pl.Series) -> Floats:
    given = column.drop_nulls()
    return np.asarray(np.nan_to_num(given.list.to_array(len(given[0])).to_numpy(), posinf=0, neginf=0))


def _centre(column: pl.Series, founders: int) -> Floats:
    if not column.count():
        return np.zeros(0, np.float32)
    return np.asarray(_given_vectors(column.drop_nulls().head(max(1, column.head(founders).count()))).mean(axis=0))


def _centred(column: pl.Series, centre: Floats) -> Floats:
    vectors = np.zeros((len(column), len(centre)), np.float32)
    if column.count() and len(centre):
        vectors[column.is_not_null().to_numpy()] = _given_vectors(column) - centre
    return unit_rows(vectors)


def unit_rows(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12))


def side_by_side(blocks: Sequence[csr_array | Floats | None]) -> csr_array:
    joined = hstack([csr_array(block) for block in blocks if block is not None], format="csr")
    return csr_array(joined).astype(np.float32)
