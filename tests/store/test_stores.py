import sqlite3
from concurrent.futures import ThreadPoolExecutor

import pytest

from hoplight import HoplightError
from hoplight.store import Event, open_store
from hoplight.store.contract import MOST_LIVE_EVENTS, StoreError, Trail
from tests.store.shop import ODD_ID, ODD_USER, Redis


@pytest.fixture(params=["sqlite", "redis"])
def place(request, tmp_path):
    if request.param == "sqlite":
        yield tmp_path / "events.sqlite"
    else:
        with Redis(tmp_path) as server:
            yield server.url


@pytest.fixture
def store(place):
    with open_store(place, create=True) as opened:
        yield opened


def test_events_come_back_as_written_to_whoever_opens_the_store(store, place):
    full, bare = Event(ODD_ID, 2**52 + 1, ODD_USER, "s:1", 4.5, False, -1.0), Event("007", 5, session="s:1")
    store.append([(None, full), (None, bare)])
    with open_store(place) as other:
        assert other.identity == store.identity
        assert list(other.events(0, other.end())) == [full, bare]
        assert other.trails([ODD_USER, "nobody"], 0) == [Trail([full], False), Trail([], False)]
        assert other.clicks(["s:1", "s"]) == [[full, bare], []]


def test_an_id_counts_once_even_among_racing_writers(store):
    event = Event("a", 1, "u")
    assert store.append([("x", event), ("x", event), (None, event), (None, event)]) == [True, False, True, True]
    with ThreadPoolExecutor(4) as pool:
        outcomes = list(pool.map(lambda number: store.append([(str(number // 4), event)])[0], range(40)))
    assert sum(outcomes) == 10
    assert len(list(store.events(0, store.end()))) == 13


def test_a_mark_divides_the_log(store):
    early, late = Event("a", 9, "u"), Event("b", 1, "u")
    store.append([(None, early)])
    store.change({"hide": ["a"]})
    mark = store.end()
    store.append([(None, late)])
    position = store.change({"show": ["a"]})
    assert list(store.events(0, mark)) == [early]
    assert list(store.events(mark, store.end())) == store.trails(["u"], mark)[0].events == [late]
    assert store.changes(mark) == [(position, {"show": ["a"]})]


def test_long_logs_are_paged_and_trails_keep_the_latest(store):
    events = [Event("a", number, "u") for number in range(10_050)]
    store.append([(None, event) for event in events])
    assert list(store.events(0, store.end())) == events
    assert store.trails(["u"], 0)[0].events == events[-MOST_LIVE_EVENTS:]


def test_deleting_erases_everywhere_and_a_retry_brings_nothing_back(store):
    own, others, later = Event("a", 1, "u", "s"), Event("b", 2, "v", "s"), Event("c", 3, "u")
    store.append([("1", own), ("2", others), ("3", Event("d", 2, "u"))])
    assert store.delete("u") == 2
    assert store.append([("1", own), ("4", later)]) == [False, True]
    assert store.trails(["u", "v"], store.end()) == [Trail([later], True), Trail([], False)]
    assert store.clicks(["s"]) == [[others]]
    assert list(store.events(0, store.end())) == [others, later]
    assert store.deleted() == ["u"]


def test_deleted_events_leave_no_trace_in_the_private_file(tmp_path):
    with open_store(tmp_path / "events.sqlite", create=True) as store:
        store.append([("u bought embarrassing", Event("embarrassing", 1, "u"))])
        store.delete("u")
        assert not any(b"embarrassing" in file.read_bytes() for file in tmp_path.iterdir())
        assert {file.stat().st_mode & 0o777 for file in tmp_path.iterdir()} == {0o600}


def test_only_a_server_makes_a_store(place):
    with pytest.raises(HoplightError, match="no event store"):
        open_store(place)


def test_other_files_are_left_alone(tmp_path):
    (tmp_path / "notes").write_text("my notes " * 50)
    with sqlite3.connect(tmp_path / "theirs") as theirs:
        theirs.execute("CREATE TABLE orders (id)")
    for file in (tmp_path / "notes", tmp_path / "theirs"):
        before = file.read_bytes()
        with pytest.raises(HoplightError, match=r"Cannot use .* as an event store"):
            open_store(file, create=True)
        assert file.read_bytes() == before
    with pytest.raises(HoplightError, match="cannot be at postgres://"):
        open_store("postgres://localhost/shop", create=True)


def test_redis_keeps_events_through_a_kill_and_never_tells_its_password(tmp_path):
    server = Redis(tmp_path)
    with server:
        store = open_store(server.url, create=True)
        store.append([(None, Event("a", 1, "u"))])
        assert store.warning is None
    with pytest.raises(StoreError, match="Cannot use the Redis store") as refusal:
        store.end()
    assert "s3cret" not in str(refusal.value)
    with server:
        assert store.trails(["u"], 0)[0].events == [Event("a", 1, "u")]
        server.client.config_set("appendfsync", "everysec")
        assert "can lose acknowledged events" in open_store(server.url).warning
