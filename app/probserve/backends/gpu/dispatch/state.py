"""One card of this process: what is known of it, and the work in the background that finds out."""

import contextlib
import logging
import math
import os
import re
import threading
from collections.abc import Callable, Iterator

from probserve.backends.gpu import installation
from probserve.backends.gpu.backend import CudaBackend
from probserve.backends.gpu.card import Card, is_sticky
from probserve.backends.gpu.dispatch.costs import CardLink, Rates, gpu_wins
from probserve.backends.gpu.dispatch.examples import example_call, self_test, verify
from probserve.backends.gpu.installation import summary
from probserve.backends.gpu.kernels import Kernel, kernel_of
from probserve.backends.protocol import Backend, Call, GpuFailure, NotInPlace
from probserve.errors import DeviceUnavailable, Error
from probserve.settings import Settings

_logger = logging.getLogger("probserve")
_MOST_CAUSES_LOGGED = 100
_FEWEST_EVALUATIONS = 1 << 17  # the CPU finishes a smaller call before a GPU could have begun it


class Gpu:
    def __init__(
        self, settings: Settings, worker: int | None = None, index: int | None = None
    ) -> None:
        """`worker` is this process's number in a server, whose workers take the cards in turn."""
        self._settings, self._worker, self._index = settings, worker, index
        self._backend: CudaBackend | None = None
        self._others: dict[int, Gpu] = {}
        self._link: CardLink | None = None
        self._rules: dict[Kernel, Callable[[Call], bool]] = {}  # whether a large call should come
        self._off_because: str | None = None  # once it is off, it stays off
        self._last_failure: str | None = None
        self._logged: set[str] = set()
        self._lock, self._one_timing = threading.Lock(), threading.Lock()
        self._has_settled = threading.Event()
        self._started_in: int | None = None

    def of_card(self, index: int | None) -> "Gpu":
        """For a caller's arrays. Each card is opened, tested and turned off by itself."""
        if index is None or index == (self._worker or 0):
            return self
        return self._others.setdefault(index, Gpu(self._settings, index=index))

    def start(self) -> None:
        """Opens and tests the card in the background. Only the first call does anything."""
        if self._started_in is None:
            with self._lock:
                if self._started_in is None:
                    self._started_in = os.getpid()
                    self._begin()
        elif self._started_in != os.getpid() and not self._off_because:
            self._off_because = "CUDA does not survive fork. Start processes with spawn"

    def backend(self) -> CudaBackend:
        """Waits for the start."""
        self.start()
        if not self._off_because:
            self._has_settled.wait()
        if self._off_because or self._backend is None:
            raise GpuFailure(self._off_because)
        return self._backend

    def describe(self) -> dict[str, object]:
        """The `gpu` entry of /v1/info. Waits for the start."""
        try:
            described = {"available": True, **self.backend().describe()}
        except GpuFailure as failure:
            return {"available": False, "reason": str(failure)}
        return described | ({"last_failure": self._last_failure} if self._last_failure else {})

    def should_take(self, call: Call, cpu: Backend) -> bool:
        """For an `auto` call. It never waits: the first call of a kernel starts its warming up."""
        if self._settings.device == "gpu" or self._off_because:
            return self._settings.device == "gpu"
        threshold = self._settings.gpu_threshold
        if math.prod(call.shape) < (_FEWEST_EVALUATIONS if threshold is None else threshold):
            return False
        self.start()
        with self.noting_failure():
            if self._backend and not self._off_because:
                kernel, not_yet = kernel_of(call), lambda _: False
                if self._rules.setdefault(kernel, not_yet) is not_yet:  # true in one thread only
                    _in_background(self._warm_up, kernel, cpu)
                    return False
                return self._rules[kernel](call)
        return False

    @contextlib.contextmanager
    def noting_failure(self, device: str = "auto") -> Iterator[None]:
        """Logs a failure of the GPU unless it is a repeat. Only for `gpu` does it then raise."""
        try:
            yield
        except (Error, NotInPlace):
            raise
        except Exception as error:  # whatever it is, it must not cost an `auto` request
            cause = self._note(error)
            if device == "gpu":
                raise DeviceUnavailable(f"The GPU failed: {cause}.", field="device") from None

    def _note(self, error: Exception) -> str:
        cause = summary(error)
        if cause == self._off_because:
            return cause
        if is_sticky(error):
            cause = self._off_because = f"{cause}. The GPU is off until this process restarts"
        self._last_failure = cause
        kind = re.sub(r"\d[\d,]* bytes", "", cause)
        if kind not in self._logged and len(self._logged) < _MOST_CAUSES_LOGGED:
            self._logged.add(kind)
            _logger.warning("The GPU failed: %s.", cause)
            _logger.debug("The GPU's failure in full:", exc_info=error)
        return cause

    def _begin(self) -> None:
        try:
            if self._settings.device == "cpu":
                raise GpuFailure("PROBSERVE_DEVICE is cpu")
            installation.check_installed()
            _in_background(self._open)
        except Exception as absence:
            self._turn_off(absence, logging.INFO)
            self._has_settled.set()

    def _open(self) -> None:
        try:
            backend = open_card(self._settings, self._index, self._worker)
            self_test(backend)
            self._backend = backend
            _logger.info("Using the GPU %s (card %d).", backend.card.name, backend.card.index)
        except Exception as error:
            # Imports may fail once the process is ending, and then nobody needs the GPU.
            self._turn_off(error, logging.DEBUG if _is_exiting() else logging.WARNING)
        finally:
            self._has_settled.set()
        # Only a server times the link at the start: the library may never need it.
        will_choose = self._settings.device == "auto" and self._settings.gpu_threshold is None
        if self._backend and self._worker is not None and will_choose and not _is_exiting():
            with self._one_timing, self.noting_failure():
                self._link = self._link or CardLink.measure(self._backend)

    def _turn_off(self, error: Exception, level: int) -> None:
        cause = summary(error)
        _logger.log(level, "Not using a GPU: %s.", cause)
        self._off_because = cause  # last, since a caller who sees it waits no longer

    def _warm_up(self, kernel: Kernel, cpu: Backend) -> None:
        """Compiles the kernel, tests it and times it. One that fails is never chosen."""
        with self._one_timing, self.noting_failure():
            backend = self.backend()
            for variant in kernel.variants:
                if _is_exiting():
                    return
                backend.card.prepare(variant)
            verify(backend, example_call(kernel))
            if self._settings.gpu_threshold is not None:
                self._rules[kernel] = lambda _: True
            else:
                link = self._link = self._link or CardLink.measure(backend)
                rates = Rates.measure(cpu, backend, link, kernel)
                self._rules[kernel] = lambda call: gpu_wins(call, link, rates)


def open_card(settings: Settings, index: int | None, worker: int | None = None) -> CudaBackend:
    """Moves this thread to the card, so it is not for a thread of the library's caller."""
    cupy = installation.import_cupy()
    count = installation.count_cards(cupy)
    if index is None:
        index = (worker or 0) % count
    cupy.cuda.runtime.setDevice(index)  # or leaving the card would start a context on card 0
    return CudaBackend(Card(cupy, index, settings, is_guest=worker is None))


def _is_exiting() -> bool:
    return not threading.main_thread().is_alive()


def _in_background(work: Callable[..., None], *arguments: object) -> None:
    # Not a daemon: a process that exits in the middle of a compile crashes.
    threading.Thread(target=work, args=arguments, name="probserve-gpu", daemon=False).start()
