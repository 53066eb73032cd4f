import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from hoplight import HoplightError
from hoplight.data.vocabulary import digest
from hoplight.store import Event, open_store
from hoplight.store.contract import MOST_LIVE_EVENTS, StoreError, UserEvents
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
    full = Event(ODD_ID, 2**52 + 1, ODD_USER, "s:1", 4.5, False, -1.0, "id:1", True)
    bare = Event("007", 5, session="s:1")
    store.append([full, bare])
    with open_store(place) as other:
        assert other.identity == store.identity
        assert list(other.events(0, other.end())) == [full, bare]
        assert list(other.events(0, other.end(), ODD_USER)) == [full]
        assert other.latest_of_users([(ODD_USER, 0), ("nobody", 0)]) == [UserEvents([full]), UserEvents([])]
        assert other.latest_of_sessions(["s:1", "s"]) == [[full, bare], []]


def test_an_id_counts_once_even_among_racing_writers(store):
    event, named = Event("a", 1, "u"), Event("a", 1, "u", id="x")
    assert store.append([named, named, event, event]) == [True, False, True, True]
    with ThreadPoolExecutor(4) as pool:
        outcomes = list(pool.map(lambda number: store.append([event._replace(id=str(number // 4))])[0], range(40)))
    assert sum(outcomes) == 10
    assert len(list(store.events(0, store.end()))) == 13


def test_an_offset_divides_the_log(store):
    early, late = Event("a", 9, "u"), Event("b", 1, "u")
    store.append([early])
    store.change({"hide": ["a"]})
    store.delete("v")
    offset = store.end()
    store.append([late])
    position = store.change({"show": ["a"]})
    store.delete("w")
    assert list(store.events(0, offset)) == [early]
    assert list(store.events(offset, store.end())) == store.latest_of_users([("u", offset)])[0].events == [late]
    assert store.changes(offset) == [(position, {"show": ["a"]})]
    assert store.deletions(offset).users == {"w": store.end()}


def test_long_logs_are_paged_and_a_request_gets_the_latest(store):
    events = [Event("a", number, "u") for number in range(10_050)]
    store.append(events)
    assert list(store.events(0, store.end())) == events
    assert store.latest_of_users([("u", 0)])[0].events == events[-MOST_LIVE_EVENTS:]


def test_deleting_erases_a_user_and_their_logged_out_clicks_and_a_retry_brings_nothing_back(store):
    theirs, others, later = Event("a", 1, "u", "s", id="1"), Event("b", 2, "v", "s"), Event("c", 3, "u")
    logged_out = [Event("e", 0, session=session) for session in ("s", "from a file", "a stranger's")]
    store.append([*logged_out, theirs, others, Event("d", 2, "u")])
    assert store.delete("u", ["from a file"]) == 4
    deleted_at = store.end()
    assert store.append([theirs, later]) == [False, True]
    assert store.latest_of_users([("u", 0), ("v", 0)]) == [UserEvents([later], deleted_at), UserEvents([others])]
    assert store.latest_of_sessions(["s", "from a file"]) == [[others], []]
    assert list(store.events(0, store.end())) == [logged_out[2], others, later]
    assert store.deletions().sessions.keys() == {digest("s"), digest("from a file")}


def holds(folder, text):
    return any(text in file.read_bytes() for file in folder.rglob("*") if file.is_file())


def test_a_deletion_returns_only_when_its_bytes_are_gone(store, tmp_path):
    store.append([Event("embarrassing", 1, "u", id="u bought embarrassing")])
    assert holds(tmp_path, b"embarrassing")
    store.delete("u")
    assert not holds(tmp_path, b"embarrassing")


def test_a_deletion_is_not_acknowledged_while_a_reader_keeps_its_bytes(tmp_path, monkeypatch):
    monkeypatch.setattr("hoplight.store.sqlite_connection._ERASING_SECONDS", 0.1)
    path = tmp_path / "events.sqlite"
    with open_store(path, create=True) as store, closing(sqlite3.connect(path, isolation_level=None)) as backup:
        store.append([Event("embarrassing", 1, "u")])
        backup.execute("BEGIN")
        backup.execute("SELECT * FROM events").fetchall()
        with pytest.raises(StoreError, match="bytes are not erased yet"):
            store.delete("u")
        backup.execute("COMMIT")
        store.delete("u")
        assert {file.stat().st_mode & 0o777 for file in tmp_path.iterdir()} == {0o600}
    assert not holds(tmp_path, b"embarrassing")


def test_a_store_whose_file_was_removed_takes_no_more_events(tmp_path):
    with open_store(tmp_path / "events.sqlite", create=True) as store:
        (tmp_path / "events.sqlite").unlink()
        with pytest.raises(StoreError, match="removed or replaced"):
            store.append([Event("a", 1, "u")])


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
        store.append([Event("a", 1, "u")])
    with pytest.raises(StoreError, match="Cannot use the Redis store") as refusal:
        store.end()
    assert "s3cret" not in str(refusal.value)
    with server:
        store.check()
        assert store.latest_of_users([("u", 0)])[0].events == [Event("a", 1, "u")]
        assert not store.has_lost_events


def test_nothing_is_written_to_a_redis_that_may_lose_it(tmp_path):
    with Redis(tmp_path, appendfsync="everysec") as server:
        store = open_store(server.url, create=True)
        for write in (lambda: store.append([Event("a", 1, "u")]), lambda: store.delete("u"), store.check):
            with pytest.raises(StoreError, match=r"appendfsync always.*--allow-volatile-store"):
                write()
        assert open_store(server.url, allow_volatile=True).append([Event("a", 1, "u")]) == [True]
        server.client.config_set("appendfsync", "always")
        store.check()
        server.client.config_set("maxmemory-policy", "allkeys-lru")
        with pytest.raises(StoreError, match="noeviction"):
            store.check()
        with pytest.raises(HoplightError, match="noeviction"):
            open_store(server.url, create=True, allow_volatile=True)


def test_a_full_redis_fails_its_check(tmp_path):
    with Redis(tmp_path) as server:
        store = open_store(server.url, create=True)
        server.client.config_set("maxmemory", "1")
        with pytest.raises(StoreError, match="maxmemory"):
            store.check()


def test_a_redis_that_comes_back_empty_is_noticed_and_gets_its_deletions_back(tmp_path):
    with Redis(tmp_path) as server:
        store, other_host = (open_store(server.url, create=True) for _ in range(2))
        position = other_host.change({"hide": ["a"]})
        other_host.delete("u", ["s"])
        store.check()
        deletions = store.deletions()
        server.client.flushall()
        assert store.latest_of_users([("u", 0)])[0].deleted_at == deletions.users["u"]
        store.check()
        assert store.has_lost_events
        with open_store(server.url) as update:
            assert update.identity == store.identity
            assert (update.deletions(), update.changes(0)) == (deletions, [(position, {"hide": ["a"]})])
            assert update.end() >= position


@pytest.mark.parametrize(
    ("ending", "message"), [("shop2", "a number, not a name"), ("0?ssl=true", "rediss://"), ("0?tls=1", "an option")]
)
def test_a_redis_url_that_does_not_mean_what_it_says_is_refused(tmp_path, ending, message):
    with Redis(tmp_path) as server, pytest.raises(HoplightError, match=message):
        open_store(server.url.removesuffix("0") + ending, create=True)


def test_a_redis_store_of_format_1_opens_whole_and_a_later_one_is_refused(tmp_path):
    with Redis(tmp_path) as server:
        entry = '7:["a",1,"u",null,null,null,null]'
        server.client.mset({"hoplight:identity": "old", "hoplight:position": 9})
        server.client.sadd("hoplight:deleted", "v")
        server.client.sadd("hoplight:ids", digest("known"))
        server.client.zadd("hoplight:changes", {'8:{"hide": ["a"]}': 8})
        for key in ("hoplight:events", "hoplight:user:u"):
            server.client.zadd(key, {entry: 7})
        with open_store(server.url) as store:
            assert store.identity == "old"
            assert list(store.events(0, store.end())) == [Event("a", 1, "u")]
            assert (list(store.deletions(9).users), store.changes(0)) == (["v"], [(8, {"hide": ["a"]})])
            assert store.append([Event("a", 1, "u", id="known")]) == [False]
        server.client.set("hoplight:format", 3)
        with pytest.raises(HoplightError, match="later Hoplight"):
            open_store(server.url)
