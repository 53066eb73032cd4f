"""One client's connection. It is closed if the client stalls, as each holds one of the server's file handles."""

import asyncio
from typing import Any, cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

STALL_SECONDS = 20.0


class TimedProtocol(HttpToolsProtocol):
    """uvicorn times out only between requests. This also limits the time to send a request, and to take an answer."""

    _sending: asyncio.TimerHandle | None = None
    _taking: asyncio.TimerHandle | None = None
    _awaits_answer = False

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        # Any answer that cannot be handed to the system at once then pauses writing, and so starts the clock.
        transport.set_write_buffer_limits(0)
        self._sending = self._abort_later()

    def data_received(self, data: bytes | memoryview) -> None:
        # Most requests come in one piece, and then need no timer.
        self._awaits_answer = False
        super().data_received(data)
        if self._sending is None and not self._awaits_answer:
            self._sending = self._abort_later()

    def on_message_begin(self) -> None:
        self._stop_timing_request()
        self._awaits_answer = False
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        super().on_headers_complete()
        if self.scope["method"] == "POST":
            self.cycle.transport = cast(asyncio.Transport, _HeadWithBody(self.transport))

    def on_message_complete(self) -> None:
        self._stop_timing_request()
        # If it was refused before its body came, that body has stopped uvicorn's own clock.
        self._awaits_answer = not self.cycle.response_complete
        super().on_message_complete()

    def pause_writing(self) -> None:
        self._taking = self._abort_later()
        super().pause_writing()

    def resume_writing(self) -> None:
        if self._taking is not None:
            self._taking.cancel()
        super().resume_writing()

    def connection_lost(self, exc: Exception | None) -> None:
        for timer in (self._sending, self._taking):
            if timer is not None:
                timer.cancel()
        super().connection_lost(exc)

    def _stop_timing_request(self) -> None:
        if self._sending is not None:
            self._sending.cancel()
            self._sending = None

    def _abort_later(self) -> asyncio.TimerHandle:
        return self.loop.call_later(STALL_SECONDS, self.transport.abort)


class _HeadWithBody:
    """Sends a success's head along with its body. uvicorn's two writes are two packets, and wake the client twice."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._head: bytes | None = None

    def write(self, data: bytes) -> None:
        if self._head is None and data.startswith(b"HTTP/1.1 200 "):
            self._head = data
        elif self._head:
            self._transport.write(self._head + data)
            self._head = b""
        else:
            self._transport.write(data)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)
