"""Times written as text. Each one's `strptime` format is worked out from its parts, and Polars does the parsing."""

import re
from datetime import datetime

import polars as pl

_MOST_FORMATS = 40
_LONGEST_TIME = 100
_COMPACT = re.compile(
    r"\d{8}(?:(?P<gap>[T _-]?)\d{4}(?P<seconds>\d\d(?P<fraction>\.\d+)?)?(?P<zone>Z|[-+][\d:]{2,5})?)?"
)
_PART = re.compile(
    r"(?P<clock>\d{1,2}:\d\d(?P<seconds>:\d\d(?P<fraction>\.\d+)?)?(?P<half>\s*[ap]m)?"
    r"(?:(?P<gap>\s*(?:gmt|utc)?)(?P<offset>[-+]\d\d(?::?\d\d)?))?)"
    r"|(?P<month>(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*)"
    r"|(?P<weekday>(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*)"
    r"|(?P<number>\d+)",
    re.IGNORECASE,
)
_LITERALS = {"t", "z", "utc", "gmt", "at", "st", "nd", "rd", "th"}


def depends_on_date_order(formats: list[str]) -> bool:
    """Whether these formats, found day-first, would differ month-first."""
    return any(re.search("%d.{1,2}%m", time_format) for time_format in formats)


def parse_times(text: pl.Series, day_first: bool) -> tuple[pl.Series, list[str]]:
    """The times, with null for a cell that is none, and their formats. Each comes from the first cell still unread."""
    times = pl.Series(text.name, dtype=pl.Datetime("us")).extend_constant(None, len(text))
    formats: list[str] = []
    unread = text
    for _ in range(_MOST_FORMATS):
        if not unread.count():
            break
        first = unread.first(ignore_nulls=True)
        time_format = _format_of(str(first), day_first)
        if time_format is not None and time_format not in formats:
            parsed = parse_in_format(unread, time_format)
            times = times.fill_null(parsed) if formats else parsed
            formats.append(time_format)
            if times.count() == text.count():
                break
        unread = unread.set(times.is_not_null() | unread.eq_missing(first), None)
    return times, formats


def parse_in_format(text: pl.Series, time_format: str) -> pl.Series:
    if time_format.endswith("%H"):  # Polars takes no hour without its minutes.
        return parse_in_format(text + ":00", f"{time_format}:%M")
    times = text.str.to_datetime(time_format, time_unit="us", strict=False).dt.replace_time_zone(None)
    is_early = times < datetime(100, 1, 1)  # %Y would take the year 22 from 24.05.22.
    return times.set(is_early, None) if is_early.any() else times


def _format_of(sample: str, day_first: bool) -> str | None:
    if len(sample) >= _LONGEST_TIME:
        return None
    if compact := _COMPACT.fullmatch(sample):
        if compact["gap"] is None:
            return "%Y%m%d"
        seconds = ("%S" if compact["seconds"] else "") + ("%.f" if compact["fraction"] else "")
        return f"%Y%m%d{compact['gap']}%H%M{seconds}{'%#z' if compact['zone'] else ''}"
    if re.fullmatch(r"\d{4}-\d\d-\d\d[ T]\d\d", sample):
        return f"%Y-%m-%d{sample[10]}%H"
    parts = list(_PART.finditer(sample))
    numbers = [part["number"] for part in parts if part["number"]]
    has_month_name = any(part["month"] for part in parts)
    clocks = [part for part in parts if part["clock"]]
    words = set(re.findall(r"[^\W\d]+|%", _PART.sub(" ", sample).lower()))
    if len(numbers) != (2 if has_month_name else 3) or words - _LITERALS or len(clocks) > 1:
        return None
    if len(numbers[0]) == 4:
        order = ["%Y", "%m", "%d"]
    else:
        order = ["%d", "%m"] if day_first else ["%m", "%d"]
        order.append("%Y" if len(numbers[-1]) == 4 else "%y")
    fields = (field for field in order if field != "%m" or not has_month_name)

    def directive(part: re.Match[str]) -> str:
        if part["number"]:
            return next(fields)
        if not part["clock"]:
            return "%B" if part["month"] else "%A"
        clock = ":%M" + (":%S" if part["seconds"] else "") + ("%.f" if part["fraction"] else "")
        clock = f"%I{clock}{part['half'][:-2]}%p" if part["half"] else f"%H{clock}"
        return clock + (f"{part['gap']}%#z" if part["offset"] else "")

    return _PART.sub(directive, sample)
