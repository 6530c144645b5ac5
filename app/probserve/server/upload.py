"""Reading a request's body within its limit, before and after decompression."""

import asyncio
import zlib
from collections.abc import Awaitable, Callable, Iterator, Mapping

import numpy as np
from starlette.requests import ClientDisconnect
from starlette.types import Receive

from probserve.errors import Stalled, Unreadable
from probserve.server.exchange import Head
from probserve.server.patience import Patience

_INFLATE_STEP = 1 << 18
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS
_BARE_DEFLATE = -zlib.MAX_WBITS


def header_number(headers: Mapping[str, str], name: str) -> int | None:
    text = headers.get(name)
    if text is None:
        return None
    if not (text.isascii() and text.isdigit() and len(text) <= 20):
        raise Unreadable(f"The {name.title()} header must be a whole number.")
    return int(text)


class Upload:
    """`limit` names the one that applies. `reserve(length)` is awaited before that much is held."""

    def __init__(
        self, receive: Receive, head: Head, limit: str, reserve: Callable[[int], Awaitable[None]]
    ) -> None:
        self._receive = receive
        self._head = head
        self._limit = limit
        self._reserve = reserve
        self._patience = Patience(head.limits)
        self._is_complete = False

    async def read(self) -> memoryview:
        encoding = self._head.headers.get("content-encoding", "").strip().lower() or "identity"
        if encoding not in ("identity", "gzip", "x-gzip", "deflate"):
            raise Unreadable("Content-Encoding must be gzip or deflate.")
        declared = header_number(self._head.headers, "content-length")
        self._check(declared or 0)
        await self._reserve(declared or 0)
        if encoding != "identity":
            return await self._read_growing(_Inflater(encoding))
        return await (self._read_growing(None) if declared is None else self._read_known(declared))

    async def _read_known(self, length: int) -> memoryview:
        chunk = await self._next_chunk()
        if self._is_complete:
            return memoryview(chunk)
        # NumPy neither zeroes the room nor touches it before the bytes come.
        body, filled = np.empty(length, np.uint8).data, 0
        while True:
            if filled + len(chunk) > length:
                raise Unreadable("The body is longer than its Content-Length.")
            body[filled : filled + len(chunk)] = chunk
            filled += len(chunk)
            if self._is_complete:
                return body[:filled]
            chunk = await self._next_chunk()

    async def _read_growing(self, inflater: "_Inflater | None") -> memoryview:
        body, received = bytearray(), 0
        while not self._is_complete:
            chunk = await self._next_chunk()
            received += len(chunk)
            self._check(received)
            for piece in inflater.feed(chunk) if inflater else [chunk]:
                self._check(len(body) + len(piece), "The decompressed body's length")
                await self._reserve(len(body) + len(piece))
                body += piece
                await asyncio.sleep(0)  # one chunk may inflate to hundreds of pieces
        if inflater:
            inflater.finish()
        return memoryview(body)

    def _check(self, length: int, what: str = "The body's length") -> None:
        self._head.limits.check(self._limit, length, what)

    async def _next_chunk(self) -> bytes:
        try:
            async with self._patience.step():
                message = await self._receive()
        except TimeoutError:
            raise Stalled("The body stopped coming, or came too slowly.") from None
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        self._is_complete = not message.get("more_body", False)
        chunk: bytes = message.get("body", b"")
        return chunk


class _Inflater:
    def __init__(self, encoding: str) -> None:
        self._encoding = encoding
        self._stream: zlib._Decompress | None = None
        self._unread = b""

    def feed(self, chunk: bytes) -> Iterator[bytes]:
        self._unread += chunk
        if self._stream is None and len(self._unread) < 2:
            return
        stream = self._stream = self._stream or zlib.decompressobj(self._format())
        while True:
            try:
                piece = stream.decompress(self._unread, _INFLATE_STEP)
            except zlib.error:
                raise Unreadable(f"The body is not valid {self._encoding} data.") from None
            self._unread = stream.unconsumed_tail
            if stream.unused_data:
                raise self._incomplete()
            if not piece:
                return
            yield piece

    def finish(self) -> None:
        if not (self._stream and self._stream.eof):
            raise self._incomplete()

    def _format(self) -> int:
        """Some clients' "deflate" has no zlib header."""
        has_header = self._unread[0] & 0x0F == 8 and int.from_bytes(self._unread[:2]) % 31 == 0
        return _BARE_DEFLATE if self._encoding == "deflate" and not has_header else _GZIP_OR_ZLIB

    def _incomplete(self) -> Unreadable:
        return Unreadable(f"The body is not one complete {self._encoding} stream.")
