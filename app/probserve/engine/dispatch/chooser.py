"""Whether an `auto` call should go to the GPU. It never waits, but prepares for the next."""

import functools
import math
import threading

from probserve.backends.cuda.backend import CudaBackend
from probserve.backends.cuda.kernels import Kernel, kernel_of
from probserve.backends.protocol import Backend, Call
from probserve.engine.dispatch.costs import Link, Rates, gpu_wins
from probserve.engine.dispatch.examples import example_call, verify
from probserve.engine.dispatch.gpu import Gpu, in_background, is_exiting


class Chooser:
    def __init__(self, cpu: Backend, gpu: Gpu) -> None:
        self._cpu, self._gpu = cpu, gpu
        self._link: Link | None = None
        self._rates: dict[Kernel, Rates] = {}
        self._proven: set[Kernel] = set()
        self._tried: dict[Kernel, object] = {}
        self._one_at_a_time = threading.Lock()

    def prefers_gpu(self, call: Call) -> bool:
        backend, kernel = self._gpu.if_ready(), kernel_of(call)
        if backend is None:
            return False
        if kernel not in self._proven:
            if self._tried.setdefault(kernel, claim := object()) is claim:
                in_background(functools.partial(self._warm_up, backend, kernel))
            return False
        if self._gpu.settings.threshold is not None:
            return math.prod(call.shape) >= self._gpu.settings.threshold
        return self._link is not None and gpu_wins(call, self._link, self._rates[kernel])

    def _warm_up(self, backend: CudaBackend, kernel: Kernel) -> None:
        """Compiles the kernel, tests it and times it. One that fails is never chosen."""
        with self._one_at_a_time:
            try:
                for variant in kernel.variants:
                    if is_exiting():
                        return
                    backend.prepare(variant)
                verify(backend, example_call(kernel))
                if self._gpu.settings.threshold is None:
                    self._link = self._link or Link.measure(backend)
                    self._rates[kernel] = Rates.measure(self._cpu, backend, kernel)
                self._proven.add(kernel)
            except Exception as error:
                self._gpu.note(error)
