"""A real server on a thread or in a process, and a client for it."""

import re
import subprocess
import sys
import threading
from contextlib import contextmanager

import httpx

from hoplight.server.run import prepared
from tests.store.shop import wait_for


class Site(httpx.Client):
    def __init__(self, port, **options):
        super().__init__(base_url=f"http://127.0.0.1:{port}", trust_env=False, verify=False, timeout=60, **options)

    def call(self, route, **body):
        response = self.post(f"/v1/{route}", json=body)
        assert response.status_code == 200, response.text
        return response.json()

    def items(self, **query):
        return [entry["item"] for entry in self.call("recommend", **query)["items"]]

    def tell(self, user, *items, **fields):
        return self.call("events", events=[{"user": user, "item": item, **fields} for item in items])

    def history(self, user):
        return [card["item"] for card in self.get("/v1/history", params={"user": user}).json()["items"]]

    def health(self):
        return self.get("/health").json()


@contextmanager
def in_thread(options):
    with prepared(options) as (server, listener), Site(listener.getsockname()[1]) as site:
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            wait_for(lambda: server.started)
            yield site
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def in_process(folder, log, *options):
    """The real command, with a `site` to call and a `log` to read."""
    with log.open("w") as file:
        command = [sys.executable, "-m", "hoplight", "serve", folder, "--port", "0", *options]
        server = subprocess.Popen(command, stdout=file, stderr=file)
    try:
        wait_for(lambda: "http://" in log.read_text() or server.poll() is not None)
        with Site(re.search(r"http://127\.0\.0\.1:(\d+)/", log.read_text())[1]) as server.site:
            server.log = log
            yield server
    finally:
        server.kill()
        server.wait()
