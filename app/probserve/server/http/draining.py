"""Going out of service in good order when SIGTERM comes.

uvicorn's `timeout_lame_duck` does not tell the application, so readiness would stay 200. It also
makes Ctrl+C wait.
"""

import asyncio
import signal
import threading
from types import FrameType


def drain_on_sigterm(draining: asyncio.Event, delay: float) -> None:
    """Holds the signal back from the HTTP server, while load balancers learn that we are going."""
    stop_server, loop = signal.getsignal(signal.SIGTERM), asyncio.get_running_loop()
    if not callable(stop_server) or threading.current_thread() is not threading.main_thread():
        return

    def begin(number: int, _: FrameType | None) -> None:
        draining.set()
        loop.call_soon_threadsafe(loop.call_later, delay, stop_server, number, None)

    signal.signal(signal.SIGTERM, begin)  # the server puts back the original when it stops
