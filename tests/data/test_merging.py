from datetime import datetime, timedelta

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hoplight import Dataset
from hoplight.data.merging import merged, without_users
from hoplight.data.vocabulary import digest
from hoplight.store import Event
from hoplight.store.histories import as_dataset

NOON = datetime(2024, 1, 1, 12)


def from_file(*rows, columns=("user", "item", "time")):
    return Dataset(pl.DataFrame(list(rows), columns, orient="row"))


def stored(seconds, **fields):
    moment = NOON + timedelta(seconds=seconds) - datetime(1970, 1, 1)
    return Event("a", moment // timedelta(microseconds=1), "u", **fields)


def sessions(data):
    rows = data.events.items_of(data.events.session_rows())
    return sorted("".join(data.catalogue.items.decode(rows[at])) for at in range(len(rows)))


ROWS = st.tuples(st.sampled_from(["u", "v", None]), st.sampled_from("st"), st.sampled_from("ab"), st.integers(0, 2))


@settings(derandomize=True, deadline=None, database=None, max_examples=40)
@given(st.lists(ROWS, min_size=2, max_size=12), st.data())
def test_overlapping_exports_add_up_to_the_whole_log(rows, draws):
    rows = [(*ids, NOON + timedelta(days=day)) for *ids, day in sorted(rows, key=lambda row: row[-1])]
    end = draws.draw(st.integers(1, len(rows) - 1))
    # An export begins with a whole day, as one that is cut by date does.
    start = [row[-1] for row in rows].index(rows[draws.draw(st.integers(0, end))][-1])
    columns = {"user": pl.String, "session": pl.String, "item": pl.String, "time": pl.Datetime}
    whole, first, second = (from_file(*part, columns=columns) for part in (rows, rows[:end], rows[start:]))
    both, fresh = merged(first, second)
    assert (len(both.events), fresh.sum()) == (len(rows), len(rows) - end)
    assert sessions(both) == sessions(whole)
    assert not merged(both, second)[1].any()


@pytest.mark.parametrize("is_store_first", [True, False])
@pytest.mark.parametrize(
    ("file_times", "events", "count"),
    [
        ([1], [stored(1, has_client_time=True)], 1),
        ([1], [stored(1.5, has_client_time=True)], 1),
        ([1], [stored(3, has_client_time=True)], 2),
        ([1], [stored(40)], 1),
        ([1], [stored(-40)], 1),
        ([1], [stored(4000)], 2),
        ([1], [stored(2), stored(3)], 2),
        ([1, 1, 1], [stored(2), stored(3)], 3),
        ([1], [stored(1, label=False)], 2),
        ([-12 * 3600], [stored(3600, has_client_time=True)], 1),
    ],
)
def test_an_event_by_both_routes_counts_once(file_times, events, count, is_store_first):
    data = from_file(("other", "z", datetime(2023, 1, 1)))
    file = from_file(*(("u", "a", NOON + timedelta(seconds=seconds)) for seconds in file_times))
    store = as_dataset(events, data.events)
    for batch in [store, file] if is_store_first else [file, store]:
        data, _ = merged(data, batch)
    assert len(data.events) == 1 + count
    assert not merged(data, file)[1].any()


def test_ids_settle_what_times_cannot():
    data = from_file(("u", "a", NOON, "1"), ("u", "a", NOON, "1"), columns=("user", "item", "time", "Event ID"))
    assert len(data.events) == 1
    events = [stored(9000, id="1"), stored(0, id="2")]
    both, fresh = merged(data, as_dataset(events, data.events))
    assert both.events.rows.filter(fresh)["event_id"].to_list() == ["2"]


def test_a_column_of_event_ids_that_many_events_share_drops_nothing():
    rows = [("u", "a", NOON + timedelta(hours=hour), 3) for hour in range(5)]
    assert len(from_file(*rows, columns=("user", "item", "time", "event_id")).events) == 5


def test_a_deleted_user_takes_the_logged_out_clicks_of_their_sessions_along():
    rows = [(None, "s", "a"), ("u", "s", "b"), ("v", "s", "c"), (None, "t", "d"), (None, "stored", "e")]
    data = from_file(*rows, columns={"user": pl.String, "session": pl.String, "item": pl.String})
    assert sessions(without_users(data, ["u"], [digest("stored")])) == ["c", "d"]
