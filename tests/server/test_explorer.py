import re
from collections import Counter
from datetime import datetime, timedelta

import polars as pl
import pytest
from playwright.sync_api import expect

import hoplight
from tests.browser import PHONE, chromium
from tests.store.shop import MARKUP, ODD_ID, fit_shop

TOKEN = "0123456789abcdef"


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """Fails a test in which a script fails, or anything is fetched from elsewhere."""
    page, faults = browser.new_page(viewport={"width": 1280, "height": 800}), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or faults.append(request.url))
    yield page
    page.close()
    assert faults == []


def visit(page, site, address=""):
    page.goto(f"{site.base_url}/#{address}")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def open_tab(page, name):
    page.get_by_role("link", name=name, exact=True).click()
    expect(page.locator("[aria-current=page]")).to_have_text(name)


def enter(page, label, text):
    page.get_by_label(label, exact=True).fill(text)
    page.keyboard.press("Enter")


def pick(page, text):
    page.locator("#question .search input").fill(text)
    page.locator(".search [role=option]", has_text=text).click()


def tab(page, times):
    for _ in range(times):
        page.keyboard.press("Tab")


def titles(page):
    return page.locator(".ranked strong")


def expect_list(page, site, **query):
    expect(titles(page)).to_have_text([entry["title"] for entry in site.call("recommend", **query)["items"]])


def test_each_question_can_be_asked(page, site):
    visit(page, site)
    enter(page, "User id", "tea-fan-0")
    expect(page.locator(".chip")).to_have_text(["Tea 0", "Tea 1", "Tea 2", "Tea 3"])
    expect_list(page, site, user="tea-fan-0")
    expect(page.locator(".board .source")).not_to_contain_text("not fitted")

    press(page, "A new visitor")
    expect(page.locator(".caution")).to_contain_text("the fallback lists what is popular")
    pick(page, "Jam 1")
    expect_list(page, site, history=["jam-1"])
    page.locator(".ranked li", has_text="Jam 5").hover()
    expect(page.locator(".node.lit span")).to_have_text(["Jam 1", "maker 1"])
    expect(page.locator(".edge.lit")).to_have_count(2)
    expect(page.locator(".why")).to_contain_text("Why Jam 5")
    expect(page.locator(".why li")).to_have_text(["Same maker as Jam 1: maker 1"])

    open_tab(page, "Next click")
    pick(page, "Oil 2")
    expect_list(page, site, session=["oil-2"])
    expect(page.locator(".board .source")).to_contain_text("not fitted for this question")
    press(page, "Click: Tea 2")
    expect_list(page, site, session=["oil-2", "tea-2"])
    expect(page.locator(".move.new").first).to_be_visible()

    open_tab(page, "Basket")
    pick(page, "Oil 3")
    pick(page, "Jam 2")
    expect_list(page, site, basket=["oil-3", "jam-2"])

    open_tab(page, "New item")
    page.get_by_label("Title").fill("Jam")
    page.get_by_label("aisle").fill("jam")
    page.get_by_label("maker", exact=True).fill("maker 1")
    press(page, "Score it")
    expect(page.locator(".tile").first).to_have_text("#1of 26 items in their feed")
    assert site.get("/v1/model").json()["items"] == 26

    open_tab(page, "Placements")
    expect(page.locator(".empty")).to_contain_text("--config")


def test_a_view_survives_reload_back_and_a_copied_address(page, browser, site):
    visit(page, site)
    open_tab(page, "Related")
    pick(page, "Tea 3")
    for name, context in (("maker 3", "maker=maker 3"), ("aisle", "aisle=tea")):
        page.locator("#question .choice", has_text=name).click()
        expect_list(page, site, item="tea-3", context=context)
    page.reload()
    expect_list(page, site, item="tea-3", context="aisle=tea")
    page.go_back()
    expect_list(page, site, item="tea-3", context="maker=maker 3")
    with browser.new_page() as other:
        other.goto(page.url)
        expect_list(other, site, item="tea-3", context="maker=maker 3")
        expect(other.locator("#question [aria-pressed=true]").last).to_have_text("maker maker 3")


def test_items_outside_a_context_are_marked(page, site):
    visit(page, site, "tab=related&item=tea-3&context=maker%3Dmaker+3")
    expect(page.locator(".caution")).to_contain_text("5 of these 10 fit “maker maker 3”")
    fitting = page.locator(".ranked li:not(.outside) strong").all_inner_texts()
    assert sorted(fitting) == ["Jam 3", "Jam 7", "Oil 3", "Oil 7", "Tea 7"]
    expect(page.locator(".outside .tag")).to_have_count(5)


def test_typed_facts_are_matched_suggested_or_named_as_unknown(page, site):
    visit(page, site, "tab=new&user=&history=jam-1&draft.title=Preserve&draft.aisle=JAM&draft.maker=Maker+1,+makr+2")
    expect(page.locator(".caution")).to_have_text("No item has “makr 2” under maker. Did you mean “maker 2”?")
    expect(page.locator(".why li").first).to_have_text("Same maker as Jam 1: maker 1")
    page.get_by_label("aisle").fill("jam, O")
    suggested = page.locator(".fact:has([name='draft.aisle']) + datalist option")
    expect(suggested).to_have_count(2)
    assert suggested.evaluate_all("all => all.map(one => one.value)") == ["jam, oil", "jam, odd"]


@pytest.mark.parametrize(
    ("model", "address", "limitation"),
    [
        ("itemknn", "history=jam-1&draft.title=Jam", "This itemknn model cannot rank a new item"),
        ("content", "history=jam-1&draft.title=zzqx", "No two other items share a word or a fact"),
        ("content", "history=jam-1&draft.title=Oil", "Nothing in their history is like this item"),
        ("content", "draft.title=Jam", "the fallback answers"),
    ],
)
def test_a_rank_that_would_mean_nothing_is_not_shown(page, serve, folder, model, address, limitation):
    fit_shop(model).save(folder)
    visit(page, serve(), f"tab=new&user=&{address}")
    expect(page.locator(".limitation")).to_contain_text(limitation)
    expect(page.locator(".tile")).to_have_count(0)


def test_with_no_network_no_old_list_stays_and_no_click_is_hidden(page, site):
    visit(page, site, "user=&history=jam-1")
    expect_list(page, site, history=["jam-1"])
    page.route("**/v1/**", lambda route: route.abort() if "jam-5" in page.url else route.continue_())
    press(page, "Like: Jam 5")
    expect(page.get_by_role("alert")).to_contain_text("The server does not answer")
    expect(titles(page)).to_have_count(0)
    expect(page.locator(".chip bdi")).to_have_text(["Jam 1", "Jam 5"])
    open_tab(page, "Related")
    expect(page.get_by_role("alert")).to_be_visible()
    expect(titles(page)).to_have_count(0)
    page.unroute("**/v1/**")
    expect(titles(page)).to_have_count(10)


def test_the_keyboard_alone_works_and_an_event_refreshes_the_feed_under_it(page, site):
    visit(page, site)
    expect(titles(page)).to_have_count(10)
    tab(page, 7)
    expect(page.get_by_label("User id")).to_be_focused()
    page.keyboard.type("tea-fan-1\n")
    expect_list(page, site, user="tea-fan-1")
    tab(page, 2)
    page.keyboard.type("jam 2\n")
    expect_list(page, site, user="tea-fan-1", history=["jam-2"])

    page.keyboard.type("oi")
    site.tell("tea-fan-1", "oil-4")
    expect_list(page, site, user="tea-fan-1", history=["jam-2"])
    expect(page.locator(".chip", has_text="Oil 4")).to_be_visible()
    page.keyboard.type("l")
    expect(page.get_by_label("Add an item")).to_have_value("oil")

    tab(page, 2)
    expect(page.locator(".pick").first).to_be_focused()
    liked = site.items(user="tea-fan-1", history=["jam-2"])[0]
    page.keyboard.press("Enter")
    expect_list(page, site, user="tea-fan-1", history=["jam-2", liked])
    expect(page.locator(".pick").first).to_be_focused()


def test_the_list_and_its_reasons_are_on_the_first_screen_and_on_paper(page, site):
    visit(page, site)
    expect(page.locator(".why")).to_be_in_viewport(ratio=1)
    page.set_viewport_size(PHONE)
    expect(page.locator(".ranked li").nth(2).locator(".reason")).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    page.emulate_media(media="print")
    expect(page.locator(".reason:visible")).to_have_count(10)
    expect(page.locator("nav a:visible")).to_have_text(["Feed"])


def test_search_takes_words_in_any_order_and_spelling_and_says_how_many_it_found(page, site):
    names = ["White hanging heart T-light holder", "Pedro Almodóvar", "Twin", "Twin", *(f"Mug {n}" for n in range(40))]
    site.call("items", items=[{"item": f"new-{at}", "title": title} for at, title in enumerate(names)])
    visit(page, site)
    field, found = page.get_by_label("Add an item"), page.locator(".search [role=option]")
    for typed, expected in (
        ("HOLDER heart", names[:1]),
        ("almodovar", names[1:2]),
        ("jam maker 3", ["Jam 3", "Jam 7"]),
    ):
        field.fill(typed)
        expect(found.locator("strong")).to_have_text(expected)
    field.fill("twin")
    expect(found.locator("small")).to_have_text(["new-2", "new-3"])
    field.fill("mug")
    expect(found.last).to_have_text("Show moreShowing 30 of 40")
    found.last.click()
    expect(found).to_have_count(40)


def test_rules_show_their_effect_at_once(page, site):
    visit(page, site, "user=&history=jam-1")
    enter(page, "Boost rule", "aisle=oil:1000")
    rules = {"boost": [{"where": "aisle=oil", "factor": 1000}]}
    expect_list(page, site, history=["jam-1"], **rules)
    expect(page.locator(".caution")).to_contain_text("The rules bring in")
    expect(page.locator(".move.up").first).to_be_visible()
    enter(page, "At most rule", "aisle=4")
    enter(page, "Filter rule", "maker!=maker 0")
    enter(page, "Pin an item", "Tea 2")
    page.get_by_label("Diversity").fill("0.3")
    rules |= {
        "at_most": ["aisle=4"],
        "where": "maker!=maker 0",
        "pin": [{"item": "tea-2", "rank": 1}],
        "diversity": 0.3,
    }
    expect_list(page, site, history=["jam-1"], **rules)
    expect(page.locator(".why")).to_contain_text("Rule: pinned")

    enter(page, "Filter rule", "colour=red")
    expect(page.get_by_role("alert")).to_contain_text("colour")
    press(page, "Remove colour=red")
    expect_list(page, site, history=["jam-1"], **rules)


def test_a_stranger_can_be_given_attributes(page, serve, folder):
    habits = {"France": ("brie", "wine"), "Germany": ("beer", "wurst")}
    rows = [(f"{country}-{n}", item, country) for n in range(30) for country, items in habits.items() for item in items]
    log = pl.DataFrame(rows, ["user", "item", "country"], orient="row")
    users = log.select("user", "country").unique()
    log = log.with_columns(time=pl.Series([datetime(2024, 1, 1) + timedelta(hours=at) for at in range(len(log))]))
    hoplight.fit(hoplight.Dataset(log.drop("country"), users=users), "popular", quiet=True).save(folder)
    visit(page, serve(), "user=")
    for country, items in habits.items():
        page.get_by_label("country").select_option(country)
        expect(page.locator(".reason").first).to_have_text(f"Popular in {country}")
        assert titles(page).first.inner_text() in items


def test_a_placements_results_are_listed_plotted_and_kept_up_to_date(page, serve, tmp_path):
    variants = "".join(f'[[placements.home.variants]]\nname = "{name}"\nshare = 0.5\n' for name in ("a", "b"))
    (tmp_path / "site.toml").write_text(f"[placements.cart]\nk = 2\n[placements.home]\nk = 4\n{variants}")
    site = serve(config=tmp_path / "site.toml")
    visit(page, site, "tab=placements")
    press(page, "home")
    expect(page.locator("tbody th bdi")).to_have_text(["a", "b"])
    expect(page.locator(".outcome")).to_have_text("Nothing has been shown here yet.")

    requests = Counter()
    for number in range(20):
        answer = site.call("recommend", placement="home", user=f"visitor-{number}")
        requests[answer["variant"]] += 1
        if answer["variant"] == "a":
            site.tell(f"visitor-{number}", answer["items"][0]["item"], event="click", request_id=answer["request_id"])
    expect(page.locator("tbody td:nth-of-type(3)")).to_have_text([str(requests[name]) for name in ("a", "b")])
    expect(page.locator("tbody td:nth-of-type(1)")).to_have_text([re.compile("^100%"), re.compile("^0%")])
    page.reload()
    dots = page.locator(".plot circle")
    expect(dots).to_have_count(2)
    assert dots.first.bounding_box()["y"] < dots.last.bounding_box()["y"]
    page.set_viewport_size(PHONE)
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]


def test_titles_stay_text_behind_a_token_and_contexts_fall_back_to_filters(page, serve, folder):
    fit_shop("itemknn").save(folder)
    site = serve(token=TOKEN)
    site.headers["Authorization"] = f"Bearer {TOKEN}"
    visit(page, site, "tab=related")
    enter(page, "This server needs its token.", "wrong")
    expect(page.get_by_role("alert")).to_contain_text("That token is wrong")
    enter(page, "This server needs its token.", TOKEN)
    pick(page, "Tea 3")
    page.locator("#question .choice", has_text="maker 3").click()
    expect_list(page, site, item="tea-3", where="maker=maker 3")

    pick(page, "<script>")
    expect_list(page, site, item=ODD_ID)
    expect(page.locator(".chip")).to_have_text(MARKUP)
    expect(page.locator("body script, main img, body b")).to_have_count(0)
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
