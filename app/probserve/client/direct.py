"""Transports for plain HTTP, on the standard library.

httpx copies each byte several times, which doubles the round trip of a large tensor, and its
bookkeeping doubles that of a small one. Here a reply is received straight into the array.
"""

import asyncio
import base64
import contextlib
import socket
import urllib.request
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection, HTTPException, HTTPResponse
from typing import Any

import httpx

from probserve.client.messages import Answer, Message, joined, new_body

_MOST_ASYNC_CALLS = 100  # at once, as in httpx


def is_direct(url: httpx.URL) -> bool:
    """Whether these transports can be used. With TLS or a proxy, httpx's are needed."""
    has_proxy = not {"http", "all"}.isdisjoint(urllib.request.getproxies())
    is_local = url.host in ("localhost", "127.0.0.1", "::1")  # no proxy could reach it
    return url.scheme == "http" and (
        not has_proxy or is_local or bool(urllib.request.proxy_bypass(url.host))
    )


class DirectTransport:
    """A pool of connections to one server. It fails with httpx's errors."""

    def __init__(
        self, base_url: httpx.URL, headers: Mapping[str, str], timeout: float | None, **_: object
    ) -> None:
        self._url, self._timeout = base_url, timeout
        self._prefix = base_url.raw_path.decode().removesuffix("/") + "/"
        self._headers = {"host": base_url.netloc.decode(), **headers}
        if base_url.username or base_url.password:
            secret = f"{base_url.username}:{base_url.password}".encode()
            self._headers["authorization"] = f"Basic {base64.b64encode(secret).decode()}"
        self._is_closed = False
        self._cookies = httpx.Cookies()  # a load balancer's, which keep us with our kept tensors
        self._idle: list[HTTPConnection] = []  # append and pop are atomic, so threads may share it

    def post(self, message: Message) -> Answer:
        connection = self._connection()
        answer = self._exchange(connection, message)
        self._idle.append(connection)
        return answer

    def close(self) -> None:
        self._is_closed = True
        while connection := self._take():
            connection.close()

    def _connection(self) -> HTTPConnection:
        if self._is_closed:
            raise RuntimeError("Cannot send a request, as the client has been closed.")
        url = self._url
        return self._take() or HTTPConnection(url.raw_host.decode(), url.port or 80, self._timeout)

    def _take(self) -> HTTPConnection | None:
        with contextlib.suppress(IndexError):
            while not _is_open(connection := self._idle.pop()):
                connection.close()
            return connection
        return None

    def _exchange(self, connection: HTTPConnection, message: Message) -> Answer:
        try:
            self._send(connection, message)
            with connection.getresponse() as reply:
                return self._receive(reply, message)
        except BaseException as error:
            connection.close()
            if isinstance(error, TimeoutError):
                raise httpx.TimeoutException(str(error)) from error
            if isinstance(error, OSError | HTTPException):
                raise httpx.NetworkError(str(error)) from error
            raise

    def _send(self, connection: HTTPConnection, message: Message) -> None:
        headers = self._headers | message.headers
        if self._cookies:
            self._cookies.set_cookie_header(request := self._as_request(message))
            headers |= {name: value for name, value in request.headers.items() if name == "cookie"}
        if connection.sock is None:
            connection.connect()
        # A server may refuse a body and hang up before the end of it. Its reply says why.
        with contextlib.suppress(ConnectionError):
            connection.request("POST", self._prefix + message.path, message.pieces, headers)

    def _receive(self, reply: HTTPResponse, message: Message) -> Answer:
        if not reply.length:  # empty, or in chunks
            body = joined([reply.read()])
        elif reply.readinto(body := new_body(reply.length)) < len(body):
            raise ConnectionError("the reply was cut short")
        headers = {name.lower(): value for name, value in reply.headers.raw_items()}
        if "set-cookie" in headers:
            request, each = self._as_request(message), reply.getheaders()
            self._cookies.extract_cookies(httpx.Response(200, headers=each, request=request))
        if "content-encoding" in headers:  # a proxy's, though we asked for none
            body = joined([httpx.Response(200, headers=headers, content=bytes(body)).content])
        return Answer(reply.status, reply.reason, headers, body)

    def _as_request(self, message: Message) -> httpx.Request:
        return httpx.Request("POST", self._url.join(self._prefix + message.path))


class AsyncDirectTransport(DirectTransport):
    """Threads move the bytes, which also leaves the event loop free."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self._threads = ThreadPoolExecutor(_MOST_ASYNC_CALLS, "probserve-client")

    async def apost(self, message: Message) -> Answer:
        connection = self._connection()
        work = self._threads.submit(self._exchange, connection, message)
        try:
            answer = await asyncio.wrap_future(work)
        except asyncio.CancelledError:
            # Wakes the thread, and tells the server to stop.
            with contextlib.suppress(OSError, AttributeError):  # it may have no socket yet
                connection.sock.shutdown(socket.SHUT_RDWR)
            work.add_done_callback(lambda _: connection.close())
            raise
        self._idle.append(connection)
        return answer

    async def aclose(self) -> None:
        self._threads.shutdown(wait=False)
        self.close()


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
