"""A reply whose large parts go out as they lie, without being joined."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from starlette.types import Send

_JOINED_UP_TO = 1 << 16


@dataclass(slots=True)
class Reply:
    parts: Sequence[bytes | memoryview]
    status: int = 200
    media_type: str = "application/json"
    headers: dict[str, str] = field(default_factory=dict)

    async def send(self, send: Send, *, then_end: bool = True) -> None:
        length = sum(map(len, self.parts))
        headers = {"content-type": self.media_type, "content-length": str(length), **self.headers}
        encoded = [(name.encode(), value.encode()) for name, value in headers.items()]
        await send({"type": "http.response.start", "status": self.status, "headers": encoded})
        parts = [b"".join(self.parts)] if length <= _JOINED_UP_TO else self.parts
        for number, part in enumerate(parts, 1):
            has_more = number < len(parts) or not then_end
            await send({"type": "http.response.body", "body": part, "more_body": has_more})

    @staticmethod
    async def end(send: Send) -> None:
        await send({"type": "http.response.body"})
