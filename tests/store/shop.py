"""A tiny shop and a real Redis, for the tests of the store, the server, `update` and `export`."""

import shutil
import socket
import subprocess
import time
from datetime import datetime, timedelta

import polars as pl
import pytest
import redis

import hoplight

AISLES = ("tea", "jam", "oil")
ODD_ID, ODD_USER = "a/b é 映画", "ann/бета 1"
MARKUP = "<script>window.hacked=1</script><img src=x onerror='window.hacked=1'>"


def shop_data(rated=False):
    """Three aisles of eight items. User `tea-fan-2` liked `tea-2` to `tea-5`, and so on."""
    items = [(f"{aisle}-{n}", f"{aisle.title()} {n}", aisle, f"maker {n % 4}") for aisle in AISLES for n in range(8)]
    items += [(ODD_ID, MARKUP, "odd", "<b>maker</b>"), ("sum", "=1+1", "odd", "<b>maker</b>")]
    likes = [(f"{aisle}-fan-{n}", f"{aisle}-{(n + at) % 8}") for at in range(4) for aisle in AISLES for n in range(8)]
    rows = pl.DataFrame([*likes, (ODD_USER, ODD_ID)], ["user", "item"], orient="row")
    rows = rows.with_columns(time=pl.Series([datetime(2024, 1, 1) + timedelta(hours=at) for at in range(len(rows))]))
    rows = rows.with_columns(rating=4 + pl.int_range(pl.len()) % 2) if rated else rows
    return hoplight.Dataset(rows, items=pl.DataFrame(items, ["item", "title", "aisle", "maker"], orient="row"))


def fit_shop(model="content", rated=False):
    return hoplight.fit(shop_data(rated), model, quiet=True)


def liked(model, user):
    (code,) = model.data.users.look_up([user])
    return model.data.catalogue.items.decode(model.data.events.histories[code]).to_list()


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
    return result


class Redis:
    """A durable server of our own, on loopback."""

    def __init__(self, folder, **settings):
        if shutil.which("redis-server") is None:
            pytest.skip("redis-server is not installed")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.folder, self.url = folder, f"redis://:s3cret@127.0.0.1:{self.port}/0"
        self.settings = settings
        self.client = redis.Redis.from_url(self.url)

    def __enter__(self):
        settings = {"port": self.port, "bind": "127.0.0.1", "dir": self.folder, "requirepass": "s3cret"}
        settings |= {"appendonly": "yes", "appendfsync": "always", "logfile": "log"} | self.settings
        self.process = subprocess.Popen(["redis-server", *(str(x) for k, v in settings.items() for x in (f"--{k}", v))])
        wait_for(self._answers)
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def _answers(self):
        try:
            return self.client.ping()
        except redis.ConnectionError:
            return False
