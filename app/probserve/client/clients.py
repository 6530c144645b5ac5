"""The two clients. They differ only in how they wait."""

import asyncio
import os
import ssl
import threading
import time
from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, Generic, Self, TypeVar

import httpx
from numpy.typing import ArrayLike

from probserve import api
from probserve.api import P, R, Request, described_by
from probserve.client.direct import AsyncDirectTransport, DirectTransport, is_direct
from probserve.client.kept import Kept
from probserve.client.remote_call import RemoteCall
from probserve.client.retries import Retries
from probserve.client.through_httpx import AsyncHttpxTransport, HttpxTransport
from probserve.errors import InvalidInput
from probserve.tensors import is_size

Http = TypeVar("Http")
Blocking = DirectTransport | HttpxTransport
Awaiting = AsyncDirectTransport | AsyncHttpxTransport


class _Base(Generic[Http]):
    _http: Http

    def __init__(
        self,
        url: str = "http://127.0.0.1:8000",
        *,
        api_key: str | None = None,
        timeout: float | None = 120,
        retries: int = 3,
        verify: ssl.SSLContext | bool = True,
    ) -> None:
        """Connects only when it is first used.

        Args:
            url: The server's address, which may end in a path prefix.
            api_key: One of the server's PROBSERVE_API_KEYS, if it has any.
            timeout: The most seconds to wait for a server that sends nothing, or says to come back
                later. None means no limit.
            retries: How often to try again when the server is busy or cannot be reached.
            verify: How an https server is trusted, as in httpx.
        """
        if timeout is not None and not 0 < timeout <= threading.TIMEOUT_MAX:
            raise InvalidInput("timeout must be a positive number, or None.", field="timeout")
        if not is_size(retries):
            raise InvalidInput("retries must be a whole number, and not negative.", field="retries")
        self._retries = Retries(retries, timeout)
        self._settings: dict[str, Any] = {
            "base_url": _checked_url(url),
            "headers": _headers(api_key),
            "timeout": timeout,
            "verify": verify,
        }
        self._http, self._process = self._open(), os.getpid()

    def keep(self, array: ArrayLike) -> Kept:
        """A handle that stands for `array`, which is then sent only to a server that lacks it.

        Args:
            array: The values, which the handle copies.
        """
        return Kept(array)

    def _open(self) -> Http:
        raise NotImplementedError

    def _connections(self) -> Http:
        # A forked process that shared its parent's connections would read the parent's replies.
        if self._process != os.getpid():
            self._http, self._process = self._open(), os.getpid()
        return self._http


def _blocking(describe: Callable[P, Request[R]]) -> Callable[Concatenate["Client", P], R]:
    request_of = api.requester(describe)

    def method(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> R:
        return self._answer(request_of(args, kwargs))

    return described_by(describe, method, owner="Client")


def _awaitable(
    describe: Callable[P, Request[R]],
) -> Callable[Concatenate["AsyncClient", P], Coroutine[Any, Any, R]]:
    request_of = api.requester(describe)

    async def method(self: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs) -> R:
        return await self._answer(request_of(args, kwargs))

    return described_by(describe, method, owner="AsyncClient")


class Client(_Base[Blocking]):
    """The library's functions, with the same results and errors, answered by a server.

    It keeps its connections open until it is closed. Threads may share one.
    """

    pdf = _blocking(api.pdf)
    pdf_grad = _blocking(api.pdf_grad)
    elementwise = _blocking(api.elementwise)
    elementwise_grad = _blocking(api.elementwise_grad)
    loglik = _blocking(api.loglik)
    fit = _blocking(api.fit)
    glm = _blocking(api.glm)
    cdf = _blocking(api.cdf)
    cdf_grad = _blocking(api.cdf_grad)
    sf = _blocking(api.sf)
    sf_grad = _blocking(api.sf_grad)
    quantile = _blocking(api.quantile)
    draw = _blocking(api.draw)

    def close(self) -> None:
        self._connections().close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _open(self) -> Blocking:
        is_plain = is_direct(self._settings["base_url"])
        return (DirectTransport if is_plain else HttpxTransport)(**self._settings)

    def _answer(self, request: Request[R]) -> R:
        call = RemoteCall(request, self._retries)
        while call.result is None:
            if call.pause:
                time.sleep(call.pause)
            try:
                answer = self._connections().post(call.message())
            except httpx.RequestError as failure:
                call.failed(failure, self._settings["base_url"])
            else:
                call.answered(answer)
        return call.result


class AsyncClient(_Base[Awaiting]):
    """`Client`, for asyncio."""

    pdf = _awaitable(api.pdf)
    pdf_grad = _awaitable(api.pdf_grad)
    elementwise = _awaitable(api.elementwise)
    elementwise_grad = _awaitable(api.elementwise_grad)
    loglik = _awaitable(api.loglik)
    fit = _awaitable(api.fit)
    glm = _awaitable(api.glm)
    cdf = _awaitable(api.cdf)
    cdf_grad = _awaitable(api.cdf_grad)
    sf = _awaitable(api.sf)
    sf_grad = _awaitable(api.sf_grad)
    quantile = _awaitable(api.quantile)
    draw = _awaitable(api.draw)

    async def aclose(self) -> None:
        await self._connections().aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def _open(self) -> Awaiting:
        is_plain = is_direct(self._settings["base_url"])
        return (AsyncDirectTransport if is_plain else AsyncHttpxTransport)(**self._settings)

    async def _answer(self, request: Request[R]) -> R:
        call = RemoteCall(request, self._retries)
        while call.result is None:
            await asyncio.sleep(call.pause)
            try:
                answer = await self._connections().apost(call.message())
            except httpx.RequestError as failure:
                call.failed(failure, self._settings["base_url"])
            else:
                call.answered(answer)
        return call.result


def _checked_url(url: str) -> httpx.URL:
    refusal = InvalidInput("url must be like http://127.0.0.1:8000.", field="url")
    try:
        parsed = httpx.URL(url)
    except httpx.InvalidURL as error:
        raise refusal from error
    if parsed.scheme not in ("http", "https") or not parsed.host or (parsed.port or 0) > 65535:
        raise refusal
    return parsed


def _headers(api_key: str | None) -> dict[str, str]:
    headers = {"content-type": "application/octet-stream", "accept-encoding": "identity"}
    headers["user-agent"] = "probserve"  # some firewalls refuse a request that has none
    if not api_key:
        return headers
    key = api_key.strip()  # one that was read from a file ends in a newline
    if not (key.isascii() and key.isprintable()):
        raise InvalidInput("api_key must be printable ASCII.", field="api_key")
    return headers | {"authorization": f"Bearer {key}"}
