"""A client's connections, and the thread that works them."""

import asyncio
import os
import socket
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from functools import cached_property
from typing import Any

import aiohttp

from probserve.client.connection import ClientConnection, Parts, Response
from probserve.client.target import Target

_MOST_CONNECTIONS = 100


class Transport:
    """Has an event loop of its own, so that any thread or other loop may wait for its answers."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self._process = os.getpid()
        self._lock = threading.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._is_closed = False
        # Only the loop touches these.
        self._closing = asyncio.Event()
        self._turns = asyncio.Semaphore(_MOST_CONNECTIONS)
        self._idle: list[ClientConnection] = []

    @property
    def is_inherited(self) -> bool:
        """A forked process lacks the thread, and must leave its parent's connections alone."""
        return self._process != os.getpid()

    def start(self, exchange: Callable[[], Coroutine[Any, Any, Response]]) -> Future[Response]:
        """Cancelling the future hangs up, which tells the server to stop."""
        with self._lock:
            if self._is_closed:
                raise RuntimeError("Cannot send a request, as the client has been closed.")
            self._loop = self._loop or self._start()
            return asyncio.run_coroutine_threadsafe(exchange(), self._loop)

    def close(self) -> None:
        """Calls that have begun still get their answers."""
        if self.is_inherited:
            return
        with self._lock:
            if self._loop and not self._is_closed:
                self._loop.call_soon_threadsafe(self._closing.set)
            self._is_closed = True

    def _start(self) -> asyncio.AbstractEventLoop:
        loop = _Loop()

        def work() -> None:
            with asyncio.Runner(loop_factory=lambda: loop) as runner:
                runner.run(self._until_closed())

        threading.Thread(target=work, name="probserve-client", daemon=True).start()
        return loop

    async def _until_closed(self) -> None:
        await self._closing.wait()
        while calls := asyncio.all_tasks() - {asyncio.current_task()}:
            await asyncio.wait(calls)
        for connection in self._idle:
            await connection.close()

    async def post(self, model: str, parts: Parts) -> Response:
        async with self._turns:
            connection = await self._connection()
            try:
                return await connection.post(model, parts)
            finally:
                self._idle.append(connection)

    async def _connection(self) -> ClientConnection:
        while self._idle:
            if (connection := self._idle.pop()).is_usable:
                return connection
            await connection.close()
        return ClientConnection(self.target, self._cookies)

    @cached_property
    def _cookies(self) -> aiohttp.CookieJar:
        """A load balancer's keep us with our kept tensors. `unsafe` allows an IP address's."""
        return aiohttp.CookieJar(unsafe=True, quote_cookie=False)


class _Loop(asyncio.SelectorEventLoop):
    async def getaddrinfo(self, *arguments: Any, **named: Any) -> Any:
        try:
            return await super().getaddrinfo(*arguments, **named)
        except RuntimeError:  # thread pools take no work once the main thread has ended
            return socket.getaddrinfo(*arguments, **named)
