"""The `cupy` module itself, as an object, so that each test can have a machine of its own."""

# ruff: noqa: N801  (the names are CuPy's)

import math
from functools import partial
from types import SimpleNamespace

import numpy as np

from tests.gpu.shim.nvrtc import Module, Nvrtc
from tests.gpu.shim.runtime import Device, MemoryPool, Runtime, Stream


class ndarray:
    """Views, but no arithmetic: CuPy's own kernels must never see a caller's data."""

    def __init__(self, view, memory, device):
        self._view, self._memory, self.device = view, memory, device
        self.shape, self.strides, self.dtype = view.shape, view.strides, view.dtype
        self.ndim, self.size, self.nbytes = view.ndim, view.size, view.nbytes
        self.data = SimpleNamespace(ptr=view.ctypes.data)

    def __array__(self, *arguments, **keywords):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __len__(self):
        return len(self._view)

    def __getitem__(self, slices):
        return type(self)(self._view[slices], self._memory, self.device)

    def transpose(self):
        return type(self)(self._view.transpose(), self._memory, self.device)

    def reshape(self, shape):
        view = self._view.reshape(shape)
        assert not view.size or np.shares_memory(view, self._view)
        return type(self)(view, self._memory, self.device)

    def get(self):
        self.device._runtime.downloaded_bytes += self.nbytes
        return self._view.copy()


class Cupy:
    __version__ = "14.1.0"
    ndarray = ndarray

    def __init__(self, cards=1, memory=1 << 30, flags=(), amd_architecture=None):
        runtime, nvrtc = Runtime(cards, memory, amd_architecture), Nvrtc(flags)
        default_stream = Stream(runtime)
        self.cuda = SimpleNamespace(
            runtime=runtime,
            nvrtc=nvrtc,
            Device=partial(Device, runtime),
            MemoryPool=partial(MemoryPool, runtime),
            Module=partial(Module, runtime, flags),
            PinnedMemory=runtime.pinned.allocate,
            PinnedMemoryPointer=_pinned_buffer,
            Stream=partial(Stream, runtime),
            alloc=runtime.allocate,
            get_current_stream=lambda: default_stream,
        )

    def empty(self, shape, dtype):
        runtime = self.cuda.runtime
        memory = runtime.allocate(math.prod(shape) * np.dtype(dtype).itemsize)
        view = np.frombuffer(memory.bytes, dtype).reshape(shape)
        return self.ndarray(view, memory, self.cuda.Device(runtime.getDevice()))

    def broadcast_to(self, array, shape):
        return self.ndarray(np.broadcast_to(array._view, shape), array._memory, array.device)

    def asarray(self, a):
        array = self.empty(a.shape, a.dtype)
        array._view[...] = 0 if a.ndim == 0 and a == 0 else a  # CuPy loses that zero's sign
        return array


def _pinned_buffer(mem, offset):
    buffer = np.frombuffer(mem.bytes[offset:], np.uint8).view(_Buffer)
    buffer.mem = mem
    return memoryview(buffer)


class _Buffer(np.ndarray):
    """Takes an attribute, which keeps the memory alive."""
