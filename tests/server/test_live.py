import pytest

import hoplight
from hoplight.cli import main
from hoplight.server.health import Health
from hoplight.server.live import LiveModel
from hoplight.server.options import Options
from hoplight.server.peers import Peers
from hoplight.store import open_store
from tests.store.shop import Redis, fit_shop, liked, wait_for


@pytest.fixture(params=["sqlite", "redis"])
def store(request, tmp_path):
    if request.param == "sqlite":
        yield str(tmp_path / "shop.sqlite")
    else:
        with Redis(tmp_path) as server:
            yield server.url


def update(site, folder, *arguments):
    assert main(["update", str(folder), "--quiet", *map(str, arguments)]) == 0
    model = hoplight.load(folder)
    wait_for(lambda: site.health()["version"] == model.metadata.version)
    return model


def test_the_very_next_answer_reflects_an_event(site, folder):
    model = hoplight.load(folder)
    site.tell("newcomer", "oil-1", "oil-2")
    answer = site.call("recommend", user="newcomer")
    assert (answer["source"], answer["skipped"]) == ("content", [])
    assert site.items(user="newcomer") == model.recommend(history=["oil-1", "oil-2"])["item"].to_list()
    site.tell("tea-fan-0", "jam-1")
    assert site.items(user="tea-fan-0") == model.recommend(user="tea-fan-0", history=["jam-1"])["item"].to_list()
    live, brought = site.call("predict", pairs=[
        {"user": "newcomer", "item": "oil-3"}, {"history": ["oil-1", "oil-2"], "item": "oil-3"}
    ])["predictions"]  # fmt: skip
    assert live == brought


def test_events_count_once_and_in_the_order_of_their_times(site):
    events = [
        {"id": 1, "user": "u", "item": "tea-2", "time": "2024-05-01T12:00:00Z"},
        {"id": 2, "user": "u", "item": "tea-1", "time": "2024-05-01T13:00:00+02:00"},
    ]
    assert site.call("events", events=events) == {"accepted": 2, "duplicates": 0}
    assert site.call("events", events=[*events, {"user": "u", "item": "tea-3"}]) == {"accepted": 1, "duplicates": 2}
    assert site.history("u") == ["tea-1", "tea-2", "tea-3"]


def test_refusals_and_low_ratings_are_seen_but_not_liked(serve, folder):
    fit_shop(rated=True).save(folder)
    site = serve()
    site.tell("tea-fan-0", "tea-0", rating=1)
    site.tell("tea-fan-0", "tea-4", label=0)
    site.tell("tea-fan-0", "tea-5", weight=-1)
    assert site.history("tea-fan-0") == ["tea-1", "tea-2", "tea-3"]
    assert sorted(site.items(user="tea-fan-0", where="aisle=tea")) == ["tea-6", "tea-7"]
    stray = site.post("/v1/events", json={"events": [{"user": "u", "item": "tea-1", "rating": 50}]})
    assert (stray.status_code, stray.json()["field"]) == (422, "events[0].rating")


def test_a_session_can_be_sent_as_events(site):
    site.call("events", events=[{"session": "s", "item": item} for item in ("jam-1", "jam-2")])
    assert site.items(session_id="s", session=["oil-1"]) == site.items(session=["jam-1", "jam-2", "oil-1"])
    assert site.call("recommend", session_id="other")["skipped"] == ["other"]


def test_item_changes_take_effect_at_once_and_outlive_restarts_and_updates(store, serve, folder):
    site = serve(store=store)
    site.call("items", items=[{"item": "new", "title": "Draft", "aisle": ["odd"], "price": 3}], hide=["sum", "tea-1"])
    size = site.call("items", items=[{"item": "new", "title": "Final"}], show=["tea-1"])
    assert size == {"items": 27, "hidden": 1}
    refused = site.post("/v1/items", json={"items": [{"item": "bad", "price": "cheap"}], "hide": ["new"]})
    assert (refused.status_code, refused.json()["field"]) == (422, "items")

    def check(server):
        (entry,) = server.call("recommend", history=[], where="price=3")["items"]
        assert (entry["item"], entry["title"]) == ("new", "Final")
        assert sorted(server.items(history=[], candidates=["sum", "tea-1", "bad"])) == ["tea-1"]

    check(site)
    check(serve(store=store))
    model = update(site, folder, "--store", store)
    check(site)
    assert (len(model.data.catalogue), model.metadata.hidden) == (27, ["sum"])


def test_graph_rows_alone_can_link_known_items(site):
    site.call("items", graph=[{"head": item, "relation": "pairs with", "tail": "Q1"} for item in ("sum", "oil-7")])
    site.call("items", entities=[{"entity": "Q1", "name": "Bread"}])
    (entry,) = site.call("recommend", item="sum", candidates=["oil-7"], explain=True)["items"]
    assert entry["paths"][0]["text"] == "=1+1 -pairs with-> Bread <-pairs with- Oil 7"


@pytest.mark.parametrize("needs_graph", [False, True])
def test_a_change_builds_the_graph_ahead_only_where_requests_need_it(folder, tmp_path, needs_graph, monkeypatch):
    fit_shop("itemknn").save(folder)
    with open_store(tmp_path / "shop.sqlite", create=True) as store:
        live = LiveModel(Options(folder), store, Health(), Peers())
        live.model.recommend(user="tea-fan-0", diversity=0.5 * needs_graph)
        monkeypatch.setattr("hoplight.data.catalogue._MANY_ITEMS", 10)
        for item, aisle in (("new", "odd"), ("newer", "odd"), ("new", "even")):
            live.change({"tables": {"items": [{"item": item, "aisle": aisle}]}})
            assert live.model.data.catalogue.is_graph_in_use == needs_graph


def test_a_deleted_history_stays_deleted(store, serve, folder, tmp_path):
    site = serve(store=store)
    site.tell("tea-fan-0", "tea-7")
    assert site.delete("/v1/history", params={"user": "tea-fan-0"}).json() == {"erased": 1}
    answer = site.call("recommend", user="tea-fan-0")
    assert (answer["source"], answer["skipped"]) == ("fallback:popular", ["tea-fan-0"])
    site.tell("tea-fan-0", "jam-1")
    assert serve(store=store).history("tea-fan-0") == ["jam-1"]

    for _ in range(2):
        model = update(site, folder, "--store", store)
        assert liked(model, "tea-fan-0") == ["jam-1"]
        assert len(model.data.events) == 97 - 4 + 1
        assert site.history("tea-fan-0") == ["jam-1"]

    (tmp_path / "old.csv").write_text("user,item,time\ntea-fan-0,tea-0,2024-01-01\n")
    update(site, folder, tmp_path / "old.csv")
    assert site.history("tea-fan-0") == ["jam-1"]


def test_two_hosts_share_redis_and_ride_out_its_absence(serve, tmp_path):
    server = Redis(tmp_path)
    with server:
        one, two = serve(store=server.url), serve(store=server.url)
        one.tell("u", "oil-1")
        assert two.history("u") == ["oil-1"]
        one.call("items", items=[{"item": "first", "aisle": "odd"}])
        assert two.call("items", items=[{"item": "second", "aisle": "odd"}])["items"] == 28
        wait_for(lambda: len(one.items(history=[], candidates=["first", "second"])) == 2)
    assert one.post("/v1/events", json={"events": [{"user": "u", "item": "oil-2"}]}).status_code == 503
    assert one.post("/v1/recommend", json={"user": "u"}).status_code == 503
    assert one.items(item="jam-1", k=1) == ["jam-5"]
    wait_for(lambda: one.health()["problems"] == ["store"])
    with server:
        wait_for(lambda: one.health()["status"] == "ok")
        assert one.history("u") == ["oil-1"]


def test_a_broken_model_is_passed_over(site, folder, tmp_path, caplog):
    before = site.call("recommend", user="tea-fan-0")
    newer = fit_shop("itemknn")
    newer.save(tmp_path / "newer")
    (tmp_path / "newer" / newer.metadata.version / "events.arrow").write_bytes(b"cut short")
    for name in (newer.metadata.version, "manifest.json"):
        (tmp_path / "newer" / name).replace(folder / name)
    wait_for(lambda: site.health()["problems"] == ["model"])
    assert site.call("recommend", user="tea-fan-0") == before
    assert "events.arrow was cut short" in caplog.text
    newer.save(folder)
    wait_for(lambda: site.health() == {"status": "ok", "version": newer.metadata.version, "problems": []})
    assert site.call("recommend", user="tea-fan-0")["source"] == "itemknn"


def test_a_rating_does_not_change_what_a_model_predicts(serve, folder):
    fit_shop(hoplight.Auto(members="itemknn")).save(folder)
    site = serve()
    site.tell("tea-fan-0", "jam-1", rating=5)
    update(site, folder)
    assert site.call("predict", pairs=[{"user": "tea-fan-0", "item": "tea-5"}])["kind"] == "probability"


def test_an_attribute_keeps_its_first_type_through_a_restart(serve):
    site = serve()
    for number, size in enumerate(["XL", *range(31, 45)]):
        site.call("items", items=[{"item": f"n{number}", "size": size, "maker": "3.10"}])
    for server in (site, serve()):
        assert server.items(history=[], where="size=XL") == ["n0"]
        (card,) = server.get("/v1/items", params={"item": "n1"}).json()["items"]
        assert card["facts"] == {"maker": ["3.10"], "size": ["31"]}


def test_a_live_rating_does_not_undo_a_later_one_from_a_file(serve, folder):
    fit_shop(rated=True).save(folder)
    site = serve()
    site.tell("tea-fan-0", "tea-0", rating=1, time="2020-01-01")
    assert "tea-0" in site.history("tea-fan-0")
