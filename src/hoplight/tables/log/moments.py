"""Which column of a log says when. A column of dates is a time whatever it is called."""

from datetime import timedelta

import polars as pl

from hoplight.tables.assignment import Assignment, as_option
from hoplight.tables.cells import to_text
from hoplight.tables.columns import Column
from hoplight.tables.names import ID_WORDS
from hoplight.tables.raw import RawTable
from hoplight.tables.roles import Fit, is_thing
from hoplight.tables.times import clock_of

_NOT_OF_THE_EVENT = (
    *("birth", "dob", "born", "signup", "join", "regist", "since", "releas", "publi", "expir", "first"),
    *("cancel", "refund", "return"),
)
_AFTER_THE_EVENT = (
    *("ship", "deliver", "paid", "pay", "fulfil", "updat", "modif", "receiv", "sent", "load", "due"),
    *("approv", "complet", "clos", "end", "export", "ingest", "process", "estimat", "last", "previous"),
)
_LENGTHS = ("duration", "length", "dwell", "watch", "spent", "elapsed", "runtime", "play")
# Finest first. Numbers up to these may start again, as the days of a month do.
_LONGEST_CYCLES = {"day": 31, "week": 53, "month": 12, "period": 13}
_NUMBER_WORDS = {*ID_WORDS, "index", "idx", "seq", "sequence"}


def find_time(roles: Assignment) -> None:
    named_time = roles.named("time", Fit.OWN)
    if named_time and not named_time[0].is_clock:
        roles.take_best("time", named_time)
    time = roles.found.get("time")
    if (time and not time.is_clock) or "time" in roles.declined:
        return
    dates = _candidates(roles)
    if not dates:
        roles.take_best("time", roles.named("time", Fit.KNOWN))  # Reading it will say what is wrong.
        _find_counter(roles)
        return
    date = _best(roles, dates)
    clocks = (
        [time]
        if time
        else [column for column in roles.free if column.is_clock and not _has_word_starting(column, _LENGTHS)]
    )
    clocks = [column for column in clocks if roles.fit("time", column) or column.matches(r"\d\d:\d\d")]
    if clocks and (time or _is_whole_days(date)) and roles.is_open("date"):
        roles.take_best("time", clocks)
        roles.found["date"] = date
    else:
        roles.take_best("time", [date])


def join_date_and_clock(raw: RawTable, date: str, time: str) -> None:
    """Spreadsheets often keep the date in one column and the time of day in another."""
    given = to_text(raw, raw.frame[time])
    clock = clock_of(given).fill_null(given).fill_null("")
    day = to_text(raw, raw.frame[date]).str.replace(r"[ T]00:00:00[.0]*$", "")
    day = day.str.replace(r"^(\d{4})(\d\d)(\d\d)$", "${1}-${2}-${3}")
    raw.frame = raw.frame.with_columns((day + " " + clock).str.strip_chars().alias(time))
    raw.notes.append(f"Joined column {date!r} to the time of day in column {time!r}.")


def _find_counter(roles: Assignment) -> None:
    """With no dates, the number of the day or of the user's order still puts the events in order."""
    if not roles.is_open("time"):
        return
    counters = [column for column in roles.free if _unit_of(column) and _could_count_time(roles, column)]
    for unit, cycle in _LONGEST_CYCLES.items():
        if column := next((counter for counter in counters if _unit_of(counter) == unit), None):
            numbers = column.known_numbers
            if not (numbers > cycle).any() and not numbers.is_sorted():
                raise roles.raw.error(
                    f"{column.name!r} could be the time. Pass {as_option('time', column.name)} if it counts up through "
                    "the whole log. If it starts again, build the date with --sql, or pass --column time= for no time."
                )
            roles.take("time", column)
            return
    roles.take_best("time", [column for column in counters if _numbers_sessions(roles, column)][:1])


def _unit_of(column: Column) -> str | None:
    """What its name says it counts: `day` for `DAY` or `sale_day_no`, and nothing for `day_of_week`."""
    words = [word for word in column.words if word not in _NUMBER_WORDS]
    if not words or {"of", "per"}.intersection(words) or words[-2:] == ["week", "day"]:
        return None
    return words[-1] if words[-1] in _LONGEST_CYCLES or is_thing("session", words[-1]) else None


def _could_count_time(roles: Assignment, column: Column) -> bool:
    if (
        _has_word_starting(column, _NOT_OF_THE_EVENT + _AFTER_THE_EVENT + _LENGTHS)
        or column.filled <= 0.5
        or column.distinct < 2
    ):
        return False
    return column.numbers is not None and not column.has_fractions and not column.is_explained_by(roles.found["item"])


def _numbers_sessions(roles: Assignment, column: Column) -> bool:
    """Such as `order_number` beside `order_id`: each user's sessions count up from 0 or 1."""
    user = roles.found.get("user")
    session = roles.found.get("session")
    if user is None or session is None or column.words[-1] not in _NUMBER_WORDS:
        return False
    starts_low = column.known_numbers.min() in (0, 1)
    return starts_low and column.follows(session) and session.follows(user, column) and column.is_shared_by(user)


def _candidates(roles: Assignment) -> list[Column]:
    named = [column for column in roles.named("time", Fit.BARE) if not column.is_clock]
    dated = [column for column in roles.free if column not in named and _holds_event_dates(roles, column)]
    return [column for column in named if column.filled] + dated or named


def _holds_event_dates(roles: Assignment, column: Column) -> bool:
    if column.filled <= 0.5 or column.dates is None or column.is_clock or _has_word_starting(column, _NOT_OF_THE_EVENT):
        return False
    item, user, session = (roles.found.get(role) for role in ("item", "user", "session"))
    is_bare_number = column.numbers is not None and not roles.fit("time", column) and column.subject != "at"
    if is_bare_number and (column.is_named_as_id or (user and column.follows(user))):
        return False  # Ids and phone numbers have ten digits too.
    is_of_the_user = user and session and session.values_per(user) > 1.2 and column.follows(user)
    return not is_of_the_user and not (item and column.distinct > 1 and column.follows(item))


def _best(roles: Assignment, dates: list[Column]) -> Column:
    """An event's own date comes before one that follows it, a surer name before another, and a time before its day."""
    own = [column for column in dates if not _has_word_starting(column, _AFTER_THE_EVENT)]
    fits = {column: max(roles.fit("time", column), Fit.QUALIFIED) for column in own or dates}
    tied = [column for column, fit in fits.items() if fit == max(fits.values())]
    if not all(_agree(column, tied[0]) for column in tied[1:]):
        raise roles.tie("time", tied)
    if len(dates) == 1 or not all(map(_is_whole_days, tied)):
        return max(tied, key=lambda column: (column.filled, column.distinct))
    finer = [column for column in own if not _is_whole_days(column) and _agree(column, tied[0])]
    return max(finer or tied, key=lambda column: column.filled)


def _agree(first: Column, other: Column) -> bool:
    """To within a day, which allows for a date beside a timestamp, and for two zones."""
    if first.dates is None or other.dates is None:
        return False
    is_close = ((first.dates - other.dates).abs() < timedelta(days=1.5)).drop_nulls()
    return bool(is_close.sum() >= 0.95 * len(is_close))


def _is_whole_days(column: Column) -> bool:
    return column.dates is not None and (column.dates.cast(pl.Date) == column.dates).all()


def _has_word_starting(column: Column, beginnings: tuple[str, ...]) -> bool:
    return any(word.startswith(beginnings) for word in column.words)
