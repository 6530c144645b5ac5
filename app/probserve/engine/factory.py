"""Assembling an engine from what this machine has."""

import math
import multiprocessing
import os
import re
from dataclasses import replace
from pathlib import Path

from probserve import machine
from probserve.backends.cpu import cpu_backend
from probserve.backends.protocol import Backend
from probserve.catalog.operation import DEVICES
from probserve.engine.dispatch.gpu import Gpu, GpuSettings
from probserve.engine.runner import Engine
from probserve.errors import InvalidInput


def server_engine(threads: int, device: str) -> Engine:
    """Refuses, with the cause, if `device` is "gpu" and there is none."""
    gpu = Gpu(replace(gpu_settings(), device=device, worker=_worker_index()))
    engine = Engine(configured_cpu(threads), gpu)
    gpu.start()
    engine.require_device(device)
    return engine


def library_engine() -> Engine:
    """Leaves the GPU alone until a call could use it."""
    return Engine(configured_cpu(), Gpu(gpu_settings()))


def configured_cpu(threads: int | None = None) -> Backend:
    threads = threads or _whole_number("THREADS", least=1) or machine.usable_cpus()
    return cpu_backend(_setting("CPU_BACKEND"), threads, _setting("ISA"))


def gpu_settings() -> GpuSettings:
    if _setting("DEVICE") not in DEVICES:
        raise InvalidInput(f"PROBSERVE_DEVICE must be one of: {', '.join(DEVICES)}.")
    return GpuSettings(
        device=_setting("DEVICE"),
        threshold=_whole_number("GPU_THRESHOLD", least=0),
        memory_fraction=_fraction("GPU_MEMORY_FRACTION", GpuSettings.memory_fraction),
        cache=_cache_directory(),
    )


def _worker_index() -> int:
    """A supervisor's workers are its only child processes, which are numbered from 1."""
    number = re.search(r"\d+$", multiprocessing.current_process().name)
    return int(number[0]) - 1 if number else 0


def _cache_directory() -> Path | None:
    shared = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    try:
        return Path(_setting("CACHE_DIR", f"{shared}/probserve")).expanduser()
    except RuntimeError:  # this user has no home
        return None


def _whole_number(name: str, least: int) -> int | None:
    text = _setting(name, "")
    if text and (not text.isdecimal() or int(text) < least):
        raise InvalidInput(f"PROBSERVE_{name} must be a whole number of at least {least}.")
    return int(text) if text else None


def _fraction(name: str, default: float) -> float:
    try:
        fraction = float(_setting(name, str(default)))
    except ValueError:
        fraction = math.nan
    if not 0 < fraction <= 1:
        raise InvalidInput(f"PROBSERVE_{name} must be greater than 0 and at most 1.")
    return fraction


def _setting(name: str, default: str = "auto") -> str:
    """Read directly, because the server's settings would make the library import pydantic."""
    return os.environ.get(f"PROBSERVE_{name}") or default
