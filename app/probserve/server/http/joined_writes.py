"""Sending a reply's head and body in one system call, which wakes the caller once, not twice."""

import asyncio
from typing import Any

_REPLY_START = b"HTTP/1.1 "  # whatever its status


class JoinedWrites:
    """A transport that holds what is written until the event loop's next turn."""

    def __init__(self, transport: asyncio.Transport, loop: asyncio.AbstractEventLoop) -> None:
        self._transport, self._loop = transport, loop
        self._held: list[bytes] = []
        self._sent_ahead = 0
        self.is_closing = transport.is_closing

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if not self._held:
            self._loop.call_soon(self.flush)
        self._held.append(data[self._sent_ahead :])
        self._sent_ahead = 0

    def send_a_byte_ahead(self) -> None:
        """Sends one more byte of the reply that is to be written next, while any is known."""
        byte = _REPLY_START[self._sent_ahead : self._sent_ahead + 1]
        self._held.append(byte)
        self._sent_ahead += len(byte)
        self.flush()

    def close(self) -> None:
        self.flush()
        self._transport.close()

    def flush(self) -> None:
        held, self._held = self._held, []
        if held and not self.is_closing():
            self._transport.writelines(held)
