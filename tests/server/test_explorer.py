import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.store.shop import MARKUP, ODD_ID, fit_shop

TOKEN = "0123456789abcdef"


@pytest.fixture(scope="module")
def browser():
    if (chromium := shutil.which("chromium")) is None:
        pytest.skip("chromium is not installed")
    expect.set_options(timeout=15_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def page(browser):
    """Fails a test in which a script fails, or anything is fetched from elsewhere."""
    page, faults = browser.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or faults.append(request.url))
    yield page
    page.close()
    assert faults == []


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def pick(page, text):
    page.get_by_label("Search the catalogue").fill(text)
    expect(page.locator("#catalogue li")).to_have_count(1)
    page.locator("#catalogue button", has_text=text).click()


def expect_list(page, site, **query):
    titles = [entry["title"] for entry in site.call("recommend", **query)["items"]]
    expect(page.locator(".ranked strong")).to_have_text(titles)


def test_each_question_can_be_asked(page, site):
    page.goto(str(site.base_url))
    page.get_by_label("User id").fill("tea-fan-0")
    page.keyboard.press("Enter")
    expect(page.locator(".chip")).to_have_text(["Tea 0", "Tea 1", "Tea 2", "Tea 3"])
    expect_list(page, site, user="tea-fan-0")

    press(page, "A new visitor")
    pick(page, "Jam 1")
    expect_list(page, site, history=["jam-1"])
    page.locator(".ranked li", has_text="Jam 5").hover()
    expect(page.locator(".node.lit span")).to_have_text(["Jam 1", "maker 1"])
    expect(page.locator(".edge.lit")).to_have_count(2)
    expect(page.locator(".why")).to_contain_text("Why Jam 5")

    press(page, "Next click")
    press(page, "Start again")
    pick(page, "Oil 2")
    expect_list(page, site, session=["oil-2"])
    press(page, "Click: Tea 2")
    expect_list(page, site, session=["oil-2", "tea-2"])
    expect(page.locator(".move.new").first).to_be_visible()

    press(page, "Related")
    pick(page, "Tea 3")
    for name, context in (("maker 3", "maker=maker 3"), ("aisle", "aisle=tea")):
        page.locator("#question .choice", has_text=name).click()
        expect_list(page, site, item="tea-3", context=context)

    press(page, "New item")
    page.get_by_label("Headline").fill("Jam")
    page.get_by_label("aisle").fill("jam")
    page.get_by_label("maker", exact=True).fill("maker 1")
    press(page, "Score it")
    expect(page.locator(".tile").first).to_have_text("#1of 26 items in their feed")
    assert site.get("/v1/model").json()["items"] == 26


def test_titles_stay_text_behind_a_token_and_contexts_fall_back_to_filters(page, serve, folder):
    fit_shop("itemknn").save(folder)
    site = serve(token=TOKEN)
    site.headers["Authorization"] = f"Bearer {TOKEN}"
    page.goto(str(site.base_url))
    page.get_by_label("This server needs its token.").fill(TOKEN)
    press(page, "Unlock")
    press(page, "Related")
    pick(page, "Tea 3")
    page.locator("#question .choice", has_text="maker 3").click()
    expect_list(page, site, item="tea-3", where="maker=maker 3")

    pick(page, "<script>")
    expect_list(page, site, item=ODD_ID)
    expect(page.locator(".chip")).to_have_text(MARKUP)
    expect(page.locator("body script, main img, aside img, body b")).to_have_count(0)
    assert page.evaluate("window.hacked") is None


def test_a_page_of_another_origin_gets_nowhere(browser, serve):
    site, other = serve(), serve()
    page = browser.new_page(bypass_csp=True)
    page.goto(str(other.base_url.join("health")))
    script = """async (base) => {
        const body = JSON.stringify({events: [{user: "u", item: "tea-1"}]});
        const tries = [
            fetch(base + "v1/history?user=tea-fan-0"),
            fetch(base + "v1/events", {method: "POST", body, headers: {"Content-Type": "application/json"}}),
            fetch(base + "v1/events", {method: "POST", body, mode: "no-cors"}),
        ];
        return (await Promise.allSettled(tries)).map((one) => one.status);
    }"""
    assert page.evaluate(script, str(site.base_url.join("/"))) == ["rejected"] * 3
    assert site.history("u") == []
    page.close()
