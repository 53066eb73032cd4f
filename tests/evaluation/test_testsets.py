import polars as pl
import pytest

from hoplight.evaluation.testsets import read_test
from hoplight.tables import ReadOptions, write_table

USERS = {"user": ["1", "2"], "item": ["007", "7"]}


@pytest.mark.parametrize("extension", [".csv", ".parquet", ".jsonl"])
@pytest.mark.parametrize(
    ("columns", "tasks"),
    [
        (USERS, ("feed",)),
        (USERS | {"label": [0, 1]}, ("click", "feed")),
        (USERS | {"label": [1, 1]}, ("feed",)),
        (USERS | {"label": [0, 1], "impression": ["a", "a"]}, ("click", "feed")),
        (USERS | {"rating": [1.0, 4.5]}, ("rating", "feed")),
        ({"session": ["a", "a"], "item": ["007", "7"]}, ("next", "basket")),
        ({"session": [["a"], ["a", "007"]], "item": ["007", "7"]}, ("next",)),
        ({"item": ["007", "7"], "related": ["a", "b"]}, ("related",)),
    ],
)
def test_each_layout_is_read_whole_and_poses_its_tasks(tmp_path, columns, tasks, extension):
    write_table(pl.DataFrame(columns), tmp_path / f"test{extension}")
    given = read_test(tmp_path / f"test{extension}", ReadOptions())
    assert (given.tasks, given.rows.to_dict(as_series=False)) == (tasks, columns)


def test_pauses_cut_a_timed_log_into_sessions():
    rows = pl.DataFrame({"who": "u", "item": [*"abc"], "time": [1_700_000_000 + gap for gap in (0, 60, 9000)]})
    given = read_test(rows, ReadOptions({"user": "who"}))
    assert given.tasks == ("feed", "next", "basket")
    assert given.rows["session"].rle_id().to_list() == [0, 0, 1]
