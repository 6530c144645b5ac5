"""A reply whose large parts are never joined."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from starlette.types import Message, Send

_PIECE = 1 << 19


@dataclass(slots=True)
class Reply:
    parts: Sequence[bytes | memoryview]
    status: int = 200
    media_type: str = "application/json"
    headers: dict[str, str] = field(default_factory=dict)

    @property
    def length(self) -> int:
        return sum(map(len, self.parts))

    async def send(self, send: Send) -> None:
        """For one that is short."""
        body = b"".join(self.parts)
        await send(self._start(len(body)))
        await send({"type": "http.response.body", "body": body})

    def messages(self) -> Iterator[Message]:
        yield self._start(self.length)
        for part in self.parts:
            for start in range(0, len(part), _PIECE):
                # A copy, for a view that was stuck in an unread connection would keep it all alive.
                piece = bytes(part[start : start + _PIECE])
                yield {"type": "http.response.body", "body": piece, "more_body": True}
        yield {"type": "http.response.body"}

    def _start(self, length: int) -> Message:
        headers = [(b"content-type", self.media_type.encode()), (b"content-length", b"%d" % length)]
        for name, value in self.headers.items():
            headers.append((name.encode(), value.encode()))
        return {"type": "http.response.start", "status": self.status, "headers": headers}
