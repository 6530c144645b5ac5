import functools

from probserve import _native
from probserve.backends.native import NativeBackend
from probserve.backends.scipy import ScipyBackend
from probserve.engine.runner import Engine

KERNEL_BACKENDS = _native.instruction_sets()


@functools.cache
def engine(name, threads=3):
    return Engine(ScipyBackend() if name == "scipy" else NativeBackend(threads, name))
