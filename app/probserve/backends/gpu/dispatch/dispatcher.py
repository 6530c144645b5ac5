"""Sending a call to a device. If the GPU fails, an `auto` call is still answered."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from probserve.backends.gpu.dispatch.chooser import Chooser
from probserve.backends.gpu.dispatch.state import Gpu
from probserve.backends.gpu.installation import GpuFailure
from probserve.backends.protocol import Backend, Call, Cancellation, Outputs
from probserve.errors import DeviceUnavailable, Error

T = TypeVar("T")

# The CPU finishes a smaller call before a GPU could have begun it.
_FEWEST_EVALUATIONS = 1 << 17


class Dispatcher:
    def __init__(self, cpu: Backend, gpu: Gpu) -> None:
        self._cpu, self._gpu = cpu, gpu
        self._chooser = Chooser(cpu, gpu)
        self._always_tries_gpu = gpu.settings.device == "gpu"
        threshold = gpu.settings.gpu_threshold
        self._fewest_evaluations = _FEWEST_EVALUATIONS if threshold is None else threshold

    def require_gpu(self) -> None:
        try:
            self._gpu.backend()
        except GpuFailure as cause:
            raise DeviceUnavailable(f"No GPU is available: {cause}.", field="device") from None

    def run(self, call: Call, device: str, cancellation: Cancellation) -> Outputs:
        if device == "cpu" or (device == "auto" and not self._prefers_gpu(call)):
            return self._cpu.run(call, cancellation)
        outputs = self._attempt(lambda: self._gpu.backend().run(call, cancellation), device)
        return outputs or replace(self._cpu.run(call, cancellation), fell_back=True)

    def run_in_place(self, call: Call, card: int, device: str) -> Outputs | None:
        """For arrays on `card`. None if they must go to the host, to be answered or refused."""
        return self._attempt(lambda: self._gpu.backend(card).run_in_place(call), device)

    def _attempt(self, work: Callable[[], T], device: str) -> T | None:
        """None if the GPU fails at `work`, and the CPU may answer in its place."""
        try:
            return work()
        except Error:
            raise
        except Exception as error:  # whatever it is, it must not cost the request
            cause = self._gpu.note(error)
        if device == "gpu":
            raise DeviceUnavailable(f"The GPU failed: {cause}.", field="device")
        return None

    def _prefers_gpu(self, call: Call) -> bool:
        if self._always_tries_gpu or math.prod(call.shape) < self._fewest_evaluations:
            return self._always_tries_gpu
        return bool(self._attempt(lambda: self._chooser.prefers_gpu(call), "auto"))
