"""Taking a file's items into the catalogue of a fitted model."""

from collections.abc import Mapping

import polars as pl

from hoplight.data.catalogue import Catalogue, times_of
from hoplight.features.text import with_text_vectors
from hoplight.tables import ItemSource


def with_file_items(
    catalogue: Catalogue,
    items: pl.DataFrame,
    source: ItemSource | None,
    graph_tables: Mapping[str, pl.DataFrame],
    text_encoder: str | None,
) -> Catalogue:
    """An items table replaces the values that it names. A flat export only fills blanks.

    A few rows of an export prove little: a day's only row for an item may well be a write-off called "damages".
    """
    if source is not None and source.is_derived:
        items = catalogue.without_known(items)
    if source is not None:
        items = catalogue.in_own_types(items, source.spellings)
    items = with_text_vectors(items, text_encoder, catalogue.table)
    return catalogue.extended(items, times_of(items, 0 if source is None else source.time), graph_tables)
