import json
import random
import shutil
import time
from collections import Counter, defaultdict
from contextlib import ExitStack

import polars as pl
import pytest
from prometheus_client.parser import text_string_to_metric_families

import hoplight
from hoplight import client
from hoplight.cli import main
from hoplight.experiments.servers import served_models
from hoplight.server import inputs, live
from hoplight.server.options import Options
from hoplight.store import default_place, open_list_log
from hoplight.store.contract import StoreError
from hoplight.store.sqlite_lists import SQLiteListLog
from hoplight.workflows import prune as pruning
from hoplight.workflows.results import listed
from tests.server.site import in_thread
from tests.store.shop import ODD_USER, Redis, fit_shop, wait_for

PLAIN = "[placements.home]\nk = 4\n"
TEST = """
[placements.home]
k = 4
where = ["aisle!=odd"]
explore = 0.1

[[placements.home.variants]]
name = "own"
share = 0.5
boost = [{where = "aisle=tea", factor = 2}]

[[placements.home.variants]]
name = "bestsellers"
share = 0.5
model = "popular"
"""
PRICES = {f"{aisle}-{number}": 1.5 + number for aisle in ("tea", "jam", "oil") for number in range(8)}


@pytest.fixture(autouse=True)
def quickly(monkeypatch):
    monkeypatch.setattr("hoplight.server.service._POLL_SECONDS", 0.05)
    monkeypatch.setattr("hoplight.server.bookkeeper._COUNT_SECONDS", 0.05)
    monkeypatch.setattr("hoplight.server.bookkeeper._WRITE_SECONDS", 0.05)


@pytest.fixture
def config(tmp_path):
    fit_shop("popular").save(tmp_path / "popular")
    (tmp_path / "site.toml").write_text(TEST)
    return tmp_path / "site.toml"


@pytest.fixture
def plain(serve, tmp_path):
    (tmp_path / "site.toml").write_text(PLAIN)
    return serve(config=tmp_path / "site.toml")


def results(site, **options):
    response = site.get("/v1/results", params={"placement": "home", **options})
    assert response.status_code == 200, response.text
    return response.json()


def counts(site):
    names = "users", "requests", "clicks", "conversions", "revenue"
    return {one["name"]: tuple(one[name] for name in names) for one in results(site)["variants"]}


def ask(site, **query):
    answer = site.call("recommend", placement="home", **query)
    return answer["request_id"], [entry["item"] for entry in answer["items"]]


class Crowd:
    """Visitors whose clicks fall with the position, and a plain record of what each has done."""

    def __init__(self, hosts):
        self.hosts, self.random = hosts, random.Random(0)
        self.variants, self.done = {}, defaultdict(Counter)

    def visit(self):
        number = self.random.randrange(60)
        field, name = (
            ("session", f"s{number}") if number < 10 else ("user", ODD_USER + "\0%41" * (number % 2) + str(number))
        )
        asker = {"session_id" if field == "session" else field: name}
        answer = self.random.choice(self.hosts).call("recommend", placement="home", **asker)
        assert self.variants.setdefault(name, answer["variant"]) == answer["variant"]
        done, events = self.done[name], []
        done["requests"] += 1
        for place, entry in enumerate(answer["items"]):
            if self.random.random() < 0.25 / (1 + place):
                event = {field: name, "item": entry["item"]}
                event |= {"request_id": answer["request_id"]} if self.random.random() < 0.5 else {}
                events.append(event | {"event": "click", "id": f"{answer['request_id']} {place}"})
                done["clicks"] += 1
                if self.random.random() < 0.4:
                    events.append(event | {"event": "purchase", "weight": 2, "id": f"{events[-1]['id']} paid"})
                    done.update(conversions=1, revenue=2 * PRICES[entry["item"]])
        for _ in range(self.random.choice([1, 2]) if events else 0):
            self.random.choice(self.hosts).call("events", events=events)

    def expected(self):
        totals = defaultdict(Counter)
        for name, done in self.done.items():
            totals[self.variants[name]].update(done, users=1)
        names = "users", "requests", "clicks", "conversions", "revenue"
        return {variant: tuple(total[name] for name in names) for variant, total in totals.items()}


@pytest.mark.parametrize("kind", ["sqlite", "redis"])
def test_the_results_are_what_was_sent_over_a_restart_and_a_deletion(kind, folder, config, tmp_path, capfd):
    with ExitStack() as stack:
        store = stack.enter_context(Redis(tmp_path, save="")).url if kind == "redis" else str(tmp_path / "shop.sqlite")
        crowd = Crowd([])
        for _ in range(2):
            with ExitStack() as running:
                options = Options(folder, port=0, store=store, config=config)
                crowd.hosts = [running.enter_context(in_thread(options)) for _ in range(2 if kind == "redis" else 1)]
                crowd.hosts[0].call("items", items=[{"item": item, "price": price} for item, price in PRICES.items()])
                wait_for(lambda: "price" in crowd.hosts[-1].get("/v1/model").json()["attributes"])
                for _ in range(100):
                    crowd.visit()
                assert counts(crowd.hosts[-1]) == crowd.expected()
                gone = max((name for name in crowd.done if name[0] != "s"), key=lambda name: crowd.done[name]["clicks"])
                assert crowd.hosts[0].delete("/v1/history", params={"user": gone}).status_code == 200
                del crowd.done[gone]
                for _ in range(20):
                    crowd.visit()
        assert main(["results", "--store", store, "--lists", str(tmp_path / "lists.parquet")]) == 0
    variants = json.loads(capfd.readouterr().out)["variants"]
    assert {one["name"]: tuple(one.values())[2:6] for one in variants} == {
        name: figures[:4] for name, figures in crowd.expected().items()
    }
    shown = pl.read_parquet(tmp_path / "lists.parquet")
    assert shown["request_id"].n_unique() == sum(one["requests"] for one in variants)
    assert shown["clicked"].sum() == sum(one["clicks"] for one in variants)
    assert set(shown["position"]) == {1, 2, 3, 4}
    assert 0.03 < (shown["chance"] <= 0.1).mean() < 0.2


@pytest.mark.parametrize("kind", ["sqlite", "redis"])
def test_a_deletion_takes_the_lists_bytes_even_without_placements(kind, folder, config, tmp_path):
    (files := tmp_path / "files").mkdir()
    with ExitStack() as stack:
        store = stack.enter_context(Redis(files, rdbcompression="no")).url if kind == "redis" else str(files / "shop")
        with in_thread(Options(folder, port=0, store=store, config=config)) as site:
            ask(site, session_id="secret-visit")
            ask(site, user="ann", session_id="secret-visit")
            ask(site, user="bystander")
            assert sum(figures[0] for figures in counts(site).values()) == 3
        with in_thread(Options(folder, port=0, store=store)) as site:
            assert site.delete("/v1/history", params={"user": "ann"}).status_code == 200
            content = b"".join(file.read_bytes() for file in files.rglob("*") if file.is_file())
    assert b"bystander" in content
    assert b"secret-visit" not in content


def test_crediting(plain):
    def tell(item, **fields):
        plain.call("events", events=[{"user": "ann", "item": item, **fields}])
        return counts(plain)["default"][2:]

    first, items = ask(plain, user="ann")
    assert tell("not-listed", event="click", request_id=first) == (0, 0, None)
    assert tell(items[0], event="click", time=time.time() - 60) == (0, 0, None)
    assert tell(items[0], event="click", user="bob") == (0, 0, None)
    assert tell(items[3], event="dislike", request_id=first) == (0, 0, None)
    assert tell(items[0], event="click", request_id="made up") == (1, 0, None)
    assert tell(items[0], event="click", request_id=first) == (1, 0, None)
    assert tell(items[0], event="buy", weight=3, price=10) == (1, 1, 30)
    assert tell(items[0], weight=-1) == (1, 1, 20)
    assert tell(items[1], price=5) == (2, 2, 25)
    assert tell(items[0], event="refund") == (2, 1, 5)
    anonymous, related = ask(plain, item="tea-1")
    assert tell(related[0], event="click", user="bob", request_id=anonymous) == (3, 1, 5)
    assert results(plain, series=True)["series"][-1]["variants"] == results(plain)["variants"]


def test_an_event_after_the_window_is_credited_only_by_its_request_id(serve, tmp_path):
    (tmp_path / "site.toml").write_text(f"{PLAIN}window_hours = 0.01")
    site = serve(config=tmp_path / "site.toml")
    request, items = ask(site, user="ann")
    site.tell("ann", items[0], event="click", time=time.time() + 60)
    site.tell("ann", items[1], event="click", time=time.time() + 60, request_id=request)
    assert counts(site)["default"][2] == 1


def test_a_variant_is_its_model_and_its_rules_under_the_sites_filters(serve, folder, config, monkeypatch):
    loads = []
    monkeypatch.setattr(live, "load", lambda *given, **more: loads.append(given[0]) or hoplight.load(*given, **more))
    config.write_text(
        TEST.replace("0.1", "0.0") + '[placements.cart]\nmodel = "./popular"\n[placements.x]\nmodel = "model"'
    )
    site = serve(config=config)
    assert len(loads) == 2
    site.call("items", hide=["jam-7"])
    query = {"user": "jam-fan-1", "k": 30}
    for variant, model, boost in (("own", folder, "aisle=tea:2"), ("bestsellers", config.with_name("popular"), None)):
        expected = hoplight.load(model).recommend(
            **query, where=["aisle!=odd", "maker!=maker 1"], boost=boost, exclude=["jam-7"]
        )
        assert ask(site, **query, variant=variant, where="maker!=maker 1") == (None, expected["item"].to_list())
    assert counts(site)["own"][:2] == counts(site)["bestsellers"][:2] == (0, 0)


def test_an_item_that_is_passed_over_sinks_for_that_user_and_pages_still_follow(plain):
    _, before = ask(plain, user="tea-fan-0", k=2)
    for _ in range(2):
        counts(plain)
        assert ask(plain, user="tea-fan-0", k=2)[1] == before
    counts(plain)
    assert set(ask(plain, user="tea-fan-0", k=24, offset=2)[1]).isdisjoint(before)
    for _ in range(6):
        counts(plain)
        ask(plain, user="tea-fan-0", candidates=before[:1])
    counts(plain)
    explained = plain.call("recommend", placement="home", variant="default", user="tea-fan-0", k=30, explain=True)
    (place,) = [place for place, entry in enumerate(explained["items"]) if entry["item"] == before[0]]
    assert place > 1
    assert "keeps passing it over" in explained["items"][place]["rules"][0]
    assert plain.items(user="tea-fan-0", k=2) == before
    plain.tell("tea-fan-0", before[0], event="click")
    counts(plain)
    assert "keeps passing" not in str(
        plain.call("recommend", placement="home", user="tea-fan-0", candidates=before[:1], explain=True)
    )


def test_a_changed_file_is_taken_up_and_a_bad_one_leaves_the_old(serve, config, caplog):
    config.write_text(PLAIN)
    plain = serve(config=config)
    assert plain.get("/v1/placements").json()["placements"][0]["variants"][0]["name"] == "default"
    ask(plain, user="ann")
    earlier = results(plain)["test"]
    config.write_text(TEST.replace("factor = 2", "factor = 0"))
    wait_for(lambda: plain.health()["problems"] == ["placements"])
    wait_for(lambda: "site.toml, line 10" in caplog.text)
    assert plain.call("recommend", placement="home", user="ann")["variant"] == "default"
    assert plain.get("/ready").status_code == 200
    config.write_text(TEST)
    wait_for(lambda: plain.health()["status"] == "ok")
    assert counts(plain) == {"own": (0, 0, 0, 0, None), "bestsellers": (0, 0, 0, 0, None)}
    assert earlier in results(plain)["earlier_tests"]
    assert results(plain, test=earlier)["variants"][0]["requests"] == 2
    replacement = fit_shop("itemknn")
    replacement.save(config.with_name("popular"))
    asked = {"placement": "home", "variant": "bestsellers", "user": "tea-fan-0"}
    wait_for(lambda: plain.call("recommend", **asked)["source"] == "itemknn")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("k = 4", "k = ", "line 3: Invalid value"),
        ("k = 4", "k = 0", r"line 3: placements.home.k"),
        ("explore", "exploer", "line 5: .*Did you mean 'explore'"),
        ("0.5\nmodel", "0.4\nmodel", "line 14: .*sum to 0.9"),
        ("factor = 2", "factor = nan", r"line 10: placements.home.variants\[0\].boost\[0\].factor"),
        ("k = 4", 'k = 4\npin = [\n{item = "tea-1", rank = 5},\n]', "line 4: .*outside the list"),
        ("aisle!=odd", "isle=tea", "line 4: .*Did you mean 'aisle'"),
        ("aisle=tea", "isle=tea", "line 10: .*Did you mean 'aisle'"),
        ('"popular"', '"nowhere"', "line 15: .*nowhere"),
        ('"bestsellers"', '"own"', "line 13: .*Another variant"),
        (TEST, "", "line 1: placements: Field required"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(old, new, message, serve, config):
    config.write_text(TEST.replace(old, new))
    with pytest.raises(hoplight.HoplightError, match=message):
        serve(config=config)


def test_bad_requests_name_their_field(plain):
    for body, field in (
        ({"placement": "hone"}, "placement"),
        ({"placement": "home", "variant": "x"}, "variant"),
        ({"user": "ann", "variant": "default"}, "variant"),
        ({"placement": "home", "pin": [{"item": "tea-1", "rank": 5}]}, "pin"),
        ({"user": "ann", "boost": [{"where": "aisle=tea", "factor": 0}]}, "boost[0].factor"),
    ):
        response = plain.post("/v1/recommend", json=body)
        assert (response.status_code, response.json()["field"]) == (422, field)
    assert "Did you mean 'home'" in plain.get("/v1/results?placement=hone").json()["error"]
    assert plain.get("/v1/results?placement=home&test=x").json()["field"] == "test"
    assert counts(plain)["default"][1] == 0


def test_prometheus_has_the_same_figures(plain):
    request, items = ask(plain, user="ann")
    plain.tell("ann", items[0], request_id=request, price=3)
    (expected,) = results(plain)["variants"]
    found = {
        sample.name.removeprefix("hoplight_variant_"): sample.value
        for family in text_string_to_metric_families(plain.get("/metrics").text)
        for sample in family.samples
        if sample.labels == {"placement": "home", "variant": "default"}
    }
    assert found | {"name": "default"} == expected | {"winner": 0}


def test_old_lists_are_pruned_and_their_results_stay(plain, folder, tmp_path, monkeypatch):
    ask(plain, user="early")
    before = counts(plain)
    monkeypatch.setattr("hoplight.server.bookkeeper._TIDY_SECONDS", 0)
    monkeypatch.setattr("hoplight.server.bookkeeper.DAY", 1)
    wait_for(lambda: listed(folder).is_empty())
    assert counts(plain) == before


@pytest.mark.parametrize("kind", ["sqlite", "redis"])
def test_pruning_spares_what_any_model_has_not_learned(kind, folder, config, tmp_path, monkeypatch):
    monkeypatch.setattr("hoplight.server.bookkeeper._TIDY_SECONDS", 0)
    with ExitStack() as stack:
        store = stack.enter_context(Redis(tmp_path, save="")).url if kind == "redis" else str(tmp_path / "shop.sqlite")
        site = stack.enter_context(in_thread(Options(folder, port=0, store=store, config=config)))
        stale = shutil.copytree(folder, tmp_path / "stale")

        def update(model):
            assert main(["update", str(model), "--store", store, "--quiet"]) == 0

        def prune(days=0, **options):
            return pruning.prune([folder], days, store=store, **options)

        site.tell("ann", "tea-1", "tea-2", session="visit", id=None)
        site.tell("bob", "jam-1", id="once")
        update(folder)
        assert prune() == 0
        update(config.with_name("popular"))
        site.tell("ann", "tea-3")
        assert prune(days=1) == 0
        assert wait_for(lambda: prune(archive=tmp_path / "old.csv")) == 3
        assert site.tell("bob", "jam-1", id="once")["accepted"] == 0
        update(folder)
        wait_for(lambda: site.health()["version"] == hoplight.load(folder, store="none").metadata.version)
        assert site.history("ann") == ["tea-1", "tea-2", "tea-3"]
        assert main(["update", str(stale), str(tmp_path / "old.csv"), "--store", store, "--quiet"]) == 0
        update(stale)
        assert len(hoplight.load(stale, store="none").data.events) == len(
            hoplight.load(folder, store="none").data.events
        )


def test_pruning_spares_a_variants_events_from_the_moment_that_its_server_starts(serve, folder, config, monkeypatch):
    monkeypatch.setattr("hoplight.server.bookkeeper._WRITE_SECONDS", 3600)
    serve(config=config)
    with open_list_log(default_place(folder)) as log:
        assert served_models(log, 0) == {str(folder): 0, str(config.with_name("popular")): 0}


def test_each_token_allows_its_own_calls_through_the_client(serve, tmp_path):
    (tmp_path / "site.toml").write_text(PLAIN)
    tokens = {"token": "a" * 16, "ask_token": "b" * 16, "event_token": "c" * 16}
    url = str(serve(config=tmp_path / "site.toml", **tokens).base_url)
    admin, asker, sender, stranger = (client.Client(url, token, timeout=60) for token in (*tokens.values(), "d" * 16))
    with admin, asker, sender, stranger:
        answer = asker.recommend(placement="home", user=ODD_USER)
        event = {"user": ODD_USER, "item": answer["items"][0]["item"], "request_id": answer["request_id"]}
        assert sender.send(event) == {"accepted": 1, "duplicates": 0}
        assert admin.results("home", series=True)["series"][0]["variants"][0]["clicks"] == 1
        for call, status in (
            (lambda: asker.send(event), 403),
            (lambda: asker.results("home"), 403),
            (lambda: sender.recommend(user="ann"), 403),
            (lambda: sender.delete_user("ann"), 403),
            (lambda: asker.change_items(hide=["tea-1"]), 403),
            (lambda: stranger.recommend(user="ann"), 401),
            (lambda: admin.recommend(user="ann", k=0), 422),
        ):
            with pytest.raises(client.ServerError) as refusal:
                call()
            assert refusal.value.status == status
        assert admin.delete_user(ODD_USER) == 1
    for bad in ({"ask_token": "b" * 16}, {"token": "a" * 16, "event_token": "a" * 16}):
        with pytest.raises(hoplight.HoplightError, match="token for asking"):
            Options(tmp_path, **bad)


def test_the_clients_types_have_the_servers_fields(plain):
    assert client.Request.__annotations__.keys() == inputs.Query.model_fields.keys()
    assert client.Event.__annotations__.keys() == inputs.NewEvent.model_fields.keys()
    assert client.Results.__annotations__.keys() == results(plain).keys()
    assert client.VariantResults.__annotations__.keys() == results(plain)["variants"][0].keys()


def test_lists_wait_while_the_log_cannot_be_written(plain, monkeypatch):
    def fail(*_):
        raise StoreError("The disk is full.")

    with monkeypatch.context() as patch:
        patch.setattr(SQLiteListLog, "append", fail)
        request, items = ask(plain, user="ann")
        assert plain.tell("ann", items[0], event="click", request_id=request)["accepted"] == 1
        wait_for(lambda: plain.health()["problems"] == ["list log"])
        assert plain.get("/ready").status_code == 200
        assert plain.get("/v1/results?placement=home").status_code == 503
    wait_for(lambda: plain.health()["status"] == "ok")
    assert counts(plain)["default"][:3] == (1, 1, 1)


def test_placements_go_on_when_redis_comes_back_empty(serve, config, tmp_path):
    redis = Redis(tmp_path, appendonly="no", save="")
    with redis:
        site = serve(config=config, store=redis.url, allow_volatile_store=True)
        ask(site, user="ann")
        counts(site)
    wait_for(lambda: "store" in site.health()["problems"])
    ask(site, item="tea-1")
    with redis:
        wait_for(lambda: site.health()["problems"] == ["lost events"])
        counts(site)
        request, items = ask(site, user="bob")
        site.tell("bob", items[0], request_id=request)
        assert [sum(figures) for figures in list(zip(*counts(site).values(), strict=True))[:3]] == [2, 2, 1]
