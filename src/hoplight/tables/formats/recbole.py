"""RecBole's atomic files, whose headers carry a type: `class:token_seq`."""

import re

import polars as pl

from hoplight.tables.names import name_key, unique_names
from hoplight.tables.raw import RawTable
from hoplight.tables.roles import chosen_column, suggests
from hoplight.tables.text.delimited import fill_from_text


def read_atomic(raw: RawTable, text: bytes) -> None:
    fill_from_text(raw, [text])
    raw.is_grid = False
    names = unique_names(re.sub(r":(token|float)(_seq)?$", "", header) for header in raw.frame.columns)
    raw.frame = pl.DataFrame({name: _typed(raw, cells) for name, cells in zip(names, raw.frame, strict=True)})


def _typed(raw: RawTable, cells: pl.Series) -> pl.Series:
    if not cells.name.endswith("_seq") or _is_prose(raw, cells.name):
        return cells
    cells = cells.cast(pl.String)
    if cells.name.endswith(":float_seq"):
        return cells.str.extract_all(r"[^\s,]+").cast(pl.List(pl.Float32))
    # The format parts values by spaces. Some data sets have values of several words, and commas throughout.
    has_commas = cells.str.contains(", ", literal=True).sum()
    if has_commas > 1 and has_commas > cells.str.contains(" ", literal=True).sum() / 2:
        return cells.str.split(", ")
    return cells.str.extract_all(r"\S+").list.eval(pl.element().str.strip_suffix(","))


def _is_prose(raw: RawTable, header: str) -> bool:
    return any(
        suggests("items", role, header) or name_key(chosen_column(raw.options, "items", role) or "") == name_key(header)
        for role in ("title", "text")
    )
