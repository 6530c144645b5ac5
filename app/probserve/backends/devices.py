"""The backends of one process, and the choice between them. `device` is auto, cpu or gpu."""

import contextlib
import logging
import multiprocessing
import re
from dataclasses import dataclass, field, replace
from typing import Any

from probserve import environment
from probserve.backends.gpu.dispatch.state import Gpu
from probserve.backends.gpu.installation import import_cupy
from probserve.backends.gpu.resident import run_in_place
from probserve.backends.protocol import (
    Call,
    Cancellation,
    CpuBackend,
    GpuFailure,
    NotInPlace,
    Outputs,
)
from probserve.backends.scipy import ScipyBackend
from probserve.errors import DeviceUnavailable
from probserve.machine import usable_cpus
from probserve.settings import ServerSettings, Settings

_logger = logging.getLogger("probserve")


@dataclass
class Devices:
    """If the GPU fails, an `auto` call is still answered."""

    cpu: CpuBackend
    gpu: Gpu = field(default_factory=lambda: Gpu(Settings(device="cpu")))

    def require_gpu(self, card: int | None = None) -> None:
        """Raises, with the cause, unless that card or this process's own works."""
        try:
            self.gpu.of_card(card).backend()
        except GpuFailure as cause:
            raise DeviceUnavailable(f"No GPU is available: {cause}.", field="device") from None

    def run(self, device: str, cancellation: Cancellation, call: Call) -> Outputs:
        cancellation.check()
        if 0 in call.shape:  # the kernels take no empty call, and its sums are all 0
            outputs = ScipyBackend().run(call, cancellation)
            outputs.device = "gpu" if device == "gpu" else "cpu"
        elif device == "gpu" or (device == "auto" and self.gpu.should_take(call, self.cpu)):
            outputs = self._run_on_gpu(device, cancellation, call)
        else:
            outputs = self.cpu.run(call, cancellation)
        cancellation.refuse_if_cancelled()
        return outputs

    def run_in_place(self, device: str, card: int, call: Call) -> Outputs:
        """For a caller's CuPy arrays, which may not yet be in the call's dtype."""
        gpu = self.gpu.of_card(card)
        with gpu.noting_failure(device):
            return run_in_place(gpu.backend().card, call)
        raise NotInPlace

    def _run_on_gpu(self, device: str, cancellation: Cancellation, call: Call) -> Outputs:
        with self.gpu.noting_failure(device):
            return self.gpu.backend().run(call, cancellation)
        return replace(self.cpu.run(call, cancellation), fell_back=True)


def server_devices(settings: ServerSettings) -> Devices:
    """Refuses, with the cause, if the settings ask for a GPU and there is none."""
    # A supervisor's workers are its only child processes, which are numbered from 1.
    number = re.search(r"\d+$", multiprocessing.current_process().name)
    gpu = Gpu(settings, worker=int(number[0]) - 1 if number else 0)
    devices = Devices(cpu_backend(settings, settings.workers), gpu)
    gpu.start()
    if settings.device == "gpu":
        devices.require_gpu()
    return devices


def library_devices(threads: int | None = None) -> Devices:
    """Leaves the GPU alone until a call could use it."""
    settings = environment.read(Settings)
    settings = replace(settings, threads=threads or settings.threads)
    return Devices(cpu_backend(settings), Gpu(settings))


def usable_cupy() -> Any:
    """None if CuPy is absent or too old."""
    with contextlib.suppress(GpuFailure):
        return import_cupy()


def cpu_backend(settings: Settings, workers: int = 1) -> CpuBackend:
    name = settings.cpu_backend
    if name not in ("auto", "native", "scipy"):
        raise DeviceUnavailable("PROBSERVE_CPU_BACKEND must be auto, native or scipy.")
    cause = "PROBSERVE_CPU_BACKEND is scipy"
    if name != "scipy":
        try:
            from probserve.backends.native import NativeBackend
        except ImportError:
            cause = "the native extension is missing; install a C++ compiler and reinstall"
            if name == "native":
                raise DeviceUnavailable(f"PROBSERVE_CPU_BACKEND is native, but {cause}.") from None
        else:
            return NativeBackend(settings.threads or max(1, usable_cpus() // workers), settings.isa)

    _logger.warning(
        "probserve is running on its scipy backend (%s). It is many times slower, uses one "
        "thread, and has only textbook accuracy: large counts and shapes, tiny dispersions and "
        "extreme scales lose digits or overflow.",
        cause,
    )
    return ScipyBackend()
