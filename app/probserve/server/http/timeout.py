"""How long a caller may take to send a body, or to read a reply."""

import asyncio
from time import monotonic

from probserve.settings import Limits


class TransferTimeout:
    """Limits each step of one upload or download, and also the whole transfer."""

    def __init__(self, limits: Limits) -> None:
        self._step = limits.stall_timeout
        self._end = monotonic() + limits.stall_timeout + limits.timeout

    def step(self) -> asyncio.Timeout:
        return asyncio.timeout(min(self._step, self._end - monotonic()))
