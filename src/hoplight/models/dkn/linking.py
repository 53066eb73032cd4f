"""Finding the entities in titles."""

from functools import cached_property

import numpy as np
import polars as pl

from hoplight.data.additions import rows_with
from hoplight.data.arrays import Ints
from hoplight.data.catalogue import Catalogue
from hoplight.data.ragged import Ragged, spans
from hoplight.data.vocabulary import Vocabulary
from hoplight.features.tokens import Tokens, tokenize

_CODE_WIDTH = 9
_QUALIFIER = r"[\s_]*\([^()]*\)$"


class Linker:
    """Finds the entities of a catalogue, whose texts have these `tokens`."""

    def __init__(self, catalogue: Catalogue, tokens: Tokens) -> None:
        self._catalogue = catalogue
        self._tokens = tokens

    def link(self, catalogue: Catalogue, tokens: Tokens, use_mentions: bool = True) -> Ints:
        """For each token of the last items of `catalogue`, the node of the entity that it is part of, or -1.

        An item's rows in `mentions` are taken as they are. The titles of all other items are searched for names.
        """
        nodes = np.full(len(tokens.starts), -1)
        words = tokens.words
        first = len(catalogue) - len(words)
        searched = np.ones(len(words), np.bool_)
        mentions = catalogue.sources.get("mentions") if use_mentions else None
        if mentions is not None and {"start", "end"} <= set(mentions.columns):
            ids = catalogue.items.ids.slice(first)
            mentions = rows_with(mentions, "item", ids).drop_nulls()
            items = Vocabulary(ids).encode(mentions["item"])
            stride = tokens.ends.max(initial=0) + 1
            starts, ends = (items * stride + mentions[name].to_numpy().clip(0, stride - 1) for name in ("start", "end"))
            firsts = np.searchsorted(words.rows * stride + tokens.ends, starts, side="right")
            lengths = np.maximum(np.searchsorted(words.rows * stride + tokens.starts, ends) - firsts, 0)
            nodes[spans(firsts, lengths)] = np.repeat(self._catalogue.entity_nodes(mentions["entity"]), lengths)
            # The table covers the catalogue as it was first read, so an item of that with no rows has no entities.
            searched[: max(0, catalogue.founders - first)] = False
            searched[items] = False
        if "entities" in self._catalogue.sources and searched.any():
            firsts, lengths, found = self._find_names(tokens, np.flatnonzero(searched))
            nodes[spans(firsts, lengths)] = np.repeat(found, lengths)
        return nodes

    @cached_property
    def _names(self) -> tuple[Vocabulary, Ragged, Ints]:
        """The words of all names, those of each name that can be told from plain words, and its node."""
        entities = self._catalogue.sources["entities"].drop_nulls()
        nodes = self._catalogue.entity_nodes(entities["entity"])
        names, tokens = tokenize(entities["name"].str.replace(_QUALIFIER, "")), self._tokens
        words = names.words
        # "Apple" or "Who" alone is no name where the titles often write that word in lower case.
        counts = np.bincount(tokens.words.values, minlength=len(tokens.vocabulary) + 1)
        is_common = np.bincount(tokens.words.values, tokens.is_lower_case, len(counts)) > 0.1 * counts
        is_common = is_common[tokens.vocabulary.encode(names.vocabulary.ids)]
        is_too_vague = (words.lengths == 1)[words.rows] & (
            (is_common[words.values] & ~names.is_lower_case) | (names.ends - names.starts < 2)
        )
        usable = np.flatnonzero((nodes >= 0) & (words.lengths > 0) & (words.filter(is_too_vague).lengths == 0))
        return names.vocabulary, words.take(usable), nodes[usable]

    def _find_names(self, tokens: Tokens, items: Ints) -> tuple[Ints, Ints, Ints]:
        """The first token, the length and the node of each longest match. Of namesakes, the best connected one wins."""
        vocabulary, words, nodes = self._names
        codes = vocabulary.look_up(tokens.vocabulary.ids.to_list())
        is_used = np.zeros(len(vocabulary) + 1, np.bool_)
        is_used[codes] = True
        possible = np.flatnonzero(is_used[words.values[words.offsets[:-1]]])
        if not len(possible):
            return (np.zeros(0, np.int64),) * 3
        nodes = nodes[possible]
        degrees = self._catalogue.graph.edges.degrees[nodes]
        patterns = pl.DataFrame({"pattern": _as_codes(words.take(possible)), "node": nodes, "degree": degrees})
        patterns = patterns.sort(pl.col("pattern").str.len_bytes(), "degree", "node", descending=True)
        patterns = patterns.unique("pattern", keep="first", maintain_order=True)
        wanted = patterns["pattern"].implode()
        titles = tokens.words.take(items)
        texts = pl.DataFrame({"text": _as_codes(Ragged(titles.offsets, codes[titles.values])), "item": items})
        found = texts.select(
            "item",
            pattern=pl.col("text").str.extract_many(wanted, leftmost=True),
            at=pl.col("text").str.find_many(wanted, leftmost=True),
        )
        found = found.explode("pattern", "at").drop_nulls().join(patterns, on="pattern")
        firsts = tokens.words.offsets[found["item"].to_numpy()] + found["at"].to_numpy() // _CODE_WIDTH
        lengths = found["pattern"].str.len_bytes().to_numpy().astype(np.int64) // _CODE_WIDTH
        return firsts, lengths, found["node"].to_numpy()


def _as_codes(words: Ragged) -> pl.Series:
    """Each word as a code of one width, so that Aho-Corasick matches whole words and an offset names a token."""
    codes = pl.DataFrame(
        {"row": words.rows, "code": "#" + pl.Series(words.values).cast(pl.String).str.zfill(_CODE_WIDTH - 1)}
    )
    joined = codes.group_by("row").agg(pl.col("code").str.join(""))
    return pl.repeat("", len(words), eager=True).scatter(joined["row"], joined["code"])
