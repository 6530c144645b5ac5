"""Reading a request's body within its limit, before and after decompression."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator

import numpy as np
from isal import isal_zlib as zlib  # several times as fast as the standard library's
from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive

from probserve.errors import Stalled, Unreadable
from probserve.server.exchange import Head
from probserve.server.http.headers import content_encoding, header_number
from probserve.server.http.timeout import TransferTimeout

HAS_ARRIVED = "probserve.has_arrived"  # in the scope, once our own server has the whole body
_GROWTH = 8
_INFLATE_STEP = 1 << 18
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS
_BARE_DEFLATE = -zlib.MAX_WBITS


async def read_body(
    receive: Receive,
    head: Head,
    limit: str,
    reserve: Callable[[int, int], Awaitable[None]],
    has_arrived: bool,
) -> memoryview:
    """`limit` names the one that applies.

    `reserve(length, expected)` is awaited before `length` bytes of the `expected` are held.
    """
    limits, encoding = head.limits, content_encoding(head.headers)
    declared = header_number(head.headers, "content-length") or 0
    limits.check(limit, declared, "The body's length")
    if not has_arrived:
        await reserve(0, declared)
    timeout = TransferTimeout(limits)
    # A body that is here cannot stall, which spares small requests a timer.
    chunk, has_more = _chunk_in(await (receive() if has_arrived else _wait(receive, timeout)))
    if declared == len(chunk) and not (has_more or encoding):
        return memoryview(chunk)

    inflater = _Inflater(encoding) if encoding else None
    body, received = _Buffer(declared if declared and not inflater else getattr(limits, limit)), 0
    while True:
        received += len(chunk)
        limits.check(limit, received, "The body's length")
        for piece in inflater.feed(chunk) if inflater else [chunk]:
            length = body.length + len(piece)
            limits.check(limit, length, "The decompressed body's length")
            await reserve(length, max(length, declared))
            body.append(piece)
            if inflater:
                await asyncio.sleep(0)  # one chunk may inflate to hundreds of pieces
        if not has_more:
            break
        chunk, has_more = _chunk_in(await _wait(receive, timeout))
    if inflater:
        inflater.finish()
    return body.content


async def _wait(receive: Receive, timeout: TransferTimeout) -> Message:
    try:
        async with timeout.step():
            return await receive()
    except TimeoutError:
        raise Stalled("The body stopped coming, or came too slowly.") from None


def _chunk_in(message: Message) -> tuple[bytes, bool]:
    """The chunk, and whether more follow."""
    if message["type"] == "http.disconnect":
        raise ClientDisconnect
    return message.get("body", b""), message.get("more_body", False)


class _Buffer:
    """A growing body, in a NumPy array because that is not zeroed and uses huge pages."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._room = np.empty(0, np.uint8).data
        self.length = 0

    @property
    def content(self) -> memoryview:
        return self._room[: self.length]

    def append(self, piece: bytes) -> None:
        end = self.length + len(piece)
        if end > len(self._room):
            size = self._limit
            while size // _GROWTH >= end:
                size //= _GROWTH
            content, self._room = self.content, np.empty(size, np.uint8).data
            self._room[: self.length] = content
        self._room[self.length : end] = piece
        self.length = end


class _Inflater:
    def __init__(self, encoding: str) -> None:
        self._encoding = encoding
        self._stream: zlib.Decompress | None = None
        self._unread = b""

    def feed(self, chunk: bytes) -> Iterator[bytes]:
        """Yields after every step, so that the event loop has its turns among empty members too."""
        self._unread += chunk
        while (self._stream and not self._stream.eof) or len(self._unread) >= 2:
            if self._stream is None or self._stream.eof:
                if self._stream and self._encoding == "deflate":  # only gzip has members
                    raise self._incomplete()
                self._stream = zlib.decompressobj(self._format())
            stream = self._stream
            try:
                piece = stream.decompress(self._unread, _INFLATE_STEP)
            except zlib.error:  # type: ignore[misc]  # its stubs have an instance
                raise Unreadable(f"The body is not valid {self._encoding} data.") from None
            self._unread = stream.unused_data if stream.eof else stream.unconsumed_tail
            if not (piece or stream.eof):
                return
            yield piece

    def finish(self) -> None:
        if self._unread or not (self._stream and self._stream.eof):
            raise self._incomplete()

    def _format(self) -> int:
        """Some clients' "deflate" has no zlib header."""
        has_header = self._unread[0] & 0x0F == 8 and int.from_bytes(self._unread[:2]) % 31 == 0
        return _BARE_DEFLATE if self._encoding == "deflate" and not has_header else _GZIP_OR_ZLIB

    def _incomplete(self) -> Unreadable:
        return Unreadable(f"The {self._encoding} data is cut short, or has other bytes after it.")
