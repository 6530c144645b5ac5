"""Assembling the devices from what this machine has."""

import contextlib
import dataclasses
import logging
import multiprocessing
import re
from typing import Any

from probserve import environment
from probserve.backends.gpu.dispatch.dispatcher import Dispatcher
from probserve.backends.gpu.dispatch.state import Gpu
from probserve.backends.gpu.installation import import_cupy
from probserve.backends.protocol import CpuBackend, Devices, GpuFailure
from probserve.backends.scipy import ScipyBackend
from probserve.errors import DeviceUnavailable
from probserve.machine import usable_cpus
from probserve.settings import ServerSettings, Settings

_logger = logging.getLogger("probserve")


def server_devices(settings: ServerSettings) -> Devices:
    """Refuses, with the cause, if the settings ask for a GPU and there is none."""
    # A supervisor's workers are its only child processes, which are numbered from 1.
    number = re.search(r"\d+$", multiprocessing.current_process().name)
    gpu = Gpu(settings, worker=int(number[0]) - 1 if number else 0)
    devices = Dispatcher(cpu_backend(settings, settings.workers), gpu)
    gpu.start()
    if settings.device == "gpu":
        devices.require_gpu()
    return devices


def library_devices(threads: int | None = None) -> Devices:
    """Leaves the GPU alone until a call could use it."""
    settings = environment.read(Settings)
    settings = dataclasses.replace(settings, threads=threads or settings.threads)
    return Dispatcher(cpu_backend(settings), Gpu(settings))


def only(cpu: CpuBackend) -> Devices:
    return Dispatcher(cpu, Gpu(Settings(device="cpu")))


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
