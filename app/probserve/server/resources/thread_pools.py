"""Separate threads for short and long work, so that short requests never wait for long ones."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from probserve.server.resources.admission import Pool, Queueing, Share

T = TypeVar("T")

# A unit of effort is an evaluation, or a byte of text parsed or written: a few nanoseconds.
INLINE_EFFORT = 1 << 16  # less than handing it to a thread would cost the event loop
_SHORT_EFFORT = 1 << 23
_THREADS_A_POOL = 2  # the kernels spread over every thread, so more would only take turns


class ThreadPools:
    def __init__(self, queueing: Queueing) -> None:
        self._short = Pool(_THREADS_A_POOL, queueing)
        self._long = Pool(_THREADS_A_POOL, queueing)
        self._threads = ThreadPoolExecutor(2 * _THREADS_A_POOL, "probserve-work")

    @property
    def waiting(self) -> int:
        return self._short.waiting + self._long.waiting

    async def run(self, effort: int, work: Callable[[], T]) -> T:
        with Share(self._short if effort <= _SHORT_EFFORT else self._long) as thread:
            if not thread.try_growing_to(1):
                await thread.wait_to_grow_to(1)
            return await asyncio.get_running_loop().run_in_executor(self._threads, work)
