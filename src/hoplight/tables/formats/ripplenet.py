"""The two logs that RippleNet, KGCN and MKR start from."""

import polars as pl

from hoplight.tables.formats.fields import fill_from_fields
from hoplight.tables.raw import RawTable
from hoplight.tables.text.delimited import fill_from_text


def read_plays(raw: RawTable, text: bytes) -> None:
    fill_from_text(raw, [text])
    raw.frame = raw.frame.rename({"userID": "user", "artistID": "item"})


def read_books(raw: RawTable, text: bytes) -> None:
    """Some ISBNs hold quotes escaped with a backslash, which no CSV reader takes."""
    fill_from_fields(raw, text, '";"', ["user", "item", "rating"])
    rating = pl.col("rating").str.strip_chars('" ')
    raw.reshape(lambda lines: lines.slice(1))  # The header.
    raw.frame = raw.frame.with_columns(pl.col("user").str.strip_prefix('"'), rating.replace("0", None))
    raw.count(raw.frame["rating"].null_count(), "Kept {} rated 0, which here means read but not rated, with no rating.")
