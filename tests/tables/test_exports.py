import polars as pl
import pytest

from hoplight.tables import ReadOptions, read_tables

ROWS = range(60)
EXPORT = pl.DataFrame(
    {
        "InvoiceNo": [row // 3 for row in ROWS],
        "StockCode": ["85A", "007", "22B"] * 20,
        "Description": ["damaged", None, "Towel", *["Mug", "Lamp", "Towel"] * 19],
        "Quantity": [-2, *[1] * 59],
        "CustomerID": [None] * 3 + [17850.0] * 57,
        "Aisle": ["Kitchen|Gifts", "Light", "Kitchen"] * 20,
        "Price": ["2.5", "10", "1"] * 20,
        "Discount": [row % 4 for row in ROWS],
        "Country": ["France"] * 3 + ["Wales"] * 57,
        "Currency": "GBP",
        "Line": ROWS,
    }
)


def read(source, **columns):
    return read_tables({"interactions": source}, ReadOptions(columns=columns))


def test_columns_that_follow_the_item_become_the_items(save):
    tables = read(save(EXPORT.write_csv()))
    assert tables.items.columns == ["item", "title", "aisle", "price"]
    assert tables.items.rows() == [
        ("85A", "Mug", ["Kitchen", "Gifts"], 2.5),
        ("007", "Lamp", ["Light"], 10.0),
        ("22B", "Towel", ["Kitchen"], 1.0),
    ]
    assert tables.interactions[[0, 3]].rows() == [
        (None, "0", "85A", -2.0, "France"),
        ("17850", "1", "85A", 1.0, "Wales"),
    ]
    assert "Ignored the columns 'Discount', 'Currency', 'Line'." in tables.report[0].notes
    assert "Kept each item's commonest 'Description', from which 1 row differed." in tables.report[1].notes
    assert read(EXPORT).items.equals(tables.items)


def test_a_given_items_table_comes_first():
    assert read_tables({"interactions": EXPORT, "items": pl.DataFrame({"item": ["a"]})}).items.rows() == [("a",)]


def test_the_title_can_be_chosen():
    items = read(EXPORT, title="country").items
    assert items.select("title", "text").row(0) == ("Wales", "Mug")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("user,item,title,note\nu,a,Up,x\nu,b,Heat,y\n", [("a", "Up"), ("b", "Heat")]),
        ("user,item,name\nu,a,Ann\nv,b,Bob\n", None),
        ("user,item,title\nu,a,Loved it\nv,a,Too long\nw,a,Fine\n", None),
    ],
)
def test_names_decide_only_where_the_rows_do_not(save, text, expected):
    items = read(save(text)).items
    assert (None if items is None else items.rows()) == expected
