"""An httpx transport that moves large bodies without copying them.

httpx's own reads 64 KiB at a time and copies each byte five times, which doubles the round trip
of a large tensor. The standard library can receive straight into the array.
"""

import contextlib
import selectors
import urllib.request
from collections.abc import Iterator, Sequence
from http.client import HTTPConnection, HTTPException, HTTPResponse
from typing import Any

import httpx
import numpy as np

_ALIGNMENT = 16


def direct_transport(url: httpx.URL) -> httpx.BaseTransport | None:
    """None where there is TLS or a proxy to deal with, which httpx does better."""
    has_proxy = not {"http", "all"}.isdisjoint(urllib.request.getproxies())
    if url.scheme != "http" or (has_proxy and not urllib.request.proxy_bypass(url.host)):
        return None
    return _DirectTransport(url.raw_host.decode(), url.port or 80)


def joined(pieces: Sequence[bytes | memoryview]) -> memoryview:
    """A body from any transport, as one writable buffer."""
    if len(pieces) == 1 and isinstance(pieces[0], memoryview):
        return pieces[0]
    body = rest = _new_body(sum(map(len, pieces)))
    for piece in pieces:
        rest[: len(piece)], rest = piece, rest[len(piece) :]
    return body


def _new_body(size: int) -> memoryview:
    """A reply's tensors come last, so aligning its end aligns them."""
    padding = -size % _ALIGNMENT
    return np.empty(padding + size, np.uint8).data[padding:]


class _DirectTransport(httpx.BaseTransport):
    def __init__(self, host: str, port: int) -> None:
        self._host, self._port = host, port
        self._idle: list[HTTPConnection] = []  # append and pop are atomic, so threads may share it

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        timeout = request.extensions["timeout"]["read"]
        with contextlib.ExitStack() as on_failure:
            connection = self._take_idle() or self._connect(timeout)
            on_failure.callback(connection.close)
            try:
                _send(connection, request)
                reply = connection.getresponse()
                body = _receive(reply)
            except TimeoutError as error:
                raise httpx.ReadTimeout(str(error)) from error
            except (OSError, HTTPException) as error:
                raise httpx.NetworkError(str(error)) from error
            on_failure.pop_all()
        self._idle.append(connection)
        return httpx.Response(reply.status, headers=reply.getheaders(), stream=_Whole(body))

    def close(self) -> None:
        while connection := self._take_idle():
            connection.close()

    def _take_idle(self) -> HTTPConnection | None:
        with contextlib.suppress(IndexError):
            while not _is_open(connection := self._idle.pop()):
                connection.close()
            return connection
        return None

    def _connect(self, timeout: float | None) -> HTTPConnection:
        connection = HTTPConnection(self._host, self._port, timeout=timeout)
        try:
            connection.connect()
        except TimeoutError as error:
            raise httpx.ConnectTimeout(str(error)) from error
        except OSError as error:
            raise httpx.ConnectError(str(error)) from error
        return connection


def _is_open(connection: HTTPConnection) -> bool:
    """An idle connection has something to read only once the server has closed it."""
    if connection.sock is None:
        return False
    with selectors.DefaultSelector() as selector:
        selector.register(connection.sock, selectors.EVENT_READ)
        return not selector.select(0)


def _send(connection: HTTPConnection, request: httpx.Request) -> None:
    assert isinstance(request.stream, httpx.SyncByteStream)
    # A server may refuse a body and hang up before the end of it. Its reply says why.
    with contextlib.suppress(ConnectionError):
        path = request.url.raw_path.decode()
        connection.request(request.method, path, request.stream, request.headers)


def _receive(reply: HTTPResponse) -> memoryview:
    if not reply.length:  # empty, or in chunks
        return joined([reply.read()])
    body = _new_body(reply.length)
    if reply.readinto(body) < len(body):
        reply.close()
        raise ConnectionError("the reply was cut short")
    return body


class _Whole(httpx.SyncByteStream):
    def __init__(self, body: memoryview) -> None:
        self._body: memoryview | None = body

    def __iter__(self) -> Iterator[Any]:
        # A response is in a reference cycle, where the body would wait for the collector.
        body, self._body = self._body, None
        yield body
