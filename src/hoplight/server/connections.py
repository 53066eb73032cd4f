"""Closing the connections of clients that stall, each of which holds one of the server's file handles."""

import asyncio

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

STALL_SECONDS = 20.0


class TimedProtocol(HttpToolsProtocol):
    """uvicorn times out only between requests. This also limits the time to send a request, and to take an answer."""

    _sending: asyncio.TimerHandle | None = None
    _taking: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        # Any answer that cannot be handed to the system at once then pauses writing, and so starts the clock.
        transport.set_write_buffer_limits(0)
        self._sending = self._abort_later()

    def data_received(self, data: bytes | memoryview) -> None:
        self._sending = self._sending or self._abort_later()
        super().data_received(data)

    def on_message_begin(self) -> None:
        if self._sending is not None:
            self._sending.cancel()
        self._sending = self._abort_later()
        super().on_message_begin()

    def on_message_complete(self) -> None:
        if self._sending is not None:
            self._sending.cancel()
            self._sending = None
        if self.cycle.response_complete:
            # It was refused before its body came, and that body has stopped uvicorn's own clock.
            self._sending = self._abort_later()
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

    def _abort_later(self) -> asyncio.TimerHandle:
        return self.loop.call_later(STALL_SECONDS, self.transport.abort)
