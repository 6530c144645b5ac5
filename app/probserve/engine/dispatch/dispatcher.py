"""Sending a call to a device. If the GPU fails, an `auto` call is still answered."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from probserve.backends.protocol import Backend, Call, Cancellation, Outputs
from probserve.engine.dispatch.chooser import Chooser
from probserve.engine.dispatch.gpu import Gpu
from probserve.errors import DeviceUnavailable, Error

T = TypeVar("T")

# The CPU finishes fewer than this before a GPU could have begun.
_FEWEST_EVALUATIONS = 1 << 17


@dataclass(slots=True)
class Answer:
    outputs: Outputs
    device: str
    fell_back: bool = False


class Dispatcher:
    def __init__(self, cpu: Backend, gpu: Gpu) -> None:
        self._cpu, self._gpu = cpu, gpu
        self._chooser = Chooser(cpu, gpu)
        self._always_tries_gpu = gpu.settings.device == "gpu"
        threshold = gpu.settings.threshold
        self._fewest_evaluations = _FEWEST_EVALUATIONS if threshold is None else threshold

    def run(self, call: Call, device: str, cancellation: Cancellation) -> Answer:
        tries_gpu = device == "gpu" or (device == "auto" and self._prefers_gpu(call))
        if tries_gpu:
            outputs = self.attempt(lambda: self._gpu.backend().run(call, cancellation), device)
            if outputs is not None:
                return Answer(outputs, "gpu")
        return Answer(self._cpu.run(call, cancellation), "cpu", fell_back=tries_gpu)

    def rules_out_gpu(self, evaluations: int, device: str) -> bool:
        """Whether such a call will always go to the CPU."""
        if device == "auto" and not self._always_tries_gpu:
            return evaluations < self._fewest_evaluations or self._gpu.is_off
        return device == "cpu"

    def attempt(self, work: Callable[[], T], device: str) -> T | None:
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
        return bool(self.attempt(lambda: self._chooser.prefers_gpu(call), "auto"))
