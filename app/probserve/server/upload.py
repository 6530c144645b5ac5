"""Reading a request's body within a limit, before and after decompression."""

import asyncio
import contextlib
import zlib
from collections.abc import Mapping

import numpy as np
from starlette.requests import ClientDisconnect
from starlette.types import Receive

from probserve.errors import Unreadable
from probserve.limits import Limits

_DRAIN_SECONDS = 10
_INFLATE_STEP = 1 << 20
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
    def __init__(self, receive: Receive, headers: Mapping[str, str], limits: Limits) -> None:
        self._receive = receive
        self._headers = headers
        self._limits = limits
        self._encoding = headers.get("content-encoding", "").strip().lower() or "identity"
        self.is_complete = False

    @property
    def is_compressed(self) -> bool:
        return self._encoding != "identity"

    async def read(self, limit: str) -> memoryview:
        """The body as it was sent. `limit` names the one that applies."""
        if self._encoding not in ("identity", "gzip", "x-gzip", "deflate"):
            raise Unreadable("Content-Encoding must be gzip or deflate.")
        declared = header_number(self._headers, "content-length")
        if declared is None:
            grown = bytearray()
            while not self.is_complete:
                grown += await self._next_chunk()
                self._check(limit, len(grown))
            return memoryview(grown)

        self._check(limit, declared)
        chunk = await self._next_chunk()
        if self.is_complete:
            return memoryview(chunk)
        # NumPy neither zeroes the room nor touches it before the bytes come.
        body, filled = np.empty(declared, np.uint8).data, 0
        while True:
            if filled + len(chunk) > declared:
                raise Unreadable("The body is longer than its Content-Length.")
            body[filled : filled + len(chunk)] = chunk
            filled += len(chunk)
            if self.is_complete:
                return body[:filled]
            chunk = await self._next_chunk()

    def decompress(self, body: memoryview, limit: str) -> memoryview:
        if not self.is_compressed:
            return body
        # Some clients' "deflate" has no zlib header.
        has_header = len(body) > 1 and body[0] & 0x0F == 8 and (body[0] << 8 | body[1]) % 31 == 0
        is_bare = self._encoding == "deflate" and not has_header
        inflater = zlib.decompressobj(_BARE_DEFLATE if is_bare else _GZIP_OR_ZLIB)
        inflated = bytearray()
        try:
            for start in range(0, len(body), _INFLATE_STEP):
                room = getattr(self._limits, limit) + 1 - len(inflated)
                inflated += inflater.decompress(body[start : start + _INFLATE_STEP], room)
                self._check(limit, len(inflated), "The decompressed body's length")
                if inflater.unused_data:
                    break
        except zlib.error:
            raise Unreadable(f"The body is not valid {self._encoding} data.") from None
        if not inflater.eof or inflater.unused_data:
            raise Unreadable(f"The body is not one complete {self._encoding} stream.")
        return memoryview(inflated)

    async def drain(self) -> None:
        """Discards the rest. Closing on unread bytes resets the connection, and loses the reply."""
        with contextlib.suppress(TimeoutError, ClientDisconnect):
            async with asyncio.timeout(_DRAIN_SECONDS):
                while not self.is_complete:
                    await self._next_chunk()

    def _check(self, limit: str, length: int, what: str = "The body's length") -> None:
        self._limits.check(limit, length, what)

    async def _next_chunk(self) -> bytes:
        message = await self._receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        self.is_complete = not message.get("more_body", False)
        chunk: bytes = message.get("body", b"")
        return chunk
