import shutil

import polars as pl
import pytest
from playwright.sync_api import sync_playwright

import hoplight
from tests.evaluation import shop

SCRIPT = "<script>document.title = 'ran'</script><img src=x>"


@pytest.fixture(scope="module")
def report():
    data = hoplight.Dataset(shop.log().drop("own"), items=shop.items().with_columns(pl.col("title") + SCRIPT))
    return hoplight.evaluate(data, {SCRIPT: hoplight.RippleNet(dim=8, epochs=2)}, check_graph=True, quiet=True)


def test_a_browser_shows_the_report_and_users_text_stays_text(report, tmp_path):
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not installed")
    report.save(path := tmp_path / "report.html")
    with sync_playwright() as playwright:
        page, requests, messages = playwright.chromium.launch(executable_path=chromium).new_page(), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: messages.append(message.text))
        page.goto(path.as_uri())

        assert (requests, messages, page.title()) == ([path.as_uri()], [], "Hoplight evaluation: feed")
        assert page.locator("script, img").count() == 0
        assert SCRIPT in page.locator(".sample li").first.inner_text()
        assert page.locator(".verdicts p").all_inner_texts() == [
            *report.verdicts,
            f"Does my graph help? {report.graph['answer'].item()}",
        ]
        best = page.locator("tbody tr").first
        assert best.locator("td").first.inner_text().startswith(f"{report.summary['ndcg@10'][0]:.4f} (")
        assert page.locator("figure").count() == 7

        # The better a model, the higher its dot, and every dot of every plot lies inside its frame.
        heights = [dot.bounding_box()["y"] for dot in page.locator("svg").first.locator("circle").all()]
        assert len(heights) == len(report.summary)
        assert heights == sorted(heights)
        places = page.locator("circle").evaluate_all("dots => dots.map(d => [d.cx.baseVal.value, d.cy.baseVal.value])")
        assert all(0 < x < 520 and 0 < y < 290 for x, y in places)

        page.set_viewport_size({"width": 400, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == 400
