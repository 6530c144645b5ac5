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
        for message in self.messages():
            await send(message)

    def messages(self) -> Iterator[Message]:
        length = self.length
        headers = {"content-type": self.media_type, "content-length": str(length), **self.headers}
        encoded = [(name.encode(), value.encode()) for name, value in headers.items()]
        yield {"type": "http.response.start", "status": self.status, "headers": encoded}
        if length <= _PIECE:
            yield {"type": "http.response.body", "body": b"".join(self.parts)}
            return
        for part in self.parts:
            for start in range(0, len(part), _PIECE):
                # A copy, for a view that was stuck in an unread connection would keep it all alive.
                piece = bytes(part[start : start + _PIECE])
                yield {"type": "http.response.body", "body": piece, "more_body": True}
        yield {"type": "http.response.body"}
