"""Any spelling of a time -> naive UTC microseconds."""

import bisect
import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

import polars as pl

from hoplight.tables.cells import CURE, parse_numbers, to_text, without_no_values
from hoplight.tables.names import words_of
from hoplight.tables.raw import RawTable
from hoplight.tables.time_formats import depends_on_date_order, parse_in_format, parse_times

_TIME = pl.Datetime("us")
_NOT_A_TIME = f"is not a time like 2024-05-24 13:45:00 or 1716558300. {CURE}"
EITHER_ORDER = "could be day-first or month-first. Pass --date-order day-first or --date-order month-first."
_EARLIEST_DATE = datetime(1990, 1, 1)
_FURTHEST_AHEAD = timedelta(days=366)
_DATED = re.compile(
    r"(?<!up)(?<!candi)date\b|\b(released|published|joined|created|added|registered|born|birthday|\w+ed (at|on))$"
)
_CLOCK = r"^(?:(?:1899-12-3[01]|1900-01-01|1904-01-01) )?(\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AaPp][Mm])?)$"
_BEYOND_INT64 = 9e18
_EARLIEST_EPOCH = 1e8  # In 1973. From there on, the units of epoch times do not overlap.
_SPREADSHEET_1970 = 25_569


def to_times(raw: RawTable, cells: pl.Series) -> pl.Series:
    """Refuses an event in the far future, which would be "now" for every model."""
    times = _to_times(raw, cells)
    is_of_events = raw.table in ("interactions", "impressions")
    is_too_late = times > _now() + _FURTHEST_AHEAD
    if is_of_events and is_too_late.any():
        row = is_too_late.arg_true()[0]
        year = times.slice(row, 1).dt.year()[0]
        raise raw.bad_cell(
            cells, row, f"lies in the year {year}. {CURE} If it is not the time, pass --column time=NAME."
        )
    return times


def as_dates(text: pl.Series, day_first: bool | None = None) -> pl.Series:
    """Null for what is no date. Numbers count only where all of them make likely dates."""
    numbers = _plain_numbers(text)
    if numbers.count() > text.count() / 2:
        times, _ = _from_numbers(numbers)
        is_likely = times.is_between(_EARLIEST_DATE, _now() + 10 * _FURTHEST_AHEAD)
        return times if is_likely.all() or _is_day_numbers(numbers) else times.clear(len(times))
    if day_first is not None:
        return parse_times(text, day_first)[0]
    times, formats = parse_times(text, day_first=True)
    if times.count() < text.count() and depends_on_date_order(formats):
        return max(times, parse_times(text, day_first=False)[0], key=pl.Series.count)
    return times


def is_named_as_date(header: str) -> bool:
    return bool(_DATED.search(" ".join(words_of(header))))


def clock_of(text: pl.Series) -> pl.Series:
    """Times of day, and null for other cells. A workbook puts its calendar's first day before them."""
    return text.str.extract(_CLOCK)


def moments_of(values: Sequence[str | float], date_order: str | None = None) -> list[datetime | None]:
    """Separate values, each read as a file's column of them would be. None for no time, or for a doubtful one."""
    text = pl.Series([str(value).strip()[:100].encode(errors="replace").decode() for value in values], dtype=pl.String)
    sizes = text.str.extract(r"^-?(\d{1,19})(\.\d+)?$").str.len_bytes()
    words = text.set(sizes.is_not_null(), None)
    times, formats = parse_times(words, day_first=date_order != "month-first")
    if date_order is None and words.count() and depends_on_date_order(formats):
        other, _ = parse_times(words, day_first=False)
        times = times.fill_null(other).set((times != other).fill_null(False), None)
    for size in sizes.drop_nulls().unique():
        times = times.fill_null(_from_numbers(_plain_numbers(text.set(sizes.ne_missing(size), None)))[0])
    return times.set(~times.is_between(datetime.min, datetime.max), None).to_list()


def _now() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None)


def _to_times(raw: RawTable, cells: pl.Series) -> pl.Series:
    if isinstance(cells.dtype, pl.Datetime | pl.Date):
        return cells.dt.epoch("us").cast(_TIME)
    numbers = cells
    if not cells.dtype.is_integer() or raw.options.missing:
        text = to_text(raw, cells)
        first = text.head(10_000).drop_nulls().head(20)
        if parse_numbers(raw, first if len(first) else text)[0].count() < max(len(first) / 2, 1):
            return _from_text(raw, text)
        numbers = text.cast(pl.Int64, strict=False)
        if numbers.null_count() > text.null_count():
            text = without_no_values(raw, text)
            numbers = text.cast(pl.Int64, strict=False)
        if numbers.null_count() > text.null_count():
            numbers, _ = parse_numbers(raw, text)
            raw.refuse(text, numbers.is_null() & text.is_not_null(), f"is not a number, as other times are. {CURE}")
    times, how = _from_numbers(numbers)
    if times.null_count() > numbers.null_count():
        raw.refuse(numbers, times.is_null() & numbers.is_not_null(), _NOT_A_TIME)
    raw.notes.append(f"Read column {numbers.name!r} as {how}.")
    return times


def _plain_numbers(text: pl.Series) -> pl.Series:
    whole = text.cast(pl.Int64, strict=False)
    numbers = text.cast(pl.Float64, strict=False)
    return whole if whole.count() == numbers.count() else numbers.set(~numbers.is_finite(), None)


def _is_day_numbers(numbers: pl.Series) -> bool:
    """A spreadsheet counts days from 1900. Without fractions, only a column's name tells them from an order."""
    if is_named_as_date(numbers.name):
        return numbers.is_between(3000, 60_000).all()  # Above any year, and up to 2064.
    has_fractions = numbers.dtype.is_float() and (numbers != numbers.floor()).any()
    return has_fractions and numbers.is_between(_SPREADSHEET_1970, 60_000).all()


def _from_numbers(numbers: pl.Series) -> tuple[pl.Series, str]:
    """The times, and how they were read."""
    lowest, highest = numbers.to_frame("n").select(low=pl.min("n"), high=pl.max("n")).row(0)
    if lowest is None:
        return numbers.cast(pl.Int64).cast(_TIME), "times"
    smallest = max(lowest, 0)
    largest = max(abs(lowest), abs(highest))
    if largest >= _BEYOND_INT64:
        return _from_numbers(numbers.set(numbers.cast(pl.Float64).abs() >= _BEYOND_INT64, None))
    for digits in (8, 10, 12, 14):  # From 20240524 to 20240524134500, in the years 1900 to 2099.
        if 19 * 10 ** (digits - 2) <= smallest <= largest < 21 * 10 ** (digits - 2):
            text = numbers.cast(pl.String).str.strip_suffix(".0").str.pad_end(14, "0")
            if (times := parse_in_format(text, "%Y%m%d%H%M%S")).count() == numbers.count():
                return times, f"times in the form {'%Y%m%d%H%M%S'[: digits - 2]}"
    if largest < 60_000 and _is_day_numbers(numbers.cast(pl.Float64)):
        seconds = ((numbers.cast(pl.Float64) - _SPREADSHEET_1970) * 86_400).round().cast(pl.Int64)
        return (seconds * 1_000_000).cast(_TIME), "a spreadsheet's day numbers"
    value = numbers.cast(pl.Int64) if numbers.dtype.is_integer() else numbers
    unit = _unit_of(largest)
    micros = _in_microseconds(value, unit)
    # A log that changed unit half way is read value by value.
    for coarser in reversed(range(_unit_of(smallest), unit) if smallest >= _EARLIEST_EPOCH else ()):
        micros = _in_microseconds(value, coarser).zip_with(value < 10 ** (11 + 3 * coarser), micros)
    name = ("seconds", "milliseconds", "microseconds", "nanoseconds")[unit]
    how = (
        f"{name} since 1970" if largest >= _EARLIEST_EPOCH else "an order, since its numbers are too small to be dates"
    )
    return (micros.round() if micros.dtype.is_float() else micros).cast(pl.Int64).cast(_TIME), how


def _unit_of(size: float) -> int:
    """0 for seconds, up to 3 for nanoseconds."""
    return bisect.bisect_right((10**11, 10**14, 10**17), size)


def _in_microseconds(value: pl.Series, unit: int) -> pl.Series:
    return value // 1000 if unit == 3 else value * (1_000_000, 1000, 1)[unit]


def _from_text(raw: RawTable, text: pl.Series) -> pl.Series:
    order = raw.options.date_order
    if order not in (None, "day-first", "month-first"):
        raise raw.error(f"--date-order is day-first or month-first, not {order!r}.")
    times, formats = parse_times(text, day_first=order != "month-first")
    if times.count() < text.count():
        text = without_no_values(raw, text)
    if order is None and depends_on_date_order(formats):
        other, other_formats = parse_times(text, day_first=False)
        if times.count() == other.count() == text.count():
            raw.refuse(text, times != other, EITHER_ORDER)
        elif times.count() != other.count():
            raw.learned["date_order"] = "month-first" if other.count() > times.count() else "day-first"
        if other.count() > times.count():
            times, formats = other, other_formats
    expected = f"does not fit --date-order {order}, or " if order else ""
    raw.refuse(text, times.is_null() & text.is_not_null(), expected + _NOT_A_TIME)
    raw.notes.append(f"Read column {text.name!r} as times in the form {' and '.join(formats)}.")
    return times
