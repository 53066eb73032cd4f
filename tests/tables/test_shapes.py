import json

import numpy as np
import polars as pl
import pytest
from scipy import sparse

from hoplight.errors import HoplightError
from hoplight.tables import ReadOptions, read_table


def rows(source, table="interactions", **options):
    return read_table(table, source, ReadOptions(**options))[0].rows()


ORDERS = [
    {"customer": {"id": 7}, "order_id": 1, "note": {"a": 1}, "lines": [{"sku": "a", "qty": 2}, {"sku": "b", "qty": 1}]},
    {"customer": {"id": 8}, "order_id": 2, "note": [1], "lines": [{"sku": "a", "qty": 1}]},
]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.jsonl", "\n".join(map(json.dumps, ORDERS))),
        ("a.json", "\n".join(map(json.dumps, ORDERS))),
        ("a.json", json.dumps(ORDERS)),
        ("a.json", json.dumps(ORDERS, indent=2)),
        ("a.json", json.dumps({"orders": ORDERS}, indent=2)),
    ],
)
def test_nested_records_with_a_field_of_mixed_shapes(save, name, text):
    assert rows(save(text, name)) == [("7", "1", "a", 2), ("7", "1", "b", 1), ("8", "2", "a", 1)]


def test_a_list_beside_the_rows_own_item_is_left_alone():
    frame = pl.DataFrame([{"user": "u", "item": "a", "also": [{"sku": "b"}, {"sku": "c"}]}])
    assert rows(frame) == [("u", "a")]


@pytest.mark.parametrize("items", [[[1, 2], [3]], ["[1, 2]", "[3]"], ["1|2", "3"], ["1,2", "3"]])
def test_a_list_of_items_in_each_row(items):
    frame = pl.DataFrame({"session_id": ["s", "t"], "item_ids": items, "qty": [[5, 6], [7]]})
    assert rows(frame) == [("s", "1", 5), ("s", "2", 6), ("t", "3", 7)]


def test_a_basket_on_each_line(save):
    baskets = [["tea", "jam", "bun"], ["jam"], ["bun", "tea"], ["tea", "bun", "egg", "jam"]]
    found = rows(save("\n".join(map(",".join, baskets))))
    assert found == [(str(line), item) for line, basket in enumerate(baskets, 1) for item in basket]


@pytest.mark.parametrize("corner", ["user", ""])
def test_a_matrix(save, corner):
    found = rows(save(f"{corner},10,20,30\nann,5,,2\nbob,0,4.5,\n"))
    assert found == [("ann", "10", 5), ("ann", "30", 2), ("bob", "20", 4.5)]


@pytest.mark.parametrize("separator", [",", "\t", " ", ";", "::"])
def test_a_file_with_no_header_is_read_by_position(save, separator):
    lines = [
        [user, item, kind, 1_700_000_000 + user + item]
        for user in (1, 2)
        for item, kind in ((10, "click"), (20, "buy"))
    ]
    path = save("\n".join(separator.join(map(str, line)) for line in lines))
    with pytest.raises(HoplightError, match=r"no header.*--column user=1 --column item=2"):
        rows(path)
    frame, _ = read_table("interactions", path, ReadOptions(columns={"user": "1", "item": "2"}))
    assert (frame.columns, frame.height) == (["user", "item", "time", "event", "meaning"], 4)


def test_a_position_also_names_a_column_under_a_header(save):
    assert rows(save("Wer,Was\nann,1\nbob,2\n"), columns={"user": "1", "item": "2"}) == [("ann", "1"), ("bob", "2")]


def test_a_row_of_data_is_not_the_header(save):
    with pytest.raises(HoplightError, match="The columns are: code, genre, type"):
        rows(save("code\tgenre\ttype\nx\tDrama, Crime\tMovie\ny\tDrama\tTV\n"), "items")


def test_a_markdown_fence_is_no_row(save):
    assert rows(save("```csv\nitem,title\na,Mug\n```\n"), "items") == [("a", "Mug")]


def test_long_rows_of_features_where_the_latest_counts(save):
    text = "timestamp,itemid,property,value\n1700000900,a,size,9\n1700000000,a,size,4\n"
    text += "1700000000,a,tag,x\n1700000000,a,tag,y\n1700000000,b,size,2\n"
    assert rows(save(text), "items") == [("a", 9, ["x", "y"]), ("b", 2, None)]


def test_a_sparse_matrix():
    assert rows(sparse.csr_array(np.eye(2))) == [("0", "0"), ("1", "1")]
    stars = sparse.coo_matrix(np.array([[0, 4], [2, 0]]))
    with pytest.raises(HoplightError, match="rating or a weight"):
        rows(stars)
    assert rows(stars, columns={"rating": "value"}) == [("0", "1", 4), ("1", "0", 2)]
