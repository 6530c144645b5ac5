"""Separate threads for short and long work, so that short requests never wait for long ones."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from probserve.backends.protocol import Cancellation
from probserve.errors import TooSlow
from probserve.server.resources.admission import Pool, Share
from probserve.settings import ServerSettings

T = TypeVar("T")

# A unit of effort is an evaluation, or a byte of text parsed or written: a few nanoseconds.
INLINE_EFFORT = 1 << 16  # less than handing it to a thread would cost the event loop
_SHORT_EFFORT = 1 << 23
# Estimates can be wrong. Work that takes longer than this moves on to the next place.
INLINE_SECONDS = 0.003
_SHORT_SECONDS = 0.5
_THREADS_A_POOL = 2  # the kernels spread over every thread, so more would only take turns


class ThreadPools:
    def __init__(self, settings: ServerSettings) -> None:
        self._short = Pool(_THREADS_A_POOL, settings)
        self._long = Pool(_THREADS_A_POOL, settings)
        self._threads = ThreadPoolExecutor(2 * _THREADS_A_POOL, "probserve-work")

    @property
    def waiting(self) -> int:
        return self._short.waiting + self._long.waiting

    async def run(self, effort: int, work: Callable[[], T], cancellation: Cancellation) -> T:
        """`work` raises TooSlow once it is cancelled, and may then be called again."""
        loop = asyncio.get_running_loop()
        with Share(self._short) as short, Share(self._long) as long:
            if effort <= _SHORT_EFFORT:
                has_been_stopped = False

                def leave_the_short_pool() -> None:
                    nonlocal has_been_stopped
                    if long.try_growing_to(1):
                        short.shrink_to(0)
                    else:
                        has_been_stopped = True
                        cancellation.cancel()

                await short.grow_to(1)
                timer = loop.call_later(_SHORT_SECONDS, leave_the_short_pool)
                try:
                    return await loop.run_in_executor(self._threads, work)
                except TooSlow:
                    if not has_been_stopped:
                        raise
                finally:
                    timer.cancel()
                    if has_been_stopped:
                        cancellation.resume()
                short.shrink_to(0)
            await long.grow_to(1)
            return await loop.run_in_executor(self._threads, work)
