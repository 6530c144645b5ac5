"""Assembling an engine from what this machine has."""

import dataclasses
import logging
import multiprocessing
import re

from probserve import environment
from probserve.backends.gpu.dispatch import Gpu
from probserve.backends.protocol import CpuBackend
from probserve.backends.scipy import ScipyBackend
from probserve.engine.runner import Engine
from probserve.errors import DeviceUnavailable
from probserve.machine import usable_cpus
from probserve.settings import ServerSettings, Settings

_logger = logging.getLogger("probserve")


def server_engine(settings: ServerSettings) -> Engine:
    """Refuses, with the cause, if the settings ask for a GPU and there is none."""
    # A supervisor's workers are its only child processes, which are numbered from 1.
    number = re.search(r"\d+$", multiprocessing.current_process().name)
    gpu = Gpu(settings, worker=int(number[0]) - 1 if number else 0)
    engine = Engine(cpu_backend(settings, settings.workers), gpu)
    gpu.start()
    if settings.device == "gpu":
        engine.dispatcher.require_gpu()
    return engine


def library_engine(threads: int | None = None) -> Engine:
    """Leaves the GPU alone until a call could use it."""
    settings = environment.read(Settings)
    settings = dataclasses.replace(settings, threads=threads or settings.threads)
    return Engine(cpu_backend(settings), Gpu(settings))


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
