import gc
import shutil
from contextlib import ExitStack

import numpy as np
import pytest

from hoplight.server.options import Options
from tests.server.site import DEADLINES, in_process, in_thread
from tests.store.shop import fit_shop


@pytest.fixture(autouse=True)
def steady(monkeypatch):
    """Neither a stall of the machine nor luck decides what a server on a thread does."""
    for (module, name), value in DEADLINES.items():
        monkeypatch.setattr(f"{module}.{name}", value)
    rng = np.random.default_rng(0)
    monkeypatch.setattr("hoplight.server.answers._random", lambda: rng)
    # As the command does. A server collects after each new model, and would go over all that earlier tests imported.
    gc.collect()
    gc.freeze()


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
    with in_process(folder, tmp_path / "log") as server:
        yield server
