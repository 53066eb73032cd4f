"""Finding the entities in titles."""

import numpy as np
import polars as pl

from hoplight.data.arrays import Ints
from hoplight.data.catalogue import Catalogue
from hoplight.data.ragged import Ragged, spans
from hoplight.features.tokens import Tokens, tokenize

_CODE_WIDTH = 9
_QUALIFIER = r"[\s_]*\([^()]*\)$"


def link(catalogue: Catalogue, tokens: Tokens, use_mentions: bool = True) -> Ints:
    """For each token, the node of the entity that it is part of, or -1.

    An item's rows in `mentions` are taken as they are. The titles of all other items are searched for names.
    """
    nodes = np.full(len(tokens.starts), -1)
    words = tokens.words
    searched = np.ones(len(catalogue), np.bool_)
    mentions = catalogue.sources.get("mentions") if use_mentions else None
    if mentions is not None and {"start", "end"} <= set(mentions.columns):
        mentions = mentions.drop_nulls().filter(catalogue.items.encode(mentions.drop_nulls()["item"]) >= 0)
        items = catalogue.items.encode(mentions["item"])
        stride = tokens.ends.max(initial=0) + 1
        starts, ends = (items * stride + mentions[name].to_numpy().clip(0, stride - 1) for name in ("start", "end"))
        firsts = np.searchsorted(words.rows * stride + tokens.ends, starts, side="right")
        lengths = np.maximum(np.searchsorted(words.rows * stride + tokens.starts, ends) - firsts, 0)
        nodes[spans(firsts, lengths)] = np.repeat(catalogue.entity_nodes(mentions["entity"]), lengths)
        # The table covers the catalogue as it was first read, so an item of that with no rows has no entities.
        searched[: catalogue.founders] = False
        searched[items] = False
    if "entities" in catalogue.sources and searched.any():
        firsts, lengths, found = _find_names(catalogue, tokens, np.flatnonzero(searched))
        nodes[spans(firsts, lengths)] = np.repeat(found, lengths)
    return nodes


def _find_names(catalogue: Catalogue, tokens: Tokens, items: Ints) -> tuple[Ints, Ints, Ints]:
    """The first token, the length and the node of each longest match. Of namesakes, the best connected one wins."""
    entities = catalogue.sources["entities"].drop_nulls()
    nodes = catalogue.entity_nodes(entities["entity"])
    names = tokenize(entities["name"].str.replace(_QUALIFIER, ""))
    words = Ragged(names.words.offsets, tokens.vocabulary.encode(names.vocabulary.ids)[names.words.values])
    # "Apple" or "Who" alone is no name where the titles often write that word in lower case.
    counts = np.bincount(tokens.words.values, minlength=len(tokens.vocabulary) + 1)
    is_common = np.bincount(tokens.words.values, tokens.is_lower_case, len(counts)) > 0.1 * counts
    is_too_vague = (words.lengths == 1)[words.rows] & (
        (is_common[words.values] & ~names.is_lower_case) | (names.ends - names.starts < 2)
    )
    usable = (nodes >= 0) & (words.lengths > 0) & (words.filter((words.values < 0) | is_too_vague).lengths == 0)
    patterns = pl.DataFrame(
        {"pattern": _as_codes(words), "node": nodes, "degree": catalogue.graph.edges.degrees[nodes]}
    )
    patterns = patterns.filter(usable).sort(pl.col("pattern").str.len_bytes(), "degree", "node", descending=True)
    patterns = patterns.unique("pattern", keep="first", maintain_order=True)
    if patterns.is_empty():
        return (np.zeros(0, np.int64),) * 3
    wanted = patterns["pattern"].implode()
    texts = pl.DataFrame({"text": _as_codes(tokens.words.take(items)), "item": items})
    found = texts.select(
        "item",
        pattern=pl.col("text").str.extract_many(wanted, leftmost=True),
        at=pl.col("text").str.find_many(wanted, leftmost=True),
    )
    found = found.explode("pattern", "at").drop_nulls().join(patterns, on="pattern")
    firsts = tokens.words.offsets[found["item"].to_numpy()] + found["at"].to_numpy() // _CODE_WIDTH
    return firsts, found["pattern"].str.len_bytes().to_numpy().astype(np.int64) // _CODE_WIDTH, found["node"].to_numpy()


def _as_codes(words: Ragged) -> pl.Series:
    """Each word as a code of one width, so that Aho-Corasick matches whole words and an offset names a token."""
    codes = pl.DataFrame(
        {"row": words.rows, "code": "#" + pl.Series(words.values).cast(pl.String).str.zfill(_CODE_WIDTH - 1)}
    )
    joined = codes.group_by("row").agg(pl.col("code").str.join(""))
    return pl.repeat("", len(words), eager=True).scatter(joined["row"], joined["code"])
