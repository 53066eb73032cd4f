"""Whatever one client, the store or the model does, the others are answered and `/health` says what is wrong."""

import resource
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from hoplight.server import answers
from hoplight.store.sqlite import SQLiteStore
from tests.store.shop import Redis, wait_for

POST = b"POST /v1/events HTTP/1.1\r\nHost: localhost\r\nContent-Type: %b\r\nContent-Length: 2\r\n\r\n"
GET = b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n"


def test_a_stalled_store_holds_up_only_those_who_need_it(site, monkeypatch):
    has_begun, may_end, read = threading.Event(), threading.Event(), SQLiteStore.latest_of_users

    def stalled(store, offsets):
        has_begun.set()
        may_end.wait(60)
        return read(store, offsets)

    monkeypatch.setattr(SQLiteStore, "latest_of_users", stalled)
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(site.items, user="tea-fan-0")
        has_begun.wait(60)
        assert site.items(item="jam-1", k=1) == ["jam-5"]
        assert not waiting.done()
        monkeypatch.setattr("hoplight.server.service._PATIENCE_SECONDS", 0.1)
        wait_for(lambda: site.health()["problems"] == ["store"])
        may_end.set()
        assert len(waiting.result()) == 10


def test_a_stuck_scorer_fails_readiness(site, monkeypatch, caplog):
    may_end, recommend = threading.Event(), answers.recommend
    monkeypatch.setattr("hoplight.server.service._STUCK_SECONDS", 0.1)
    monkeypatch.setattr(answers, "recommend", lambda jobs: may_end.wait(60) and recommend(jobs))
    with ThreadPoolExecutor(1) as pool:
        pool.submit(site.items, item="jam-1")
        wait_for(lambda: site.health()["problems"] == ["scorer"])
        assert site.get("/ready").status_code == 503
        may_end.set()
    assert site.get("/ready").status_code == 200
    assert "left a request unanswered" in caplog.text


@pytest.mark.parametrize(
    "sent", [b"", b"POST /v1/ev", POST % b"application/json" + b"{", GET + b"GET /hea", POST % b"text/plain" + b"{"]
)
def test_a_client_that_stalls_is_disconnected(site, monkeypatch, sent):
    with monkeypatch.context() as patch:
        patch.setattr("hoplight.server.connections.STALL_SECONDS", 0.2)
        with socket.create_connection(("127.0.0.1", site.base_url.port), 60) as connection, suppress(ConnectionError):
            connection.sendall(sent)
            while connection.recv(4096):
                pass
    assert site.health()["status"] == "ok"


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_a_full_disk_shows_in_health_and_in_the_log_until_it_has_passed(process):
    site, batch = process.site, {"events": [{"user": "u", "item": "tea-1"}] * 500}
    unlimited = resource.prlimit(process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (300_000, unlimited[1]))
    wait_for(lambda: site.post("/v1/events", json=batch).status_code == 503)
    assert (site.health()["problems"], site.get("/ready").status_code) == (["store"], 503)
    assert "The event store failed" in process.log.read_text()
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, unlimited)
    wait_for(lambda: site.get("/ready").status_code == 200)
    assert site.tell("u", "tea-1")["accepted"] == 1


def test_after_sigterm_the_file_alone_holds_every_event(process, folder, tmp_path):
    process.site.tell("u", "tea-1", "tea-2")
    path = folder.with_name("model.events.sqlite")
    with SQLiteStore(path, create=False):
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0
        (tmp_path / "copy.sqlite").write_bytes(path.read_bytes())
    with SQLiteStore(tmp_path / "copy.sqlite", create=False) as copy:
        assert [event.item for event in copy.events(0, copy.end())] == ["tea-1", "tea-2"]


def test_a_redis_that_comes_back_empty_revives_nobody(serve, tmp_path):
    with Redis(tmp_path) as server:
        site = serve(store=server.url)
        site.delete("/v1/history", params={"user": "tea-fan-0"})
        server.client.flushall()
        assert site.history("tea-fan-0") == []
        wait_for(lambda: site.health()["problems"] == ["lost events"])
        assert serve(store=server.url).history("tea-fan-0") == []
