"""Queries over files, SQLite and a real PostgreSQL."""

import os
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from datetime import datetime
from pathlib import Path
from urllib.parse import quote

import pytest

from hoplight.cli import main
from hoplight.errors import HoplightError
from hoplight.tables import ReadOptions, find_sources, read_tables

JOIN = "select * from orders join lines using (order_id) where quantity > 0 order by sku"
ROWS = [("7", "1", "007", datetime(2024, 5, 24, 11, 45), 2.0), ("7", "1", "b", datetime(2024, 5, 24, 11, 45), 1.5)]
SHOP = """
create table orders (order_id integer, customer_id numeric(12, 2), placed timestamptz);
create table lines (order_id integer, sku text, quantity real);
create table users (id integer, secret text);
insert into orders values (1, 7, '2024-05-24 13:45:00+02');
insert into lines values (1, '007', 2), (1, 'b', 1.5), (1, 'c', 0);
"""
PASSWORD = "s3cr@t/word"


def read(place, sql=None):
    options = ReadOptions(sql=sql)
    return read_tables(find_sources(place, options), options)


@pytest.fixture(scope="module")
def postgres():
    """The URL of a server of our own, which listens on a socket in a temporary folder."""
    psycopg = pytest.importorskip("psycopg")
    initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if initdb is None:
        pytest.skip("PostgreSQL is not installed")
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL does not run as root.
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)

        def run(program, *words):
            command = [Path(initdb).with_name(program), "-D", f"{folder}/data", *words]
            subprocess.run(command, check=True, user=user, cwd=folder, stdout=subprocess.DEVNULL)

        run("initdb", "-U", "shop", "-A", "password", "--pwfile=password", "--no-sync", "-E", "UTF8", "--no-locale")
        run("pg_ctl", "start", "-l", "log", "-o", f"-k {folder} -c listen_addresses='' -c fsync=off")
        url = f"postgresql://shop:{quote(PASSWORD, safe='')}@{quote(folder, safe='')}/postgres"
        try:
            with psycopg.connect(url) as connection:
                connection.execute(SHOP)
            yield url
        finally:
            run("pg_ctl", "stop", "-m", "immediate")


@pytest.fixture
def sqlite(tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.sqlite")) as connection:
        connection.executescript(SHOP)
    return str(tmp_path / "shop.sqlite")


@pytest.fixture
def folder(save, tmp_path):
    save("order_id,customer_id,placed\n1,7,2024-05-24 13:45:00+02\n", "orders.csv")
    save("order_id;sku;quantity\n1;007;2\n1;b;1.5\n1;c;0\n", "lines.csv")
    return str(tmp_path)


@pytest.fixture(params=["folder", "sqlite", "postgres"])
def shop(request):
    return request.getfixturevalue(request.param)


def test_one_query_reads_alike_from_every_source(shop):
    tables = read(shop, {"interactions": JOIN, "items": "select distinct sku, 'x' as kind from lines"})
    assert (tables.interactions.rows(), tables.items.height, tables.users) == (ROWS, 3, None)


@pytest.mark.parametrize("sql", ["select * from order_lines", "select nothing from lines", "selec", "drop table lines"])
def test_a_bad_query_gets_a_message_and_changes_nothing(shop, sql):
    with pytest.raises(HoplightError):
        read(shop, sql)
    assert read(shop, JOIN).interactions.rows() == ROWS


def test_a_join_that_multiplies_its_rows_is_stopped(shop, monkeypatch):
    monkeypatch.setenv("HOPLIGHT_MEMORY_GB", "0.001")
    joins = " ".join(f"cross join lines l{number}" for number in range(14))
    with pytest.raises(HoplightError, match="raise HOPLIGHT_MEMORY_GB"):
        read(shop, f"select lines.order_id, lines.sku from lines {joins}")


def test_a_query_over_files_reaches_no_other_file(folder):
    with pytest.raises(HoplightError, match="cannot run the query"):
        read(folder, f"select * from read_csv('{folder}/lines.csv')")


def test_a_database_with_no_query_lists_its_tables_or_reads_ours(sqlite):
    with pytest.raises(HoplightError, match=r"--sql.*lines, orders, users"):
        read(sqlite)
    with closing(sqlite3.connect(sqlite)) as connection:
        connection.executescript(f"create view interactions as {JOIN}; drop table users;")
    assert read(f"sqlite:///{sqlite}").interactions.rows() == ROWS


def test_arrays_and_uuids(postgres):
    sql = "select '00000000-0000-0000-0000-000000000001'::uuid as item, array['a', 'b'] as tags, true as new"
    items = read(postgres, {"interactions": JOIN, "items": sql}).items
    assert items.rows() == [("00000000-0000-0000-0000-000000000001", ["a", "b"], ["true"])]


def test_a_password_is_never_printed_or_stored(postgres, tmp_path, capfd):
    model = tmp_path / "model"
    assert main(["fit", postgres, "--sql", JOIN, "--out", str(model), "--model", "popular"]) == 0
    assert main(["update", str(model), postgres]) == 0
    encoded = quote(PASSWORD, safe="")
    for url in (
        postgres.replace(encoded, PASSWORD),
        postgres.replace("%40", "x"),
        f"{postgres}?s3cr=1",
        f"my{postgres}",
    ):
        assert main(["inspect", url, "--sql", JOIN]) == 2
    assert main(["inspect", postgres]) == 2
    printed = "".join(capfd.readouterr())
    assert "postgresql:" in printed
    assert "s3cr" not in printed
    assert "t/word" not in printed
    assert not any(b"s3cr" in file.read_bytes() for file in model.rglob("*") if file.is_file())


def test_an_update_runs_the_query_again(sqlite, tmp_path, capfd):
    model = str(tmp_path / "model")
    assert main(["fit", sqlite, "--sql", JOIN, "--out", model, "--model", "popular", "--quiet"]) == 0
    with closing(sqlite3.connect(sqlite)) as connection:
        connection.executescript(
            "insert into orders values (2, 8, '2024-06-01'); insert into lines values (2, 'b', 1);"
        )
    assert main(["update", model, sqlite]) == 0
    assert "Learning 1 event" in capfd.readouterr().err
