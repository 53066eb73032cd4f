"""A file reads the same whatever the size of the blocks that it is parsed in, and whichever columns become integers."""

import csv
import io
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

from hoplight import Dataset
from hoplight.data.vocabulary import as_enum
from hoplight.errors import HoplightError
from hoplight.tables import ReadOptions, read_compact_tables, read_table
from hoplight.tables.sources import open_source
from hoplight.tables.text import blocks

ODD_CELLS = [
    "007",
    "+7",
    "-0",
    "-3",
    " 7",
    "7 ",
    "7.0",
    "1e3",
    "",
    "x",
    "é",
    "a\nb",
    'a"b',
    "a,b",
    str(2**31),
    str(2**63),
]


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "FIRST_BLOCK", 40)
    monkeypatch.setattr(blocks, "BLOCK", 40)


@pytest.mark.parametrize("odd", ODD_CELLS)
def test_every_cell_and_line_number_survives(save, odd):
    rng = np.random.default_rng(ODD_CELLS.index(odd))
    rows = rng.integers(0, 1200, (24, 3)).astype(str).tolist()
    rows[rng.integers(8, 24)][rng.integers(3)] = odd
    for place in rng.integers(0, 20, 2):
        rows.insert(place, [])
    written = io.StringIO()
    csv.writer(written, lineterminator=rng.choice(["\n", "\r\n"])).writerows([["user", "item", "other"], *rows])
    lines = np.cumsum([2] + [1 + "".join(row).count("\n") for row in rows[:-1]])

    raw = open_source("interactions", save(written.getvalue()), ReadOptions())

    expected = [tuple(cell.strip() or None for cell in row or [""] * 3) for row in rows]
    assert raw.frame.cast(pl.String).rows() == expected
    assert raw.positions.to_list() == lines.tolist()


def test_a_leading_zero_beside_a_short_row_is_kept(save):
    frame, _ = read_table("interactions", save("user,item,other\n" + "1,2,3\n" * 20 + "1,02,3\n1,2\n"))
    assert frame["item"].tail(2).to_list() == ["02", "2"]


@pytest.mark.parametrize(("line", "problem"), [("1,2,3", "line 32 has 3 cells"), ('1,"2', "line 32 has a quote")])
def test_a_fault_in_a_later_block_names_its_line(save, line, problem):
    with pytest.raises(HoplightError, match=problem):
        read_table("interactions", save("user,item\n" + "1,2\n" * 30 + f"{line}\n" + "1,2\n" * 30))


def test_a_later_block_may_be_wider_where_there_is_no_header(save):
    frame, _ = read_table(
        "interactions", save("1,2\n" * 30 + "3,4,5\n" + "6,7\n" * 30), ReadOptions(columns={"user": "1", "item": "2"})
    )
    assert frame["item"].to_list() == ["2"] * 30 + ["4"] + ["7"] * 30


def test_integer_ids_stay_small_across_parts(save, tmp_path):
    save("user,item\n" + "1,2\n" * 30, "part1.csv")
    save(f"user,item\n{2**40},2\n", "part2.csv")
    assert read_compact_tables({"interactions": tmp_path / "*.csv"}).interactions.dtypes == [pl.Int64, pl.Int32]


@pytest.mark.parametrize("dtype", [pl.Int8, pl.UInt8, pl.Int32, pl.Int64, pl.UInt64])
@pytest.mark.parametrize("rows", [20, 600])
def test_integer_ids_are_numbered_as_their_text_is(dtype, rows):
    rng = np.random.default_rng(rows)
    log = pl.DataFrame({role: rng.integers(-100, 120, rows) for role in ("user", "session", "item")})
    log = log.cast(dtype, strict=False)
    compact, plain = Dataset(log), Dataset(log.cast(pl.String))
    assert compact.events.rows.equals(plain.events.rows)
    assert compact.table("interactions").equals(plain.table("interactions"))


@pytest.mark.parametrize("count", [255, 256, 257, 65_535, 65_536, 65_537])
def test_any_number_of_ids_fits_an_enum(count):
    ids = pl.int_range(count, eager=True).reverse()
    assert as_enum(ids).cast(pl.String).equals(ids.cast(pl.String))


@pytest.mark.parametrize("step", [timedelta(microseconds=1), timedelta(seconds=1), timedelta(days=1)])
def test_rows_are_put_in_time_order_and_ties_keep_theirs(step):
    rng = np.random.default_rng(0)
    times = [datetime(2020, 1, 1) + int(steps) * step for steps in rng.integers(0, 50, 9000)]
    times[5:8] = [None, datetime(1900, 1, 1), None]
    log = pl.DataFrame({"user": "ann", "item": map(str, range(9000)), "time": times})
    assert read_table("interactions", log)[0].equals(log.sort("time", maintain_order=True))
