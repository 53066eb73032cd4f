"""Any spelling of a time -> naive UTC microseconds."""

import re
from datetime import datetime

import polars as pl

from hoplight.tables.cells import CURE, parse_numbers, to_text
from hoplight.tables.raw import RawTable

_TIME = pl.Datetime("us")
_NOT_A_TIME = f"is not a time like 2024-05-24 13:45:00 or 1716558300. {CURE}"
_DIGITS_ONLY_FORMATS = {8: "%Y%m%d", 14: "%Y%m%d%H%M%S"}
SPREADSHEET_1970 = 25_569
_PART = re.compile(
    r"(?P<clock>\d{1,2}:\d\d(?P<seconds>:\d\d(?P<fraction>\.\d+)?)?(?P<half>\s*[ap]m)?"
    r"(?:(?P<gap>\s*(?:gmt|utc)?)(?P<offset>[-+]\d\d(?::?\d\d)?))?)"
    r"|(?P<month>(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*)"
    r"|(?P<weekday>(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*)"
    r"|(?P<number>\d+)",
    re.IGNORECASE,
)
_LITERALS = {"t", "z", "utc", "gmt", "at", "st", "nd", "rd", "th"}


def to_times(raw: RawTable, cells: pl.Series) -> pl.Series:
    if isinstance(cells.dtype, pl.Datetime | pl.Date):
        return cells.dt.epoch("us").cast(_TIME)
    if cells.dtype.is_integer() and not raw.options.missing:
        return _from_numbers(raw, cells)
    text = to_text(raw, cells)
    if not parse_numbers(raw, text.drop_nulls().head(1))[0].null_count():
        numbers = text.cast(pl.Int64, strict=False)
        if numbers.null_count() > text.null_count():
            numbers, _ = parse_numbers(raw, text)
            raw.refuse(text, numbers.is_null() & text.is_not_null(), f"is not a number, as the first time is. {CURE}")
        return _from_numbers(raw, numbers)
    return _from_text(raw, text)


def _from_numbers(raw: RawTable, numbers: pl.Series) -> pl.Series:
    if not numbers.count():
        return numbers.cast(pl.Int64).cast(_TIME)
    sizes = numbers.cast(pl.Float64).abs()
    raw.refuse(numbers, sizes >= 9e18, _NOT_A_TIME)
    smallest, largest = sizes.to_frame().select(low=pl.all().min(), high=pl.all().max()).row(0)
    for digits, spelling in _DIGITS_ONLY_FORMATS.items():
        if 19 * 10 ** (digits - 2) <= smallest <= largest < 21 * 10 ** (digits - 2):
            times = _parse(numbers.cast(pl.String).str.strip_suffix(".0"), spelling)
            if times.count() == numbers.count():
                raw.notes.append(f"Read column {numbers.name!r} as times in the form {spelling}.")
                return times
    is_dated = "date" in numbers.name.lower() or (numbers.dtype.is_float() and (sizes != sizes.floor()).any())
    if is_dated and SPREADSHEET_1970 <= smallest <= largest < 60_000:
        raw.notes.append(f"Read column {numbers.name!r} as a spreadsheet's day numbers.")
        return (((sizes - SPREADSHEET_1970) * 86_400).round().cast(pl.Int64) * 1_000_000).cast(_TIME)
    # From 1973 on the units do not overlap, so a log that changed unit half way is read value by value.
    size = pl.lit(sizes) if smallest >= 1e8 and largest >= 1e11 else pl.lit(largest)
    value = pl.lit(numbers.cast(pl.Int64) if numbers.dtype.is_integer() else numbers)
    seconds, milliseconds = pl.when(size < 1e11).then(value * 1_000_000), value * 1000
    micros = seconds.when(size < 1e14).then(milliseconds).when(size < 1e17).then(value).otherwise(value // 1000)
    unit = ("seconds", "milliseconds", "microseconds", "nanoseconds")[sum(largest >= 10**n for n in (11, 14, 17))]
    meaning = f"{unit} since 1970" if largest >= 1e8 else "an order, since its numbers are too small to be dates"
    raw.notes.append(f"Read column {numbers.name!r} as {meaning}.")
    return pl.select(micros.round().cast(pl.Int64).cast(_TIME)).to_series()


def _from_text(raw: RawTable, text: pl.Series) -> pl.Series:
    order = raw.options.date_order
    if order not in (None, "day-first", "month-first"):
        raise raw.error(f"--date-order is day-first or month-first, not {order!r}.")
    times, spellings = parse_times(text, day_first=order != "month-first")
    if order is None and (times.count() < text.count() or any(re.search("%d.{1,2}%m", s) for s in spellings)):
        other, other_spellings = parse_times(text, day_first=False)
        if times.count() == other.count() == text.count():
            either = "could be day-first or month-first. Pass --date-order day-first or --date-order month-first."
            raw.refuse(text, times != other, either)
        if other.count() > times.count():
            times, spellings = other, other_spellings
    expected = f"does not fit --date-order {order}, or " if order else ""
    raw.refuse(text, times.is_null() & text.is_not_null(), expected + _NOT_A_TIME)
    raw.notes.append(f"Read column {text.name!r} as times in the form {' and '.join(spellings)}.")
    return times


def parse_times(text: pl.Series, day_first: bool) -> tuple[pl.Series, list[str]]:
    """Parse one spelling at a time, each taken from the first cell still unread. Stops at a cell that is no time."""
    times, spellings = pl.Series(text.name, dtype=_TIME).extend_constant(None, len(text)), list[str]()
    while (unread := text.is_not_null() & times.is_null()).any():
        first = unread.arg_true()[0]
        spelling = _spelling(text[first], day_first)
        if spelling is None or spelling in spellings:
            break
        times = times.fill_null(_parse(text.set(~unread, None) if spellings else text, spelling))
        spellings.append(spelling)
    return times, spellings


def _parse(text: pl.Series, spelling: str) -> pl.Series:
    times = text.str.to_datetime(spelling, time_unit="us", strict=False).dt.replace_time_zone(None)
    return times.set(times < datetime(100, 1, 1), None)  # %Y would take the year 22 from 24.05.22.


def _spelling(sample: str, day_first: bool) -> str | None:
    """The strptime format of one date or time."""
    parts = list(_PART.finditer(sample))
    numbers = [part["number"] for part in parts if part["number"]]
    named_month = any(part["month"] for part in parts)
    words = set(re.findall(r"[^\W\d]+|%", _PART.sub(" ", sample).lower()))
    if len(numbers) + named_month != 3 or words - _LITERALS or sum(bool(part["clock"]) for part in parts) > 1:
        return None
    day_and_month = ["%d"] if named_month else ["%d", "%m"] if day_first else ["%m", "%d"]
    if len(numbers[0]) == 4:
        fields = iter(["%Y", "%d"] if named_month else ["%Y", "%m", "%d"])
    else:
        fields = iter([*day_and_month, "%Y" if len(numbers[-1]) == 4 else "%y"])

    def directive(part: re.Match[str]) -> str:
        if part["number"]:
            return next(fields)
        if not part["clock"]:
            return "%B" if part["month"] else "%A"
        clock = ":%M" + (":%S" if part["seconds"] else "") + ("%.f" if part["fraction"] else "")
        clock = f"%I{clock}{part['half'][:-2]}%p" if part["half"] else f"%H{clock}"
        return clock + (f"{part['gap']}%#z" if part["offset"] else "")

    return _PART.sub(directive, sample)
