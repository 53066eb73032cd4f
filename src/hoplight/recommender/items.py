"""Taking items, and changes to them, into the catalogue of a fitted model."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from hoplight.data.attributes import attribute_names
from hoplight.data.catalogue import Catalogue, times_of
from hoplight.data.extending import Revisable, extended, nothing_revisable
from hoplight.features.text import with_text_vectors
from hoplight.recommender.privacy import is_private
from hoplight.tables import ItemSource


def revisable_columns(schema: Mapping[str, Any]) -> Revisable:
    """Tells the columns whose new values can wait for an update to move scores.

    They are the title, and those that no reason shows, such as a price or a stock flag.
    """

    def is_revisable(catalogue: Catalogue, name: str) -> bool:
        if name not in attribute_names(catalogue.table):
            return name == "title"
        return is_private(catalogue, schema, name) and name not in catalogue.given_relations

    return is_revisable


def with_file_items(
    catalogue: Catalogue,
    items: pl.DataFrame,
    source: ItemSource | None,
    graph_tables: Mapping[str, pl.DataFrame],
    text_encoder: str | None,
    is_revisable: Revisable = nothing_revisable,
) -> Catalogue:
    """An items table replaces the values that it names. A flat export only fills blanks.

    A few rows of an export prove little: a day's only row for an item may well be a write-off called "damages".
    """
    if source is not None and source.is_derived:
        items = catalogue.without_known(items)
    if source is not None:
        items = catalogue.in_own_types(items, source.spellings)
    items = with_text_vectors(items, text_encoder, catalogue.table)
    return extended(catalogue, items, times_of(items, 0 if source is None else source.time), graph_tables, is_revisable)
