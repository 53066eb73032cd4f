from dataclasses import replace
from datetime import date
from itertools import combinations

import polars as pl
import pytest

import hoplight
from tests.browser import PHONE, chromium
from tests.evaluation import shop

SCRIPT = "<script>document.title = 'ran'</script><img src=x>"
RIGHT_TO_LEFT_OVERRIDE = "\u202e"
A4_WITHIN_MARGINS = {"width": 680, "height": 1009}
BOXES = "all => all.map(one => one.getBoundingClientRect().toJSON())"


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    log = tmp_path_factory.mktemp("data") / "orders.csv"
    shop.log().drop("own").write_csv(log)
    items = shop.items().with_columns(pl.col("title") + RIGHT_TO_LEFT_OVERRIDE + SCRIPT)
    models = {SCRIPT: hoplight.RippleNet(dim=8, epochs=2)}
    data = hoplight.Dataset(log, items=items)
    return hoplight.evaluate(data, models, split="latest", check_graph=True, seed=7, quiet=True)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, report):
    with browser.new_page() as page:
        page.set_content(report.to_html())
        yield page


def test_a_browser_shows_the_report_and_users_text_stays_text(report, browser, tmp_path):
    report.save(path := tmp_path / "report.html")
    page, requests, messages = browser.new_page(), [], []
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

    # The better a model, the further right its dot, and every dot of every plot lies inside its frame.
    places = [box["x"] for box in page.locator("figure").first.locator("circle").evaluate_all(BOXES)]
    assert len(places) == len(report.summary)
    assert places == sorted(places, reverse=True)
    percents = "dots => dots.flatMap(dot => [dot.cx, dot.cy].map(end => end.baseVal.valueInSpecifiedUnits))"
    assert all(0 <= percent <= 100 for percent in page.locator("figure circle").evaluate_all(percents))


def test_the_page_says_where_it_came_from_and_what_was_really_chosen(page, report):
    origin = page.locator(".origin").inner_text()
    assert "orders.csv" in origin
    assert f"Run on {report.date}, with seed 7." in origin
    assert (date.today() - date.fromisoformat(report.date)).days in (0, 1)
    user = report.samples["query"][0].removeprefix("user ")
    latest = shop.log().filter(user=user)["item"].tail(2)
    chosen = page.locator(".chosen").first.locator("bdi").all_inner_texts()
    assert sorted(chosen) == sorted(f"Film{item[1:]}{SCRIPT}" for item in latest)
    assert RIGHT_TO_LEFT_OVERRIDE not in page.content() + str(report)


def test_paper_loses_nothing(page):
    page.emulate_media(media="print")
    page.set_viewport_size(A4_WITHIN_MARGINS)
    boxes = page.locator("td, th, li, dd, svg text, .key").evaluate_all(BOXES)
    assert all(
        box["height"] > 0 and 0 <= box["left"] <= box["right"] <= A4_WITHIN_MARGINS["width"] + 1 for box in boxes
    )
    # A printer drops backgrounds, so each line's key must be drawn.
    assert page.locator(".legend .key line").count() == page.locator(".line").count() > 0


def test_a_phone_keeps_the_names_and_readable_labels(page):
    page.set_viewport_size(PHONE)
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    assert page.locator(".scroll").evaluate_all("all => all.some(one => (one.scrollLeft = 9999) && one.scrollLeft)")
    assert all(0 <= box["left"] < box["right"] < 200 for box in page.locator("tbody th").evaluate_all(BOXES))
    for figure in page.locator("figure").all():
        labels = figure.locator("text, bdi").evaluate_all(BOXES)
        assert min(label["height"] for label in labels) >= 12
        for one, other in combinations(labels, 2):
            across = min(one["right"], other["right"]) - max(one["left"], other["left"])
            down = min(one["bottom"], other["bottom"]) - max(one["top"], other["top"])
            assert min(across, down) <= 1


def test_each_network_has_its_own_curve_with_its_metric_and_direction(page, report):
    epochs = [("model", stage, epoch, 1.0, 0.9 + epoch / 10, 1.0) for stage in ("A", "A", "B") for epoch in (1, 2)]
    curves = pl.DataFrame(epochs, report.curves.schema, orient="row")
    page.set_content(replace(report, task="rating", headline="rmse", curves=curves, **as_rmse(report)).to_html())
    validation = page.locator(".curves figure").first
    assert validation.locator("figcaption").inner_text() == "model: rmse on validation (lower is better)"
    assert validation.locator(".legend bdi").all_inner_texts() == ["A", "A (2)", "B"]
    assert validation.locator(".line line").count() == 3


def as_rmse(report):
    metrics = report.metrics.with_columns(pl.col("metric").replace("ndcg@10", "rmse"))
    return {"metrics": metrics, "summary": report.summary.rename({"ndcg@10": "rmse"})}
