"""Bearer authentication."""

import hashlib
import hmac
from collections.abc import Iterable

NOBODY = 0


class Keys:
    """A caller is known by the position of their key, counted from 1."""

    def __init__(self, keys: Iterable[str]) -> None:
        self._digests = [_digest(key.encode()) for key in keys]
        self.are_required = bool(self._digests)

    def identify(self, authorization: str) -> int:
        """Takes the same time wherever the token differs from a key, and whatever their lengths."""
        scheme, _, token = authorization.encode("latin-1").strip().partition(b" ")
        given = _digest(token.strip())
        matches = [hmac.compare_digest(given, digest) for digest in self._digests]
        return matches.index(True) + 1 if any(matches) and scheme.lower() == b"bearer" else NOBODY


def _digest(key: bytes) -> bytes:
    return hashlib.sha256(key).digest()
