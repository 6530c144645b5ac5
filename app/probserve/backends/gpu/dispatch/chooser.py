"""Whether an `auto` call should go to the GPU. It never waits, but prepares for the next."""

import functools
import math
import threading
from collections.abc import Callable

from probserve.backends.gpu.backend import CudaBackend
from probserve.backends.gpu.dispatch.costs import Rates, gpu_wins
from probserve.backends.gpu.dispatch.examples import example_call, verify
from probserve.backends.gpu.dispatch.state import Gpu, in_background, is_exiting
from probserve.backends.gpu.kernels import Kernel, kernel_of
from probserve.backends.protocol import Backend, Call

_Rule = Callable[[Call], bool]  # whether a call of one kernel should go to the GPU


class Chooser:
    def __init__(self, cpu: Backend, gpu: Gpu) -> None:
        self._cpu, self._gpu = cpu, gpu
        self._rules: dict[Kernel, _Rule] = {}
        self._tried: dict[Kernel, object] = {}
        self._one_at_a_time = threading.Lock()

    def prefers_gpu(self, call: Call) -> bool:
        backend, kernel = self._gpu.if_ready(), kernel_of(call)
        if backend is None:
            return False
        if kernel in self._rules:
            return self._rules[kernel](call)
        if self._tried.setdefault(kernel, claim := object()) is claim:  # true in one thread only
            in_background(functools.partial(self._warm_up, backend, kernel))
        return False

    def _warm_up(self, backend: CudaBackend, kernel: Kernel) -> None:
        """Compiles the kernel, tests it and times it. One that fails is never chosen."""
        with self._one_at_a_time:
            try:
                for variant in kernel.variants:
                    if is_exiting():
                        return
                    backend.prepare(variant)
                verify(backend, example_call(kernel))
                self._rules[kernel] = self._rule(backend, kernel)
            except Exception as error:
                self._gpu.note(error)

    def _rule(self, backend: CudaBackend, kernel: Kernel) -> _Rule:
        if (threshold := self._gpu.settings.gpu_threshold) is not None:
            return lambda call: math.prod(call.shape) >= threshold
        link, rates = self._gpu.link(), Rates.measure(self._cpu, backend, kernel)
        return lambda call: gpu_wins(call, link, rates)
