"""Choosing the CPU's backend."""

import logging

from probserve.backends.protocol import Backend
from probserve.backends.scipy import ScipyBackend
from probserve.errors import DeviceUnavailable
from probserve.settings import Settings

_logger = logging.getLogger("probserve")


def cpu_backend(settings: Settings) -> Backend:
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
            return NativeBackend(settings.threads_a_worker, settings.isa)

    _logger.warning(
        "probserve is running on its scipy backend (%s). It is many times slower, uses one "
        "thread, and has only textbook accuracy: large counts and shapes, tiny dispersions and "
        "extreme scales lose digits or overflow.",
        cause,
    )
    return ScipyBackend()
