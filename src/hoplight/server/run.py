"""From options to a process that listens."""

import logging
import signal
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np
import uvicorn

from hoplight.data.ragged import Ragged
from hoplight.errors import HoplightError
from hoplight.models.registry import BUILT_IN, model_class
from hoplight.nn.top_k import select
from hoplight.recommender.copies import shared_copies
from hoplight.recommender.folder import current_version, read_folder
from hoplight.recommender.storage import member_names
from hoplight.server.app import create_app
from hoplight.server.connections import TimedProtocol
from hoplight.server.guard import is_loopback
from hoplight.server.memory import freeze_objects, use_one_heap
from hoplight.server.options import TOKEN_CURE, Options
from hoplight.server.peers import Peers
from hoplight.server.problems import log
from hoplight.server.service import Service
from hoplight.server.workers import supervise
from hoplight.store import NO_STORE, Store, open_list_log, open_store
from hoplight.store.list_log import ListLog

_BACKLOG = 2048


def run(options: Options) -> None:
    """Serves until the process is told to stop."""
    _tune_process()
    if options.workers > 1:
        _run_workers(options)
        return
    with prepared(options) as (server, listener):
        _announce(options, listener)
        server.run([listener])


def _run_workers(options: Options) -> None:
    """Each has a socket of its own on the one port, and the system deals the connections out among them."""
    # Sharing a port would hide that another server has it.
    with _listener(options) as probe:
        options = replace(options, port=probe.getsockname()[1])
        family = probe.family

    def work(peers: Peers, say_ready: Callable[[], None]) -> None:
        with _server(options, peers) as server, _listener(options, is_shared=True) as listener:
            say_ready()
            server.run([listener])

    with socket.socket(family) as reservation, shared_copies():
        for option in (socket.SO_REUSEADDR, socket.SO_REUSEPORT):
            reservation.setsockopt(socket.SOL_SOCKET, option, 1)
        reservation.bind((options.host, options.port))
        _load_shared_code(options.model)
        supervise(options.workers, work, lambda: _announce(options, reservation))


def _load_shared_code(folder: Path) -> None:
    """What each worker would otherwise hold a copy of: its members' modules, and numba's compiler."""
    for name in member_names(folder) & BUILT_IN.keys():
        model_class(BUILT_IN[name]())
    select(np.zeros((1, 1), np.float32), np.zeros((1, 1), np.int64), Ragged.empty(1), 1, 1)
    freeze_objects()


def _announce(options: Options, bound: socket.socket) -> None:
    host, port = bound.getsockname()[:2]
    address = f"[{host}]" if ":" in host else host
    log.info("Serving %s. The explorer is at http://%s:%d/", options.model, address, port)


@contextmanager
def prepared(options: Options) -> Iterator[tuple[uvicorn.Server, socket.socket]]:
    """A lone worker with its model loaded, and the socket to run it on."""
    with _listener(options) as listener, _server(options, Peers()) as server:
        yield server, listener


@contextmanager
def _server(options: Options, peers: Peers) -> Iterator[uvicorn.Server]:
    with _store(options) as store, _list_log(options) as lists:
        app = create_app(Service(options, store, lists, peers))
        # An access log would hold users' ids.
        config = uvicorn.Config(
            app, access_log=False, log_config=None, log_level="warning", server_header=False, proxy_headers=False,
            http=TimedProtocol, ws="none", backlog=_BACKLOG, timeout_graceful_shutdown=10,
        )  # fmt: skip
        yield uvicorn.Server(config)


def _tune_process() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    log.setLevel(logging.INFO)
    # Once it has stopped, uvicorn raises the signal again. By default that would end the process with the store open.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    use_one_heap()
    freeze_objects()


def _listener(options: Options, is_shared: bool = False) -> socket.socket:
    if options.token is None and not is_loopback(options.host):
        raise HoplightError(f"Other machines could reach {options.host!r}, so it needs a token. {TOKEN_CURE}")
    family = socket.AF_INET6 if ":" in options.host else socket.AF_INET
    try:
        listener = socket.create_server(
            (options.host, options.port), family=family, backlog=_BACKLOG, reuse_port=is_shared
        )
    except OSError as error:
        cause = str(error.strerror or error).partition(" (while")[0]
        raise HoplightError(
            f"Cannot listen on {options.host}, port {options.port}: {cause}. Choose another --port or --host."
        ) from None
    # Connections inherit this. Without it, an answer's body can wait 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _store(options: Options) -> Store:
    if current_version(options.model) is None:
        # This says what is wrong with the folder, before a store is made beside it.
        read_folder(options.model)
    place = options.store_place
    if "://" not in place and Path(place).resolve().is_relative_to(options.model.resolve()):
        raise HoplightError("The store holds personal data and outlives the model. Put it outside the model folder.")
    if place == NO_STORE:
        raise HoplightError("A server needs a store. Give a file or a Redis URL, or leave --store out.")
    return open_store(place, create=True, allow_volatile=options.allow_volatile_store)


def _list_log(options: Options) -> AbstractContextManager[ListLog | None]:
    return (options.config and open_list_log(options.store_place, create=True)) or nullcontext()
