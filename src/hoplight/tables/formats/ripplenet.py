"""The text files that come with RippleNet, KGCN and MKR, and the two logs that they start from."""

from dataclasses import replace
from pathlib import Path

import polars as pl

from hoplight.tables.delimited import fill_from_text
from hoplight.tables.formats.fields import fill_from_fields
from hoplight.tables.raw import RawTable
from hoplight.tables.text import decode, read_bytes

_TRIPLE = ("head", "relation", "tail")


def read_graph(raw: RawTable, text: str) -> None:
    fill_from_fields(raw, text, "\t", _TRIPLE)
    first = Path(raw.source)
    second = first.with_name(first.name.replace("_part1_", "_part2_"))
    if second != first and second.exists():  # RippleNet's film graph comes in two halves.
        rest = replace(raw, source=str(second))
        fill_from_fields(rest, decode(rest, read_bytes(rest, second), raw.options.encoding), "\t", _TRIPLE)
        raw.frame, raw.positions = pl.concat([raw.frame, rest.frame]), pl.concat([raw.positions, rest.positions])
        raw.count(rest.frame.height, f"Added {{}} from {second.name}.")


def read_plays(raw: RawTable, text: str) -> None:
    fill_from_text(raw, text)
    raw.frame = raw.frame.rename({"userID": "user", "artistID": "item"})


def read_books(raw: RawTable, text: str) -> None:
    """Some ISBNs hold quotes escaped with a backslash, which no CSV reader takes."""
    fill_from_fields(raw, text, '";"', ["user", "item", "rating"])
    rating = pl.col("rating").str.strip_chars('" ')
    raw.frame, raw.positions = raw.frame.slice(1), raw.positions.slice(1)
    raw.frame = raw.frame.with_columns(pl.col("user").str.strip_prefix('"'), rating.replace("0", None))
    raw.count(raw.frame["rating"].null_count(), "Kept {} rated 0, which here means read but not rated, with no rating.")
