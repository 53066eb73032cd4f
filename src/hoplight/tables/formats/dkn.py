"""DKN's raw_train.txt and raw_test.txt: user, title, label and `id:name;id:name`."""

import re

import polars as pl

from hoplight.tables.formats.fields import add_mentions, fill_from_fields
from hoplight.tables.raw import RawTable


def read_clicks(raw: RawTable, text: bytes) -> None:
    """Articles have no ids here, so each goes by its title."""
    fill_from_fields(raw, text, "\t", ["user", "item", "label", "entities"])
    rows = raw.frame.with_columns(pl.col("item").str.strip_chars(), line=raw.positions)
    titles = rows.unique("item", keep="first", maintain_order=True)
    raw.add("items", titles.select("item", title="item"), titles["line"])
    marked = rows.unique(["item", "entities"], keep="first", maintain_order=True)
    found = [
        (line, title, entity, name, *_span(title, name))
        for line, title, cell in marked.select("line", "item", "entities").iter_rows()
        for entity, name in re.findall(r"(?:^|;)(\d+):([^;]*)", cell)
    ]
    add_mentions(raw, found)
    raw.frame = raw.frame.drop("entities")


def _span(title: str, name: str) -> tuple[int, int] | tuple[None, None]:
    """The longest run of the title's words that are words of the name. Titles have lost their stop words."""
    word = "|".join(re.findall("[a-z]+", name.lower()))
    runs = [run.span() for run in re.finditer(rf"\b(?:{word})(?: (?:{word}))*\b", title)] if word else []
    return max(runs, key=lambda span: span[1] - span[0]) if runs else (None, None)
