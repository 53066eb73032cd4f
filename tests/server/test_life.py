"""Random lives of a site, in which every answer is checked against a plain record of who did what."""

import itertools
import random
import shutil
import threading
import time
from collections import Counter
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import httpx
import polars as pl
import pytest

import hoplight
from hoplight.cli import main
from hoplight.server import answers, lookups
from hoplight.server.options import Options
from hoplight.store.contract import StoreError
from hoplight.store.redis import RedisStore
from hoplight.store.sqlite import SQLiteStore
from tests.server.site import in_thread
from tests.store.shop import Redis, wait_for

ITEMS = [f"i{number}" for number in range(12)]
USERS = [f"u{number}" for number in range(5)]
# These never change, so whoever asks for one knows the right answer at any moment.
WATCHED = {f"watched{number}": ITEMS[number : number + 3] for number in range(4)}
PLACEMENTS = """
[placements.home]
k = 1000
include_seen = true
explore = 0.2
variants = [{name = "own", share = 0.5}, {name = "never-updated", share = 0.5, model = "first"}]
"""
START = datetime(2024, 1, 1, tzinfo=UTC)


class Panic(BaseException):
    """As native code raises."""


class Life:
    """`events` is the site's own database, from which exports come. The store has those that were sent."""

    def __init__(self, folder, store, seed, monkeypatch):
        self.folder, self.model, self.store = folder, folder / "model", store
        self.random, self.monkeypatch = random.Random(seed), monkeypatch
        self.hours = iter(self.random.sample(range(100, 5000), 2000))
        self.ids = itertools.count()
        self.has_ids = seed % 2 == 0
        self.events = [
            self.event(user, item, hour) for user, items in WATCHED.items() for hour, item in enumerate(items)
        ]
        self.events += [self.event(user, item) for user in USERS for item in self.random.sample(ITEMS, 2)]
        self.sent, self.void, self.ever_deleted = [], set(), set()
        self.file_prices, self.prices, self.hidden = dict.fromkeys(ITEMS, 1), dict.fromkeys(ITEMS, 1), set()
        self.write_items()
        self.running, self.site = ExitStack(), None
        self.command("fit", self.export(), "--items", folder / "items.csv", "--model", "itemknn", "--out", self.model)
        shutil.copytree(self.model, folder / "first")
        self.config = folder / "site.toml"
        self.config.write_text(PLACEMENTS)
        self.listed = Counter()

    def event(self, user, item, hour=None):
        moment = START + timedelta(hours=next(self.hours) if hour is None else hour, seconds=1)
        return {"id": f"e{next(self.ids)}", "user": user, "item": item, "time": moment.isoformat()}

    def export(self):
        rows = pl.DataFrame(self.events).rename({"id": "event_id"})
        (rows if self.has_ids else rows.drop("event_id")).write_csv(self.folder / "export.csv")
        return self.folder / "export.csv"

    def write_items(self):
        pl.DataFrame({"item": ITEMS, "price": self.file_prices.values()}).write_csv(self.folder / "items.csv")

    def command(self, *words):
        store = [] if self.site is None else ["--store", self.store]
        assert main([*map(str, words), *store, "--quiet"]) == 0
        if self.site is not None:
            version = hoplight.load(self.model, store="none").metadata.version
            wait_for(lambda: self.site.health()["version"] == version)

    def restart(self):
        self.running.close()
        options = Options(self.model, port=0, store=self.store, config=self.config)
        self.site = self.running.enter_context(in_thread(options))

    def send(self):
        batch = [self.event(self.random.choice(USERS), self.random.choice(ITEMS)) for _ in range(3)]
        assert self.site.call("events", events=batch) == {"accepted": 3, "duplicates": 0}
        self.events += batch
        self.sent += batch

    def retry(self):
        if self.sent:
            assert self.site.call("events", events=[self.random.choice(self.sent)])["accepted"] == 0

    def send_while_the_store_fails(self):
        def fail(*_):
            raise StoreError("The disk is full.")

        with self.monkeypatch.context() as patch:
            for store in (SQLiteStore, RedisStore):
                patch.setattr(store, "append", fail)
            event = self.event(self.random.choice(USERS), self.random.choice(ITEMS))
            assert self.site.post("/v1/events", json={"events": [event]}).status_code == 503

    def ask_what_breaks_the_model(self):
        assert self.site.post("/v1/recommend", json={"user": "breaks"}).status_code == 500
        assert self.site.get("/v1/history", params={"user": "panics"}).status_code == 500

    def change_price(self):
        item, price = self.random.choice(ITEMS), self.random.randrange(2, 99)
        self.site.call("items", items=[{"item": item, "price": price}])
        self.prices[item] = price

    def add_item(self):
        item = f"new{next(self.ids)}"
        self.site.call("items", items=[{"item": item, "price": 7}])
        self.prices[item] = 7

    def hide_or_show(self):
        item = self.random.choice(ITEMS)
        self.site.call("items", **{"show" if item in self.hidden else "hide": [item]})
        self.hidden ^= {item}

    def delete(self):
        user = self.random.choice(USERS)
        assert self.site.delete("/v1/history", params={"user": user}).status_code == 200
        self.void |= {event["id"] for event in self.events if event["user"] == user}
        self.ever_deleted.add(user)
        del self.listed[user]

    def read_results(self):
        variants = self.site.get("/v1/results", params={"placement": "home"}).json()["variants"]
        assert sum(variant["users"] for variant in variants) == len(self.listed)
        assert sum(variant["requests"] for variant in variants) == self.listed.total()

    def update_from_the_store(self):
        self.command("update", self.model)
        data = hoplight.load(self.model, store="none").data
        users, items = (
            data.users.decode(data.events.ints("user")),
            data.catalogue.items.decode(data.events.ints("item")),
        )
        expected = Counter((event["user"], event["item"]) for event in self.events if event["id"] not in self.void)
        assert Counter(zip(users, items, strict=True)) == expected

    def update_from_an_export(self):
        unsent = self.event(self.random.choice(USERS), self.random.choice(ITEMS))
        self.events.append(unsent)
        if unsent["user"] in self.ever_deleted:
            self.void.add(unsent["id"])
        self.command("update", self.model, self.export())

    def update_from_new_prices(self):
        self.new_prices()
        self.command("update", self.model, "--items", self.folder / "items.csv")

    def refit(self):
        if self.random.random() < 0.5:
            self.new_prices()
        name, items = self.random.choice(["itemknn", "popular"]), self.folder / "items.csv"
        self.command("fit", self.export(), "--items", items, "--model", name, "--out", self.model)

    def new_prices(self):
        self.file_prices = {item: self.random.randrange(100, 200) for item in ITEMS}
        self.prices |= self.file_prices
        # A file's time comes from a coarser clock than the store's.
        written = datetime.now(UTC).timestamp()
        wait_for(lambda: self.write_items() or (self.folder / "items.csv").stat().st_mtime > written)

    def history(self, user):
        events = [event for event in self.events if event["user"] == user and event["id"] not in self.void]
        items = [event["item"] for event in sorted(events, key=lambda event: event["time"])]
        return list(dict.fromkeys(items[::-1]))[::-1]

    def check(self):
        for user in USERS:
            assert self.site.history(user) == self.history(user)
        user = self.random.choice(USERS)
        new_to_them = self.prices.keys() - self.hidden - set(self.history(user))
        assert set(self.site.items(user=user, k=1000, include_seen=False)) == new_to_them
        assert set(self.site.items(user=user, placement="home")) == self.prices.keys() - self.hidden
        self.listed[user] += 1
        cards = self.site.get("/v1/items", params={"item": list(self.prices)}).json()["items"]
        assert {card["item"]: int(card["facts"]["price"][0]) for card in cards} == self.prices

    def check_without_the_server(self):
        model = hoplight.load(self.model, store=self.store)
        assert dict(model.data.catalogue.table.select("item", "price").rows()) == self.prices
        assert set(model.recommend(history=[], k=1000)["item"]) == self.prices.keys() - self.hidden
        for user in USERS:
            left_out = self.prices.keys() - self.hidden - set(model.recommend(user=user, k=1000)["item"])
            assert left_out <= set(self.history(user))


def watch(life, user, is_over, answered, wrong):
    # All ask at the same moments, so that they share batches.
    while not is_over.wait(-time.monotonic() % 0.1):
        try:
            response = life.site.get("/v1/history", params={"user": user})
        except (httpx.TransportError, RuntimeError):
            continue  # The server is restarting.
        if response.status_code == 200:
            items = [card["item"] for card in response.json()["items"]]
            (answered if items == WATCHED[user] else wrong).append((user, items))


def plant_faults(monkeypatch):
    answer_alike, history = answers.answer_alike, lookups.history

    def breaking(requests):
        if any(request.fields.get("user") == "breaks" for request in requests):
            raise StopIteration
        return answer_alike(requests)

    def panicking(live, user):
        if user == "panics":
            raise Panic
        return history(live, user)

    monkeypatch.setattr(answers, "answer_alike", breaking)
    monkeypatch.setattr(lookups, "history", panicking)
    monkeypatch.setattr("hoplight.server.service._POLL_SECONDS", 0.05)


@pytest.mark.parametrize(("kind", "seed"), [("sqlite", 0), ("sqlite", 1), ("redis", 2), ("redis", 3)])
def test_a_site_never_mixes_loses_or_undoes_anything(kind, seed, tmp_path, monkeypatch):
    plant_faults(monkeypatch)
    with ExitStack() as stack:
        store = stack.enter_context(Redis(tmp_path)).url if kind == "redis" else str(tmp_path / "shop.sqlite")
        life = Life(tmp_path, store, seed, monkeypatch)
        stack.callback(lambda: life.running.close())
        life.restart()
        is_over, answered, wrong = threading.Event(), [], []
        for user in WATCHED:
            reader = threading.Thread(target=watch, args=(life, user, is_over, answered, wrong))
            reader.start()
            stack.callback(reader.join)
        stack.callback(is_over.set)
        steps = [
            *[life.send] * 4, life.retry, life.send_while_the_store_fails, life.ask_what_breaks_the_model,
            life.change_price, life.add_item, life.hide_or_show, life.delete, life.update_from_the_store,
            life.update_from_an_export, life.update_from_new_prices, life.refit, life.restart,
            life.check_without_the_server, life.read_results,
        ]  # fmt: skip
        for step in [*life.random.sample(steps * 4, len(steps) * 4), life.update_from_the_store]:
            step()
            life.check()
    assert not wrong
    assert len(answered) > len(WATCHED)
