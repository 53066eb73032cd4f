import polars as pl
import pytest

from hoplight.errors import HoplightError
from hoplight.tables import ReadOptions, read_table, read_tables


def named(*headers):
    return pl.DataFrame({header: [str(place)] for place, header in enumerate(headers)})


def test_other_names_are_recognised_and_reported():
    frame, report = read_table("interactions", named("InvoiceNo", "StockCode", "Quantity", "CustomerID", "Country"))
    assert frame.to_dicts() == [{"user": "3", "session": "0", "item": "1", "weight": 2.0}]
    assert "Took column 'CustomerID' as the user." in report.notes
    assert "Ignored the column 'Country'." in report.notes


def test_surer_names_win():
    assert read_table("interactions", named("movie", "movieId", "user_id", "user"))[0].rows() == [("3", "1")]


@pytest.mark.parametrize(
    "headers",
    [("user_id", "customer_id", "item"), ("user", "item", "Item"), ("user", "item", "score"), ("user", "thing")],
)
def test_a_doubt_names_the_option(headers):
    with pytest.raises(HoplightError, match="--column"):
        read_table("interactions", named(*headers))


def test_columns_can_be_mapped_everywhere_for_one_table_or_to_nothing(save):
    sources = {
        "interactions": save("Who;What;Qty\nann;a;2\n"),
        "items": named("code"),
        "links": named("item", "entity"),
    }
    columns = {"user": "who", "item": "What", "items.item": "code", "weight": ""}
    tables = read_tables(sources, ReadOptions(columns=columns))
    assert (tables.interactions.rows(), tables.items.rows(), tables.links.rows()) == (
        [("ann", "a")],
        [("0",)],
        [("0", "1")],
    )


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"usr": "user"}, "Did you mean 'user'"),
        ({"user": "usr"}, "no column 'usr'"),
        ({"itemz.item": "item"}, "no table 'itemz'"),
        ({"items.item": "item"}, "fits none of the tables"),
    ],
)
def test_a_mapping_that_fits_nothing_is_refused(columns, message):
    with pytest.raises(HoplightError, match=message):
        read_tables({"interactions": named("user", "item")}, ReadOptions(columns=columns))
