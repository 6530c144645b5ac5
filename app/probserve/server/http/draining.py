"""Going out of service in good order when SIGTERM comes.

uvicorn's `timeout_lame_duck` does not tell the application, so readiness would stay 200. It also
makes Ctrl+C wait.
"""

import asyncio
import signal
import threading
from types import FrameType


class Draining:
    """Holds the signal back from the HTTP server, while load balancers learn that we are going."""

    def __init__(self, delay: float) -> None:
        self._delay = delay
        self.has_begun = False

    def intercept_sigterm(self) -> None:
        """The HTTP server, when it has stopped, puts back the handler that it found."""
        stop_server, loop = signal.getsignal(signal.SIGTERM), asyncio.get_running_loop()
        if callable(stop_server) and threading.current_thread() is threading.main_thread():

            def begin(number: int, _: FrameType | None) -> None:
                self.has_begun = True
                loop.call_soon_threadsafe(loop.call_later, self._delay, stop_server, number, None)

            signal.signal(signal.SIGTERM, begin)
