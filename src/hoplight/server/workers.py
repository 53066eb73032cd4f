"""Forks a server's workers, replaces one that dies, and stops them all."""

import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import TypeAlias

from hoplight.errors import HoplightError
from hoplight.server.peers import Peers
from hoplight.server.problems import log

Work: TypeAlias = Callable[[Peers, Callable[[], None]], None]
"""A worker's whole life. It calls its second argument once it listens."""

_RETRY_SECONDS = 5


def supervise(count: int, work: Work, announce: Callable[[], None]) -> None:
    """Until the process is told to stop. It must not have used Polars or PyTorch, whose threads a fork would lack."""
    peers = Peers.of(count)
    workers: dict[int, BaseProcess] = {}

    def start(place: int) -> Connection:
        report, reporter = multiprocessing.Pipe(duplex=False)
        workers[place] = multiprocessing.get_context("fork").Process(
            target=_live, args=(work, replace(peers, place=place), reporter)
        )
        workers[place].start()
        reporter.close()
        return report

    try:
        # The first makes the store and compiles the kernels, which the others then find.
        _await_start(start(0))
        for report in [start(place) for place in range(1, count)]:
            _await_start(report)
        announce()
        while True:
            wait([worker.sentinel for worker in workers.values()])
            for place in [place for place, worker in workers.items() if not worker.is_alive()]:
                peers.statuses.write(place, None)
                log.error("Worker %d ended with status %s. Starting another.", place + 1, workers[place].exitcode)
                try:
                    _await_start(start(place))
                except HoplightError as error:
                    log.error("%s", error)
                    time.sleep(_RETRY_SECONDS)
    finally:
        started = [worker for worker in workers.values() if worker.pid is not None]
        for worker in started:
            worker.terminate()
        for worker in started:
            worker.join()


def _await_start(report: Connection) -> None:
    with report:
        try:
            refusal = report.recv()
        except EOFError:
            refusal = "A worker ended while it was starting, perhaps for lack of memory. Try fewer --workers."
    if refusal is not None:
        raise HoplightError(refusal)


def _live(work: Work, peers: Peers, reporter: Connection) -> None:
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    # Ctrl-C reaches the supervisor too, which says so.
    with suppress(KeyboardInterrupt):
        try:
            work(peers, lambda: reporter.send(None))
        except HoplightError as error:
            reporter.send(str(error))


def _stop_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os.kill(os.getpid(), signal.SIGTERM)
