"""One connection to the server, on which aiohttp speaks HTTP."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from typing import Any, NamedTuple

import aiohttp
import numpy as np
from yarl import URL

from probserve.client.target import Target
from probserve.formats.open_inference import HEADER_LENGTH

Parts = list[bytes | memoryview]  # of a request's body: its JSON header, then its tensors

_ALIGNMENT = 16
_PIECE_BYTES = 1 << 19  # asyncio copies what the socket does not take, so it gets little at a time
_LONGEST_HEADER = 1 << 16
_READ_AHEAD = 1 << 20
_IDLE_SECONDS = 24 * 3600  # it is for the server to close an idle connection


class Response(NamedTuple):
    status: int
    reason: str
    headers: Mapping[str, str]  # by names in lower case
    body: memoryview


class ClientConnection:
    """Serves one call at a time, so that any bytes on its socket count as that call's progress.

    aiohttp's own timer does not run during an upload, nor after an interim reply.
    """

    def __init__(self, target: Target, cookies: aiohttp.CookieJar) -> None:
        self._target, self._timeout = target, target.timeout
        self.is_usable = True
        self._deadline: asyncio.Timeout | None = None  # during a call
        self._socket: socket.socket | None = None
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                ssl=target.trust,
                resolver=aiohttp.ThreadedResolver(),
                use_dns_cache=False,
                keepalive_timeout=_IDLE_SECONDS,
                socket_factory=lambda address: _Socket(self._note_use, *address[:3]),
            ),
            cookie_jar=cookies,
            timeout=aiohttp.ClientTimeout(),
            read_bufsize=_READ_AHEAD,
            max_field_size=_LONGEST_HEADER,
        )

    async def post(self, model: str, parts: Parts) -> Response:
        """Fails with a TimeoutError or a ConnectionError."""
        try:
            async with asyncio.timeout(self._timeout) as self._deadline:
                return await self._exchange(model, parts)
        except BaseException as failure:
            self._hang_up()
            if isinstance(failure, aiohttp.ClientResponseError):  # it shows a proxy's password
                raise ConnectionError(f"{failure.status} {failure.message}") from None
            if isinstance(failure, aiohttp.ClientError | aiohttp.http.HttpProcessingError):
                raise ConnectionError(str(failure)) from failure
            raise
        finally:
            self._deadline = None

    async def close(self) -> None:
        self._hang_up()
        await self._session.close()

    async def _exchange(self, model: str, parts: Parts) -> Response:
        length = sum(map(len, parts))
        lengths = {"content-length": str(length), HEADER_LENGTH: str(len(parts[0]))}
        async with self._session.post(
            URL(f"{self._target.url}/v2/models/{model}/infer", encoded=True),
            headers=self._target.headers | lengths,  # a session's go to the proxy too
            data=b"".join(parts) if length <= _PIECE_BYTES else _in_pieces(parts),
            proxy=self._target.proxy,
            allow_redirects=False,
        ) as reply:
            return Response(reply.status, reply.reason or "", reply.headers, await _body_of(reply))

    def _note_use(self, own: socket.socket) -> None:
        self._socket = own
        if self._deadline is None:  # aiohttp would take these bytes for the next call's reply
            self._hang_up()
        elif self._timeout and not self._deadline.expired():
            self._deadline.reschedule(asyncio.get_running_loop().time() + self._timeout)

    def _hang_up(self) -> None:
        """Closing would wait to send the rest of an upload."""
        self.is_usable = False
        if self._socket:
            with contextlib.suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)


class _Socket(socket.socket):
    """Reports its use, and lets no failed write end the connection.

    A server may refuse a body and hang up before the end of it. Its reply, which says why, can
    still be read, but asyncio would discard it.
    """

    def __init__(self, report: Callable[[socket.socket], None], *kind: int) -> None:
        super().__init__(*kind)
        self._report = report

    def recv(self, size: int, flags: int = 0) -> bytes:
        self._report(self)
        return super().recv(max(size, _READ_AHEAD), flags)  # asyncio's steps slow a large reply

    def recv_into(self, *arguments: Any, **named: Any) -> int:
        self._report(self)
        return super().recv_into(*arguments, **named)

    def send(self, data: Any) -> int:  # type: ignore[override]
        self._report(self)
        with contextlib.suppress(ConnectionError):
            return super().send(data)
        return len(data)

    def sendmsg(self, pieces: Iterable[Any]) -> int:  # type: ignore[override]
        self._report(self)
        pieces = list(pieces)
        with contextlib.suppress(ConnectionError):
            return super().sendmsg(pieces)
        return sum(map(len, pieces))


async def _in_pieces(parts: Parts) -> AsyncIterator[bytes | memoryview]:
    for part in parts:
        for start in range(0, len(part), _PIECE_BYTES):
            yield part[start : start + _PIECE_BYTES]


async def _body_of(reply: aiohttp.ClientResponse) -> memoryview:
    if reply.content_length is None or "content-encoding" in reply.headers:  # a proxy's doing
        return memoryview(bytearray(await reply.read()))
    padding = -reply.content_length % _ALIGNMENT  # which aligns the end, and so the tensors there
    body = rest = np.empty(padding + reply.content_length, np.uint8).data[padding:]
    async for piece, _ in reply.content.iter_chunks():
        rest[: len(piece)], rest = piece, rest[len(piece) :]
    return body[: len(body) - len(rest)]
