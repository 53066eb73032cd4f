import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hoplight import Dataset
from hoplight.data.catalogue import times_of
from hoplight.data.extending import extended
from hoplight.data.merging import merged
from hoplight.data.ragged import Ragged, stable_order
from hoplight.data.tasks import task_named
from tests import planted


def lists_of(ragged):
    return [ragged[row].tolist() for row in range(len(ragged))]


def ragged(lists):
    return Ragged.from_lengths(
        np.array([len(row) for row in lists], int), np.array([value for row in lists for value in row], int)
    )


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.lists(st.integers(0, 6), max_size=7), min_size=1, max_size=5), st.integers(1, 4))
def test_ragged_rows_behave_as_lists(lists, size):
    packed = ragged(lists)
    assert lists_of(packed.latest(size)) == [row[-size:] for row in lists]
    assert lists_of(packed.distinct()) == [list(dict.fromkeys(row[::-1]))[::-1] for row in lists]
    assert lists_of(packed.filter(packed.values > size)) == [[one for one in row if one > size] for row in lists]
    assert lists_of(Ragged.empty(len(lists)).followed_by(packed)) == lists
    assert lists_of(packed.take(np.array([-1, 0, 0]))) == [[], lists[0], lists[0]]
    assert lists_of(packed.followed_by(ragged(lists[::-1]))) == [
        row + other for row, other in zip(lists, lists[::-1], strict=True)
    ]
    assert lists_of(packed.chunked(size)[0]) == [
        row[at : at + size] for row in lists for at in range(0, len(row), size)
    ]
    assert packed.contains(np.array([3, 1, 3])).tolist() == [[3 in row, 1 in row, 3 in row] for row in lists]


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from([-(2**31), -1, 0, 1, 7, 2**31 - 1])))
def test_equal_keys_keep_their_order(keys):
    assert stable_order(np.array(keys, np.int64)).tolist() == sorted(range(len(keys)), key=keys.__getitem__)


def names(data, lists):
    return ["".join(data.catalogue.items.decode(lists[row])) for row in range(len(lists))]


def test_clicks_take_true_time_order_and_ties_keep_file_order():
    data = Dataset(
        pl.DataFrame({"session": 1, "item": list("dcbea"), "time": 1_700_000_000 + np.array([90, 30, 30, 120, 0])})
    )
    assert names(data, data.events.histories) == ["acbde"]


def test_refusals_and_low_ratings_are_seen_but_not_liked():
    data = Dataset(pl.DataFrame({"user": "u", "item": list("abcd"), "rating": [5, 2, 3, 5], "label": [1, 1, 1, 0]}))
    assert (names(data, data.events.histories), names(data, data.events.seen)) == (["ac"], ["abcd"])


def test_sessions_are_cut_at_gaps():
    data = Dataset(
        pl.DataFrame(
            {"user": list("uvuuv"), "item": list("abcde"), "time": 1_700_000_000 + 60 * np.array([0, 1, 20, 51, 25])}
        )
    )
    for gap, expected in ((30, ["ac", "be", "d"]), (60, ["acd", "be"])):
        rows = data.events.session_rows(gap)
        assert names(data, Ragged(rows.offsets, data.events.ints("item")[rows.values])) == expected


@pytest.mark.parametrize(("task", "group"), [("feed", "user"), ("rating", "user"), ("next", None)])
def test_the_latest_part_is_held_out(task, group):
    data = Dataset(**planted.tables())
    held = task_named(task).split.for_validation(data, 0, 10_000)
    rows = data.events.rows.with_columns(held=held.held_out)
    assert 0.05 < held.held_out.mean() < 0.15
    assert len(held.train.events) + len(held.test) == len(data.events)
    if group is None:
        assert rows.group_by("session").agg(pl.col("held").n_unique())["held"].max() == 1
    assert rows.select((pl.col("held").cast(int).diff().over(group or "user") >= 0).all()).item()


def test_added_items_leave_the_bands_and_the_numbers_as_they_were():
    before = Dataset(**planted.tables()).catalogue
    items = pl.DataFrame({"item": ["new", "odd", "i0"], "year": [1993.0, 2050.0, None], "title": ["A", "B", "C"]})
    after = extended(before, items, times_of(items, 0), {})
    origins, ids = after.node_origins(before), after.graph.nodes["id"]
    assert ids.filter(origins < 0).to_list() == ["new", "odd", "year=2050"]
    assert ids.filter(origins >= 0).equals(before.graph.nodes["id"].gather(origins[origins >= 0]))
    assert after.table.filter(item="i0").select("title", "year").row(0) == ("C", 1990)


def test_later_events_join_in_time_order_and_only_once():
    first = Dataset(pl.DataFrame({"user": list("uuv"), "item": list("abb"), "rating": [5, 5, 4], "time": [10, 30, 20]}))
    later = Dataset(
        pl.DataFrame({"user": list("uuvw"), "item": list("bcba"), "rating": [5, 4, 1, 5], "time": [30, 15, 40, 50]})
    )
    both, fresh = merged(first, later)
    assert names(both, both.events.histories) == ["acb", "", "a"]
    assert fresh.tolist() == [False, True, False, True, True]
    assert not merged(both, later)[1].any()


def test_the_fingerprint_tells_item_vectors_and_ids_apart():
    def fingerprint(vector, user):
        items = pl.DataFrame({"item": ["a", "b"], "look": [[0.5, 0.25], vector]})
        return Dataset(pl.DataFrame({"user": user, "item": ["a", "b"]}), items=items).fingerprint()

    assert fingerprint([0.1, 0.2], "u") == fingerprint([0.1, 0.2], "u")
    assert len({fingerprint([0.1, 0.2], "u"), fingerprint([0.1, 0.3], "u"), fingerprint([0.1, 0.2], "v")}) == 3
