"""What a transport is given, and what it gives back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

_ALIGNMENT = 16


@dataclass(slots=True)
class Message:
    path: str  # below the server's URL
    headers: dict[str, str]
    pieces: list[Any]  # bytes and views of arrays


@dataclass(slots=True)
class Response:
    status: int
    reason: str
    headers: Mapping[str, str]  # by names in lower case
    body: memoryview


def new_body(size: int) -> memoryview:
    """A writable buffer whose end is aligned, which aligns the tensors that end a reply."""
    padding = -size % _ALIGNMENT
    return np.empty(padding + size, np.uint8).data[padding:]


def joined(pieces: Sequence[bytes]) -> memoryview:
    body = rest = new_body(sum(map(len, pieces)))
    for piece in pieces:
        rest[: len(piece)], rest = piece, rest[len(piece) :]
    return body
