"""One card of this process: starting it in the background, and remembering what went wrong."""

import logging
import os
import re
import threading
from collections.abc import Callable

from probserve.backends.gpu import installation
from probserve.backends.gpu.backend import CudaBackend
from probserve.backends.gpu.card import Card, is_sticky
from probserve.backends.gpu.dispatch.costs import CardLink
from probserve.backends.gpu.dispatch.examples import self_test
from probserve.backends.gpu.installation import summary
from probserve.backends.protocol import GpuFailure
from probserve.settings import Settings

_logger = logging.getLogger("probserve")
_MOST_CAUSES_LOGGED = 100


class Gpu:
    def __init__(
        self, settings: Settings, worker: int | None = None, index: int | None = None
    ) -> None:
        """`worker` is this process's number in a server, whose workers take the cards in turn."""
        self.settings, self._worker, self._index = settings, worker, index
        self._backend: CudaBackend | None = None
        self._others: dict[int, Gpu] = {}
        self._link: CardLink | None = None
        self.off_because: str | None = None  # once it is off, it stays off
        self._last_failure: str | None = None
        self._logged: set[str] = set()
        self._lock = threading.Lock()
        self._has_settled = threading.Event()
        self._started_in: int | None = None

    def of_card(self, index: int | None) -> "Gpu":
        """For a caller's arrays. Each card is opened, tested and turned off by itself."""
        if index is None or index == (self._worker or 0):
            return self
        if index not in self._others:
            self._others.setdefault(index, Gpu(self.settings, index=index))
        return self._others[index]

    def start(self) -> None:
        """Opens and tests the card in the background. Only the first call does anything."""
        if self._started_in is None:
            with self._lock:
                if self._started_in is None:
                    self._started_in = os.getpid()
                    self._begin()
        elif self._started_in != os.getpid() and not self.off_because:
            self.off_because = "CUDA does not survive fork. Start processes with spawn"
            self._has_settled = threading.Event()
            self._has_settled.set()

    def if_ready(self) -> CudaBackend | None:
        self.start()
        return None if self.off_because else self._backend

    def backend(self) -> CudaBackend:
        """Waits for the start."""
        self.start()
        self._has_settled.wait()
        if self.off_because or self._backend is None:
            raise GpuFailure(self.off_because)
        return self._backend

    def link(self) -> CardLink:
        """The cost of reaching the card, which the first call measures. Waits for the start."""
        backend = self.backend()
        with self._lock:
            self._link = self._link or CardLink.measure(backend)
            return self._link

    def describe(self) -> dict[str, object]:
        """The `gpu` entry of /v1/info. Waits for the start."""
        try:
            described = {"available": True, **self.backend().describe()}
        except GpuFailure as failure:
            return {"available": False, "reason": str(failure)}
        return described | ({"last_failure": self._last_failure} if self._last_failure else {})

    def note(self, error: Exception) -> str:
        """Logs a failure unless it is a repeat, and returns its cause."""
        cause = summary(error)
        if cause == self.off_because:
            return cause
        if is_sticky(error):
            cause = self.off_because = f"{cause}. The GPU is off until this process restarts"
        self._last_failure = cause
        kind = re.sub(r"\d[\d,]* bytes", "", cause)
        if kind not in self._logged and len(self._logged) < _MOST_CAUSES_LOGGED:
            self._logged.add(kind)
            _logger.warning("The GPU failed: %s.", cause)
            _logger.debug("The GPU's failure in full:", exc_info=error)
        return cause

    def _begin(self) -> None:
        try:
            if self.settings.device == "cpu":
                raise GpuFailure("PROBSERVE_DEVICE is cpu")
            installation.check_installed()
            in_background(self._open)
        except Exception as absence:
            self._turn_off(absence, logging.INFO)
            self._has_settled.set()

    def _open(self) -> None:
        try:
            backend = open_card(self.settings, self._index, self._worker)
            self_test(backend)
            self._backend = backend
            _logger.info("Using the GPU %s (card %d).", backend.card.name, backend.card.index)
        except Exception as error:
            # Imports may fail once the process is ending, and then nobody needs the GPU.
            self._turn_off(error, logging.DEBUG if is_exiting() else logging.WARNING)
        finally:
            self._has_settled.set()
        # Only a server times the link at the start: the library may never need it.
        will_choose = self.settings.device == "auto" and self.settings.gpu_threshold is None
        if self._backend and self._worker is not None and will_choose and not is_exiting():
            try:
                self.link()
            except Exception as error:
                self.note(error)

    def _turn_off(self, error: Exception, level: int) -> None:
        self.off_because = summary(error)
        _logger.log(level, "Not using a GPU: %s.", self.off_because)


def open_card(settings: Settings, index: int | None, worker: int | None = None) -> CudaBackend:
    """Moves this thread to the card, so it is not for a thread of the library's caller."""
    cupy = installation.import_cupy()
    count = installation.count_cards(cupy)
    if index is None:
        index = (worker or 0) % count
    cupy.cuda.runtime.setDevice(index)  # or leaving the card would start a context on card 0
    card = Card(cupy, index, settings.gpu_memory_fraction, is_guest=worker is None)
    return CudaBackend(card, settings.kernel_cache)


def is_exiting() -> bool:
    return not threading.main_thread().is_alive()


def in_background(work: Callable[[], None]) -> None:
    # Not a daemon: a process that exits in the middle of a compile crashes.
    threading.Thread(target=work, name="probserve-gpu", daemon=False).start()
