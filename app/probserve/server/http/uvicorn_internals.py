"""Every use of uvicorn's private names. tests/server/test_uvicorn.py lists them."""

import asyncio
import resource
import socket
import sys
from collections import OrderedDict
from typing import ClassVar, cast

import httptools
from uvicorn.config import STARTUP_FAILURE as STARTUP_FAILURE
from uvicorn.config import Config
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol
from uvicorn.supervisors import Multiprocess

from probserve.server.http.joined_writes import JoinedWrites
from probserve.server.http.upload import HAS_ARRIVED

_LONGEST_HEAD = 1 << 20
_SECONDS_TO_FIRST_PROBE = 0.1
_SECONDS_FOR_FIRST_REQUEST = 1  # once the server is stopping
_SPARE_DESCRIPTORS = 128  # for modules that load late, the metrics' files, and a burst of callers


class Connection(HttpToolsProtocol):
    """HTTP/1.1, with limits on the size of a request's head and on the time to send it.

    Before descriptors run out, the one whose caller has been silent for longest is closed.
    """

    stall_timeout: ClassVar[float]
    _open: ClassVar[OrderedDict["Connection", None]] = OrderedDict()  # the stalest first

    _cutoff: asyncio.TimerHandle | None = None
    _probe: asyncio.TimerHandle | None = None  # set once the caller has stopped sending
    _head_length = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self._writes = JoinedWrites(transport, self.loop)
        super().connection_made(cast(asyncio.Transport, self._writes))
        self._cut_off_after(self.stall_timeout)
        if hasattr(socket, "TCP_USER_TIMEOUT"):  # or closing waits for an unread reply for ever
            milliseconds = min(int(self.stall_timeout * 1000), 2**31 - 1)
            own = transport.get_extra_info("socket")
            own.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, milliseconds)
        self._open[self] = None
        self._keep_descriptors_spare()

    def connection_lost(self, exc: Exception | None) -> None:
        self._open.pop(self, None)
        self._cut_off_after(None)
        if self._probe:
            self._probe.cancel()
        super().connection_lost(exc)

    def eof_received(self) -> bool:  # type: ignore[override]
        """Stays open for the replies that are due, since the caller may still be reading."""
        if not self._owes_a_reply():
            self.transport.close()
        elif self._probe is None:
            self._probe_after(_SECONDS_TO_FIRST_PROBE)
        return True

    def data_received(self, data: bytes) -> None:
        self._note_activity()
        self._unset_keepalive_if_required()
        self._parse(data)
        if self.cycle is None or self.cycle.response_complete:
            self._head_length += len(data)
            if self._head_length > _LONGEST_HEAD:
                self.send_400_response("The request's head is too long.")
            elif self._cutoff is None:
                self._cut_off_after(self.stall_timeout)
        elif self._cutoff:
            self._cut_off_after(None)
            self._head_length = 0

    def on_headers_complete(self) -> None:
        if not self.parser.should_upgrade():
            self.expect_100_continue &= self.parser.get_http_version() == "1.1"
            super().on_headers_complete()
            self.headers = []  # or a chunked body's trailers would pass for headers

    def on_message_complete(self) -> None:
        if not self.parser.should_upgrade():
            super().on_message_complete()
            self.scope[HAS_ARRIVED] = True  # type: ignore[literal-required]

    def on_response_complete(self) -> None:
        self._note_activity()
        super().on_response_complete()
        if self._probe and not self._owes_a_reply():
            self.transport.close()

    def shutdown(self) -> None:
        """Gives a connection that has just opened a moment to send its first request."""
        if self.cycle is None:
            self._cut_off_after(_SECONDS_FOR_FIRST_REQUEST)
        else:
            super().shutdown()

    def _note_activity(self) -> None:
        if self in self._open:
            self._open.move_to_end(self)

    def _keep_descriptors_spare(self) -> None:
        limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= limit < len(self._open) + min(_SPARE_DESCRIPTORS, limit // 2):
            stalest = next(each for each in self._open if each._waits_for_its_caller())
            del self._open[stalest]
            stalest.transport.abort()

    def _waits_for_its_caller(self) -> bool:
        return self.cycle is None or self.cycle.response_complete or self.cycle.more_body

    def _owes_a_reply(self) -> bool:
        return bool(self.pipeline) or not self._waits_for_its_caller()

    def _probe_after(self, seconds: float) -> None:
        """Only a write tells a caller that has left from one that has just stopped sending.

        The first then resets the connection, which fails the next write and so stops the work.
        """

        def probe() -> None:
            self._probe_after(2 * seconds)
            if not (self.pipeline or self.cycle.response_started):
                self._writes.send_a_byte_ahead()

        self._probe = self.loop.call_later(seconds, probe)

    def _parse(self, data: bytes) -> None:
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserError:
            self.send_400_response("The request is not valid HTTP.")
        except httptools.HttpParserUpgrade as upgrade:
            self._decline_upgrade(data[upgrade.args[0] :])

    def _decline_upgrade(self, rest: bytes) -> None:
        """Java's client offers HTTP/2 with each request, and httptools then drops the body."""
        lines = [b"%s: %s\r\n" % header for header in self.headers if header[0] != b"upgrade"]
        if len(lines) == len(self.headers):
            self.send_400_response("This is not a proxy.")
            return
        version = self.parser.get_http_version().encode()
        first = b"%s %s HTTP/%s\r\n" % (self.parser.get_method(), self.url, version)
        self.parser = httptools.HttpRequestParser(self)
        self._parse(b"".join([first, *lines, b"\r\n", rest]))

    def _cut_off_after(self, seconds: float | None) -> None:
        if self._cutoff:
            self._cutoff.cancel()
        self._cutoff = (
            None if seconds is None else self.loop.call_later(seconds, self.transport.close)
        )


class Supervisor(Multiprocess):
    """Notices a dead worker at once, and fails if one cannot start."""

    def __init__(self, config: Config) -> None:
        super().__init__(config, sockets=[config.bind_socket()])

    def keep_subprocess_alive(self) -> None:
        for worker in self.processes:
            # With our copy of its end open, a worker's death would not cut the health check short.
            worker.child_conn.close()
        super().keep_subprocess_alive()

    def terminate_all(self) -> None:
        super().terminate_all()
        for listener in self.sockets:
            listener.close()  # or it would take connections that no worker will ever accept

    def run(self) -> None:
        super().run()
        if any(worker.exitcode == STARTUP_FAILURE for worker in self.processes):
            sys.exit(STARTUP_FAILURE)
