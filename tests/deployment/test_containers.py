import json
import shutil
import subprocess
import time
import tomllib

import pytest

import hoplight
from tests.deployment.containers import ROOT, Deployment, instructions
from tests.server.site import Site
from tests.store.shop import wait_for

TOKEN = "a-secret-of-some-length"
HOUR = 5
# Stands in for the wait until night: the first call notes its length and returns, and the second ends the loop.
SLEEP = '#!/bin/sh\n! test -e /cache/slept && echo "$(($(date +%s) + $1))" > /cache/slept\n'


@pytest.fixture
def deployment(tmp_path):
    if not shutil.which("bwrap") or not shutil.which("redis-server"):
        pytest.skip("bubblewrap or redis-server is not installed")
    if subprocess.run(["bwrap", "--unshare-user", "--ro-bind", "/", "/", "true"]).returncode:
        pytest.skip("this system allows no user namespaces")
    variables = {"HOPLIGHT_TOKEN": TOKEN, "HOPLIGHT_WORKERS": "2", "HOPLIGHT_UPDATE_HOUR": str(HOUR)}
    return Deployment(tmp_path, variables)


def test_the_build_has_all_that_it_copies_and_asks_only_for_extras_that_exist():
    sources = [rest.split()[:-1] for keyword, rest in instructions() if keyword == "COPY" and "--from" not in rest]
    copied = {name for names in sources for name in names}
    admitted = {line[1:] for line in (ROOT / ".dockerignore").read_text().splitlines() if line.startswith("!")}
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert copied == admitted == {"pyproject.toml", "src", project["readme"], *project["license-files"]}
    extras = dict(instructions())["ARG"].removeprefix("EXTRAS=").split(",")
    assert {"serve", "redis"} <= set(extras) <= project["optional-dependencies"].keys()


def test_only_the_volumes_can_be_written(deployment):
    places = ["/", "/usr", hoplight.__path__[0], "/data", "/models", "/cache", "/tmp"]
    script = f'id -u; for place in {" ".join(places)}; do touch "$place/probe" && echo "$place"; done'
    assert deployment.run("fit", ["sh", "-c", script]).stdout.split() == ["10001", "/models", "/cache", "/tmp"]


def test_a_site_is_fitted_served_and_updated_at_night(deployment, tmp_path):
    (tmp_path / "data").mkdir()
    rows = [
        f"u{user},i{(user + step) % 9},{1_700_000_000 + 99 * user + step}" for user in range(30) for step in range(3)
    ]
    (tmp_path / "data" / "interactions.csv").write_text("\n".join(["user,item,time", *rows]))
    (tmp_path / "bin" / "sleep").write_text(SLEEP)
    (tmp_path / "bin" / "sleep").chmod(0o755)
    site = Site(deployment.port)
    site.headers["Authorization"] = f"Bearer {TOKEN}"

    def answer():
        return site.post("/v1/recommend", json={"user": "newcomer"}).json()

    with deployment.running("redis") as redis:
        _wait_until_healthy(deployment, "redis", redis)
        fitted = deployment.run("fit", [*deployment.command_of("fit"), "--model", "itemknn"], HOPLIGHT_STORE="none")
        assert fitted.returncode == 0, fitted.stderr
        assert not deployment.is_healthy("serve")
        with site, deployment.running("serve") as server:
            _wait_until_healthy(deployment, "serve", server)
            # A worker that finds no store as the server starts would stop it.
            wait_for(lambda: "workers" not in site.get("/health").text)
            site.post("/v1/events", json={"events": [{"user": "newcomer", "item": "i1"}]}).raise_for_status()
            first = answer()
            assert first["source"] == "itemknn"

            redis.kill()
            wait_for(lambda: not deployment.is_healthy("redis"))
            with deployment.running("redis") as restarted:
                _wait_until_healthy(deployment, "redis", restarted)
                updated = deployment.run("update", deployment.command_of("update"))
                assert updated.returncode == 0, updated.stderr
                wait_for(lambda: answer().get("version") not in (None, first["version"]))

    assert "newcomer" in hoplight.load(tmp_path / "models" / "model", store="none").data.users.ids
    assert (int((tmp_path / "cache" / "slept").read_text()) - HOUR * 3600) % 86_400 < 30
    assert any((tmp_path / "cache" / "numba").rglob("*.nbi"))
    assert json.loads(deployment.image["CMD"]) == deployment.services["serve"]["command"][:4]


def _wait_until_healthy(deployment, name, process):
    deadline = time.monotonic() + 120
    while not deployment.is_healthy(name):
        assert process.poll() is None, f"{name} has ended"
        assert time.monotonic() < deadline, f"{name} is not healthy"
        time.sleep(0.5)
