"""Finding items and attribute values from what someone types, whatever its case, accents and order of words."""

import difflib
import re
from typing import Any

import numpy as np
import polars as pl
from typing_extensions import TypedDict

from hoplight.data.arrays import Bools, Ints
from hoplight.data.attributes import attribute_names
from hoplight.data.catalogue import Catalogue
from hoplight.errors import unknown_name
from hoplight.recommender.recommender import Recommender

_MOST_WORDS = 10
_MOST_TYPED_VALUES = 50
_MOST_COMPARED = 20_000


class UnknownValue(TypedDict):
    """A value that no item has, and the known one that is spelled most like it."""

    attribute: str
    value: str
    nearest: str | None


def matching_items(model: Recommender, text: str) -> Ints:
    """The items that hold every word in their name, their id or a graph neighbour's name.

    An exact name or id comes first, then matches by name alone, and among equals the most liked.
    """
    catalogue = model.data.catalogue
    edges = catalogue.graph.edges
    size = len(catalogue)
    phrase = _folded(pl.Series([text])).item()
    node_names = _folded(catalogue.graph.nodes["name"])
    ids = _folded(catalogue.items.ids)
    is_named = np.ones(size, np.bool_)
    is_found = np.ones(size, np.bool_)
    for word in phrase.split()[:_MOST_WORDS]:
        in_name = _holds(node_names, word)
        heads = edges.heads[in_name[edges.tails] & (edges.tails >= size)]
        is_named &= in_name[:size]
        is_found &= in_name[:size] | _holds(ids, word) | np.isin(np.arange(size), heads)
    is_exact = ((ids == phrase) | (node_names.head(size) == phrase)).to_numpy()
    permitted = model.permitted()[0]
    found = permitted[is_found[permitted]]
    return np.asarray(found[np.lexsort((-model.data.events.like_counts[found], ~is_named[found], ~is_exact[found]))])


def suggested_values(catalogue: Catalogue, attribute: str, text: str, most: int) -> list[str]:
    """The attribute's commonest values that hold the text."""
    if attribute not in attribute_names(catalogue.table):
        raise unknown_name("attribute", attribute, attribute_names(catalogue.table))
    values = _values_by_frequency(catalogue, attribute)
    return values.filter(_holds(_folded(values), _folded(pl.Series([text])).item())).head(most).to_list()


def with_known_spellings(catalogue: Catalogue, draft: dict[str, Any]) -> tuple[dict[str, Any], list[UnknownValue]]:
    """A new item's fields, with each typed value as the catalogue spells it, and the values that it lacks."""
    spelled = dict(draft)
    unknown: list[UnknownValue] = []
    for field, typed in draft.items():
        attribute = field.strip().lower()
        if catalogue.table.schema.get(attribute) != pl.List(pl.String):
            continue
        values = _values_by_frequency(catalogue, attribute)
        # Reversed, so that of two spellings the commoner stands.
        known = dict(zip(_folded(values).reverse(), values.reverse(), strict=True))
        texts = [str(text) for text in (typed if isinstance(typed, list) else [typed])]
        parts = [part for text in texts for part in _split(text, known)]
        keys = _folded(pl.Series(parts, dtype=pl.String))
        spelled[field] = [known.get(key, part) for key, part in zip(keys, parts, strict=True)]
        missing = [(key, part) for key, part in zip(keys, parts, strict=True) if key not in known]
        for key, part in missing[: _MOST_TYPED_VALUES - len(unknown)]:
            nearest = difflib.get_close_matches(key, list(known)[-_MOST_COMPARED:], n=1)
            unknown.append({"attribute": attribute, "value": part, "nearest": known[nearest[0]] if nearest else None})
    return spelled, unknown


def _split(text: str, known: dict[str, str]) -> list[str]:
    """At commas and bars, unless the whole text is one known value."""
    parts = [text] if _folded(pl.Series([text])).item() in known else re.split(r"[,;|]", text)
    return [part.strip() for part in parts if part.strip()]


def _values_by_frequency(catalogue: Catalogue, attribute: str) -> pl.Series:
    """Empty for a column of numbers."""
    column = catalogue.table[attribute]
    if column.dtype != pl.List(pl.String):
        return pl.Series(dtype=pl.String)
    counts = column.explode().drop_nulls().alias("value").value_counts()
    return counts.sort("count", "value", descending=[True, False])["value"]


def _folded(texts: pl.Series) -> pl.Series:
    plain = texts.str.normalize("NFKD").str.replace_all(r"\p{Mn}", "").str.to_lowercase()
    return plain.str.replace_all(r"\s+", " ").str.strip_chars()


def _holds(texts: pl.Series, word: str) -> Bools:
    return texts.str.contains(word, literal=True).to_numpy()
