"""A real server on a thread or in a process, and a client for it."""

import re
import subprocess
import sys
import threading
from collections import defaultdict
from contextlib import contextmanager

import httpx

from hoplight.data.policy import SECOND
from hoplight.server.run import prepared
from tests.store.shop import wait_for

# A server gives up on whatever stalls for some seconds, as anything may on a busy machine that is compiling kernels.
# A test of one of these deadlines sets its own.
DEADLINES = {
    ("hoplight.server.service", "_PATIENCE_SECONDS"): 60,
    ("hoplight.server.service", "_STUCK_SECONDS"): 60,
    ("hoplight.server.coordinator", "_METRICS_SECONDS"): 60,
    ("hoplight.server.peers", "_GONE_AFTER_SECONDS"): 60,
    ("hoplight.experiments.servers", "_GONE_AFTER"): 60 * SECOND,
}
_PATIENT_COMMAND = f"""
from importlib import import_module
from hoplight.cli import main

for (module, name), value in {DEADLINES}.items():
    setattr(import_module(module), name, value)
raise SystemExit(main())
"""


class _PoolForEachThread(httpx.BaseTransport):
    """In a shared pool, one thread can mistake the answer to another for a hang-up, and close that connection."""

    def __init__(self):
        # By default both ends drop an idle connection after 5 seconds, and a request can cross the server's doing so.
        limits = httpx.Limits(keepalive_expiry=2)
        self._pools = defaultdict(lambda: httpx.HTTPTransport(verify=False, limits=limits))

    def handle_request(self, request):
        return self._pools[threading.get_ident()].handle_request(request)

    def close(self):
        for pool in list(self._pools.values()):
            pool.close()


def _content(response):
    assert response.status_code == 200, response.text
    return response.json()


class Site(httpx.Client):
    def __init__(self, port):
        super().__init__(
            base_url=f"http://127.0.0.1:{port}", trust_env=False, transport=_PoolForEachThread(), timeout=60
        )

    def call(self, route, **body):
        return _content(self.post(f"/v1/{route}", json=body))

    def items(self, **query):
        return [entry["item"] for entry in self.call("recommend", **query)["items"]]

    def tell(self, user, *items, **fields):
        return self.call("events", events=[{"user": user, "item": item, **fields} for item in items])

    def history(self, user):
        return [card["item"] for card in _content(self.get("/v1/history", params={"user": user}))["items"]]

    def health(self):
        return self.get("/health").json()


@contextmanager
def in_thread(options):
    with prepared(options) as (server, listener), Site(listener.getsockname()[1]) as site:
        server.config.timeout_keep_alive = 600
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
        command = [sys.executable, "-c", _PATIENT_COMMAND, "serve", folder, "--port", "0", *options]
        server = subprocess.Popen(command, stdout=file, stderr=file)
    try:
        wait_for(lambda: "http://" in log.read_text() or server.poll() is not None)
        with Site(re.search(r"http://127\.0\.0\.1:(\d+)/", log.read_text())[1]) as server.site:
            server.log = log
            yield server
    finally:
        server.kill()
        server.wait()
