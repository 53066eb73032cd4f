"""The items and users tables: typed attributes, and one row for each id."""

import re

import polars as pl

from hoplight.tables.cells import parse_numbers, to_lists, to_text
from hoplight.tables.delimited import unique_names
from hoplight.tables.raw import RawTable
from hoplight.tables.roles import ROLES
from hoplight.tables.times import SPREADSHEET_1970, parse_times

_PLACEHOLDER = r"(?i)^(unknown|n/?a|nan|-?inf|none|null|\\n|[-–—?]+|#(n/a|.+[!?]))$"  # The last are like #DIV/0!.
_STRAY_WORD_SHARE = 0.1
_DATED = re.compile(r"(date|released|published)$")
_DAY_NUMBERS = (3000, 60_000)  # Above any year, and up to 2064.
_CODE = r"^0\d|^\d{16,}$"  # A leading zero, or more digits than a float holds.


def with_attributes(raw: RawTable, items: pl.DataFrame, headers: list[str]) -> pl.DataFrame:
    reserved = ROLES[raw.table]
    key = reserved[0]
    names = unique_names([*reserved, *(header.strip().lower() for header in headers)])[len(reserved) :]
    attributes = [_attribute(raw, raw.frame[header]).alias(name) for header, name in zip(headers, names, strict=True)]
    numeric = [(header, one.name) for header, one in zip(headers, attributes, strict=True) if one.dtype == pl.Float64]
    spellings = [_values(raw, _cell_text(raw, raw.frame[header])).alias(name) for header, name in numeric]
    raw.spellings = items.select(key).hstack(spellings).unique(key, keep="first", maintain_order=True)
    return _merge_repeats(raw, items.hstack(attributes), key)


def _cell_text(raw: RawTable, cells: pl.Series) -> pl.Series:
    text = to_text(raw, cells).str.normalize("NFC")  # A Mac's é and a PC's é are one value.
    if cells.dtype.is_float():
        text = text.str.strip_suffix(".0")
    return text.str.replace("(?i)^true$", "true").str.replace("(?i)^false$", "false")


def _attribute(raw: RawTable, cells: pl.Series) -> pl.Series:
    """The type comes from the values, not from how they were stored, so that every format gives one result."""
    if isinstance(cells.dtype, pl.List | pl.Array):
        if cells.dtype.inner.is_float() and (vectors := _vectors(cells)) is not None:
            return vectors
        return _values(raw, cells)
    text = _cell_text(raw, cells)
    if not text.count():
        return _values(raw, text)
    if text.str.contains(r"^\[[-+\d.eE,\s]*\]$").all() and text.str.contains(".", literal=True).any():
        vectors = _vectors(text.str.extract_all(r"[-+\d.eE]+"))
        return _values(raw, text) if vectors is None else vectors
    numbers = _numbers(raw, text)
    return _values(raw, text) if numbers is None else numbers


def _vectors(lists: pl.Series) -> pl.Series | None:
    """Lists of floats are vectors if they have one length. Otherwise they are values, such as shoe sizes."""
    vectors = lists.cast(pl.List(pl.Float32), strict=False)
    return _null_if_empty(vectors) if _null_if_empty(vectors).list.len().drop_nulls().n_unique() == 1 else None


def _values(raw: RawTable, cells: pl.Series) -> pl.Series:
    return _null_if_empty(to_lists(raw, cells).list.unique(maintain_order=True))


def _null_if_empty(lists: pl.Series) -> pl.Series:
    return pl.select(pl.when(lists.list.len() > 0).then(lists)).to_series()


def _numbers(raw: RawTable, text: pl.Series) -> pl.Series | None:
    """The column as numbers or years, if that is what all but a few stray words in it are."""
    is_figure = text.str.contains(r"\d") & ~text.str.contains(_PLACEHOLDER)
    figures = text.set(~is_figure, None)
    words = text.filter(~is_figure)
    if not figures.count() or (~words.str.contains(_PLACEHOLDER)).sum() > _STRAY_WORD_SHARE * text.count():
        return None
    numbers, note = parse_numbers(raw, figures)
    if numbers.count() < figures.count():
        if not figures.str.contains(r"\d{4}|^\d\d?/\d\d?/\d\d$").all():  # 1.2.10 is a version.
            return None
        readings = (parse_times(figures, day_first)[0] for day_first in (True, False))  # The year is the same.
        dates = next((dates for dates in readings if dates.count() == figures.count()), None)
        if dates is None:
            return None
        numbers, note = dates.dt.year().cast(pl.Float64), f"Kept the year of the dates in column {text.name!r}."
    elif figures.str.contains(_CODE).any():
        return None
    elif _DATED.search(text.name.lower()) and numbers.is_between(*_DAY_NUMBERS).all():
        numbers = (numbers.floor().cast(pl.Int32) - SPREADSHEET_1970).cast(pl.Date).dt.year().cast(pl.Float64)
        note = f"Kept the year of the spreadsheet day numbers in column {text.name!r}."
    raw.notes += [note] if note else []
    if len(words):
        raw.count(len(words), f"Left out {{}} such as {words[0]!r} from the numeric column {text.name!r}.", "word")
    return numbers


def _merge_repeats(raw: RawTable, items: pl.DataFrame, key: str) -> pl.DataFrame:
    if items[key].n_unique() == items.height:
        return items
    lists = [name for name, dtype in items.schema.items() if dtype == pl.List(pl.String)]
    singles = [name for name in items.columns[1:] if name not in lists]
    groups = items.group_by(key, maintain_order=True)
    merged = groups.agg(
        *(pl.col(name).explode().drop_nulls().unique(maintain_order=True) for name in lists),
        *(pl.col(name).drop_nulls().first() for name in singles),
    )
    raw.count(items.height - merged.height, f"Merged {{}} into an earlier row of the same {key}.")
    for name in singles:
        differing = (groups.agg(pl.col(name).drop_nulls().n_unique())[name] > 1).sum()
        raw.count(differing, f"Kept the first {name} of {{}} whose rows disagree.", key)
    return merged.with_columns(_null_if_empty(merged[name]) for name in lists).select(items.columns)
