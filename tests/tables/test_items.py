from datetime import date, datetime

import polars as pl
import pytest

from hoplight.tables import read_table, write_table


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["Comedy|Drama", " Drama | Drama|", ""], [["Comedy", "Drama"], ["Drama"], None]),
        (['["a|b", 1]', "['x', \"it's\"]", "[]", "[REC]"], [["a|b", "1"], ["x", "it's"], None, ["[REC]"]]),
        (["1,5", "2", "unknown", "#DIV/0!"], [1.5, 2.0, None, None]),
        (["1995"] * 9 + ["V"], [1995.0] * 9 + [None]),
        (["38", "40", "XL"], [["38"], ["40"], ["XL"]]),
        (["02134", "90210"], [["02134"], ["90210"]]),
        ([2**53 + 1], [["9007199254740993"]]),
        (["TRUE", "False"], [["true"], ["false"]]),
        (["01/02/1995", "12/31/2001"], [datetime(1995, 1, 2), datetime(2001, 12, 31)]),
        (["e\u0301", "\xe9"], [["\xe9"], ["\xe9"]]),
        (["Drama, Crime", "Crime, War", "War"], [["Drama", "Crime"], ["Crime", "War"], ["War"]]),
        (["oak; tin", "tin; elm"], [["oak", "tin"], ["tin", "elm"]]),
        (["Lee, Ann", "Lee, Bo", "Orr, Ann"], [["Lee, Ann"], ["Lee, Bo"], ["Orr, Ann"]]),
        (["4.50 EUR", "USD 1,204.5", "R$ 3", "7 kr"], [4.5, 1204.5, 3.0, 7.0]),
        (["from 4.50", *["6"] * 9], [None, *[6.0] * 9]),
        (["5+", "5+", *["2"] * 18], [["5+"], ["5+"], *[["2"]] * 18]),
        (["soon", *["2024-02-28 10:00"] * 9], [None, *[datetime(2024, 2, 28, 10)] * 9]),
        (["1.2.10"], [["1.2.10"]]),
        ([[7.5, 8.0], [9.0]], [["7.5", "8"], ["9"]]),
    ],
)
def test_an_attribute_is_typed_by_its_values(values, expected):
    items, _ = read_table("items", pl.DataFrame({"item": range(len(values)), " Some Thing": values}))
    assert items["some thing"].to_list() == expected


@pytest.mark.parametrize("extension", ["csv", "tsv", "jsonl", "parquet"])
def test_every_format_gives_the_same_items(tmp_path, extension):
    given = {
        "sku": [1, 2],
        "Name": ["=1+1", None],
        "price": [3, None],
        "new": [True, False],
        "released": [date(1995, 1, 2), None],
        "tags": [[1, 2], []],
        "vector": [[1.0, 0.5], None],
    }
    write_table(pl.DataFrame(given), tmp_path / f"items.{extension}")
    for source in (pl.LazyFrame(given), tmp_path / f"items.{extension}"):
        items, _ = read_table("items", source)
        assert items.rows() == [
            ("1", "=1+1", 3.0, ["true"], datetime(1995, 1, 2), ["1", "2"], [1.0, 0.5]),
            ("2", None, None, ["false"], None, None, None),
        ]
        assert (items.schema["price"], items.schema["vector"]) == (pl.Float64, pl.List(pl.Float32))


def test_repeated_items_are_merged_and_counted(save):
    items, report = read_table("items", save(",item,title,genre,year\n0,a,,x,1990\n1,b,B,,\n2,a,A,y|x,1991\n"))
    assert items.rows() == [("a", "A", ["x", "y"], 1990.0), ("b", "B", None, None)]
    assert report.notes[-2:] == (
        "Merged 1 row into an earlier row of the same item.",
        "Kept the first year of 1 item whose rows disagree.",
    )
