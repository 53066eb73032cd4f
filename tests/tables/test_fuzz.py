"""Whatever the parsers are given, they answer with a value or a message. HOPLIGHT_FUZZ_ROUNDS sets how long to try."""

import contextlib
import os
import random
from datetime import datetime, timedelta

import polars as pl
import pytest

from hoplight.errors import HoplightError
from hoplight.recommender.filters import meets
from hoplight.tables import ReadOptions, read_table, read_tables
from hoplight.tables.times import moments_of
from tests.tables.test_conditions import CATALOGUE

ROUNDS = int(os.environ.get("HOPLIGHT_FUZZ_ROUNDS", 40))
PIECES = [
    *("2024", "05", "24", "13", "0", "1", "7", "99", "0000", "9999", "1716558300", "20240524", "9" * 19, "9" * 40),
    *("2024-05-24", "13:45", ":60", "T", "Z", "+02", "-0500", " ", "-", "/", ".", ",", ":", "PM", "May", "Fri", "UTC"),
    *(
        "e",
        "e999",
        "%",
        "%Y",
        "$",
        "€",
        "(",
        ")",
        "'",
        '"',
        "|",
        "[",
        "]",
        "\\",
        "nan",
        "inf",
        "٣",
        "²",
        "\0",
        "\n",
        "*",
    ),
]
HEADERS = [
    *("user", "item", "Order No", "sku", "Item #", "Item Name", "Date", "Time", "status", "event", "rating", "qty"),
    *("label", "value", "price", "anonymous_id", "impression", "skipped", "refunded", "feature", "1", "*", "^a$", ""),
]
CELLS = [
    "",
    "1",
    "2",
    "0",
    "-1",
    "4.5",
    "a",
    "b",
    "a|b",
    "NULL",
    "view",
    "paid",
    "2024-05-24",
    "13:45",
    "a@b.co",
    "[1,2]",
]


def noise(draw):
    return "".join(draw.choices(PIECES, k=draw.randint(1, 5)))


def read_every_way(cells):
    for role in ("time", "rating"):
        with contextlib.suppress(HoplightError):
            frame = read_table("interactions", pl.DataFrame({"session": "s", "item": "a", role: cells}))[0]
            assert len(frame.rows()) == len(cells)
    with contextlib.suppress(HoplightError):
        items = pl.DataFrame({"item": range(len(cells)), "date": cells, "price": cells})
        assert len(read_table("items", items)[0].rows()) == len(cells)
    assert len(moments_of(cells)) == len(cells)
    for name, sign in (("published", ">="), ("on_sale", "="), ("genres", "!="), (cells[0], "")):
        with contextlib.suppress(HoplightError):
            assert len(meets(CATALOGUE, name + sign + cells[-1])) == 3


def test_times_numbers_and_conditions():
    draw = random.Random(0)
    for _ in range(ROUNDS):
        read_every_way([noise(draw) for _ in range(draw.randint(1, 3))])


@pytest.mark.parametrize("name", ["*", "^a$"])
def test_a_header_that_polars_would_take_for_a_pattern(save, name):
    frame = pl.DataFrame({"user": "u", "item": ["a", "a"], name: "x"})
    for source in (frame, save(f"user,item,{name}\nu,a,x\nu,a,x\n")):
        assert read_table("interactions", source)[0].height == 2
        assert read_table("items", source)[0].rows() == [("a", ["u"], ["x"])]


def test_any_spelling_of_a_time_reads_back():
    draw = random.Random(0)
    days = ["%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y", "%a %d-%b-%Y"]
    clocks = [" %H:%M:%S", "T%H:%M:%SZ", " %I:%M:%S %p", " %H:%M:%S.%f+00:00", " %H:%M:%S UTC"]
    for _ in range(ROUNDS):
        moments = [datetime(1971, 1, 1) + timedelta(seconds=draw.randrange(17 * 10**8)) for _ in range(4)]
        texts = [moment.strftime(draw.choice(days) + draw.choice(clocks)) for moment in moments]
        assert moments_of(texts, "day-first") == moments


def test_any_spelling_of_a_number_reads_back():
    draw = random.Random(0)
    for _ in range(ROUNDS):
        numbers = [draw.randrange(1, 10 ** draw.randint(1, 9)) / 100 for _ in range(3)]
        marks = str.maketrans(draw.choice([{}, {",": ".", ".": ","}, {",": " ", ".": ","}, {",": "'"}]))
        form = draw.choice(["{}", "${}", "{} €", "CHF {}"])
        cells = [form.format(f"{number:,.2f}".translate(marks)) for number in numbers]
        assert read_table("items", pl.DataFrame({"item": range(3), "n": cells}))[0]["n"].to_list() == numbers


def test_any_layout_is_read_or_refused_and_reads_the_same_by_its_schema(save):
    draw = random.Random(0)
    for _ in range(ROUNDS):
        headers = draw.sample(HEADERS[:2], draw.choice([0, 1, 2, 2])) + draw.sample(HEADERS[2:], draw.randint(1, 4))
        pools = [draw.sample(CELLS, draw.randint(1, 4)) for _ in headers]
        rows = [[f'"{draw.choice(pool)}"' for pool in pools] for _ in range(draw.randint(0, 12))]
        path = save("\n".join(map(",".join, [headers, *rows])))
        with contextlib.suppress(HoplightError):
            read_table("items", path)
        try:
            tables = read_tables({"interactions": path})
        except HoplightError:
            continue
        assert read_tables({"interactions": path}, ReadOptions(schema=tables.schema)).interactions.equals(
            tables.interactions
        )
