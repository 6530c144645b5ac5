"""Assembling an engine from what this machine has."""

import os

from probserve import machine
from probserve.backends.cpu import cpu_backend
from probserve.engine.runner import Engine
from probserve.errors import InvalidInput


def server_engine(threads: int, device: str) -> Engine:
    """Refuses, with the cause, if `device` is "gpu" and there is none."""
    engine = _engine(threads)
    engine.require_device(device)
    return engine


def library_engine() -> Engine:
    threads = _setting("THREADS", str(machine.usable_cpus()))
    if not threads.isdecimal() or int(threads) < 1:
        raise InvalidInput("PROBSERVE_THREADS must be a whole number of at least 1.")
    return _engine(int(threads))


def _engine(threads: int) -> Engine:
    return Engine(cpu_backend(_setting("CPU_BACKEND"), threads, _setting("ISA")))


def _setting(name: str, default: str = "auto") -> str:
    """Read directly, because the server's settings would make the library import pydantic."""
    return os.environ.get(f"PROBSERVE_{name}") or default
