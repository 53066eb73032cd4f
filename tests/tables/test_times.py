from datetime import UTC, date, datetime, timedelta, timezone

import polars as pl
import pytest
from pydantic import ValidationError

from hoplight.errors import HoplightError
from hoplight.server.inputs import Events
from hoplight.tables import ReadOptions, read_table

MOMENT, DAY = datetime(2019, 11, 14, 19, 1, 48), datetime(2019, 11, 14)


def read(times, **options):
    frame = pl.DataFrame({"user": "ann", "item": range(len(times)), "time": times})
    return read_table("interactions", frame, ReadOptions(**options))[0]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        *((1573758108 * 1000**power, MOMENT) for power in range(4)),
        ("1573758108000000000", MOMENT),
        ("1573758108.5", MOMENT + timedelta(seconds=0.5)),
        (1573758108.0, MOMENT),
        ("2019-11-14 19:01:48", MOMENT),
        ("2019-11-14T19:01:48Z", MOMENT),
        ("2019-11-14T19:01:48.250Z", MOMENT + timedelta(seconds=0.25)),
        ("2019-11-14T21:01:48+02:00", MOMENT),
        ("2019-11-14 14:01:48 -0500", MOMENT),
        ("2019-11-14 19:01:48+00", MOMENT),
        ("2019-11-14 19:01:48 UTC", MOMENT),
        ("43783.75", DAY + timedelta(hours=18)),
        ("11/14/2019 7:01:48 PM", MOMENT),
        ("14/11/19 19:01", MOMENT.replace(second=0)),
        ("Thu, 14 Nov 2019 19:01:48 GMT", MOMENT),
        ("Thu Nov 14 19:01:48 +0000 2019", MOMENT),
        (20191114190148, MOMENT),
        ("20191114T190148Z", MOMENT),
        ("20191114T210148+0200", MOMENT),
        ("201911141901", MOMENT.replace(second=0)),
        ("2019-11-14 19", MOMENT.replace(minute=0, second=0)),
        (datetime(2019, 11, 14, 20, 1, 48, tzinfo=timezone(timedelta(hours=1))), MOMENT),
        *((day, DAY) for day in ("14.11.2019", "2019/11/14", "November 14th, 2019", "14-Nov-19", "20191114")),
        (date(2019, 11, 14), DAY),
    ],
)
def test_spellings(value, expected):
    times = read([value])["time"]
    assert (times.dtype, times[0]) == (pl.Datetime("us"), expected)
    if not isinstance(value, date):
        posted = Events.model_validate({"events": [{"user": "ann", "item": "a", "time": value}]})
        assert posted.events[0].time == expected.replace(tzinfo=UTC)


def test_spellings_and_units_may_be_mixed():
    mixed = ["2019-11-14", "14.11.2019", "2019-11-14T20:01:48+01:00", "2019-11-14 19:01:48"]
    assert read(mixed)["time"].to_list() == [DAY, DAY, MOMENT, MOMENT]
    assert read([1573758108, 1573758108000])["time"].to_list() == [MOMENT, MOMENT]


def test_rows_follow_time_with_ties_in_file_order_and_blanks_first():
    assert read([1_700_000_060, 1_700_000_030, 1_700_000_030, None])["item"].to_list() == ["3", "1", "2", "0"]
    assert read(["10", "9", "0"])["item"].to_list() == ["2", "1", "0"]


def test_day_and_month_are_never_guessed():
    dates = ["01/02/2024", "02/01/2024"]
    with pytest.raises(HoplightError, match=r"'01/02/2024'.*--date-order"):
        read(dates)
    assert read(dates, date_order="day-first")["item"].to_list() == ["1", "0"]
    assert read(dates, date_order="month-first")["item"].to_list() == ["0", "1"]
    assert read([*dates, "12/31/2024"])["item"].to_list() == ["0", "1", "2"]


@pytest.mark.parametrize(
    "times",
    [["2024-01-01", "soon"], ["2024-01-01", "2024-02-30"], ["1", "x"], ["13/01/2024", "01/13/2024"], ["", "10:30"]],
)
def test_a_bad_time_is_named(times):
    with pytest.raises(HoplightError, match=f"row 1, column 'time': '{times[1]}'"):
        read(times)


def test_a_date_column_joins_a_time_of_day(save):
    frame, _ = read_table("interactions", save("user,item,Date,Time\nann,a,14.11.2019,19:01:48\n"))
    assert frame["time"].to_list() == [MOMENT]


@pytest.mark.parametrize("value", ["01/02/2024", "soon", True, [1], 1e300])
def test_a_posted_time_that_is_doubtful_or_bad_is_named(value):
    events = [{"user": "ann", "item": "a", "time": one} for one in ("2024-02-01", value)]
    with pytest.raises(ValidationError, match=r"1 validation error.*\nevents\.1\.time"):
        Events.model_validate({"events": events})
