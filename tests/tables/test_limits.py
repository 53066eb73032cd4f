import gzip
import zipfile

import polars as pl
import pytest

from hoplight.errors import HoplightError
from hoplight.tables import ReadOptions, read_table
from hoplight.tables.limits import check_cells, check_size
from hoplight.tables.raw import RawTable


def test_an_id_may_reach_its_limit(save):
    assert len(read_table("candidates", save("item\n" + "a" * 4096))[0]["item"][0]) == 4096
    with pytest.raises(HoplightError, match=r"line 2, column 'item'.*longer than 4,096 bytes"):
        read_table("candidates", save("item\n" + "a" * 4097))


def test_a_list_may_reach_its_limit():
    assert len(read_table("queries", pl.DataFrame({"history": [["a"] * 100_000]}))[0]["history"][0]) == 100_000
    with pytest.raises(HoplightError, match="more than 100,000 values"):
        read_table("queries", pl.DataFrame({"history": ["a|" * 100_001]}))


def test_a_matrix_is_too_wide(save):
    with pytest.raises(HoplightError, match="limit is 10,000"):
        read_table("items", save("item" + ",x" * 10_000 + "\n"))


def test_what_cannot_fit_in_memory_is_refused_before_it_is_parsed(save, monkeypatch):
    text, parquet = "item\n" + "a\n" * 200_000, save("", "a.parquet")
    pl.DataFrame({"item": ["a"] * 200_000}).write_parquet(parquet)
    monkeypatch.setenv("HOPLIGHT_MEMORY_GB", "0.001")
    for path in (save(text), save(gzip.compress(text.encode()), "a.csv.gz"), parquet):
        with pytest.raises(HoplightError, match="raise HOPLIGHT_MEMORY_GB"):
            read_table("candidates", path)


def test_16_gb_admit_100_million_events(monkeypatch):
    monkeypatch.setenv("HOPLIGHT_MEMORY_GB", "16")
    log = RawTable("interactions", "log", ReadOptions())
    line = "u4999999,sku-999999,purchase,2024-05-24 13:45:00\n"
    check_size(log, 100_000_000 * len(line))
    check_cells(log, 100_000_000 * 6)
    with pytest.raises(HoplightError, match="raise HOPLIGHT_MEMORY_GB"):
        check_cells(log, 100_000_000 * 7)


def test_the_limit_holds_for_a_zip_and_for_parts_that_each_fit(save, tmp_path, monkeypatch):
    monkeypatch.setenv("HOPLIGHT_MEMORY_GB", "0.001")
    for number in range(5):
        save("item\n" + "abcdefghi\n" * 10_000, f"part{number}.csv")
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.csv", "item\n" + "a\n" * 200_000)
    assert read_table("candidates", tmp_path / "part0.csv")[1].rows_read == 10_000
    for name in ("part*.csv", "a.zip"):
        with pytest.raises(HoplightError, match="raise HOPLIGHT_MEMORY_GB"):
            read_table("candidates", tmp_path / name)
