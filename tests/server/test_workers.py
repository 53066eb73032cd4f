"""One real server with two workers, and a connection to each."""

import re
import shutil
import subprocess
import sys
from contextlib import ExitStack

import psutil
import pytest

import hoplight
from tests.server.site import Site, in_process
from tests.store.shop import wait_for

pytestmark = [pytest.mark.skipif(sys.platform != "linux", reason="workers need Linux")]


@pytest.fixture(scope="module")
def server(saved_shop, tmp_path_factory):
    place = tmp_path_factory.mktemp("workers")
    folder = shutil.copytree(saved_shop, place / "model")
    (place / "site.toml").write_text("[placements.home]\nk = 3\n")
    with in_process(folder, place / "log", "--workers", "2", "--config", place / "site.toml") as process:
        process.folder = folder
        yield process


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def workers_of(server):
    return list(filter(is_alive, psutil.Process(server.pid).children()))


@pytest.fixture
def sites(server):
    """The system picks each connection's worker, so it connects until it has reached both."""
    found = {}
    with ExitStack() as connections:
        while len(found) < 2:
            site = connections.enter_context(Site(server.site.base_url.port))
            port = site.get("/health").extensions["network_stream"].get_extra_info("client_addr")[1]
            for worker in workers_of(server):
                if any(one.raddr and one.raddr.port == port for one in worker.net_connections()):
                    found[worker.pid] = site
        yield list(found.values())


def metric(site, name):
    return float(re.search(rf"^{name} (\S+)", site.get("/metrics").text, re.MULTILINE)[1])


def test_what_one_worker_acknowledges_the_other_serves_at_once(sites):
    for turn, (one, other) in enumerate((sites, sites[::-1])):
        one.tell(f"ann-{turn}", "oil-1")
        assert other.history(f"ann-{turn}") == ["oil-1"]
        one.call("items", items=[{"item": f"new-{turn}", "title": "Early", "aisle": "oil"}])
        one.call("items", items=[{"item": f"new-{turn}", "title": "Late"}], hide=[f"tea-{turn}"])
        listed = other.call("recommend", history=[], candidates=[f"new-{turn}", f"tea-{turn}"])["items"]
        assert [entry["title"] for entry in listed] == ["Late"]
        one.delete("/v1/history", params={"user": f"ann-{turn}"})
        assert other.history(f"ann-{turn}") == []


def test_each_gives_the_results_and_the_metrics_of_both(sites):
    before = metric(sites[0], "hoplight_events_total")
    for turn, site in enumerate(sites * 3):
        answer = site.call("recommend", user=f"bob-{turn}", placement="home")
        sites[0 if turn % 3 else 1].tell(f"bob-{turn}", answer["items"][0]["item"], request_id=answer["request_id"])
    for site in sites:
        (variant,) = site.get("/v1/results?placement=home").json()["variants"]
        assert (variant["requests"], variant["clicks"]) == (6, 6)
        assert metric(site, "hoplight_events_total") == before + 6


def test_no_answer_comes_from_the_old_model_after_one_from_the_new(server, sites):
    model = hoplight.load(server.folder, store="none")
    for _ in range(3):
        model.save(server.folder)
        versions = []
        while versions[-10:] != [model.metadata.version] * 10:
            versions += [site.call("recommend", history=[])["version"] for site in sites]
        assert set(versions[versions.index(model.metadata.version) :]) == {model.metadata.version}


def test_a_worker_that_dies_is_replaced_and_no_count_falls(server, sites):
    for site in sites:
        site.tell("cy", "jam-1")
    before = metric(sites[0], "hoplight_events_total")
    workers_of(server)[0].kill()
    wait_for(lambda: "Starting another" in server.log.read_text())
    with Site(server.site.base_url.port) as site:
        wait_for(lambda: site.health()["status"] == "ok")
        assert len(workers_of(server)) == 2
        assert metric(site, "hoplight_events_total") == before


def test_a_second_server_cannot_join_the_port(server):
    command = ["serve", server.folder, "--workers", "2", "--port", str(server.site.base_url.port)]
    second = subprocess.run([sys.executable, "-m", "hoplight", *command], capture_output=True, text=True, timeout=120)
    assert (second.returncode, "Cannot listen" in second.stderr) == (2, True)


def test_a_bad_folder_is_refused_once(tmp_path):
    command = [sys.executable, "-m", "hoplight", "serve", tmp_path, "--workers", "2", "--port", "0"]
    refused = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (refused.returncode, len(refused.stderr.splitlines())) == (2, 1)
    assert "There is no model" in refused.stderr


@pytest.mark.parametrize("ending", ["terminate", "kill"])
def test_the_workers_end_with_the_server(folder, tmp_path, ending):
    with in_process(folder, tmp_path / "log", "--workers", "2") as process:
        process.site.tell("ann", "oil-1")
        workers = workers_of(process)
        getattr(process, ending)()
        assert process.wait() == {"terminate": 0, "kill": -9}[ending]
        wait_for(lambda: not any(map(is_alive, workers)))
    # Two that close the store at the same moment each leave the emptied log for the other to remove.
    assert not any(log.read_bytes() for log in tmp_path.glob("*.sqlite-wal"))
    assert "Traceback" not in process.log.read_text()
