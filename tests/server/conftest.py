import re
import shutil
import subprocess
import sys
from contextlib import ExitStack

import pytest

from hoplight.server.options import Options
from tests.server.site import Site, in_thread
from tests.store.shop import fit_shop, wait_for


@pytest.fixture(scope="session")
def saved_shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop") / "model"
    fit_shop().save(folder)
    return folder


@pytest.fixture
def folder(saved_shop, tmp_path):
    return shutil.copytree(saved_shop, tmp_path / "model")


@pytest.fixture
def serve(folder):
    """Starts uvicorn on a thread, which spares each test the import of PyTorch."""
    with ExitStack() as running:
        yield lambda **options: running.enter_context(in_thread(Options(folder, port=0, **options)))


@pytest.fixture
def site(serve):
    return serve()


@pytest.fixture
def process(folder, tmp_path):
    """The real command, with a `site` to call and a `log` to read."""
    log = tmp_path / "log"
    with log.open("w") as file:
        command = [sys.executable, "-m", "hoplight", "serve", folder, "--port", "0"]
        server = subprocess.Popen(command, stdout=file, stderr=file)
    try:
        wait_for(lambda: "http://" in log.read_text() or server.poll() is not None)
        with Site(re.search(r"http://127\.0\.0\.1:(\d+)/", log.read_text())[1]) as server.site:
            server.log = log
            yield server
    finally:
        server.kill()
        server.wait()
