import json
import re
import shlex
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import polars as pl
import pytest

import hoplight
from hoplight.cli import main
from hoplight.server.options import Options
from hoplight.store import open_store
from tests import planted
from tests.docs import settings_page
from tests.planted import MODELS
from tests.server.site import in_thread

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCKS = re.compile(r"```(sh|python)\n(.*?)```", re.DOTALL)
GUIDE = [page for page in PAGES if BLOCKS.search(page.read_text("utf-8")) and page.name != "extending.md"]


def write_export(path):
    """The planted shop, in the columns and the spelling of Online Retail."""
    given = planted.tables(users=36)
    given["interactions"].join(given["items"], on="item").select(
        InvoiceNo="session",
        StockCode=pl.col("item").replace("i1", "85123A"),
        Description=pl.col("title").str.to_uppercase(),
        Quantity=pl.col("rating") - 2,
        InvoiceDate=pl.from_epoch("time"),
        CustomerID=pl.when(pl.col("user") != "u5").then(pl.col("user").str.slice(1).cast(float) + 17850),
        Country=pl.lit("France"),
    ).write_csv(path)


def write_files():
    """All that the pages take for granted."""
    given = planted.tables(users=36)
    log = given["interactions"].with_columns(pl.col("user").replace("u2", "42"))
    Path("shop").mkdir()
    for table, rows in (given | {"interactions": log}).items():
        rows.write_csv(f"shop/{table}.csv")
    write_export("online_retail.csv")
    for name in ("today.csv", "later.csv"):
        log.tail(100).select("user", item=pl.col("item").reverse(), time=1_800_000_000).write_csv(name)
    pl.DataFrame({"item": ["fresh"], "title": "rocket comet"}).write_csv("new-items.csv")
    hoplight.fit(hoplight.Dataset.read("shop"), planted.quick("content"), quiet=True, out="model")
    with open_store("model.events.sqlite", create=True):
        pass


@pytest.mark.parametrize("page", GUIDE, ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    write_files()
    names, site = {}, None
    text = page.read_text("utf-8").replace("--time-budget 10m", "--trials 2").replace('time_budget="10m"', "trials=2")
    with ExitStack() as running:
        for language, code in BLOCKS.findall(text):
            if language == "python":
                exec(code, names)
            for program, *words in map(partial(shlex.split, comments=True), code.splitlines() * (language == "sh")):
                if (program, words[0]) == ("hoplight", "serve"):
                    site = running.enter_context(in_thread(Options(Path(words[1]), port=0)))
                elif program == "hoplight":
                    assert main(words) == 0, capfd.readouterr().err
                    assert "fallback:" not in capfd.readouterr().out
                elif program == "curl":
                    route = next(word for word in words if "/v1/" in word).partition("/v1/")[2]
                    assert site.call(route, **json.loads(words[words.index("-d") + 1]))["skipped"] == []
                else:
                    assert program in ("make", "pip")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_settings_page_is_current_and_every_model_is_exported():
    assert settings_page.PAGE.read_text("utf-8") == settings_page.page()
    assert all(getattr(hoplight, model.__name__) is model for model in MODELS.values())
