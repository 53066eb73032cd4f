"""The columns of a log that follow from its user or session, such as country or device."""

import polars as pl

from hoplight.tables.cells import to_text
from hoplight.tables.columns import Column
from hoplight.tables.raw import RawTable
from hoplight.tables.roles import suggests

ATTRIBUTE = "attribute:"
"""Starts the name of such a column in a clean interactions table. Its cells are text."""
_SAMPLE_ROWS = 200_000
_MOST_VALUES = 1000
_NOT_OF_PEOPLE = {"price", "total", "subtotal", "amount", "tax", "taxes", "discount", "status", "order", "number"}


def person_columns(raw: RawTable, owners: list[str], others: list[str]) -> list[str]:
    """Those of the other columns that have one value for each owner, and that many owners share."""
    sample = raw.frame.head(_SAMPLE_ROWS)
    return [name for name in others if any(_follows(raw, sample[owner], sample[name]) for owner in owners)]


def as_attributes(raw: RawTable, columns: list[str]) -> list[pl.Series]:
    return [to_text(raw, raw.frame[name]).alias(ATTRIBUTE + name.strip().lower()) for name in columns]


def _follows(raw: RawTable, owners: pl.Series, cells: pl.Series) -> bool:
    if cells.dtype.is_nested() or cells.dtype.is_temporal() or cells.dtype in (pl.Binary, pl.Object):
        return False
    column = Column(raw, cells)
    # An order has one total, one date and one status too, and a short visit may keep to one product.
    if suggests("items", "title", cells.name) or _NOT_OF_PEOPLE.intersection(column.words):
        return False
    if column.has_fractions or column.is_email:
        return False
    if column.numbers is None and column.dates is not None:
        return False
    owner = Column(raw, owners)
    owner_count = owner.text.filter(column.text.is_not_null()).drop_nulls().n_unique()
    return 1 < column.distinct <= min(_MOST_VALUES, owner_count / 2) and column.follows(owner)
