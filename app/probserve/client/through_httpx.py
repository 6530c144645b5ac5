"""Transports for TLS and proxies."""

from collections.abc import AsyncIterator, Iterable
from typing import Any

import httpx

from probserve.client.messages import Answer, Message, joined


class HttpxTransport:
    def __init__(self, **settings: Any) -> None:
        self._http = httpx.Client(**settings)

    def post(self, message: Message) -> Answer:
        path, headers = message.path, message.headers
        with self._http.stream("POST", path, headers=headers, content=message.pieces) as reply:
            return _answer(reply, list(reply.iter_bytes()))

    def close(self) -> None:
        self._http.close()


class AsyncHttpxTransport:
    def __init__(self, **settings: Any) -> None:
        self._http = httpx.AsyncClient(**settings)

    async def apost(self, message: Message) -> Answer:
        path, headers, content = message.path, message.headers, _each(message.pieces)
        async with self._http.stream("POST", path, headers=headers, content=content) as reply:
            return _answer(reply, [piece async for piece in reply.aiter_bytes()])

    async def aclose(self) -> None:
        await self._http.aclose()


def _answer(reply: httpx.Response, pieces: list[bytes]) -> Answer:
    return Answer(reply.status_code, reply.reason_phrase, reply.headers, joined(pieces))


async def _each(pieces: Iterable[bytes]) -> AsyncIterator[bytes]:
    for piece in pieces:
        yield piece
