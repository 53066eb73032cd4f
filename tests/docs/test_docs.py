import re
import shlex
from pathlib import Path

import polars as pl
import pytest

import hoplight
from hoplight.cli import main
from hoplight.models.registry import MODELS
from tests import planted
from tests.docs import settings_page

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
GUIDE = [
    "recommending",
    "fitting",
    "tutorial",
    *(f"models/{name}" for name in ("ripplenet", "srgnn", "glocalk", "dkn", "multisage", "auto")),
]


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


@pytest.mark.parametrize("name", GUIDE)
def test_the_examples_run(name, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "shop").mkdir()
    for table, rows in planted.tables(users=36).items():
        rows.write_csv(f"shop/{table}.csv")
    write_export("online_retail.csv")
    planted.fit("content").save("model")
    blocks, names = (
        re.findall(r"```(sh|python)\n(.*?)```", (ROOT / "docs" / f"{name}.md").read_text("utf-8"), re.DOTALL),
        {},
    )
    assert blocks
    for language, code in blocks:
        if language == "python":
            exec(code, names)
        for line in code.splitlines() if language == "sh" else ():
            assert main(shlex.split(line, comments=True)[1:]) == 0, capfd.readouterr().err
            assert "fallback:" not in capfd.readouterr().out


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
