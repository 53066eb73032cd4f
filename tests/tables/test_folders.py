import re
import shlex
import zipfile

import polars as pl
import pytest

from hoplight.errors import HoplightError
from hoplight.tables import ReadOptions, find_sources, read_tables

LOG = pl.DataFrame({"customer_id": [1, 1, 2, 2], "article_id": [10, 20, 10, 30]})
ROWS = [("1", "10"), ("1", "20"), ("2", "10"), ("2", "30")]
ARTICLES = "article_id,product_code,title\n10,1,Mug\n20,1,Cup\n30,2,Rug\n"


def read(path, **given):
    options = ReadOptions(**given)
    return read_tables(find_sources(path, options), options)


def test_files_are_known_by_their_columns_and_the_rest_are_named(save, tmp_path):
    save(LOG.write_csv(), "transactions_train.csv")
    save(LOG.write_csv(), "transactions_test.csv")
    save(ARTICLES, "articles.csv")
    save("customer_id,age\n1,30\n2,40\n", "customers.csv")
    save("day,rain\n1,3\n", "weather.csv")
    tables = read(tmp_path)
    assert (tables.interactions.rows(), tables.items.row(0)[:2], tables.users.height) == (ROWS, ("10", "Mug"), 2)
    assert tables.report[0].notes[0].startswith("Did not read transactions_test.csv, weather.csv.")


def test_two_logs_are_a_question(save, tmp_path):
    save(LOG.write_csv(), "clicks.csv")
    save(LOG.write_csv(), "buys.csv")
    with pytest.raises(HoplightError, match="could each be the interactions") as error:
        read(tmp_path)
    assert read(tmp_path, sql=re.search("--sql '(.*)'", str(error.value))[1]).interactions.height == 8


@pytest.mark.parametrize("key", ["order_id", "id"])
def test_lines_are_joined_to_their_orders(save, tmp_path, key):
    save(f"{key},customer_id,status\n5,ann,paid\n6,bob,cancelled\n", "orders.csv")
    save("order_id,sku\n6,007\n5,007\n5,b\n", "order_items.csv")
    assert read(tmp_path).interactions.rows() == [("ann", "5", "007"), ("ann", "5", "b")]


@pytest.mark.parametrize(
    ("names", "given"),
    [
        (["interactions.parquet/part-2.parquet", "interactions.parquet/part-10.parquet"], "."),
        (["part-00000-ab12.snappy.parquet", "part-00001-cd34.snappy.parquet"], "."),
        (["log/a/x.parquet", "log/b/y.parquet"], "log/**/*.parquet"),
        (["log_2024-01.parquet", "log_2024-02.parquet"], "."),
    ],
)
def test_parts_are_one_table(tmp_path, names, given):
    for name, part in zip(names, (LOG.head(2), LOG.tail(2).cast(pl.Float64)), strict=True):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        part.write_parquet(tmp_path / name)
    assert read(tmp_path / given).interactions.rows() == ROWS


def test_partition_folders_hold_a_column(tmp_path):
    LOG.with_columns(event=pl.Series(["view", "view", "buy", "buy"])).write_parquet(tmp_path, partition_by="event")
    for path in tmp_path.rglob("*.parquet"):
        pl.read_parquet(path.read_bytes()).drop("event").write_parquet(path)
    assert read(tmp_path).interactions["event"].to_list() == ["buy", "buy", "view", "view"]


def test_a_fault_in_a_part_names_that_part(save, tmp_path):
    save("user,item,rating\nu,a,1\nu,b,2\n", "a1.csv")
    save("user,item,rating\nu,c,x\n", "a2.csv")
    with pytest.raises(HoplightError, match=r"a2\.csv, line 2, column 'rating'"):
        read(tmp_path / "a*.csv")
    save("user,thing\nu,c\n", "a2.csv")
    with pytest.raises(HoplightError, match="parts of one table"):
        read(tmp_path / "a*.csv")
    with pytest.raises(HoplightError, match="no table files"):
        read(tmp_path / "b*.csv")


def test_a_zip_is_read_as_its_folder(any_download, tmp_path_factory):
    path = tmp_path_factory.mktemp("zip") / "data.zip"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("__MACOSX/._data", "x")
        for file in any_download.iterdir():
            archive.write(file, f"data/{file.name}")
    zipped, plain = read(path), read(any_download)
    assert zipped.interactions.equals(plain.interactions)
    assert [report.rows_kept for report in zipped.report] == [report.rows_kept for report in plain.report]


def test_the_id_of_an_items_table_is_the_one_that_the_log_has(save, tmp_path):
    save(LOG.write_csv(), "interactions.csv")
    save("sku,item_no,title\nA,10,Mug\nB,20,Cup\n", "items.csv")
    tables = read(tmp_path)
    assert tables.items["item"].to_list() == ["10", "20"]
    assert "The events have 1 item that this table lacks." in tables.report[1].notes


@pytest.mark.parametrize(("in_log", "in_table"), [("{}", "00{}"), ("0{}", "{}"), ("a{}", "A{}")])
def test_ids_that_are_spelled_another_way_come_with_the_query_that_mends_them(save, tmp_path, in_log, in_table):
    save("user,Item No\n" + "".join(f"u,{in_log.format(item)}\n" for item in (10, 20, 30)), "sales.csv")
    save("item\n" + "".join(f"{in_table.format(item)}\n" for item in (10, 20, 30)), "items.csv")
    with pytest.raises(HoplightError, match="match the events' only with") as error:
        read(tmp_path)
    tables = read(tmp_path, sql=shlex.split(re.search('--sql (".*"), or', str(error.value))[1])[0])
    assert tables.interactions["item"].equals(tables.items["item"])


@pytest.mark.parametrize("role", ["item", "user"])
def test_a_table_whose_ids_match_no_event_is_a_question(role):
    sources = {"interactions": LOG, f"{role}s": pl.DataFrame({role: ["x", "y", "z"]})}
    with pytest.raises(HoplightError, match=f"none of its ids is an event's {role}.*--column {role}s.{role}={role}"):
        read_tables(sources)
    assert read_tables(sources, ReadOptions(columns={f"{role}s.{role}": role})).interactions.rows() == ROWS
