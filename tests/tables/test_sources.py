import gzip
import subprocess
import sys
from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from hoplight.errors import HoplightError
from hoplight.tables import ReadOptions, find_sources, read_table, read_tables

CLEAN = "user,item,rating\nann,007,4.5\nbob,7,3\n"
ROWS = [("ann", "007", 4.5), ("bob", "7", 3.0)]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", "::"),
        CLEAN.replace(",", " "),
        CLEAN.replace(",", "   "),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("\n", "\n\n,,\n"),
        CLEAN.replace("3\n", "3,\n"),
        CLEAN.replace("user,item,rating", " User ID ,ITEM,Rating (1-5)"),
        CLEAN.replace("user,item,rating", "user_id:token,item_id:token,rating:float"),
        CLEAN.replace("bob", "user,item,rating\nbob"),
        CLEAN + "Total: 2 rows\n",
        CLEAN.rstrip(),
        "\ufeff" + CLEAN,
        'Ratings; "May, 2024\n\n' + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        '"user", "item", "rating"\n"ann", "007", "4.5"\n"bob", "7", "3"\n',
        '"user"\t"item"\t"rating"\n"ann"\t"007"\t"4.5"\n"bob"\t"7"\t"3"\n',
    ],
)
def test_a_file_as_people_save_it_reads_like_the_clean_one(save, text):
    frame, report = read_table("interactions", save(text))
    assert frame.rows() == ROWS
    assert report.rows_read == report.rows_kept or any(note.startswith("Dropped") for note in report.notes)


def test_gzip_json_lines_and_literal_paths(save):
    lines = '{"user": "ann", "item": "007", "rating": 4.5}\n\n{"item": 7, "user": "bob", "rating": 3}\n'
    parquet = save(b"", "a[1]*.parquet")
    pl.DataFrame(ROWS, schema=["user", "item", "rating"], orient="row").write_parquet(parquet)
    for path in (save(gzip.compress(CLEAN.encode()), "a.CSV.gz"), save(lines, "a.jsonl"), parquet):
        assert read_table("interactions", path)[0].rows() == ROWS


def test_a_workbook_with_a_title_and_typed_cells(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx", {"default_date_format": "dd/mm/yyyy"}) as book:
        book.add_worksheet("Notes")
        sheet = book.add_worksheet("Interactions")
        rows = [["Sales"], [], ["User", "Item", "Date", "Rating"], [17850, "007", datetime(2024, 2, 1, 9, 30), 4.5]]
        for number, row in enumerate([*rows, ["ann", 7, datetime(2024, 2, 3), 3]]):
            sheet.write_row(number + 1, 1, row)
    assert read_table("interactions", tmp_path / "a.xlsx")[0].rows() == [
        ("17850", "007", datetime(2024, 2, 1, 9, 30), 4.5),
        ("ann", "7", datetime(2024, 2, 3), 3.0),
    ]


@pytest.mark.parametrize(
    ("text", "titles"),
    [
        ('item\ttitle\n1\t"Open\n2\tPlain\n3\tClose"\n4\t"Heroes"\n', ['"Open', "Plain", 'Close"', "Heroes"]),
        ('item\ttitle\n1\t"Two\nlines"\n2\t"Say ""hi"""\n', ["Two\nlines", 'Say "hi"']),
        ('item,title,n\n1,"Mug, ",1\n2,"A, ""B""",2\n', ["Mug,", 'A, "B"']),
        ('"item";"title"\n"1";"The \\"Last\\" Tray"\n"2";"C:\\"\n', ['The "Last" Tray', "C:\\"]),
        ('item,title\n1,12" record\n2,"A, B"\n3,7" single\n', ['12" record', "A, B", '7" single']),
    ],
)
def test_quotes_leave_titles_intact(save, text, titles):
    assert read_table("items", save(text))[0]["title"].to_list() == titles


def test_a_cover_sheet_is_passed_over(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        book.add_worksheet("Empty")
        book.add_worksheet("Cover").write_row(0, 0, ["Exported in May"])
        book.add_worksheet("Stock").write_column(0, 0, ["sku", "a"])
    items, report = read_table("items", tmp_path / "a.xlsx")
    assert (items.rows(), report.notes[0]) == ([("a",)], "Read only the sheet 'Stock', of 3.")


def test_a_value_is_not_taken_for_a_missing_header(save):
    with pytest.raises(HoplightError, match="no header"):
        read_table("items", save("1,Golf,sport\n2,Floods,news\n3,Tennis,sport\n"))


def test_options_name_the_encoding_and_separator(save):
    path = save("user item\nzoë café\n".encode("cp1252"))
    with pytest.raises(HoplightError, match="--encoding"):
        read_table("interactions", path)
    assert read_table("interactions", path, ReadOptions(encoding="cp1252", separator=" "))[0].rows() == [
        ("zoë", "café")
    ]


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "a.csv", "empty"),
        ("user,item\n", "a.csv", "no usable rows"),
        ("user,item\nann,\n", "a.csv", "no usable rows. Dropped 1 row with no item"),
        ("1::10::5\n2::11::3\n", "a.dat", "no header"),
        ("user,item\na,b\nc,d,e\n", "a.csv", "line 3 has 3 cells"),
        ('user,item\na,"b\nc,d\n', "a.csv", "line 2 has a quote"),
        ('Title\nuser,item,rating\n\n"a\nb",c,1\nd,e,-\n', "a.csv", r"a\.csv, line 6, column 'rating': '-'"),
        ('{"user": 1, "item": 1}\n\n{"user": 1,\n', "a.jsonl", "line 3 is not a JSON object"),
        ('\n{"user": 1, "item": 1, "label": 2}\n', "a.jsonl", "line 2, column 'label'"),
        (CLEAN, "a.parquet", "cannot read"),
        (CLEAN, "a.csv.gz", "cannot read"),
        (CLEAN, "a.xlsx", "workbook"),
    ],
)
def test_a_bad_file_gets_a_message(save, content, name, message):
    with pytest.raises(HoplightError, match=message):
        read_table("interactions", save(content, name))


def test_a_folder_is_read_by_file_name(save, tmp_path):
    with pytest.raises(HoplightError, match="no interactions file"):
        find_sources(tmp_path)
    with pytest.raises(HoplightError, match="Cannot open"):
        find_sources(tmp_path / "absent")
    interactions, items = save(CLEAN, "Interactions.CSV"), save("item\n7\n", "items.tsv")
    save("", "items.csv.bak")
    assert find_sources(tmp_path) == {"interactions": interactions, "items": items}
    assert find_sources(items) == {"interactions": items}
    tables = read_tables(find_sources(tmp_path))
    assert (tables.items.rows(), tables.graph) == ([("7",)], None)
    assert [report.table for report in tables.report] == ["interactions", "items"]
    save("", "items.parquet")
    with pytest.raises(HoplightError, match="Keep one items file"):
        find_sources(tmp_path)


def test_pandas_frames_of_awkward_types():
    frame = pd.DataFrame(
        {
            "user": pd.array([2**53 + 1, None, 3], dtype="Int64"),
            "item": [1.0, "a", "007"],
            "time": pd.to_datetime(["2024-01-01 01:00"] * 3).tz_localize("Europe/Berlin").as_unit("s"),
            "rating": pd.array([1.5, 2, None], dtype="Float64"),
            "other": [object(), {}, 1],
        }
    )
    midnight = datetime(2024, 1, 1)
    expected = [("9007199254740993", "1", midnight, 1.5), ("3", "007", midnight, None)]
    assert read_table("interactions", frame)[0].rows() == expected
    items = pd.DataFrame({"item": [1, 2], "kind": pd.Categorical(["a", None]), "tags": [np.array(["x", "y"]), []]})
    assert read_table("items", items.set_index("item"))[0].rows() == [("1", ["a"], ["x", "y"]), ("2", None, None)]


def test_reading_needs_neither_torch_nor_pyarrow():
    script = """
import sys
sys.modules["pyarrow"] = None
from hoplight.tables import read_table
assert not {"torch", "pandas"} & set(sys.modules)
import pandas
assert read_table("links", pandas.DataFrame({"item": [1], "entity": ["e"]}))[0].rows() == [("1", "e")]
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("date_1904", [False, True])
def test_a_workbook_with_a_hidden_sheet_and_the_clock_in_its_own_column(tmp_path, date_1904):
    moment = datetime(2024, 3, 14, 9, 30)
    with xlsxwriter.Workbook(tmp_path / "a.xlsx", {"date_1904": date_1904}) as book:
        old, new = book.add_worksheet("Old"), book.add_worksheet("New")
        for sheet in (old, new):
            sheet.write_row(0, 0, ["User", "Item", "Date", "Time"])
            sheet.write_row(1, 0, ["ann", sheet.name])
            sheet.write_datetime(1, 2, moment.date(), book.add_format({"num_format": "dd/mm/yyyy"}))
            sheet.write_datetime(1, 3, moment.time(), book.add_format({"num_format": "hh:mm"}))
        new.activate()
        old.hide()
    assert read_table("interactions", tmp_path / "a.xlsx")[0].rows() == [("ann", "New", moment)]
