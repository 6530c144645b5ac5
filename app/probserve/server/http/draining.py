"""Going out of service in good order when SIGTERM comes.

uvicorn's `timeout_lame_duck` does not tell the application, so readiness would stay 200. It also
makes Ctrl+C wait.
"""

import asyncio
import contextlib
import signal
import threading
from collections.abc import Iterator
from types import FrameType


class Draining:
    """Holds the signal back from the HTTP server, while load balancers learn that we are going."""

    def __init__(self, delay: float) -> None:
        self._delay = delay
        self.has_begun = False

    @contextlib.contextmanager
    def on_sigterm(self) -> Iterator[None]:
        stop_server = signal.getsignal(signal.SIGTERM)
        if not callable(stop_server) or threading.current_thread() is not threading.main_thread():
            yield
            return
        loop = asyncio.get_running_loop()

        def begin(number: int, _: FrameType | None) -> None:
            self.has_begun = True
            loop.call_soon_threadsafe(loop.call_later, self._delay, stop_server, number, None)

        signal.signal(signal.SIGTERM, begin)
        try:
            yield
        finally:
            signal.signal(signal.SIGTERM, stop_server)
