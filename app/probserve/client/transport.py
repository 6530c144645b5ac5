"""httpx transports that move large bodies without copying them.

httpx's own reads 64 KiB at a time and copies each byte several times, which doubles the round
trip of a large tensor. The standard library can receive straight into the array.
"""

import asyncio
import contextlib
import socket
import urllib.request
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection, HTTPException, HTTPResponse
from typing import Any

import httpx
import numpy as np

_ALIGNMENT = 16
_MOST_ASYNC_CALLS = 100  # at once, as in httpx


def is_direct(url: httpx.URL) -> bool:
    """Whether these transports can be used. With TLS or a proxy, httpx's own are needed."""
    has_proxy = not {"http", "all"}.isdisjoint(urllib.request.getproxies())
    is_local = url.host in ("localhost", "127.0.0.1", "::1")  # no proxy could reach it
    return url.scheme == "http" and (
        not has_proxy or is_local or bool(urllib.request.proxy_bypass(url.host))
    )


class DirectTransport(httpx.BaseTransport):
    """A pool of connections to one server."""

    def __init__(self) -> None:
        self._idle: list[HTTPConnection] = []  # append and pop are atomic, so threads may share it

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        assert isinstance(request.stream, httpx.SyncByteStream)
        with self._connection(request) as connection:
            return _exchange(connection, request, request.stream)

    @contextlib.contextmanager
    def _connection(self, request: httpx.Request) -> Iterator[HTTPConnection]:
        """An idle connection or a new one. It returns to the pool unless the block raises."""
        url, timeout = request.url, request.extensions["timeout"]["read"]
        connection = self._take() or HTTPConnection(url.raw_host.decode(), url.port or 80, timeout)
        yield connection
        self._idle.append(connection)

    def close(self) -> None:
        while connection := self._take():
            connection.close()

    def _take(self) -> HTTPConnection | None:
        with contextlib.suppress(IndexError):
            while not _is_open(connection := self._idle.pop()):
                connection.close()
            return connection
        return None


class AsyncDirectTransport(DirectTransport, httpx.AsyncBaseTransport):
    """Threads move the bytes, which also leaves the event loop free."""

    def __init__(self) -> None:
        super().__init__()
        self._threads = ThreadPoolExecutor(_MOST_ASYNC_CALLS, "probserve-client")

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        assert isinstance(request.stream, httpx.AsyncByteStream)
        pieces = [piece async for piece in request.stream]
        with self._connection(request) as connection:
            work = self._threads.submit(_exchange, connection, request, pieces)
            try:
                return await asyncio.wrap_future(work)
            except asyncio.CancelledError:
                # Wakes the thread, and tells the server to stop.
                with contextlib.suppress(OSError, AttributeError):  # it may have no socket yet
                    connection.sock.shutdown(socket.SHUT_RDWR)
                work.add_done_callback(lambda _: connection.close())
                raise

    async def aclose(self) -> None:
        self._threads.shutdown(wait=False)
        self.close()


def joined(pieces: Sequence[bytes | memoryview]) -> memoryview:
    """A body from any transport, as one writable buffer."""
    if len(pieces) == 1 and isinstance(pieces[0], memoryview):
        return pieces[0]
    body = rest = _new_body(sum(map(len, pieces)))
    for piece in pieces:
        rest[: len(piece)], rest = piece, rest[len(piece) :]
    return body


def _new_body(size: int) -> memoryview:
    """A buffer whose end is aligned, which aligns the tensors that end a reply."""
    padding = -size % _ALIGNMENT
    return np.empty(padding + size, np.uint8).data[padding:]


def _is_open(connection: HTTPConnection) -> bool:
    """An idle connection has something to read only once the server has closed it."""
    if connection.sock is None:
        return False
    connection.sock.setblocking(False)
    try:
        connection.sock.recv(1, socket.MSG_PEEK)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    finally:
        connection.sock.settimeout(connection.timeout)
    return False


def _exchange(
    connection: HTTPConnection, request: httpx.Request, pieces: Iterable[bytes]
) -> httpx.Response:
    with contextlib.ExitStack() as on_failure:
        on_failure.callback(connection.close)
        try:
            _send(connection, request, pieces)
            with connection.getresponse() as reply:
                body = _receive(reply)
        except TimeoutError as error:
            raise httpx.TimeoutException(str(error)) from error
        except (OSError, HTTPException) as error:
            raise httpx.NetworkError(str(error)) from error
        on_failure.pop_all()
    return httpx.Response(reply.status, headers=reply.getheaders(), stream=_Whole(body))


def _send(connection: HTTPConnection, request: httpx.Request, pieces: Iterable[bytes]) -> None:
    if connection.sock is None:
        connection.connect()
    # A server may refuse a body and hang up before the end of it. Its reply says why.
    with contextlib.suppress(ConnectionError):
        connection.request(request.method, request.url.raw_path.decode(), pieces, request.headers)


def _receive(reply: HTTPResponse) -> memoryview:
    if not reply.length:  # empty, or in chunks
        return joined([reply.read()])
    body = _new_body(reply.length)
    if reply.readinto(body) < len(body):
        raise ConnectionError("the reply was cut short")
    return body


class _Whole(httpx.SyncByteStream, httpx.AsyncByteStream):
    def __init__(self, body: memoryview) -> None:
        # Given up when it is read: a response is in a cycle, and waits for the garbage collector.
        self._unread = [body]

    def __iter__(self) -> Iterator[Any]:
        yield self._unread.pop()

    async def __aiter__(self) -> AsyncIterator[Any]:
        yield self._unread.pop()
