"""What workers tell each other holds at whatever moment one of them stalls."""

import asyncio
import itertools
import multiprocessing
import os
import signal
import sys
import time
from dataclasses import replace

import pytest
from prometheus_client import Gauge

from hoplight.server.board import Board
from hoplight.server.options import Options
from hoplight.server.peers import Peers
from hoplight.server.service import Service
from hoplight.store import open_store
from tests.store.shop import wait_for


def test_a_worker_announces_its_metrics_only_once_they_are_written(folder, tmp_path):
    peers, announced = Peers.of(2), []

    def look():
        announced.append(peers.statuses.read(1)["measured_at"])
        return 0

    async def ask(asker, other):
        listening = asyncio.create_task(other.coordinator.keep_in_touch())
        text = await asker.coordinator.exposition()
        listening.cancel()
        return text

    with open_store(tmp_path / "shop.sqlite", create=True) as store:
        asker, other = (Service(Options(folder), store, None, replace(peers, place=place)) for place in range(2))
        other.metrics.events.inc(3)
        # It is measured last, and so sees what the asker would if the other worker stalled just before writing.
        Gauge("onlooker", "", registry=other.metrics.registry).set_function(look)
        assert b"hoplight_events_total 3.0" in asyncio.run(ask(asker, other))
    assert announced == [0]


@pytest.mark.skipif(sys.platform != "linux", reason="workers need Linux")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_writer_that_stalls_leaves_its_last_note_whole():
    board, notes = Board(1), ["a" * 900_000, "b" * 800_000]

    def write():
        for note in itertools.cycle(notes):
            board.write(0, note)

    writer = multiprocessing.get_context("fork").Process(target=write)
    writer.start()
    try:
        wait_for(lambda: board.read(0))
        for _ in range(100):
            os.kill(writer.pid, signal.SIGSTOP)
            os.waitpid(writer.pid, os.WUNTRACED)
            assert board.read(0) in notes
            os.kill(writer.pid, signal.SIGCONT)
            time.sleep(0.001)
    finally:
        writer.kill()
        writer.join()
