"""Sending a call to a device. If the GPU fails, an `auto` call is still answered."""

import functools
import math
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from probserve.backends.gpu.backend import CudaBackend
from probserve.backends.gpu.dispatch.costs import Rates, gpu_wins
from probserve.backends.gpu.dispatch.examples import example_call, verify
from probserve.backends.gpu.dispatch.state import Gpu, in_background, is_exiting
from probserve.backends.gpu.kernels import Kernel, kernel_of
from probserve.backends.protocol import (
    Call,
    Cancellation,
    CpuBackend,
    GpuFailure,
    NotInPlace,
    Outputs,
)
from probserve.backends.scipy import ScipyBackend
from probserve.errors import DeviceUnavailable, Error

_Rule = Callable[[Call], bool]  # whether a call of one kernel should go to the GPU
T = TypeVar("T")

# The CPU finishes a smaller call before a GPU could have begun it.
_FEWEST_EVALUATIONS = 1 << 17


class Dispatcher:
    def __init__(self, cpu: CpuBackend, gpu: Gpu) -> None:
        self.cpu, self.gpu = cpu, gpu
        self._rules: dict[Kernel, _Rule] = {}
        self._tried: dict[Kernel, object] = {}
        self._one_at_a_time = threading.Lock()
        self._always_tries_gpu = gpu.settings.device == "gpu"
        threshold = gpu.settings.gpu_threshold
        self._fewest_evaluations = _FEWEST_EVALUATIONS if threshold is None else threshold

    def describe_gpu(self) -> dict[str, object]:
        return self.gpu.describe()

    def require_gpu(self, card: int | None = None) -> None:
        try:
            self.gpu.of_card(card).backend()
        except GpuFailure as cause:
            raise DeviceUnavailable(f"No GPU is available: {cause}.", field="device") from None

    def run(self, device: str, cancellation: Cancellation, call: Call) -> Outputs:
        cancellation.check()
        if 0 in call.shape:  # the kernels take no empty call, and its sums are all 0
            outputs = ScipyBackend().run(call, cancellation)
            outputs.device = "gpu" if device == "gpu" else "cpu"
        elif device == "cpu" or (device == "auto" and not self._prefers_gpu(call)):
            outputs = self.cpu.run(call, cancellation)
        else:
            on_gpu = self._attempt(lambda: self.gpu.backend().run(call, cancellation), device)
            outputs = on_gpu or replace(self.cpu.run(call, cancellation), fell_back=True)
        cancellation.refuse_if_cancelled()
        return outputs

    def run_in_place(self, device: str, card: int, call: Call) -> Outputs:
        gpu = self.gpu.of_card(card)
        if outputs := self._attempt(lambda: gpu.backend().run_in_place(call), device, gpu):
            return outputs
        raise NotInPlace

    def _attempt(self, work: Callable[[], T], device: str, gpu: Gpu | None = None) -> T | None:
        """Runs `work`. If the GPU fails, returns None for `auto` and raises for `gpu`."""
        try:
            return work()
        except (Error, NotInPlace):
            raise
        except Exception as error:  # whatever it is, it must not cost the request
            cause = (gpu or self.gpu).note(error)
        if device == "gpu":
            raise DeviceUnavailable(f"The GPU failed: {cause}.", field="device")
        return None

    def _prefers_gpu(self, call: Call) -> bool:
        if self._always_tries_gpu or self.gpu.off_because:
            return self._always_tries_gpu
        is_large = math.prod(call.shape) >= self._fewest_evaluations
        return is_large and bool(self._attempt(lambda: self._passes_rule(call), "auto"))

    def _passes_rule(self, call: Call) -> bool:
        """Never waits. False until the kernel has been warmed up, which the first call starts."""
        backend, kernel = self.gpu.if_ready(), kernel_of(call)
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
                    backend.functions.prepare(variant)
                verify(backend, example_call(kernel))
                self._rules[kernel] = self._rule(backend, kernel)
            except Exception as error:
                self.gpu.note(error)

    def _rule(self, backend: CudaBackend, kernel: Kernel) -> _Rule:
        if (threshold := self.gpu.settings.gpu_threshold) is not None:
            return lambda call: math.prod(call.shape) >= threshold
        link = self.gpu.link()
        rates = Rates.measure(self.cpu, backend, link, kernel)
        return lambda call: gpu_wins(call, link, rates)
