"""Assembling an engine from what this machine has."""

import multiprocessing
import re

from probserve import environment
from probserve.backends.cpu import cpu_backend
from probserve.backends.gpu.dispatch import Gpu
from probserve.engine.runner import Engine
from probserve.settings import Settings


def server_engine(settings: Settings) -> Engine:
    """Refuses, with the cause, if the settings ask for a GPU and there is none."""
    gpu = Gpu(settings, _worker_index())
    engine = Engine(cpu_backend(settings), gpu)
    gpu.start()
    if settings.device == "gpu":
        engine.dispatcher.require_gpu()
    return engine


def library_engine() -> Engine:
    """Leaves the GPU alone until a call could use it."""
    settings = environment.read(Settings)
    return Engine(cpu_backend(settings), Gpu(settings))


def _worker_index() -> int:
    """A supervisor's workers are its only child processes, which are numbered from 1."""
    number = re.search(r"\d+$", multiprocessing.current_process().name)
    return int(number[0]) - 1 if number else 0
