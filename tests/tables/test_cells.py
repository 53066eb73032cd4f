import uuid
from decimal import Decimal

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from hoplight.errors import HoplightError
from hoplight.tables import ReadOptions, as_id, read_table


def column(role, values):
    frame = pl.DataFrame({"session": ["s"] * len(values), "item": "a"}).with_columns(pl.Series(role, values))
    return read_table("interactions", frame)[0][role].to_list()


def test_ids_come_back_as_written(save):
    ids = ["0", "007", "7", "7.0", str(2**53), str(2**53 + 1), "null", "NA", "a/b ü"]
    path = save("user,item\nann,\n" + "".join(f"ann, {item} \n" for item in ids))
    frame, report = read_table("interactions", path)
    assert frame["item"].to_list() == ids
    assert (report.rows_read, report.rows_kept, report.notes) == (10, 9, ("Dropped 1 row with no item.",))
    assert "NA" not in read_table("interactions", path, ReadOptions(missing=["NA"]))[0]["item"]


def test_ids_saved_as_floats_lose_the_point(save):
    frame, report = read_table("interactions", save("user,session,item\n17850.0,s,a\n,t,b\n"))
    assert frame["user"].to_list() == ["17850", None]
    assert "Removed the .0" in report.notes[0]
    assert column("user", ["17850", "17850.0"]) == ["17850", "17850"]
    assert column("user", [17850.0, float("nan")]) == ["17850", None]


@pytest.mark.parametrize("values", [[2.0**53], pl.Series([2.0**24], dtype=pl.Float32)])
def test_an_inexact_id_is_refused(values):
    with pytest.raises(HoplightError, match="row 0, column 'item'"):
        column("item", values)


@pytest.mark.parametrize("value", [1, np.int64(1), 1.0, np.float32(1), " 007", 1.5, 1e15, True, 2**63, Decimal("1.0")])
def test_a_value_gets_the_id_that_it_gets_in_a_column(value):
    assert [as_id(value)] == column("item", [value])


@pytest.mark.parametrize("value", [None, float("nan"), 1e17, [1]])
def test_a_value_that_is_no_id_is_refused(value):
    with pytest.raises(HoplightError, match="not an exact id"):
        as_id(value)


@pytest.mark.parametrize(
    ("values", "numbers"),
    [
        (["0", "-2", "4.5", ""], [0, -2, 4.5, None]),
        (["4,5", "1.234,5"], [4.5, 1234.5]),
        (["1,234.5", "1 000", "−3", "$2"], [1234.5, 1000, -3, 2]),
        (["(2)", "3-", "４．５"], [-2, -3, 4.5]),
        (pl.Series([4.1], dtype=pl.Float32), [4.1]),
    ],
)
def test_numbers(values, numbers):
    assert column("rating", values) == numbers


def test_labels():
    assert column("label", ["1", "0", "TRUE", "no", "", "1.0"]) == [True, False, True, False, True]
    assert column("label", [True, False]) == column("label", [1, 0]) == [True, False]


@pytest.mark.parametrize(("role", "value"), [("rating", "inf"), ("weight", "1,2,3"), ("label", "-1")])
def test_a_bad_value_is_named(role, value):
    with pytest.raises(HoplightError, match=f"row 1, column '{role}': '{value}'"):
        column(role, ["1", value])


@pytest.mark.parametrize(
    ("rating", "weight", "expected"),
    [("4,5", "2.500", 2500), ("4.5", "2.500", 2.5), ("4.5", "2,500", 2500), ("4", "2,500", 2.5), ("4", "2.500", 2.5)],
)
def test_a_mark_that_fits_both_ways_follows_the_file_and_is_noted(save, rating, weight, expected):
    frame, report = read_table("interactions", save(f"user;item;rating;weight\nu;a;{rating};{weight}\n"))
    assert frame["weight"][0] == expected
    assert f"Read numbers like {weight!r} in column 'weight' as {expected:.1f}." in report.notes


def test_ids_that_a_spreadsheet_rounded_are_noted(save):
    assert "may have rounded" in read_table("items", save("isbn\n9.78014E+12\n"))[1].notes[-1]


def test_decimal_and_uuid_ids_in_parquet(tmp_path):
    one = uuid.UUID(int=2**127 + 5)
    users = pa.array([Decimal("17850")], pa.decimal128(38, 10))
    pq.write_table(pa.table({"user": users, "item": pa.array([one.bytes], pa.uuid())}), tmp_path / "a.parquet")
    assert read_table("interactions", tmp_path / "a.parquet")[0].rows() == [("17850", str(one))]
