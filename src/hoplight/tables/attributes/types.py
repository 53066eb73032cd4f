"""The type of an attribute. It comes from the values, not from how they were stored, so that all formats agree."""

import polars as pl

from hoplight.tables.cells import parse_numbers, to_lists, to_plain_text, to_text
from hoplight.tables.names import subject_of, words_of
from hoplight.tables.raw import RawTable
from hoplight.tables.times import EITHER_ORDER, as_dates, is_named_as_date

_PLACEHOLDER = r"(?i)^(unknown|n/?a|nan|nat|-?inf|none|null|\\n|[-–—?]+|#(n/a|.+[!?]))$"  # The last are like #DIV/0!.
_CODE = r"^0\d+$|^\d{16,}$"  # A leading zero, or more digits than a float holds.
_YEAR_OR_SLASHES = r"\d{4}|^\d\d?/\d\d?/\d\d$|^\d\d?[- ]\pL{3}[- ]\d\d$"  # 1.2.10 is a version.
_SEPARATORS = {"values": "|", "comma-separated": ",", "semicolon-separated": ";"}
_LIST_WORDS = {"genre", "genres", "tag", "tags", "categories", "keywords", "topics", "cast", "actors", "stars"}
_STRAY_SHARE = 0.1
_STRAY_SHARE_OF_PRICES = 0.35
_SLIP_SHARE = 0.02
_SAMPLE_CELLS = 200
_LONGEST_LISTED_VALUE = 40


def typed_attribute(raw: RawTable, cells: pl.Series, declared: str | None) -> tuple[pl.Series, str]:
    """Numbers, dates, a vector or lists of values, and the name of that type in a schema."""
    if declared in _SEPARATORS:
        return as_values(raw, cells, _SEPARATORS[declared]), declared
    if declared in (None, "vector") and (vectors := _vectors(raw, cells, declared is not None)) is not None:
        return vectors, "vector"
    if isinstance(cells.dtype, pl.List | pl.Array):
        return as_values(raw, cells), "values"
    text = _cell_text(raw, cells)
    figures = text.set(~text.str.contains(r"\d") | text.str.contains(_PLACEHOLDER), None)
    for kind, parse in (("date", _dates), ("number", _numbers)):
        is_possible = declared in (None, kind) and figures.count()
        if is_possible and (parsed := parse(raw, text, figures, declared is not None)) is not None:
            if len(strays := _strays(text, parsed)):
                raw.count(
                    len(strays), f"Left out {{}} such as {strays[0]!r} from the {kind}s in {text.name!r}.", "cell"
                )
            return parsed, kind
    if declared is not None:
        problem = f"is not a {declared}, as the schema says. Correct it, or the schema."
        raw.refuse(text, text.is_not_null() & ~text.str.contains(_PLACEHOLDER), problem)
        return as_values(raw, text.clear(len(text))), declared
    kind = next((kind for kind, mark in _SEPARATORS.items() if mark != "|" and _is_listed_by(text, mark)), "values")
    if kind != "values":
        raw.notes.append(f"Read column {text.name!r} as {kind} lists.")
    return as_values(raw, text, _SEPARATORS[kind]), kind


def as_values(raw: RawTable, cells: pl.Series, separator: str = "|") -> pl.Series:
    cells = cells if isinstance(cells.dtype, pl.List | pl.Array) else _cell_text(raw, cells)
    return null_if_empty(to_lists(raw, cells, separator).list.unique(maintain_order=True))


def null_if_empty(lists: pl.Series) -> pl.Series:
    return pl.select(pl.when(lists.list.len() > 0).then(lists)).to_series()


def _cell_text(raw: RawTable, cells: pl.Series) -> pl.Series:
    text = to_plain_text(raw, cells).str.normalize("NFC")  # A Mac's é and a PC's é are one value.
    return text.str.replace("(?i)^true$", "true").str.replace("(?i)^false$", "false")


def _vectors(raw: RawTable, cells: pl.Series, is_declared: bool) -> pl.Series | None:
    """Lists of floats are vectors if they have one length. Otherwise they are values, such as shoe sizes."""
    if isinstance(cells.dtype, pl.List | pl.Array):
        if not cells.dtype.inner.is_float() and not is_declared:
            return None
    else:
        text = to_text(raw, cells)
        has_fractions = is_declared or text.str.contains(".", literal=True).any()
        if not has_fractions or not text.str.contains(r"^\[[-+\d.eE,\s]*\]$").all():
            return None
        cells = text.str.extract_all(r"[-+\d.eE]+")
    vectors = null_if_empty(cells.cast(pl.List(pl.Float32), strict=False))
    return vectors if vectors.list.len().drop_nulls().n_unique() == 1 else None


def _strays(text: pl.Series, parsed: pl.Series) -> pl.Series:
    """The cells that could not be parsed."""
    return text.filter(parsed.is_null()).drop_nulls()


def _has_few_strays(text: pl.Series, parsed: pl.Series, share: float) -> bool:
    real_strays = int((~_strays(text, parsed).str.contains(_PLACEHOLDER)).sum())
    return parsed.count() > 0 and real_strays <= share * text.count()


def _numbers(raw: RawTable, text: pl.Series, figures: pl.Series, is_declared: bool) -> pl.Series | None:
    sample = figures.drop_nulls().gather_every(figures.count() // _SAMPLE_CELLS + 1)
    if not is_declared and len(sample) < figures.count() and not parse_numbers(raw, sample)[0].count():
        return None
    numbers, note = parse_numbers(raw, figures)
    is_price = subject_of(text.name) in ("price", "cost")
    if not is_declared:
        has_codes = figures.str.contains(_CODE).any()
        # Many cells such as `5+` make a column of bands. A few such as `from 4.50` are slips.
        has_bands = not is_price and figures.count() - numbers.count() > max(_SLIP_SHARE * text.count(), 1)
        if (
            has_codes
            or has_bands
            or not _has_few_strays(text, numbers, _STRAY_SHARE_OF_PRICES if is_price else _STRAY_SHARE)
        ):
            return None
    if not numbers.count():
        return None
    raw.notes += [note] if note else []
    return numbers


def _dates(raw: RawTable, text: pl.Series, figures: pl.Series, is_declared: bool) -> pl.Series | None:
    start = figures.drop_nulls().head(100)
    is_numeric = start.cast(pl.Float64, strict=False).count() > len(start) / 2
    if not is_declared:
        is_named = is_named_as_date(text.name) or subject_of(text.name) in ("time", "timestamp", "ts")
        is_likely = is_named if is_numeric else start.str.contains(_YEAR_OR_SLASHES).any()
        if not is_likely or not as_dates(start).count():
            return None
    day_first = as_dates(figures, day_first=True)
    month_first = as_dates(figures, day_first=False)
    dates = max(day_first, month_first, key=pl.Series.count)
    if not _has_few_strays(text, dates, 1 if is_declared else _STRAY_SHARE):
        return None
    if day_first.count() == month_first.count():
        if raw.options.date_order is None:
            raw.refuse(text, day_first != month_first, EITHER_ORDER)
        dates = month_first if raw.options.date_order == "month-first" else day_first
    else:
        raw.learned["date_order"] = "day-first" if dates is day_first else "month-first"
    return dates


def _is_listed_by(text: pl.Series, mark: str) -> bool:
    """The values of a list turn up alone and in any place. The parts of `Lee, Ann` and `Portland, OR` keep theirs."""
    cells = text.drop_nulls().unique(maintain_order=True).head(10_000)
    if not cells.str.contains(mark, literal=True).any() or cells.str.contains(r"\||^\[").sum() > len(cells) / 100:
        return False
    parts = cells.to_frame("cell").with_columns(part=pl.col("cell").str.split(mark))
    parts = parts.with_columns(place=pl.int_ranges(pl.col("part").list.len())).explode("part", "place")
    parts = parts.with_columns(pl.col("part").str.strip_chars())
    if (parts["part"].str.len_chars() > _LONGEST_LISTED_VALUE).sum() > parts.height / 10:
        return False
    if _LIST_WORDS.intersection(words_of(text.name)):
        return True
    is_first = pl.col("place") == 0
    is_alone = ~pl.col("cell").str.contains(mark, literal=True)
    moves = (is_first.any() & (~is_first).any()).over("part") | is_alone.any().over("part")
    lists = parts.with_columns(moves=moves).filter(~is_alone).group_by("cell").agg(pl.col("moves").any())
    return bool(lists["moves"].sum() >= lists.height / 2)
