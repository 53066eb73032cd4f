from datetime import datetime

import polars as pl
import pytest

from hoplight.errors import HoplightError
from hoplight.tables import ReadOptions, read_pairs_to_predict, read_table


def test_the_latest_rating_counts(save):
    frame, report = read_table("interactions", save("user,item,rating,time\nu,a,5,9\nu,a,2,1\nu,a,,10\nv,a,1,2\n"))
    assert frame.drop("time").rows() == [("v", "a", 1.0), ("u", "a", 5.0), ("u", "a", None)]
    assert "Dropped 1 row whose user rated the same item again; the latest rating counts." in report.notes


def test_sessions_keep_repeats_with_the_latest_rating(save):
    frame, _ = read_table("interactions", save("user,session,item,rating\nu,s,a,2\nu,t,a,5\n,x,a,1\n,y,a,3\n"))
    assert frame["rating"].to_list() == [5, 5, 1, 3]


def test_anonymous_rows_and_returns_stay(save):
    path = save("user,session,item,weight,time\nNA,s,a,-2,\nu,,b,,\nNA,,c,1,\n")
    frame, report = read_table("interactions", path, ReadOptions(missing=["NA"]))
    assert frame.rows() == [(None, "s", "a", -2.0), ("u", None, "b", 1.0)]
    assert report.notes == (
        "Dropped 1 row with no user or session.",
        "Ignored the column 'time', which is empty.",
        "Gave a weight of 1 to 1 row with none.",
        "Took 1 row with a negative weight as returns.",
    )


@pytest.mark.parametrize(
    ("table", "text", "rows"),
    [
        ("graph", "subject,predicate,object\nNA,r,b\nNA,r,b\na,r,\n", [("NA", "r", "b")]),
        ("graph", "head,relation,tail\n", []),
        ("items", "item,title,genre\n", []),
        ("items", "sku,type,format\n1,book,text\n", [("1", ["book"], ["text"])]),
        ("items", "item;Price, in EUR;title\na;2,5;A\nTotal;2,5;\n", [("a", "A", 2.5)]),
        ("items", "item,title,release date\nTotal,Oil,34782\n", [("Total", "Oil", datetime(1995, 3, 24))]),
        ("users", "user,age\n-,years\n1,30\n", [("1", 30.0)]),
        ("interactions", "user,item,note,weight\nu,7,x,2\nv,8,y,1\nTotal,15,,3\n", [("u", "7", 2), ("v", "8", 1)]),
        ("interactions", "user,item\nu,7\nTotal,8\n", [("u", "7"), ("Total", "8")]),
        ("links", "item_id,entity_id\na,e\nb,e\n", [("a", "e"), ("b", "e")]),
        ("entities", "id,label\ne,First\ne,Second\n", [("e", "First")]),
        ("mentions", "item,entity,start,end\na,e,0,5\n", [("a", "e", 0, 5)]),
        ("pairs", "item,related\na,b\n", [("a", "b")]),
        ("impressions", "impression,user,item,clicked\n1,u,a,no\n1,u,b,\n", [("1", "u", "a", False)]),
        ("candidates", "Items on offer\nItem\nb\n\na\n", [("b",), ("a",)]),
    ],
)
def test_the_other_tables(save, table, text, rows):
    assert read_table(table, save(text))[0].rows() == rows


def test_an_offset_is_a_whole_number(save):
    with pytest.raises(HoplightError, match="line 2, column 'end'"):
        read_table("mentions", save("item,entity,start,end\na,e,0,1.5\n"))


def test_queries_hold_lists(save):
    queries, _ = read_table("queries", save('user,session,exclude\n1,,a|007\n,,\n,"[1,1,""b""]",[]\n\n\n'))
    assert queries.rows() == [("1", None, ["a", "007"]), (None, ["1", "1", "b"], [])]
    queries, _ = read_table("queries", pl.DataFrame({"history": [[1.0, None], []], "exclude": None, "user": None}))
    assert queries.rows() == [(None, ["1"], None), (None, [], None)]
    assert queries.dtypes == [pl.String, pl.List(pl.String), pl.List(pl.String)]
    with pytest.raises(HoplightError, match="user or history or session"):
        read_table("queries", pl.DataFrame({"context": ["a"]}))


def test_an_empty_row_is_layout_in_a_file_and_a_request_in_a_frame(save):
    given, pairs, report = read_pairs_to_predict(save("Ask\nuser;item;note\n1;a;\n\n;;\n;;x\n  \n"))
    assert (given["note"].to_list(), pairs.rows()) == ([None, "x"], [("1", "a"), (None, None)])
    assert (report.rows_read, report.rows_kept) == (5, 2)
    assert read_table("queries", pl.DataFrame({"user": [None, "1"]}))[0].rows() == [(None,), ("1",)]


def test_json_lines_may_mix_lists_and_text(save):
    path = save('{"history": ["a\\"b", 2]}\n{"history": "c|d"}\n{"user": 9007199254740993}\n', "queries.jsonl")
    assert read_table("queries", path)[0].rows() == [(None, ['a"b', "2"]), (None, ["c", "d"]), (str(2**53 + 1), None)]


def test_pairs_to_predict_keep_their_own_columns():
    frame = pl.DataFrame({"note": ["x", "y"], "movieId": [2, None], "userId": [1.0, 3.0]})
    given, pairs, report = read_pairs_to_predict(frame)
    assert given.equals(frame)
    assert pairs.to_dicts() == [{"user": "1", "item": "2"}, {"user": "3", "item": None}]
    assert report.rows_kept == 2


@pytest.mark.parametrize("name", ["where", "Candidates"])
def test_a_filter_among_the_queries_columns_is_not_ignored(name):
    with pytest.raises(HoplightError, match=f"Give `{name}` as an option"):
        read_table("queries", pl.DataFrame({"user": ["1"], name: ["genre=Comedy"]}))
